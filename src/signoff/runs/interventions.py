"""The interventions that reach past one action: holding a run, stopping a worker, and undoing what it did."""

import time

from signoff.domain.contracts import Message, ToolCall, ToolResult, Verdict, new_id
from signoff.domain.errors import SignoffError, ToolError
from signoff.domain.records import ALIVE, LIVE, PASSED, Action
from signoff.ledger import Ledger
from signoff.ledger.handovers import Step
from signoff.policies.lifecycle.labels import NOT_UNDONE, undo_failed
from signoff.policies.review import answers
from signoff.runs import effects
from signoff.runs.services import Services

RETRACTED = "Review took back the answer of"
_TAKEN_BACK = Message(role="assistant", text="(That answer was not signed off, and I took it back.)")


def enforce(ledger: Ledger, run: str, worker: str, verdict: Verdict) -> None:
    if verdict.decision in ("terminate", "rollback"):
        rules = ", ".join(dict.fromkeys(found.rule for found in verdict.findings if found.level == verdict.decision))
        stop(ledger, run, worker, f"{worker} was stopped by {rules}.", undo=verdict.decision == "rollback")
    if asking := [found for found in verdict.findings if found.level == "handover"]:
        hand_over(ledger, run, f"The rule {asking[0].rule}", asking[0].message)


def hand_over(ledger: Ledger, run: str, by: str, reason: str) -> None:
    """Stops all work. The run then ends by putting its thread in the queue for staff."""
    with ledger.atomic(run):
        if ledger.runs.running(run):
            ledger.handovers.note(run, Step(step="wanted", by=by, reason=reason))
            stop(ledger, run, "", "the conversation went to staff", undo=False)


def stop(ledger: Ledger, run: str, worker: str, reason: str, *, undo: bool) -> None:
    """Stops one worker or, with no name, all of them. One that is at work stops at its next model or tool call."""
    with ledger.atomic(run):
        for handoff in ledger.handoffs.progress(run):
            if worker in ("", handoff.worker) and handoff.status in ALIVE:
                ledger.handoffs.move(handoff, "stopped", reason=reason)
        for action in ledger.actions.of_run(run):
            if worker in ("", action.worker):
                withdraw(ledger, action, reason, undo=undo)


def retract(ledger: Ledger, run: str, handoff: str, reason: str) -> None:
    """Stops all that rests on an answer which was taken back, and has its effects and theirs undone."""
    with ledger.atomic(run):
        ledger.entries.alert(run, "review", reason)
        tainted = {handoff}
        for later in ledger.handoffs.progress(run):  # a handoff comes after its inputs
            if later.id == handoff or (later.broadly == "accepted" and tainted.intersection(later.inputs)):
                ledger.entries.add(run, "message", later.worker, _TAKEN_BACK, later.id)
            if tainted.intersection(later.inputs):
                tainted.add(later.id)
                if later.status in (*ALIVE, *PASSED):
                    ledger.handoffs.move(later, "tainted", reason=reason)
                    ledger.entries.alert(run, "review", f"The work of {later.worker} rested on it, and was stopped.")
        for action in ledger.actions.of_run(run):
            if action.handoff in tainted:
                withdraw(ledger, action, reason, undo=True)


def retract_unjudged(services: Services, run: str, worker: str = "") -> None:
    """Work that is stopped before its verdict never gets one. Only in shadow would that have changed nothing."""
    ledger, retracted = services.ledger, False
    unjudged = (one for one in ledger.handoffs.progress(run) if one.status == "posted" and worker in ("", one.worker))
    for posted in unjudged:
        if answers.mode(services.team, ledger.handoffs.part(posted.id).handoff) != "shadow":
            reason = f"{RETRACTED} {posted.worker}: it was stopped before its verdict."
            with ledger.atomic(run):
                if ledger.handoffs.move(posted, "retracted", reason=reason):
                    retract(ledger, run, posted.id, reason)
                    retracted = True
    if retracted:
        unwind(services, run)


def withdraw(ledger: Ledger, action: Action, reason: str, *, undo: bool) -> None:
    if action.status in ("waiting", "permitted"):
        ledger.actions.move(action, "denied", reason=reason, decided_by="")
    elif undo and action.status in ("done", "undo_failed") and action.effect == "reversible":
        ledger.actions.move(action, "to_undo", reason=reason, deadline=time.time() + 3600)
    elif undo and action.status in ("begun", "unknown") and action.effect != "read":
        ledger.entries.alert(action.run, "act", f"{NOT_UNDONE}{action.call}, because it is not known how it ended.")
    elif undo and action.status == "done" and action.effect == "irreversible":
        ledger.entries.alert(action.run, "act", f"{NOT_UNDONE}{action.call}, because it is irreversible.")


def unwind(services: Services, run: str) -> None:
    """Undoes what is marked for it, newest first. Each undo is claimed, like an effect, and never repeated unasked."""
    ledger = services.ledger
    while pending := [one for one in ledger.actions.of_run(run) if one.status in ("to_undo", "undoing")]:
        # An action that waited for a person ran later than some that were proposed after it.
        ran = [entry.body["id"] for entry in ledger.entries.of_run(run, "action") if entry.body["status"] == "begun"]
        action = max(pending, key=lambda one: ran.index(one.id))
        if action.status == "undoing":  # by another process, as when a person rolls back a run that is at work
            if action.deadline < time.time():
                not_undone(ledger, action, "it was cut off")
            time.sleep(0.05)
            continue
        tool = services.tools(action.worker).get(action.call.tool)
        deadline = time.time() + (tool.timeout if tool else 0) + effects.GRACE
        if not (begun := ledger.actions.move(action, "undoing", deadline=deadline)):
            continue
        try:
            if not tool or not tool.undo:
                raise ToolError("the team has no undo for it")
            result = ledger.actions.result(action) or ToolResult(text="")
            services.undo(tool, effects.arguments(action.call), result)
        except Exception as error:
            not_undone(ledger, begun, str(error))
        else:
            ledger.actions.move(begun, "undone")


def not_undone(ledger: Ledger, action: Action, why: str) -> None:
    if ledger.actions.move(action, "undo_failed", reason=why):
        ledger.entries.alert(action.run, "act", f"{undo_failed(action.call)}{why}. Its effect may still stand.")


def hold(ledger: Ledger, run: str, by: str, note: str = "") -> Action:
    """Pauses a run at its next model call or effect. To approve the hold resumes the run, and to deny it ends it."""
    with ledger.atomic(run):
        if (status := ledger.runs.get(run).status) not in LIVE:
            raise SignoffError(f"Run {run} has ended ({status}), so there is nothing to pause.")
        if not (action := held(ledger, run)):
            call = ToolCall(tool="resume_run", args={"run": run})
            reason = f"{by} paused it" + (f": {note}" if note else "")
            action = Action(
                id=new_id(8), run=run, kind="hold", call=call, status="waiting", level="pause", reason=reason
            )
            ledger.actions.add(action)
        return action


def require_held(ledger: Ledger, run: str) -> Action:
    status = ledger.runs.get(run).status
    if not (action := held(ledger, run)):
        fix = " `signoff approvals list` shows what it waits for." if status == "waiting" else ""
        raise SignoffError(f"Run {run} is not paused: it is {status}.{fix}")
    return action


def held(ledger: Ledger, run: str) -> Action | None:
    return next((one for one in ledger.actions.of_run(run) if one.kind == "hold" and one.status == "waiting"), None)
