"""The tool by which a worker asks for staff. Its call does nothing: the worker's loop ends when it sees the result."""

from signoff.domain.contracts import Json, ToolResult
from signoff.policies.language.text import clean, clip
from signoff.team.schema import Handover
from signoff.tools.base import Tool, ToolKind

REASON_TOKENS = 150


def _validate(args: Json) -> Json:
    """A user who needs a person is not kept from one by a malformed call."""
    return {"reason": clip(clean(str(args.get("reason") or "")), REASON_TOKENS)}


TOOL = Tool(
    name="handover",
    description=(
        "Hand this conversation over to human staff, which ends your work. The user is told so. Use it when the user "
        "asks for a person, or needs something that no tool or other worker can do."
    ),
    parameters={
        "type": "object",
        "properties": {"reason": {"type": "string", "description": "For staff, in a sentence: what the user needs."}},
        "required": ["reason"],
        "additionalProperties": False,
    },
    validate=_validate,
    call=lambda *_: ToolResult(text="Staff take over. A later task means that they have handed it back to you."),
    hands_over=True,
)
kind = ToolKind(Handover, lambda *_: [TOOL])
