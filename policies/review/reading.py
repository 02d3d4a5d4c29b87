"""What the reader is asked about a draft, and what code makes of its reply. The reader itself decides nothing."""

from collections.abc import Mapping, Sequence

from pydantic import BaseModel, StrictBool

from signoff.domain.contracts import Finding, Json, Reading
from signoff.domain.records import Action
from signoff.policies.language.text import clip, find_json, tokens
from signoff.policies.lifecycle import receipts
from signoff.policies.review.consent import novel

TOOL_TOKENS = 1000
UNSURE = Reading(sure=False)


class _Reply(BaseModel):
    done: list[str]
    not_done: list[str] = []
    asks: StrictBool = False
    sure: StrictBool = True


def due(tools: Mapping[str, str], actions: Sequence[Action]) -> bool:
    """Only an effect that has not run can be claimed falsely."""
    ran = {action.call.tool for action in actions if action.status == "done"}
    return bool(tools) and bool(tools.keys() - ran or receipts.amiss(actions))


def listed(tools: Mapping[str, str]) -> list[tuple[str, str]] | None:
    """The tools with what each does, within a bound. None if not even their names fit."""
    share = (TOOL_TOKENS - sum(tokens(name) + 2 for name in tools)) // len(tools)
    if share < 0:
        return None
    return [(name, clip(" ".join(does.split("\n\n")[0].split()), min(share, 40))) for name, does in tools.items()]


def schema(tools: Sequence[str], *, amiss: bool) -> Json:
    """What a draft denies matters only where an action went `amiss`, so it is asked only there."""
    names = {"type": "array", "items": {"enum": list(tools)}, "maxItems": len(tools)}
    denied = {"not_done": names} if amiss else {}
    fields = {"done": names, **denied, "asks": {"type": "boolean"}, "sure": {"type": "boolean"}}
    return {"type": "object", "properties": fields, "required": list(fields)}


def read(reply: str, tools: Sequence[str]) -> Reading:
    try:
        said = _Reply.model_validate(find_json(reply))
    except ValueError:
        return UNSURE
    if not said.sure or not set(said.done) <= set(tools):
        return UNSURE
    return Reading(done=tuple(said.done), not_done=tuple(one for one in said.not_done if one in tools), asks=said.asks)


def joined(parts: Sequence[Reading]) -> Reading:
    """The reading of a long draft, from those of its parts."""
    return Reading(
        done=tuple(dict.fromkeys(tool for part in parts for tool in part.done)),
        not_done=tuple(dict.fromkeys(tool for part in parts for tool in part.not_done)),
        asks=any(part.asks for part in parts),
        sure=all(part.sure for part in parts),
    )


def judge(reading: Reading, draft: str, run: str, thread: Sequence[Action]) -> tuple[Reading, list[Finding]]:
    """Holds what the draft claims against the thread's actions.

    A claim that an earlier turn's action fits may only recall it. It stands, as unsure, beside code's own line.
    """
    findings, sure = [], reading.sure
    for tool in dict.fromkeys(reading.done):
        calls = [action for action in thread if action.call.tool == tool]
        now = [action for action in calls if action.run == run]
        if any(action.status == "done" for action in now):
            continue
        earlier = " ".join(str(action.call) for action in calls if action.status == "done")
        if earlier and not now and not novel(draft, earlier):
            sure = False
            continue
        mend = "Call the tool if you have it and it was not refused; otherwise say only what has happened."
        message = f"Your reply says that `{tool}` has been done now, but it has not run in this turn. {mend}"
        findings.append(Finding(rule="claimed", level="deny", message=message))
    return reading.model_copy(update={"sure": sure}), findings
