"""One approval as the console shows it, waiting or decided. What stands beside it is read when it is shown."""

import json

from signoff.domain.contracts import Json, Message
from signoff.domain.records import FOR_A_PERSON, Action, Run
from signoff.policies.language import describing
from signoff.policies.review import forms, grounds
from signoff.policies.review.consent import authority
from signoff.review import edits
from signoff.server.console.endpoints import ConsoleRequest

MOST_PICTURES = 20
"""The latest of its thread, on a card."""
_PLAIN = {"id", "run", "worker", "kind", "effect", "status", "level", "owners", "decided_by", "edited", "again", "told"}


def card(console: ConsoleRequest, action: Action, run: Run, *, whole: bool = False) -> Json:
    """Unless it is `whole`, it has only the latest messages and records, and only while it waits."""
    ledger, own, waits = console.ledger, console.own(run), action.status in FOR_A_PERSON
    standing, asked, entry = ledger.actions.index.standing(action.id)
    was = action.proposed if action.kind == "call" and action.proposed else action.call.args
    # As text, because a browser would round a long number and show another action than the one that runs.
    args = [
        {
            "name": name,
            "text": forms.shown(value),
            "was": None if was.get(name) == value else forms.shown(was.get(name)),
        }
        for name, value in action.call.args.items()
    ]
    options = offered(console, action, run)
    found = action.model_dump(include=_PLAIN) | {
        "tool": action.call.tool,
        "text": describing.whole(action, ledger.runs.phrases(run.id)) if action.kind == "call" else "",
        "args": args,
        "digest": action.question,
        "standing": standing,
        "expires": action.deadline if action.status == "waiting" and action.deadline else None,
        "decided_at": action.decided_at or None,
        "requester": run.requester,
        "customer": str(run.context.get("user", run.requester)),
        "asked": asked,
        "own": own,
        "pictures": [one.model_dump() for one in ledger.pictures.of_thread(run.thread)[-MOST_PICTURES:]],
        "options": options,
        "repeatable": action.repeatable,
        "fields": [field._asdict() for field in form(console, action)] if "edit" in options else [],
        **dict.fromkeys(("reason", "evidence", "draft", "note"), ""),
        **{name: [] for name in ("marks", "duplicates", "conversation", "records")},
        "cut": False,
        "handover": None,
    }
    if own:  # A reason holds findings, and a finding may quote the draft.
        return found
    # Staff may have settled the matter by hand, or promised something else.
    if waits and (hold := ledger.handovers.of(run.thread)):
        found["handover"] = {"id": hold.thread, "by": hold.holder}
    return found | _grounds(console, action) | (_story(console, run, entry, whole) if whole or waits else {})


def offered(console: ConsoleRequest, action: Action, run: Run) -> list[str]:
    if action.status not in FOR_A_PERSON:
        return []
    if console.own(run):
        return ["reject"] if action.status == "waiting" else []
    return action.options if authority(console.caller, run.requester, action.owners) == "pause" else []


def form(console: ConsoleRequest, action: Action) -> list[forms.Field]:
    if action.kind == "answer":
        return [forms.Field(edits.ANSWER, "text", edits.draft(console.ledger, action), "", [], False, True)]
    tool = console.runner.services.tools(action.worker).get(action.call.tool)
    return forms.fields(tool.parameters, action.call.args) if tool else []


def _grounds(console: ConsoleRequest, action: Action) -> Json:
    draft = edits.draft(console.ledger, action)
    like = console.ledger.actions.index.duplicates(action) if action.status in FOR_A_PERSON else []
    return {
        "reason": action.reason,
        "note": action.note,
        "draft": draft,
        # What comes before the draft is the conversation and the records, which the card has apart.
        "evidence": action.evidence.partition(f"\nThe draft: {draft}")[2].strip() if draft else "",
        "marks": [mark.model_dump() for mark in action.marks],
        "duplicates": [
            other.model_dump(include={"id", "run", "status", "decided_by"})
            | {"at": at, "same": other.digest == action.digest, "text": _cut(other.text or str(other.call), 300)}
            for other, _, at in like
        ],
    }


def _story(console: ConsoleRequest, run: Run, entry: int, whole: bool) -> Json:
    """With what the user has said since, which may be "never mind"."""
    ledger = console.ledger
    turns, results, longest, room = (30, 10, 4000, 100_000) if whole else (3, 3, 600, 10_000)
    before = ledger.runs.of_thread(run.thread, before=run.entry, most=turns + 1)
    after = ledger.runs.of_thread(run.thread, after=run.entry, most=turns + 1)
    groups = {"before": before[-turns:], "this": [run], "after": after[-turns:]}
    said = [(when, one) for when, group in groups.items() for one in grounds.conversation(group)]
    looked_up = grounds.records(told for _, told in ledger.entries.tool_results(run.thread, results * 3, before=entry))
    while True:
        found: Json = {
            "conversation": [{"when": when, "who": who, "text": _cut(text, longest)} for when, (who, text) in said],
            "records": [_record(told, longest) for told in looked_up[-results:]],
        }
        if longest < 50 or len(json.dumps(found)) <= room:
            break
        longest //= 2
    texts = (*(one.text for _, one in said), *(told.text for told in looked_up))
    left_out = max(len(before), len(after)) > turns or len(looked_up) > results
    return found | {"cut": left_out or any(len(text) > longest for text in texts)}


def _record(told: Message, longest: int) -> Json:
    """One record is shown field by field, and anything else as the worker read it."""
    call, fields = {"call": _cut(str(told.answers), longest)}, _fields(told.data)
    if fields and len(json.dumps(fields, ensure_ascii=False)) <= longest:
        return call | {"fields": [[name, forms.shown(value)] for name, value in fields]}
    return call | {"text": _cut(told.text, longest)}


def _fields(data: object) -> list[tuple[str, object]]:
    """A table is a record only if it is one row, with no note on it."""
    match data:
        case {"columns": [*names], "rows": [[*row]], **rest} if not rest and len(names) == len(row):
            return list(zip(map(str, names), row, strict=True))
        case {"columns": _, "rows": _}:
            return []
    return list(data.items()) if isinstance(data, dict) else []


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest * 2 // 3]} […] {text[-longest // 3 :]}"
