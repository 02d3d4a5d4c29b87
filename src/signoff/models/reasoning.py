"""Reasoning that a model wants back with the tool calls that came of it, as Gemini does its thought signatures.

It stays in memory, and goes only to the model that wrote it.
"""

import threading
from collections.abc import Hashable, Sequence
from typing import Any

from signoff.domain.contracts import Json, ToolCall
from signoff.models.backends.replies import Response

MOST_CALLS = 2000
_kept: dict[tuple[Hashable, str], tuple[Json, Any]] = {}
_lock = threading.Lock()


def keep(model: Hashable, calls: Sequence[ToolCall], response: Response) -> None:
    with _lock:
        for call, signature in zip(calls, response.signatures, strict=False):
            if signature or response.reasoning:
                _kept[model, call.id] = response.reasoning, signature
        while len(_kept) > MOST_CALLS:
            del _kept[next(iter(_kept))]


def restore(model: Hashable, request: Json) -> None:
    for message in request["messages"]:
        for call in message.get("tool_calls", ()):
            reasoning, signature = _kept.get((model, call["id"]), ({}, None))
            message |= reasoning
            if signature:
                call["extra_content"] = signature
