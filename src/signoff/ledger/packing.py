"""Stores a tool's result once. Its data, its sources and the message that tells a worker of it all repeat its text.

A packed body is still a valid contract. What was taken out of it is described under one more key.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydantic_core import from_json, to_json

from signoff.domain.contracts import Json, Message, ToolResult

SHARED = "shared"
SHORT = 200
"""Characters. To refer to a shorter text would save nothing."""


def _several(text: str) -> list[Any]:
    """JSON values on lines of their own, which is how MCP servers write a list."""
    decoder, values, at = json.JSONDecoder(), [], 0
    while at < len(text):
        value, end = decoder.raw_decode(text, at)
        values.append(value)
        at = end + 1
    return values


_READINGS: dict[str, Callable[[str], Any]] = {
    "text": str,
    "json": from_json,
    "last_line": lambda text: from_json(text.rpartition("\n")[2]),
    "several": _several,
    "lines": lambda text: text.split("\n"),
}
"""The ways in which data follows from a text. Their names are part of the stored format."""


def packed(body: Message | ToolResult, quotes: int = 0, result: Json | None = None) -> str:
    """`result` is the body of the entry `quotes`, whose text may be the end of this one's."""
    text, shared, changes = body.text, dict[str, Any](), dict[str, Any]()
    if result and len(result["text"]) >= SHORT and text.endswith(result["text"]):
        shared["entry"], changes["text"], text = quotes, text.removesuffix(result["text"]), result["text"]
    if len(text) >= SHORT:
        if body.data is not None and (reading := _reading(text, body.data)):
            shared["data"], changes["data"] = reading, None
        long = {str(at): source.text for at, source in enumerate(body.sources) if len(source.text) >= SHORT}
        if spans := {at: [start, len(part)] for at, part in long.items() if (start := text.find(part)) >= 0}:
            shared["sources"] = spans
            changes["sources"] = tuple(
                source.model_copy(update={"text": ""}) if str(at) in spans else source
                for at, source in enumerate(body.sources)
            )
    written = body.model_copy(update=changes).model_dump_json(exclude_defaults=True)
    return f'{written[:-1]},"{SHARED}":{to_json(shared).decode()}}}' if shared else written


def _reading(text: str, data: Any) -> list[str] | None:
    """Its name, and the one key that the data has around it, if any."""
    wrapped = data.items() if isinstance(data, dict) and len(data) == 1 else ()
    wanted: dict[bytes, list[str]] = {to_json(data): [], **{to_json(item): [key] for key, item in wrapped}}
    for name, read in _READINGS.items():
        with suppress(ValueError, RecursionError):
            if (key := wanted.get(to_json(read(text)))) is not None:
                return [name, *key]
    return None


def unpacked(body: Json, text_of: Callable[[int], str]) -> Json:
    """The body as it was given. One that was stored whole, as by an earlier release, is returned as it is."""
    if not (shared := body.pop(SHARED, None)):
        return body
    text = body.get("text", "")
    if "entry" in shared:
        body["text"] = text + (text := text_of(shared["entry"]))
    for at, (start, length) in shared.get("sources", {}).items():
        body["sources"][int(at)]["text"] = text[start : start + length]
    if "data" in shared and text:
        name, *key = shared["data"]
        body["data"] = {key[0]: _READINGS[name](text)} if key else _READINGS[name](text)
    return body
