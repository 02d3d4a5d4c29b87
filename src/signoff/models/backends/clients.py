"""Makes the LangChain chat model for a team's entry: one that tries once, and sends a key only where it belongs."""

import os
from collections.abc import Mapping
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from signoff.domain import forks
from signoff.domain.contracts import Json
from signoff.domain.errors import ModelError
from signoff.models.backends import providers
from signoff.models.backends.providers import ARGUMENTS, NotInstalled, Provider
from signoff.team.schema import Model

NO_KEY = "no-key"
"""Sent in place of none, for a library that is given no key takes one from the environment."""
HEARD: ContextVar[Mapping[str, str]] = ContextVar("heard")
"""The headers of a call's response, which Ollama's errors leave out."""
_UNWATCHED = {"callbacks": None, "cache": False, "verbose": False}


def address(model: Model, provider: Provider) -> str:
    """Empty where the library works it out, as from a region."""
    own = (getattr(model.chat, name, None) for name in ("base_url", "openai_api_base", "anthropic_api_url"))
    given = (model.base_url, *own, *map(os.environ.get, provider.address_variables), provider.address)
    return next((one for one in given if one and isinstance(one, str)), "")


def host(url: str) -> str:
    return urlsplit(url if "//" in url else f"//{url}").netloc.rpartition("@")[2]


def variable(model: Model, provider: Provider) -> str:
    """The one that holds its key. A provider's own is never read for another address unless the team names it."""
    if model.api_key_env or model.base_url or model.chat is not None:
        return model.api_key_env or ""
    return next(
        (name for name in provider.keys if os.environ.get(name)), provider.keys[0] if provider.needs_key else ""
    )


def field_for(kind: Any, key: str) -> str:
    """The class's field for a key of the team file, if it has one."""
    names = _names(kind)
    return next((names[name] for name in ARGUMENTS[key] if name in names), "")


def _names(kind: Any) -> dict[str, str]:
    aliases = {field.alias: name for name, field in kind.model_fields.items() if field.alias}
    return aliases | {name: name for name in kind.model_fields}


def _class(model: Model, provider: Provider) -> Any:
    try:
        return getattr(import_module(provider.module), provider.chat)
    except ImportError:
        raise _missing(model, provider) from None


def _missing(model: Model, provider: Provider) -> NotInstalled:
    return NotInstalled(f"The provider `{model.provider}` is not installed: run {provider.install}.")


def _in_cloud(model: Model, provider: Provider) -> bool:
    return bool(provider.cloud) and (not model.base_url or host(model.base_url).endswith(f".{provider.cloud}"))


def check(model: Model) -> Provider:
    """Raises ModelError for an entry that its provider cannot follow. Imports the provider only if it has to."""
    provider, name = providers.find(model), f"`provider: {model.provider}`"
    if model.chat is not None:
        _unretried(model, provider)
        return provider
    if "@" in urlsplit(model.base_url or "").netloc:
        raise ModelError(f"With {name}, `base_url` cannot hold a password. Use `api_key_env` or `headers`.")
    if provider.cloud and not provider.keys and (model.api_key_env or not _in_cloud(model, provider)):
        fix = f"Remove `api_key_env`, and any `base_url` outside {provider.cloud}."
        raise ModelError(f"{name} signs in with the cloud account of its machine. {fix}")
    if not find_spec(provider.module.partition(".")[0]):
        raise _missing(model, provider)
    if provider.transport and not (model.params or model.api_version):
        return provider
    kind = _class(model, provider)
    for key in ("api_version", *(() if provider.transport else ("api_key_env", "base_url", "headers"))):
        if getattr(model, key) and not field_for(kind, key):
            raise ModelError(f"{name} has no use for `{key}`. Remove it.")
    names, keys = _names(kind), {field_for(kind, key): key for key in ARGUMENTS}
    written = {*provider.fixed, *_UNWATCHED, provider.transport, "config", "model_name", "model_id", "n"}
    for param in model.params:
        if key := keys.get(names.get(param, param)):
            raise ModelError(f"`params` cannot hold `{param}`. Set the model's `{key}`.")
        if names.get(param, param) in written:
            raise ModelError(f"`params` cannot hold `{param}`. Signoff writes it, so remove it.")
        if param not in names and not provider.other_params:
            raise ModelError(f"`params` holds `{param}`, which {provider.chat} does not take. Mend or remove it.")
    return provider


def key_for(model: Model, provider: Provider) -> str:
    name = variable(model, provider)
    key = os.environ.get(name, "").strip() if name else ""
    if name and not (key and key.isprintable() and key.isascii()):
        raise ModelError(f"The model {model.model} needs a key. Set {name} to it, or change `models:`.")
    return key


def build(model: Model, provider: Provider, key: str) -> Any:
    if model.chat is not None:
        return _unretried(model, provider)
    kind = _class(model, provider)
    headers = {name.lower(): value.get_secret_value() for name, value in model.headers.items()}
    key = key or (NO_KEY if model.base_url and not _in_cloud(model, provider) else "")
    values = {
        "api_key_env": key or None,
        "base_url": address(model, provider) or None,
        "headers": headers or None,
        "api_version": model.api_version,
        "timeout": model.timeout,
        "retries": provider.no_retries,
        "max_tokens": model.max_tokens,
    }
    fields = {field_for(kind, name): value for name, value in values.items() if value is not None}
    given: Json = {kind.model_fields[name].alias or name: value for name, value in fields.items() if name}
    given |= provider.defaults | {name: value for name, value in model.params.items() if name in _names(kind)}
    if others := {name: value for name, value in model.params.items() if name not in _names(kind)}:
        given[provider.other_params] = given.get(provider.other_params, {}) | others
    given |= _transport(model, provider, key, headers) | provider.fixed | _UNWATCHED
    given = {
        name: value for name, value in given.items() if name not in ("timeout", "max_retries") or value is not None
    }
    return provider.make(cls=kind, model=model.deployment or model.model, **given)


def _transport(model: Model, provider: Provider, key: str, headers: dict[str, str]) -> Json:
    """No redirect is followed, which would take the key and the team's headers to another host."""
    bearing = ({"authorization": f"Bearer {key}"} if key else {}) | headers
    match provider.transport:
        case "http_client":
            ambient = (os.environ.get(name, "") for name in provider.ambient if name != model.api_key_env)
            return {"http_client": _http_client("\n".join(ambient).lower() if model.base_url else "", *headers)}
        case "client_args":
            return {"client_args": {"follow_redirects": False}}
        case "client_kwargs":
            hooks = {"event_hooks": {"response": [lambda response: HEARD.set(response.headers)]}}
            options = {"follow_redirects": False, "timeout": model.timeout, "headers": bearing}
            return {"client_kwargs": options, "sync_client_kwargs": hooks}
        case "botocore":
            inside = _in_cloud(model, provider)  # at another address, the machine's AWS account is not used
            config = import_module("botocore.config").Config(
                connect_timeout=model.timeout,
                read_timeout=model.timeout,
                retries={"total_max_attempts": 1},
                max_pool_connections=64,
                signature_version=("bearer" if key else "v4") if inside else import_module("botocore").UNSIGNED,
            )
            named = {"base_model": model.model} if model.deployment else {}  # an ARN does not say what it serves
            maker = {"provider": model.model.split(".")[-2]} if named and "." in model.model else {}
            login = {"api_key": key or None} if inside else {"api_key": None, "default_headers": bearing}
            return {"config": config, "timeout": None, "max_retries": None} | login | named | maker
    return {}


@cache
def _http_client(ambient: str, *own: str) -> Any:
    import httpx2

    lines = {line.strip() for line in ambient.splitlines()} - {""}
    named = {line.partition(":")[0].strip() for line in lines if ":" in line}

    def withhold(request: httpx2.Request) -> None:
        for name, value in list(request.headers.items()):
            if name not in own and (name in named or value.lower().removeprefix("bearer ") in lines):
                del request.headers[name]

    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=64)
    return httpx2.Client(limits=limits, event_hooks={"request": [withhold]})


forks.in_child(_http_client.cache_clear)


def _unretried(model: Model, provider: Provider) -> Any:
    """A copy of the user's chat model. A retry of its own would be a call that the ledger knows nothing of."""
    chat = model.chat
    kind, changes = type(chat), dict[str, Any](_UNWATCHED)
    if sdk := getattr(chat, "root_client", None):  # OpenAI's library, under many providers' models
        sdk = sdk.with_options(max_retries=0, timeout=model.timeout)
        changes |= {"root_client": sdk, "client": sdk.chat.completions, "stream_usage": True}
    elif provider.transport == "botocore":
        if (chat.client.meta.config.retries or {}).get("total_max_attempts") != 1:
            raise _retrying(kind)
    elif provider.transport:  # these read their fields at each call
        ours = {field_for(kind, "retries"): provider.no_retries, field_for(kind, "timeout"): model.timeout}
        changes |= {name: value for name, value in ours.items() if name}
        if hasattr(getattr(chat, "client", None), "with_options"):
            changes["client"] = chat.client.with_options(max_retries=0)
    elif getattr(chat, "max_retries", 0) != 0:
        raise _retrying(kind)
    copy = chat.model_copy(update=changes)
    for name in ("_client", "_client_params") if provider.transport else ():  # kept from the user's own calls
        vars(copy).pop(name, None)
    return copy


def _retrying(kind: Any) -> ModelError:
    fix = "Make it with `max_retries=0`: Signoff retries for it."
    return ModelError(f"This {kind.__name__} retries by itself, and those calls could not be counted. {fix}")
