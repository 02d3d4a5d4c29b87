"""A model and its price."""

import json
import re
import sys
from collections.abc import Mapping
from datetime import date
from typing import Any, Self

from pydantic import Field, ModelWrapValidatorHandler, PrivateAttr, SecretStr, field_validator, model_validator

from signoff.domain.contracts import Json
from signoff.team.schema.base import Names, Seconds, Section

EMBEDDED = "embedded"
_NOT_PARAMS = {
    "Set the model's `max_tokens`": "max_tokens max_completion_tokens max_output_tokens max_new_tokens n_predict",
    "A call pays for one reply, so remove it": "n n_cmpl best_of",
    "Set the model's `stream`": "stream stream_options",
    "Set the model's `model` or `fallback`": "model models",
    "Signoff writes it, so remove it": "messages tools tool_choice functions function_call response_format",
}


class Price(Section):
    """Dollars a million tokens."""

    input: float = Field(ge=0)
    """What the model reads."""
    output: float = Field(ge=0)
    """What it writes, reasoning included."""
    cached: float | None = Field(None, ge=0)
    """Input that the provider read from its cache. The default is the price of other input."""
    written: float | None = Field(None, ge=0)
    """Input that the provider wrote to its cache. The default is the price of other input."""


class _Given:
    """A user's chat model, which holds a key and connections. It is never copied or shown."""

    def __init__(self, chat: Any) -> None:
        self.chat = chat

    def __deepcopy__(self, memo: object) -> Self:
        return self


def _is_chat_model(value: object) -> bool:
    module = sys.modules.get("langchain_core.language_models.chat_models")  # whoever holds one has imported it
    return module is not None and isinstance(value, module.BaseChatModel)


def _first(chat: Any, names: str, kind: type) -> Any:
    values = (getattr(chat, name, None) for name in names.split())
    return next((value for value in values if value and isinstance(value, kind)), None)


def secrets_of(chat: Any) -> list[str]:
    """A LangChain chat model's keys, and the values of its headers."""
    keys = [value.get_secret_value() for value in vars(chat).values() if isinstance(value, SecretStr)]
    headers = _first(chat, "default_headers additional_headers", Mapping)
    headers = headers or (_first(chat, "client_kwargs", dict) or {}).get("headers") or {}
    return [*keys, *(value for value in dict(headers).values() if isinstance(value, str))]


class Model(Section):
    model: str = Field(min_length=1)
    """The provider's name for the model, or `embedded` for the local one."""
    provider: str | None = Field(None, pattern=r"^[A-Za-z_]\w*$")
    """`openai`, `anthropic`, `google`, `vertex`, `bedrock`, `ollama`, or LangChain's name for another. With none,
    Signoff speaks chat completions."""
    base_url: str | None = Field(None, pattern=r"^https?://")
    """The provider's address, if not its usual one. With no `provider`, any OpenAI-compatible endpoint."""
    api_key_env: str | None = Field(None, pattern=r"^[A-Za-z_]\w*$")
    """The environment variable that holds the key. With no `base_url` the default is the provider's own, such
    as `OPENAI_API_KEY`."""
    price: Price | None = None
    """What it costs. Known models need none."""
    max_tokens: int = Field(4096, gt=0)
    """The most that one call may write, reasoning included."""
    timeout: Seconds = 120
    """Seconds for one call, from connecting to the last byte."""
    retries: int = Field(2, ge=0, le=10)
    """More attempts after a fault that may pass, such as HTTP 429 or a time-out."""
    fallback: Names = []
    """Other entries under `models`, tried in order when this one fails."""
    concurrency: int | None = Field(None, gt=0)
    """The most calls at once, for all runs in a process."""
    stream: bool = False
    """Have replies streamed, for an endpoint or a proxy that needs it. Nothing is shown before it is reviewed."""
    params: Json = {}
    """More fields for each request, such as `temperature` or `reasoning_effort`. With a `provider`, arguments of
    its LangChain class."""
    headers: dict[str, SecretStr] = {}
    """More HTTP headers. Their values are secrets."""
    deployment: str | None = Field(None, min_length=1)
    """The name to send, where it is not `model`, as on Azure. Prices and costs still go by `model`."""
    api_version: str | None = Field(None, min_length=1)
    """For Azure OpenAI's dated API. Its `/openai/v1` needs none."""
    small: bool = False
    """Give this model short prompts and one decision at a time. Always on for the embedded model."""
    pictures: bool | None = None
    """Whether it takes pictures. By default they are sent, and its endpoint says. The embedded model takes none."""

    _given: _Given | None = PrivateAttr(None)
    _scripted: bool = PrivateAttr(False)

    @property
    def chat(self) -> Any:
        """The LangChain chat model that was given in place of a name, if one was."""
        return self._given and self._given.chat

    @property
    def scripted(self) -> bool:
        return self._scripted

    def played_at(self, url: str) -> "Model":
        """A test's script answers for it there, whatever its provider. It keeps its name and its price."""
        unused = dict.fromkeys(("api_key_env", "deployment", "api_version"))
        model = self.model_copy(update={"base_url": url, "headers": {}, "small": False, **unused})
        model._scripted = True  # noqa: SLF001
        return model

    @field_validator("params")
    @classmethod
    def _bounded(cls, params: Json) -> Json:
        for fix, names in _NOT_PARAMS.items():
            for name in params.keys() & names.split():
                raise ValueError(f"it cannot hold `{name}`. {fix}")
        try:
            json.dumps(params, allow_nan=False)
        except (TypeError, ValueError):
            raise ValueError("it holds a value that is not JSON. Put that in quotes") from None
        return params

    @field_validator("headers")
    @classmethod
    def _sendable(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        values = {name: value.get_secret_value().strip() for name, value in headers.items()}
        for name, value in values.items():
            if not re.fullmatch(r"[A-Za-z0-9_.-]+", name) or name.lower() in ("content-length", "transfer-encoding"):
                raise ValueError("one of its names cannot be sent. Write each as `X-Name: value`")
            if not (value.isascii() and value.isprintable()):
                raise ValueError(f"the value of `{name}` must be one line of ASCII")
        return {name: SecretStr(value) for name, value in values.items()}

    @field_validator("api_version", mode="before")
    @classmethod
    def _undated(cls, value: Any) -> Any:
        return value.isoformat() if isinstance(value, date) else value  # YAML reads 2024-10-21 as a date

    @model_validator(mode="after")
    def _addressed(self) -> Self:
        if self.provider and self.model == EMBEDDED:
            raise ValueError("the embedded model has no `provider`. Remove it")
        if self.api_version and not (self.base_url or self.provider):
            raise ValueError("`api_version` is for Azure. Give the resource's address as `base_url`")
        return self

    @model_validator(mode="before")
    @classmethod
    def _shorthand(cls, value: Any) -> Any:
        value = {"model": value} if isinstance(value, str) else value
        if isinstance(value, dict) and value.get("model") == EMBEDDED:
            if value.get("pictures"):
                raise ValueError("the embedded model takes no pictures. Remove `pictures`, or name another model")
            value = {**value, "pictures": False}
            return {"max_tokens": 300, "timeout": 600, "price": {"input": 0, "output": 0}, **value, "small": True}
        return value

    @model_validator(mode="wrap")
    @classmethod
    def _object(cls, value: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        entry = value if isinstance(value, dict) else {"model": value}
        if not _is_chat_model(chat := entry.get("model")):
            return validate(value)
        for key in ("provider", "base_url", "api_key_env", "params", "headers", "deployment", "api_version"):
            if key in entry:
                raise ValueError(f"`{key}` has no effect on a chat model object. Set it on the object")
        kind = type(chat).__name__
        name = _first(chat, "base_model_id model_name model model_id deployment_name", str) or kind
        own = {
            "max_tokens": _first(chat, "max_tokens max_output_tokens num_predict max_new_tokens", int),
            "timeout": _first(chat, "default_request_timeout request_timeout timeout", float)
            or _first(chat, "timeout", int),
        }
        # A limit that the user did not set is the model's greatest, which would reserve a whole run's budget.
        if (own["max_tokens"] or 0) == (_first(chat, "profile", dict) or {}).get("max_output_tokens"):
            del own["max_tokens"]
        limits = {key: limit for key, limit in own.items() if limit and limit > 0}
        model = validate(limits | entry | {"model": name.removeprefix("models/"), "provider": kind})
        model._given = _Given(chat)  # noqa: SLF001
        return model
