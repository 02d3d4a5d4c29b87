"""What differs between LangChain's chat models, as data. Reading it imports none of them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any, Literal

from signoff.compat.integrations import integrations
from signoff.domain.contracts import Json
from signoff.domain.errors import ModelError
from signoff.domain.extras import install_command
from signoff.team.schema import Model


class NotInstalled(ModelError):
    pass


@dataclass(frozen=True)
class Provider:
    module: str = ""
    chat: str = ""
    """The chat model's class in that module."""
    install: str = ""
    make: Callable[..., Any] = lambda cls, **given: cls(**given)
    keys: tuple[str, ...] = ()
    """The variables that its own key is looked for in. They are read only if the team gives no `base_url`."""
    needs_key: bool = False
    cloud: str = ""
    """The domain in which its library may use the cloud account that it finds for itself."""
    address: str = ""
    address_variables: tuple[str, ...] = ()
    ambient: tuple[str, ...] = ()
    """Variables that its library makes headers of. They are kept from another address."""
    defaults: Json = field(default_factory=dict)
    """Arguments that `params` may replace."""
    fixed: Json = field(default_factory=dict)
    no_retries: int = 0
    """The `max_retries` that means one attempt."""
    transport: Literal["http_client", "client_args", "client_kwargs", "botocore", ""] = ""
    other_params: str = ""
    """The argument that takes the `params` that its class does not know. Without one, they are refused."""
    ends: bool = True
    """A whole reply says why it ended."""
    schemas: Literal["any", "closed", "none"] = "any"
    """`closed` takes only a schema that gives every value's type and every object's properties."""
    forces_calls: bool = True
    caches: str = ""
    """A pattern for the models whose cache has to be asked for."""
    cache_mark: Json = field(default_factory=dict)
    """Added to the system prompt's block."""
    cache_block: Json = field(default_factory=dict)
    """Or put after it."""
    reasoning_options: Json = field(default_factory=dict)
    """What a model that reasons is called with, so that its reasoning can go back."""
    running_usage: bool = False
    """Each chunk's usage is the total so far."""
    always_streams: bool = False
    context: str = ""
    """The argument that sizes its context, past which it drops messages without a word."""
    chatter: str = ""
    """A logger that warns at every call, of what the user cannot change."""
    prices: str = ""
    """Its id in genai-prices."""
    self_hosted: bool = False


_GOOGLE = Provider(
    "langchain_google_genai",
    "ChatGoogleGenerativeAI",
    install_command("google"),
    keys=("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    needs_key=True,
    address="https://generativelanguage.googleapis.com",
    address_variables=("GOOGLE_GEMINI_BASE_URL",),
    fixed={"vertexai": False, "use_interactions_api": False},
    no_retries=1,
    transport="client_args",
    chatter="langchain_google_genai._function_utils",
    prices="google",
)
PROVIDERS = {
    "openai": Provider(
        "langchain_openai",
        "ChatOpenAI",
        "`pip install langchain-openai`",
        keys=("OPENAI_API_KEY",),
        needs_key=True,
        address="https://api.openai.com/v1",
        address_variables=("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        ambient=("OPENAI_ORG_ID", "OPENAI_ORGANIZATION", "OPENAI_PROJECT_ID", "OPENAI_CUSTOM_HEADERS"),
        defaults={"store": False},
        fixed={"use_responses_api": True, "output_version": "responses/v1", "use_previous_response_id": False},
        transport="http_client",
        other_params="extra_body",
        reasoning_options={"include": ["reasoning.encrypted_content"]},
        running_usage=True,
        prices="openai",
    ),
    "anthropic": Provider(
        "langchain_anthropic",
        "ChatAnthropic",
        install_command("anthropic"),
        keys=("ANTHROPIC_API_KEY",),
        needs_key=True,
        address="https://api.anthropic.com",
        address_variables=("ANTHROPIC_API_URL", "ANTHROPIC_BASE_URL"),
        ambient=("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS"),
        transport="http_client",
        other_params="model_kwargs",
        schemas="closed",
        caches=".",
        cache_mark={"cache_control": {"type": "ephemeral"}},
        prices="anthropic",
    ),
    "google": _GOOGLE,
    "vertex": replace(
        _GOOGLE,
        keys=(),
        needs_key=False,
        cloud="googleapis.com",
        address="",
        address_variables=(),
        fixed=_GOOGLE.fixed | {"vertexai": True},
    ),
    "bedrock": Provider(
        "langchain_aws",
        "ChatBedrockConverse",
        install_command("bedrock"),
        keys=("AWS_BEARER_TOKEN_BEDROCK",),
        cloud="amazonaws.com",
        transport="botocore",
        schemas="closed",
        caches=r"amazon\.nova-|anthropic\.claude-(?!v2|instant|3-(haiku|sonnet|opus|5-sonnet))",
        cache_block={"cachePoint": {"type": "default"}},
        prices="aws",
    ),
    "ollama": Provider(
        "langchain_ollama",
        "ChatOllama",
        install_command("ollama"),
        keys=("OLLAMA_API_KEY",),
        address="http://127.0.0.1:11434",
        address_variables=("OLLAMA_HOST",),
        transport="client_kwargs",
        forces_calls=False,
        always_streams=True,
        context="num_ctx",
        self_hosted=True,
    ),
}
ALIASES = {
    "google_genai": "google",
    "gemini": "google",
    "google_vertexai": "vertex",
    "vertexai": "vertex",
    "bedrock_converse": "bedrock",
    "amazon_bedrock": "bedrock",
}
OTHER = Provider(ends=False, schemas="none")
"""Of any other chat model, only what LangChain asks of them all is assumed."""

ARGUMENTS = {
    "api_key_env": ("api_key",),
    "base_url": ("azure_endpoint", "base_url", "endpoint"),
    "headers": ("default_headers", "additional_headers", "client_kwargs"),
    "api_version": ("api_version",),
    "timeout": ("default_request_timeout", "request_timeout", "timeout"),
    "retries": ("max_retries",),
    "max_tokens": ("max_tokens", "max_output_tokens", "num_predict", "max_completion_tokens", "max_new_tokens"),
    "stream": ("streaming",),
}
"""The names that chat models have for a key of the team file."""
ENDINGS = ("stop_reason", "stopReason", "done_reason", "finish_reason", "status")
"""Where a reply's metadata says why it ended."""
UNREACHABLE = {"ConnectError", "ConnectTimeout", "ConnectTimeoutError", "ProxyError", "EndpointConnectionError"}
UNSENT = {"NoCredentialsError", "DefaultCredentialsError", "RefreshError", "ParamValidationError"}
UNSENT |= {"InvalidEndpointConfigurationError"}
"""The libraries' errors, by name, that come before a request is sent."""
BROKEN = {"TransportError", "APIConnectionError", "ProtocolError", "HTTPClientError", "OSError"}
"""Those of a connection that broke."""


def listed(model: Model) -> Provider:
    if model.chat is not None:
        classes = {kind.__name__ for kind in type(model.chat).__mro__}
        return next((one for one in PROVIDERS.values() if one.chat in classes), OTHER)
    return PROVIDERS.get(ALIASES.get(model.provider or "", model.provider or ""), OTHER)


def find(model: Model) -> Provider:
    """Asks LangChain for a name that is not listed here. Raises ModelError if it does not know it either."""
    name = model.provider or ""
    if (provider := listed(model)) is not OTHER or model.chat is not None:
        return provider
    try:
        known = integrations()
    except ImportError:
        if not get_close_matches(name, PROVIDERS, cutoff=0.8):
            raise NotInstalled(
                f"The provider `{name}` is looked up in LangChain: run `pip install langchain`."
            ) from None
        known = {}
    if name not in known:
        close = get_close_matches(name, [*PROVIDERS, *known], 1)
        fix = (
            f"Did you mean `{close[0]}`?"
            if close
            else f"Write one of {', '.join(PROVIDERS)}, or a name of LangChain's."
        )
        raise ModelError(f"There is no provider `{name}`. {fix}")
    module, chat, make = known[name]
    package = module.partition(".")[0].replace("_", "-")
    return replace(OTHER, module=module, chat=chat, make=make, install=f"`pip install {package}`")
