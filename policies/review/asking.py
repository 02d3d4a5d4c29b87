"""What the reader is shown under the check `asked`, and what code makes of its reply."""

import json
from collections.abc import Iterable, Sequence
from typing import Literal, get_args

from pydantic import BaseModel

from signoff.domain.contracts import Finding, Json, Level, ToolCall, Verdict
from signoff.policies.language.text import clip, find_json, tokens
from signoff.policies.review.rules import outranks
from signoff.policies.work import pins
from signoff.policies.work.pins import Piece

CHECK = "asked"
WORDS_TOKENS = 3000
ACTION_TOKENS = 1500
Says = Literal["asked", "ruled_out", "neither", "unsure"]
SCHEMA: Json = {
    "type": "object",
    "properties": {"quote": {"type": "string"}, "says": {"enum": list(get_args(Says))}},
    "required": ["quote", "says"],
}


class _Reply(BaseModel):
    says: Says
    quote: str | None = None


class _Fault(Finding):
    """The reader is sure of it. Any other finding only says that nobody knows."""


def held(why: str) -> Finding:
    return Finding(rule=CHECK, level="pause", message=why)


def _fault(why: str) -> Finding:
    return _Fault(rule=CHECK, level="pause", message=why)


def leveled(findings: Iterable[Finding], then: Level) -> list[Finding]:
    """A reader that is down or unsure refuses, stops and undoes nothing: a person decides."""
    doubt = "pause" if outranks(then, "pause") else then
    return [
        Finding(rule=CHECK, level=then if isinstance(one, _Fault) else doubt, message=one.message) for one in findings
    ]


def unread(why: str) -> Finding:
    return held(f"whether the user asked for this was not read, as {why}")


def settled(verdict: Verdict, read: Sequence[Finding] | None) -> Sequence[Finding]:
    """`read` is None where the reading was spared. The verdict that spared it may have changed since."""
    if read is None and verdict.decision == "allow":
        return [unread("the rules did not allow it a moment earlier")]
    return read or ()


def words(said: Sequence[Piece], since: int) -> Json | None:
    """The user's words before and after the entry `since`. All or none, as what is cut off may be a "never"."""
    earlier, now = ([one for one in said if (one.entry > since) == new] for new in (False, True))
    return _within({"earlier": pins.passages(earlier), "now": pins.passages(now)}, WORDS_TOKENS)


def all_quoted(standing: Iterable[str]) -> bool:
    """False if the summarizer's quotations are so near their bound that code may have dropped some."""
    return pins.size(one for text in standing for one in pins.pieces(text)) <= pins.BUDGET * 2 // 3


def action(call: ToolCall, does: str, bound: Iterable[str]) -> Json | None:
    """Whole or not at all, too. Code fills in the `bound` arguments, and no model sees them."""
    hidden = set(bound)
    args = {name: value for name, value in call.args.items() if name not in hidden}
    return _within({"tool": call.tool, "does": clip(" ".join(does.split()), 100), "arguments": args}, ACTION_TOKENS)


def _within(quoted: Json, budget: int) -> Json | None:
    return quoted if tokens(json.dumps(quoted, ensure_ascii=False)) <= budget else None


def judge(reply: str, said: Sequence[Piece]) -> list[Finding]:
    """Nothing only for a sure "asked", with a quotation that the user's words hold."""
    try:
        read = _Reply.model_validate(find_json(reply))
    except ValueError:
        return [unread("the reader gave no reply that can be used")]
    quote = read.quote or ""
    found = " ".join(pins.quoted([quote], said)) if any(map(str.isalnum, quote)) else ""
    match read.says:
        case "asked":
            return (
                [] if found else [held("the reader says that the user asked for this, but quotes no words of theirs")]
            )
        case "ruled_out" if found:
            return [_fault(f'the user ruled this out: "{clip(found, 100)}"')]
        case "ruled_out":
            return [held("the reader says that the user ruled this out, but quotes no words of theirs")]
        case "neither":
            return [_fault("the reader finds nothing in the user's words that asks for this")]
        case "unsure":
            return [held("the reader cannot tell whether the user asked for this")]
