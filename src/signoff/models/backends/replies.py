"""Reads a chat completion, whole or streamed, in the shapes that OpenAI-compatible endpoints give it."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from signoff.domain.contracts import Json
from signoff.models.backends import quirks
from signoff.policies.language.text import clean

OnText = Callable[[str], None]
CUT_OFF = quirks.CUT_OFF
_REASONING = ("reasoning_content", "reasoning_details")
NO_MODEL = {"signoff": "no model was called"}
"""The usage with which `signoff.testing.Script` answers for a reader that a test has not scripted."""


class Tokens(NamedTuple):
    input: int = 0
    cached: int = 0
    """The part of the input that was read from the provider's cache."""
    output: int = 0
    written: int = 0
    """The part of the input that was written to that cache, which can cost extra."""


class Garbled(Exception):
    """What came is not a chat completion."""


class Cut(Exception):
    """The stream ended before the reply did."""


@dataclass(frozen=True)
class Response:
    text: str
    calls: list[tuple[str, Any]] = field(default_factory=list)
    tokens: Tokens | None = None
    fault: str = ""
    """Why the text is not a whole answer."""
    reasoning: Json = field(default_factory=dict)
    """The fields of the message that the endpoint wants back with its tool calls."""
    signatures: list[Any] = field(default_factory=list)
    """The same for each call: Gemini's `extra_content`."""


def parse(content: bytes) -> Json:
    try:
        value = json.loads(content)
    except (ValueError, RecursionError):
        raise Garbled from None
    value = value[0] if isinstance(value, list) and value else value  # Gemini puts its errors in a list
    if not isinstance(value, dict):
        raise Garbled
    return value


def tokens(completion: Json) -> Tokens | None:
    """None unless the endpoint gave counts that can be believed."""

    def count(holder: Any, name: str) -> int | None:
        value = holder.get(name) if isinstance(holder, dict) else None
        return int(value) if type(value) in (int, float) and value is not None and 0 <= value < 10**8 else None

    if (usage := completion.get("usage")) == NO_MODEL:
        return Tokens()
    read, wrote = count(usage, "prompt_tokens"), count(usage, "completion_tokens")
    if not isinstance(usage, dict) or not read or wrote is None:
        return None
    details = usage.get("prompt_tokens_details")
    cached = min(count(details, "cached_tokens") or count(usage, "prompt_cache_hit_tokens") or 0, read)
    written = min(count(details, "cache_write_tokens") or 0, read - cached)
    # OpenAI counts reasoning in `completion_tokens`. Gemini bills it too, but counts it only in the total.
    return Tokens(read, cached, max(wrote, (count(usage, "total_tokens") or 0) - read), written)


def error(completion: Json) -> Any:
    """An error that came with HTTP 200, as OpenRouter's do once the model has started."""
    choice = _choice(completion)
    failed = choice.get("finish_reason") == "error" and "The model failed while it wrote."
    return completion.get("error") or choice.get("error") or failed


def read(completion: Json) -> Response:
    choice = _choice(completion)
    # OpenRouter can report a reply that was cut inside a tool call as `tool_calls`, and keeps the model's own word.
    fault = quirks.fault(choice.get(name) for name in ("finish_reason", "native_finish_reason"))
    if not isinstance(message := choice.get("message") or ({} if fault else None), dict):
        raise Garbled
    calls, content = _objects(message.get("tool_calls")), message.get("content")
    functions = [_function(call) for call in calls]
    return Response(
        _text(content),
        [(str(function.get("name") or ""), function.get("arguments")) for function in functions],
        tokens(completion),
        fault or (quirks.REFUSED if _refusal(message) else ""),
        {name: message[name] for name in _REASONING if message.get(name)},
        [call.get("extra_content") for call in calls],
    )


def join(body: Iterable[bytes], on_text: OnText | None) -> Json:
    """The completion that a stream of server-sent events adds up to."""
    said: dict[str, list[str]] = {"content": [], "reasoning_content": [], "refusal": []}
    details: list[Json] = []
    calls: list[Json] = []
    ending: Json = {}
    usage, server, done = None, None, False
    for data in _events(body):
        if data == b"[DONE]":
            done = True
            break
        chunk = parse(data)
        if failed := error(chunk):
            return {"error": failed, "usage": chunk.get("usage")}
        usage = chunk.get("usage") or usage  # some repeat it in every chunk, as a running total
        server, choice = chunk.get("system_fingerprint") or server, _choice(chunk)
        ending |= {name: choice[name] for name in ("finish_reason", "native_finish_reason") if choice.get(name)}
        for delta in _objects([choice.get("delta") or {}]):
            said["content"].append(text := _text(delta.get("content")))
            said["reasoning_content"].append(_text(delta.get("reasoning_content")))
            said["refusal"].append(_refusal(delta))
            for piece in _objects(delta.get("reasoning_details")):
                _add_detail(details, piece)
            for piece in _objects(delta.get("tool_calls")):
                _add_call(calls, piece)
            if text and on_text:
                on_text(text)
    if not (done or ending):
        raise Cut
    message = {name: "".join(parts) for name, parts in said.items()}
    whole = {**message, "tool_calls": calls, "reasoning_details": details}
    return {"choices": [{"message": whole, **ending}], "usage": usage, "system_fingerprint": server}


def _events(body: Iterable[bytes]) -> Iterator[bytes]:
    line = bytearray()
    for piece in body:
        *ended, rest = piece.split(b"\n")
        for end in ended:
            line += end
            if line.startswith(b"data:") and (data := bytes(line[5:].strip())):
                yield data
            line.clear()
        line += rest
    if line.strip() == b"data: [DONE]":
        yield b"[DONE]"


def _add_call(calls: list[Json], piece: Json) -> None:
    """Some endpoints give parallel calls no index, or all the same one. Then a new id or name starts a new call."""
    function = _function(piece)
    call = next((call for call in reversed(calls) if call["index"] == piece.get("index")), None)
    if call is None or (function.get("name") and call["function"]["name"] and call["id"] != (piece.get("id") or 0)):
        call = {"index": piece.get("index"), "id": piece.get("id"), "function": {"name": "", "arguments": ""}}
        calls.append(call)
    arguments = function.get("arguments") or ""
    call["function"]["name"] = call["function"]["name"] or function.get("name")
    call["function"]["arguments"] += arguments if isinstance(arguments, str) else json.dumps(arguments)
    call["extra_content"] = piece.get("extra_content") or call.get("extra_content")


def _add_detail(details: list[Json], piece: Json) -> None:
    """A signature is for a whole block of reasoning, so the block's pieces are put together again."""
    last = details[-1] if details else {}
    if piece.get("type") == last.get("type") == "reasoning.text" and piece.get("index") == last.get("index"):
        text = _text(last.get("text")) + _text(piece.get("text"))
        last |= {name: value for name, value in piece.items() if value} | {"text": text}
    else:
        details.append(piece)


def _objects(value: Any) -> list[Json]:
    if value and not (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
        raise Garbled
    return value or []


def _choice(completion: Json) -> Json:
    return next(iter(_objects(completion.get("choices"))), {})


def _function(call: Json) -> Json:
    return _objects([call.get("function") or {}])[0]


def _text(content: Any) -> str:
    """Of a list of blocks only the text: reasoning is no answer."""
    if isinstance(content, str):
        return clean(content)
    return clean("".join(str(block.get("text") or "") for block in _objects(content) if block.get("type") == "text"))


def _refusal(message: Json) -> str:
    blocks = _objects(content) if isinstance(content := message.get("content"), list) else []
    return str(message.get("refusal") or "") or "".join("refused" for block in blocks if block.get("type") == "refusal")
