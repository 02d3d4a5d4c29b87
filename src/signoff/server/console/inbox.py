"""What waits for a person, and their decision."""

import json

from pydantic import Field, StrictBool

from signoff.domain.contracts import Json
from signoff.domain.errors import SignoffError
from signoff.domain.records import FOR_A_PERSON, Action, Result, Run
from signoff.policies.review.consent import authority
from signoff.runs.approvals import NotAllowed
from signoff.server.console import chat, handover
from signoff.server.console.endpoints import ConsoleRequest, Form, Missing, Stale

MOST_PICTURES = 20
"""The latest of its thread, on a card."""


class Decision(Form):
    approve: StrictBool
    digest: str = Field(min_length=1)
    edits: dict[str, str] = {}
    """As typed: JSON, unless the argument is text."""
    note: str = Field("", max_length=1000)


def session(console: ConsoleRequest) -> Json:
    team, shown = console.runner.services.team, [] if console.visitor.role == "user" else cards(console)
    return {
        "name": console.caller.name,
        "role": console.visitor.role,
        "keyed": console.caller.keyed,
        "team": console.runner.services.loaded.title,
        "handovers": handover.due(console),
        "language": console.phrases.language,
        "words": chat.words(console.phrases),
        "examples": [worker.examples[0] for worker in team.workers.values() if worker.examples][:4],
        "waiting": sum("approve" in card["options"] for card in shown),
    }


def waiting(console: ConsoleRequest) -> Json:
    return {"approvals": cards(console)}


def cards(console: ConsoleRequest, only: str | None = None) -> list[Json]:
    found = []
    for approval in console.ledger.actions.approvals(only):
        action, run = console.ledger.actions.get(approval["id"]), console.ledger.runs.get(approval["run"])
        if run.team == console.team and action.status in FOR_A_PERSON:
            found.append(_card(console, action, run) | {"text": approval["text"]})
    return found


def _card(console: ConsoleRequest, action: Action, run: Run) -> Json:
    own, editable, grounds = console.own(run), _editable(console, action), _grounds(console, action)
    # As text, because a browser would round a long number and show another action than the one that runs.
    args = [
        {
            "name": name,
            "text": value if isinstance(value, str) else json.dumps(value, ensure_ascii=False),
            "editable": name in editable,
        }
        for name, value in action.call.args.items()
    ]
    card = action.model_dump(include={"id", "run", "worker", "kind", "effect", "status", "level", "owners"}) | {
        "tool": action.call.tool,
        "args": args,
        "digest": action.question,
        "expires": action.deadline or None,
        "requester": run.requester,
        "asked": run.started,
        "own": own,
        "pictures": [one.model_dump() for one in console.ledger.pictures.of_thread(run.thread)[-MOST_PICTURES:]],
        "options": _options(console, action, run),
    }
    return card | ({name: type(value)() for name, value in grounds.items()} if own else grounds)


def _grounds(console: ConsoleRequest, action: Action) -> Json:
    """None of this is for the requester: a reason holds findings, and a finding may quote the draft."""
    report = console.ledger.handoffs.part(action.handoff).report if action.kind == "answer" else None
    draft = report.answer if report else ""
    # The draft is shown apart, where no line of the evidence can pass for it.
    evidence = action.evidence.replace(f"\nThe draft: {draft}", "", 1) if draft else action.evidence
    marks = [mark.model_dump() for mark in action.marks]
    return {"reason": action.reason, "evidence": evidence, "draft": draft, "marks": marks}


def _options(console: ConsoleRequest, action: Action, run: Run) -> list[str]:
    if console.own(run):
        return ["reject"] if action.status == "waiting" else []
    return action.options if authority(console.caller, run.requester, action.owners) == "pause" else []


def _editable(console: ConsoleRequest, action: Action) -> list[str]:
    """What code binds is not among a tool's parameters."""
    tool = console.runner.services.tools(action.worker).get(action.call.tool)
    return [name for name in tool.parameters.get("properties", {}) if name in action.call.args] if tool else []


def decide(console: ConsoleRequest, approval: str) -> Json:
    given = console.read(Decision)
    try:
        action = console.ledger.actions.get(approval)
        run = console.run(action.run)
    except SignoffError:
        raise Missing(f"This team has no approval {approval!r}.") from None
    if action.status not in FOR_A_PERSON or given.digest != action.question:
        raise Stale("This was decided, or has changed, since it was shown to you. Nothing was done.")
    if ("approve" if given.approve else "reject") not in _options(console, action, run):
        raise NotAllowed(f"{' or '.join(action.owners) or 'An approver'}, and not the requester, has to decide this.")
    if given.edits and not given.approve:
        raise SignoffError("Edits go with an approval. To deny it, leave them out.")
    args = {name: _edited(console, action, name, text) for name, text in given.edits.items()} or None
    result = console.runner.decide(
        approval, console.caller, given.approve, shown=given.digest, args=args, note=given.note
    )
    after = console.ledger.actions.get(approval)
    # An approved call may still fail, or be refused by the rules that are applied again.
    fate = {"status": after.status, "by": after.decided_by, "reason": "" if console.own(run) else after.reason}
    return sequel(console, result) | {"action": fate}


def _edited(console: ConsoleRequest, action: Action, name: str, text: str) -> object:
    if name not in (editable := _editable(console, action)):
        raise SignoffError(f"{name!r} cannot be edited. These can: {', '.join(editable) or 'none'}.")
    if isinstance(was := action.call.args[name], str):
        return text
    try:
        json.dumps(value := json.loads(text), allow_nan=False)
    except (ValueError, RecursionError):
        raise SignoffError(f"Write {name} as JSON, like {json.dumps(was)}. The approval still waits.") from None
    return value


def sequel(console: ConsoleRequest, result: Result) -> Json:
    """What came of a person's step."""
    withheld = console.withheld(result["run"])
    notices = [notice for notice in result["notices"] if notice not in withheld]
    return {"outcome": result["outcome"], "answer": result["answer"], "notices": notices}
