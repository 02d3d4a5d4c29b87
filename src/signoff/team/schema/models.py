"""A model and its price."""

import json
import re
from datetime import date
from typing import Any, Self

from pydantic import Field, SecretStr, field_validator, model_validator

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


class Model(Section):
    model: str = Field(min_length=1)
    """The provider's name for the model, or `embedded` for the local one."""
    base_url: str | None = Field(None, pattern=r"^https?://")
    """Any OpenAI-compatible endpoint. The default is OpenAI's."""
    api_key_env: str | None = Field(None, pattern=r"^[A-Za-z_]\w*$")
    """The environment variable that holds the key. With no `base_url` the default is `OPENAI_API_KEY`."""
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
    """More fields for each request, such as `temperature` or `reasoning_effort`."""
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
        if self.api_version and not self.base_url:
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
