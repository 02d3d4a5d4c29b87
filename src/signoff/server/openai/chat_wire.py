"""What OpenAI's chat API sends and expects: requests, replies and errors."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from signoff.domain.contracts import Json, Picture, digest, new_id
from signoff.domain.errors import SignoffError
from signoff.domain.records import Cost
from signoff.nodes.intake import LONGEST_REQUEST
from signoff.policies.language.text import clean
from signoff.prompts.phrases import Phrases
from signoff.server.openai import chat_files
from signoff.server.openai.chat_files import Unwrapped
from signoff.server.refusals import Refused
from signoff.work import uploads

MODEL = "signoff"
Said = tuple[str, str]
"""A role and its text."""


class _Part(BaseModel):
    type: str
    text: str = ""
    image_url: Json | str | None = None


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[_Part] | None = None

    @cached_property
    def _texts(self) -> list[str]:
        parts = self.content or ""
        return [clean(parts)] if isinstance(parts, str) else [clean(one.text) for one in parts if one.text]

    @property
    def text(self) -> str:
        return "\n".join(self._texts).strip()

    @cached_property
    def parts(self) -> list[Unwrapped]:
        """Open WebUI puts its template before each part."""
        return [Unwrapped(text) if self.role == "assistant" else chat_files.unwrap(text) for text in self._texts]

    @property
    def words(self) -> str:
        return "\n".join(part.words for part in self.parts).strip()

    @property
    def pictures(self) -> list[Json]:
        parts = self.content if isinstance(self.content, list) and self.role == "user" else []
        return [{"type": one.type, "image_url": one.image_url} for one in parts if one.type == "image_url"]


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class Asked(BaseModel):
    """Frontends send their tools and sampling settings with every request, so other fields cannot be errors."""

    model: str
    messages: list[_Message] = Field(min_length=1)
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    n: Literal[1] | None = None
    max_tokens: object = None
    """Only a sign of a frontend's task."""

    @property
    def with_usage(self) -> bool:
        return bool(self.stream_options and self.stream_options.include_usage)

    @property
    def chat(self) -> list[Said]:
        return [(one.role, one.words) for one in self._said]

    @property
    def history(self) -> list[Said]:
        """The chat, in which the same words with another picture are another message."""
        return [(one.role, " ".join([one.words, *map(digest, one.pictures)])) for one in self._said]

    @property
    def pictures(self) -> list[Json]:
        """Of the last message. The earlier ones were taken in with theirs."""
        return self._said[-1].pictures

    @property
    def files(self) -> list[Json]:
        """What the frontend has pasted into the last message, or into a system message."""
        pasted = (file for one in (self._said[-1], *self._system) for part in one.parts for file in part.files)
        return chat_files.blocks(pasted, uploads.MOST_FILES - len(self.pictures))

    @property
    def attaches(self) -> bool:
        """False if the files only came along, as they do with every message of their chat."""
        return bool(self.pictures) or any(part.fresh for part in self._said[-1].parts)

    @property
    def prompt(self) -> tuple[str, str]:
        """The system messages and the last message, as they were sent."""
        return "\n\n".join(one.text for one in self._system), self._said[-1].text

    @property
    def _system(self) -> list[_Message]:
        return [one for one in self.messages if one.role in ("system", "developer")]

    @property
    def _said(self) -> list[_Message]:
        return [one for one in self.messages if one.role in ("user", "assistant") and (one.text or one.pictures)]


def require_model(name: str) -> None:
    if name != MODEL:
        raise Refused(404, f"There is no model {name[:100]!r} here. Ask for {MODEL!r}.", "model", "model_not_found")


def read(body: bytes, say: Phrases) -> Asked:
    try:
        asked = Asked.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        param = ".".join(map(str, first["loc"][:3]))
        raise Refused(400, f"{param or 'The body'}: {first['msg']}.", param or None) from None
    require_model(asked.model)
    last = next((one for one in reversed(asked.messages) if one.role not in ("system", "developer")), None)
    if last is None or last.role != "user":
        raise Refused(400, "The last message must be the user's. A reply cannot be continued.", "messages")
    if isinstance(last.content, list) and any(part.type not in ("text", "image_url") for part in last.content):
        raise Refused(400, say("text_only"), "messages")
    if not (last.text or last.pictures):
        raise Refused(400, say("empty_message"), "messages")
    return asked


def attached(asked: Asked, say: Phrases) -> list[Json]:
    """Read before any work, so that a bad one is an HTTP error even where the reply would be streamed."""
    try:
        read = uploads.attached([*asked.pictures, *(files := asked.files)], say)
    except SignoffError as error:
        raise Refused(400, str(error), "messages") from None
    return [*(one.part for one in read[: len(asked.pictures)] if isinstance(one, Picture)), *files]


def require_short(request: str, say: Phrases) -> None:
    if len(request) > LONGEST_REQUEST:
        raise Refused(400, say("long_message"), "messages", "context_length_exceeded")


def usage(costs: Sequence[Cost], before: Sequence[Cost] = ()) -> Json:
    """`before` is what the same run had cost by an earlier reply."""
    read, cached, wrote = (
        sum(row[name] for row in costs) - sum(row[name] for row in before)
        for name in ("input_tokens", "cached_tokens", "output_tokens")
    )
    return {
        "prompt_tokens": read,
        "completion_tokens": wrote,
        "total_tokens": read + wrote,
        "prompt_tokens_details": {"cached_tokens": cached},
    }


@dataclass(frozen=True)
class Reply:
    text: str
    """Without what has been streamed."""
    usage: Json
    about: Json
    """Sent as the field `signoff`."""


@dataclass(frozen=True)
class Envelope:
    """What all the pieces of one reply share."""

    asked: Asked
    id: str = field(default_factory=lambda: f"chatcmpl-{new_id(24)}")
    created: int = field(default_factory=lambda: int(time.time()))

    def whole(self, reply: Reply) -> Json:
        # OpenAI's schema requires `refusal` and `logprobs` even when they are null.
        message = {"role": "assistant", "content": reply.text, "refusal": None}
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}
        return self._of("chat.completion", choices=[choice], usage=reply.usage, signoff=reply.about)

    def chunk(self, delta: Json, finish: str | None = None) -> Json:
        chunk = self._of("chat.completion.chunk", choices=[{"index": 0, "delta": delta, "finish_reason": finish}])
        return chunk | ({"usage": None} if self.asked.with_usage else {})

    def chunks(self, reply: Reply) -> list[Json]:
        chunks = [self.chunk({"content": reply.text}), self.chunk({}, "stop") | {"signoff": reply.about}]
        if self.asked.with_usage:
            chunks.append(self._of("chat.completion.chunk", choices=[], usage=reply.usage))
        return chunks

    def _of(self, kind: str, **fields: object) -> Json:
        return {"id": self.id, "object": kind, "created": self.created, "model": MODEL, **fields}
