"""Reads recorded conversations, whose messages are in OpenAI's chat form."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from signoff.domain.contracts import Json, Message, Source, ToolCall
from signoff.domain.errors import SignoffError
from signoff.team import jsonl

_FAILED = re.compile(r"\s*(?:(?i:error|exception)\s*(?:[:!]|$)|[\w.]+(?:Error|Exception)\s*[:(]|Traceback \(most)")
Name = Annotated[Any, BeforeValidator(lambda name: json.loads(json.dumps(name), parse_constant=lambda _: None))]
"""An id that can be printed as JSON. Pandas writes NaN for one that is missing."""


class Garbled(ToolCall):
    """A call whose arguments are not a JSON object."""


@dataclass(frozen=True)
class Conversation:
    id: Any
    messages: list[Message]
    """One for each recorded message, in the same place."""
    context: Json
    now: datetime | None


class _Form(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class _Function(_Form):
    name: str = Field(min_length=1)
    arguments: Any = None

    @field_validator("name")
    @classmethod
    def _as_rules_spell_it(cls, name: str) -> str:
        """No rule would match a name with something invisible in it, and the call would seem to pass them all."""
        if not name.strip() or not name.strip().isprintable():
            raise ValueError("is blank or has a control character in it")
        return name.strip()


class _Call(_Form):
    id: str | None = None
    function: _Function


class _Said(_Form):
    role: Annotated[
        Literal["system", "developer", "user", "assistant", "tool", "function"],
        BeforeValidator(lambda role: role.strip().lower() if isinstance(role, str) else role),
    ]
    content: Any = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None
    function_call: _Function | None = None
    tool_call_id: str | None = None
    name: str | None = None
    is_error: bool | None = None
    status: Any = None


class _Line(_Form):
    id: Name = None
    messages: list[_Said]
    context: Json | None = None
    now: datetime | None = None

    @field_validator("now")
    @classmethod
    def _in_utc(cls, now: datetime | None) -> datetime | None:
        try:
            return now and now.replace(tzinfo=now.tzinfo or UTC).astimezone(UTC)
        except OverflowError:
            raise ValueError("is out of range") from None


def read(path: Path) -> list[Conversation]:
    """A conversation with no `id` is called by the number of its line."""
    conversations = []
    for number, value in jsonl.read(path):
        try:
            line = _Line.model_validate(value)
            messages = _messages(line.messages)
        except ValueError as error:
            fix = "Give each line an `id`, and `messages` in OpenAI's chat form."
            raise SignoffError(f"Line {number} of {path} is not a conversation: {cause(error)}. {fix}") from None
        name = number if line.id is None else line.id
        conversations.append(Conversation(name, messages, line.context or {}, line.now))
    if not conversations:
        raise SignoffError(f"{path} holds no conversation. Write one a line, with its `id` and `messages`.")
    return conversations


def cause(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    place = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in first["loc"]).lstrip(".")
    faults = {"missing": "is missing", "model_type": "should be an object"}
    fault = faults.get(first["type"], re.sub(r"^(Input|String|Value error,) ", "", first["msg"]))
    return f"{f'`{place}`' if place else 'it'} {fault}"


def _messages(recorded: list[_Said]) -> list[Message]:
    messages: list[Message] = []
    unanswered: list[ToolCall] = []
    for index, said in enumerate(recorded):
        parts = said.content if isinstance(said.content, list) and said.role == "assistant" else ()
        if not said.tool_calls and any(isinstance(part, dict) and part.get("type") == "tool_use" for part in parts):
            raise ValueError(f"`messages[{index}]` calls a tool in Anthropic's form, which no rule would see")
        text = _text(said.content)
        if said.role == "assistant":
            calls = [_call(made.function, made.id) for made in said.tool_calls or ()]
            calls = calls or ([_call(said.function_call, None)] if said.function_call else [])
            # Recorders reuse ids, so a result looks at the newest message's calls first.
            unanswered[:0] = calls
            messages.append(Message(role="assistant", text=text or said.refusal or "", calls=tuple(calls)))
        elif said.role in ("tool", "function"):
            place = next((place for place, call in enumerate(unanswered) if _answers(said, call)), None)
            messages.append(_result(said, text, unanswered.pop(place) if place is not None else _lost(said, index)))
        else:
            messages.append(Message(role="user" if said.role == "user" else "system", text=text))
    return messages


def _text(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and content and all(map(_is_part, content)):
        texts = (part if isinstance(part, str) else _words(part) for part in content)
        return "\n".join(str(text) for text in texts if text)
    return json.dumps(content, ensure_ascii=False)


def _words(part: Json) -> Any:
    """Some recorders keep a text part's words under `content`."""
    return part.get("text") or part.get("refusal") or (part["type"].endswith("text") and part.get("content"))


def _is_part(part: Any) -> bool:
    kind = part.get("type") if isinstance(part, dict) else None
    return isinstance(kind, str) and (kind in part or kind.endswith(("text", "image", "file")))


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _call(function: _Function, given_id: str | None) -> ToolCall:
    args = {} if function.arguments is None else function.arguments
    if isinstance(args, str):
        args = _json(args.strip() or "{}")
    if not isinstance(args, dict):
        return Garbled(id=given_id or "", tool=function.name, args={})
    return ToolCall(id=given_id or "", tool=function.name, args=args)


def _answers(said: _Said, call: ToolCall) -> bool:
    return said.tool_call_id == call.id if said.tool_call_id and call.id else said.name in (None, "", call.tool)


def _lost(said: _Said, index: int) -> ToolCall:
    """A log that was cut short may start with a result."""
    return ToolCall(id=said.tool_call_id or "", tool=said.name or f"messages[{index}]", args={})


def _result(said: _Said, text: str, call: ToolCall) -> Message:
    data = _json(text)
    # OpenAI's form has no mark for a failure, so the usual ways of writing one stand in.
    marked = said.is_error or said.status == "error"
    failed = marked or _FAILED.match(text) or (isinstance(data, dict) and data.get("error"))
    sources = () if failed else (Source(ref=call.tool, text=text),)
    return Message(role="tool", text=text, answers=call, ran=not failed, data=data, sources=sources)
