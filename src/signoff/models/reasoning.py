"""Reasoning that a model wants back with the tool calls that came of it, as Gemini does its thought signatures.

It is stored beside the transcript's message, and goes only to the model that wrote it.
"""

import json
from collections.abc import Sequence

from signoff.domain.contracts import Json, Message, Reasoning, ToolCall, digest
from signoff.models.backends.replies import Response

RESERVED = "signoff_reasoning"
"""In the request that the books see, the most tokens that its reasoning adds. They never see the reasoning."""


def of(model: tuple[str, str], calls: Sequence[ToolCall], response: Response) -> Reasoning | None:
    signatures = {call.id: one for call, one in zip(calls, response.signatures, strict=False) if one}
    if not (calls and (signatures or response.reasoning)):
        return None
    sealed = json.dumps([response.reasoning, signatures])
    # Encrypted, it is several times as long as what the provider counts, which is no more than the model wrote.
    return Reasoning(by=digest(model), sealed=sealed, tokens=response.tokens.output if response.tokens else len(sealed))


def restored(model: tuple[str, str], said: Sequence[Message], request: Json) -> tuple[Json, int]:
    """The request with this model's own reasoning, and the tokens that adds."""
    kept = [(one.calls[0].id, one.reasoning) for one in said if one.calls and one.reasoning]
    own = {call: reasoning for call, reasoning in kept if reasoning.by == digest(model)}
    messages, added = [], 0
    for message in request["messages"]:
        if (calls := message.get("tool_calls")) and (reasoning := own.get(calls[0]["id"])):
            fields, signatures = json.loads(reasoning.sealed)
            calls = [
                one | {"extra_content": signatures[one["id"]]} if one["id"] in signatures else one for one in calls
            ]
            message, added = message | fields | {"tool_calls": calls}, added + reasoning.tokens
        messages.append(message)
    return request | {"messages": messages}, added
