"""A run's entries as events that a person can read. Their text is untrusted: whoever shows it must escape it."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from signoff.domain.contracts import Handoff, Json, Message, Report, Routing, ToolCall, Verdict
from signoff.domain.records import Action, Ending
from signoff.ledger import Ledger
from signoff.ledger.database import Row
from signoff.ledger.handovers import Step
from signoff.ledger.history import as_stored
from signoff.policies.language.text import clip, find_json
from signoff.policies.lifecycle import labels

SHORT_TOKENS = 100
Tone = Literal["plain", "good", "warning", "bad"]
_TONES: dict[str, Tone] = {
    **dict.fromkeys(("allow", "permitted", "done", "undone"), "good"),
    **dict.fromkeys(("alert", "confirm", "pause", "revise", "waiting", "unknown", "to_undo", "handover"), "warning"),
    **dict.fromkeys(("deny", "denied", "terminate", "rollback", "refused", "stopped", "failed", "undo_failed"), "bad"),
}
_RESUMED = "Resumed by "
_TIERS = ("code", "the classifier", "the cheap model", "the strong model", "a question to the user")
_MOVES = {
    "waiting": "Waits for a person",
    "begun": "Began",
    "unknown": "Outcome unknown",
    "to_undo": "To be undone",
    "undo_failed": "UNDO FAILED",
}
_DRAFTS = {
    "done": "Draft",
    "needs_input": "Draft of a question",
    "not_mine": "Handed back",
    "progress": "Progress, at a checkpoint",
    "paused": "Set aside while the run is paused",
}


@dataclass(frozen=True)
class Event:
    entry: int
    """Its place in the run, as `signoff audit --verify` counts."""
    at: float
    kind: str
    agent: str
    handoff: str
    title: str
    """One line."""
    details: dict[str, str]
    tone: Tone


class _Told(NamedTuple):
    title: str
    details: Json
    tone: Tone = "plain"
    transcript: bool = False
    """Left out of the short trail."""
    more: Json | None = None
    """Details for the full trail only."""
    refuses: bool | None = None
    """For a wait or a decision: whether what waited is not to go on."""


def audit_trail(ledger: Ledger, run: str, *, full: bool = False) -> list[Event]:
    """With `full`, transcripts are included and nothing is shortened."""

    def shown(value: Any) -> str:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return text if full else clip(text, SHORT_TOKENS)

    events, rows = [], as_stored(ledger.db, run)
    erasure = max((place for place, row in enumerate(rows) if row.kind == "erasure"), default=0)
    actions, refused = _actions(rows), False
    for place, row in enumerate(rows):
        if place < erasure and not row.body:
            continue
        told = _in_hindsight(_tell(row.kind, row.body), row, actions, refused)
        refused = refused if told.refuses is None else told.refuses
        amended = (row.kind, row.agent) == ("report", "review")  # the draft again, with its sources
        if full or not (told.transcript or amended):
            title = shown(" ".join(told.title.splitlines()))
            given = told.details | (told.more if full and told.more else {})
            details = {name: shown(value) for name, value in given.items() if value not in (None, "", (), [], {})}
            events.append(
                Event(row.seq, row.at, row.kind, row.agent, row.handoff, title.replace("\n", " "), details, told.tone)
            )
    return events


def _actions(rows: Sequence[Row]) -> dict[int, Action]:
    """By entry: its action, as that stands at the end."""
    told = {}
    for row in rows:
        if row.kind == "action" and row.body:
            with suppress(ValueError):
                told[row.seq] = Action.model_validate_json(row.body)
    last = {action.id: action for action in told.values()}
    return {entry: last[action.id] for entry, action in told.items()}


def _in_hindsight(told: _Told, row: Row, actions: dict[int, Action], refused: bool) -> _Told:
    """An entry's own words can mislead beside what came before or after it."""
    if told.title.startswith(_RESUMED) and refused:
        return _Told(f"Woken to act on the decision of {told.title.removeprefix(_RESUMED)}", {}, transcript=True)
    if told.title.startswith(_MOVES["undo_failed"]) and actions[row.seq].status == "undone":
        return told._replace(title=f"Undone only at a later try: {actions[row.seq].call}", tone="warning")
    if row.kind == "alert" and labels.outdated(str(told.details.get("text")), list(actions.values())):
        return told._replace(title="An alert that no longer holds", tone="plain", transcript=True)
    return told


def _tell(kind: str, stored: str | None) -> _Told:
    if not stored:
        return _Told(f"A {kind} entry whose content is gone", {}, "bad")
    try:
        body = json.loads(stored)
        if kind in _TELLERS:
            return _TELLERS[kind](body)
        return _Told(kind.capitalize(), dict(body))
    except (LookupError, TypeError, ValueError, AttributeError):
        return _Told(f"A {kind} entry, as it is stored", {"body": str(stored)}, "warning")


def _request(body: Json) -> _Told:
    rest = {name: value for name, value in body.items() if name not in ("requester", "limits", "phrases")}
    return _Told(
        f"{'Asked by' if body['request'] else 'Said to'} {body['requester']}", rest, more={"limits": body.get("limits")}
    )


def _route(body: Json) -> _Told:
    routing = Routing.model_validate(body)
    workers = ", ".join(dict.fromkeys(step.worker for step in routing.steps)) or "no worker"
    details = {"why": routing.why, "flow": routing.flow, "question": routing.question, "continues": routing.continues}
    return _Told(f"Routed to {workers} at tier {routing.tier}, by {_TIERS[routing.tier]}", details)


def _handoff(body: Json) -> _Told:
    handoff = Handoff.model_validate(body)
    checks = [check if isinstance(check, str) else _called(check) for check in handoff.checks.answer]
    ground = handoff.terrain
    terrain = {"consequential": ground.consequential, "irreversible": not ground.reversible}
    terrain["uncertain"] = ground.uncertain
    details = {
        "goal": handoff.goal,
        "tools": ", ".join(handoff.tools),
        "after": ", ".join(handoff.inputs),
        "branch of": handoff.branch_of,
        "may write": ", ".join(handoff.files),
        "constraints": "\n".join(handoff.constraints),
        "checks": ", ".join(checks),
        "terrain": ", ".join(name for name, holds in terrain.items() if holds),
    }
    return _Told(f"Handoff {handoff.id} to {handoff.worker}", details)


def _called(check: Json) -> str:
    return str(check.get("name") or check.get("cel") or check.get("python") or check.get("command") or "schema")


def _message(body: Json) -> _Told:
    message = Message.model_validate(body)
    if message.answers and message.ran:
        return _Told(f"Called {message.answers}", {"result": message.text})
    if message.answers:
        return _Told(f"No result from {message.answers}", {"told": message.text}, "warning")
    details = {"text": message.text, "calls": "\n".join(map(str, message.calls))}
    return _Told(f"Transcript: {message.role}", details, transcript=True)


def _call(body: Json) -> _Told:
    return _Told(f"Reserved the worst case of a call to {body['model']}", body["reserved"], transcript=True)


def _usage(body: Json) -> _Told:
    price = "price unknown" if body["usd"] is None else f"${body['usd']:.6f}"
    used = f"{body['input_tokens']:,} tokens in, {body['output_tokens']:,} out, {price}"
    title = f"Model {body['model']}: {used}{' (estimated)' if body['estimated'] else ''}"
    return _Told(title, {"error": body.get("error")}, "bad" if "error" in body else "plain")


def _report(body: Json) -> _Told:
    report = Report.model_validate(body)
    details = {
        "text": report.answer,
        "actions": "\n".join(map(str, report.actions)),
        "confidence": report.confidence,
        "left open": report.left_open,
        "substituted": report.substituted,
    }
    if read := report.reading:
        details |= {"read as done": ", ".join(read.done), "read as not done": ", ".join(read.not_done)}
        details["reader"] = "" if read.sure else "not sure, so code says what happened"
    tone: Tone = "bad" if report.status in ("failed", "halted") else "plain"
    return _Told(_DRAFTS.get(report.status, report.status.capitalize()), details, tone)


def _review(body: Json) -> _Told:
    """What the reviewer said. The verdict that follows has what came of it."""
    try:
        said = find_json(body["reply"])
        if "sentences" in said:
            ruled = "; ".join(f"{one['n']} {one['verdict'].replace('_', ' ')}" for one in said["sentences"])
            return _Told("The judge held the sentences against the sources", {"it says": ruled}, more=body)
        if said["verdict"] == "ask" and said["question"]:
            return _Told("The reviewer model has a question", {}, transcript=True, more=body)
        title = f"The reviewer model says {said['verdict']}, {said['confidence']:.0%} sure"
        faults = "\n".join(f"{one.get('severity', 'major')}: {one['message']}" for one in said.get("findings", ()))
    except (LookupError, TypeError, ValueError, AttributeError):
        return _Told("The reviewer model gave no readable verdict", {"reply": body["reply"]}, "warning", more=body)
    details = {"findings": faults, "justification": said.get("justification")}
    return _Told(title, details, "plain" if said["verdict"] in ("pass", "same") else "warning", more=body)


def _signature(body: Json) -> _Told:
    statement = json.loads(body["statement"])
    details = {"on": statement["about"]["subject"][:16], "its rules": statement["body"]["policy"]}
    return _Told("The isolated reviewer signed its findings", details, more=body)


def _verdict(body: Json) -> _Told:
    verdict = Verdict.model_validate(body)
    about = ToolCall.model_validate(body["call"]) if "call" in body else "the work"
    details: Json = {"decided by": verdict.by, "version": verdict.policy}
    for place, found in enumerate(verdict.findings, 1):
        details[f"finding {place}"] = f"{found.rule} ({found.level}): {found.message}"
        details |= {f"source {place}": found.mark.beside} if found.mark else {}
    if verdict.shadow:
        return _Told(f"Shadow verdict, not enforced: {verdict.decision}, on {about}", details)
    tone, stops = _TONES.get(verdict.decision, "plain"), verdict.decision in ("terminate", "rollback")
    return _Told(f"Verdict: {verdict.decision}, on {about}", details, tone, refuses=stops or None)


def _choice(body: Json) -> _Told:
    chosen = f"chose {body['chosen']}" if body["chosen"] else "none chosen"
    details = {"why": body["why"], "answers": "; ".join(body["answers"]), "stopped": ", ".join(body["stopped"])}
    details |= {f"branch {place}": means for place, means in enumerate(body["means"], 1)}
    return _Told(f"Branches of {body['worker']}: {chosen}", details, "good" if body["chosen"] else "warning")


def _action(body: Json) -> _Told:
    action = Action.model_validate(body)
    told = _tool_call(action) if action.kind == "call" else _wait(action)
    return told._replace(refuses=action.status == "denied")


def _tool_call(action: Action) -> _Told:
    move = _MOVES.get(action.status, action.status.capitalize())
    if action.status == "permitted" and action.decided_by:
        move = f"{'Edited and approved' if action.edited else 'Approved'} by {action.decided_by}"
    elif action.status == "permitted" and action.permit:
        move = f"Permitted by {action.permit.by}"
    elif action.status == "denied" and action.decided_by:
        move = f"Denied by {action.decided_by}"
    # The reason for which it waited stays on an action while it runs.
    why = "" if action.status in ("permitted", "begun", "undoing", "undone") else action.reason
    details: Json = {"action": f"{action.id} ({action.effect})", "reason" if action.status != "done" else "note": why}
    details |= {"for": " or ".join(action.owners)} if action.status == "waiting" else {}
    details |= {"proposed": action.proposed if action.status == "permitted" else None, "to the requester": action.told}
    return _Told(f"{move}: {action.call}", details, _TONES.get(action.status, "plain"), more=_shown_to_person(action))


def _wait(action: Action) -> _Told:
    """A held answer or a paused run. Each is stored like a call, though no tool is called."""
    by = f" by {action.decided_by}" if action.decided_by else ""
    if action.kind == "hold":
        titles = {"waiting": "Run paused", "done": f"Pause lifted{by}", "denied": f"Paused run ended{by}"}
    else:
        what = "Answer" if action.call.tool == "release_answer" else "Work at a checkpoint"
        fates = {"waiting": "held for a person", "done": f"released{by}", "denied": f"refused{by}"}
        fates |= {"done": f"edited and released{by}"} if action.edited else {}
        fates |= {"denied": f"sent back{by}"} if action.again else {}
        titles = {status: f"{what} {fate}" for status, fate in fates.items()}
    details: Json = {"approval": action.id, "reason": "" if action.status == "done" else action.reason}
    details |= {"their words": action.call.args.get("answer"), "to the requester": action.told}
    details |= {"for": " or ".join(action.owners)} if action.status == "waiting" else {}
    return _Told(titles[action.status], details, _TONES[action.status], more=_shown_to_person(action))


def _shown_to_person(action: Action) -> Json:
    return {"evidence": action.evidence} if action.status == "waiting" else {}


def _status(body: Json) -> _Told:
    if body["status"] == "running":
        return _Told(f"{_RESUMED}{body['by']}", {})
    ending = Ending.model_validate(body)
    details = {"reason": ending.reason, "answer": ending.answer, "sources": ", ".join(ending.sources)}
    if ending.staff:
        return _Told(f"Reply by {ending.staff}, of staff", {"text": ending.answer})
    if ending.for_staff:
        return _Told("Outcome: left to staff", details, "warning")
    return _Told(f"Outcome: {ending.status}", details, _TONES.get(ending.status, "plain"))


def _handover(body: Json) -> _Told:
    step = Step.model_validate(body)
    titles = {
        "wanted": f"{step.by} asked for staff",
        "queued": "The conversation waits for staff",
        "taken": f"{step.by} took the conversation{f' over from {step.instead_of}' if step.instead_of else ''}",
        "returned": f"{step.by} returned the conversation to the workers",
        "expired": "Nobody took the conversation in time, so the workers have it again",
    }
    return _Told(titles[step.step], {"reason": step.reason}, "warning" if step.step == "expired" else "plain")


_TAKEN = {
    "yes": "taken as a yes",
    "no": "taken as a no",
    "unsure": "the reader was down or unsure",
    "unseen": "the confirmation had not been shown yet",
    "other": "the reader found neither a yes nor a no",
    "new_detail": "it names a figure or an identifier that was not shown",
    "not_plain": "no plain yes or no",
}
_TELLERS: dict[str, Callable[[Json], _Told]] = {
    "request": _request,
    "pin": lambda body: _Told("Kept word for word", dict(body), transcript=True),
    "picture": lambda body: _Told(f"A picture, {body['width']} by {body['height']} pixels", {"id": body["id"]}),
    "pixels": lambda body: _Told(f"Stored a picture of {len(body['data']) * 3 // 4:,} bytes", {}, transcript=True),
    "consent": lambda body: _Told(f"Reply to a confirmation: {_TAKEN[body['taken']]}", {"reply": body.get("reply")}),
    "route": _route,
    "handoff": _handoff,
    "handover": _handover,
    "message": _message,
    "call": _call,
    "usage": _usage,
    "report": _report,
    "review": _review,
    "question": lambda body: _Told("The reviewer asks" if "question" in body else "The worker answers", dict(body)),
    "signature": _signature,
    "verdict": _verdict,
    "choice": _choice,
    "action": _action,
    "result": lambda body: _Told("The tool returned", {"result": body["text"]}),
    "summary": lambda body: _Told(
        "Summarized older turns", {"text": body.get("text"), "standing": "\n".join(body.get("standing", ()))}
    ),
    "alert": lambda body: _Told("Alert", dict(body), "warning"),
    "notice": lambda body: _Told(f"Webhook event queued: {body['event']}", {}),
    "status": _status,
    "erasure": lambda body: _Told(f"Content erased by {body['by']}", {"actions": "\n".join(body["effects"])}),
}
