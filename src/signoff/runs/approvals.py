"""Records what people decide. Every way of approving, from the CLI to a chat's "yes", ends here."""

import time
from collections.abc import Callable, Iterable

from signoff.domain.contracts import Handoff, Json, Level, Permit, ToolCall, ToolResult, Verdict, new_id
from signoff.domain.errors import SignoffError, ToolError
from signoff.domain.records import FOR_A_PERSON, TRIAL, Action, Caller, Run
from signoff.policies.language.text import clean
from signoff.policies.review.consent import authority
from signoff.policies.review.rules import outranks
from signoff.runs import effects
from signoff.runs.services import Services

PERMIT_SECONDS = 3600


class NotAllowed(SignoffError):
    """The caller may not make this decision."""


def permit(action: Action, by: str, covers: Level) -> Permit:
    return Permit(digest=action.digest, by=by, covers=covers, expires=time.time() + PERMIT_SECONDS, key=new_id(32))


def request(services: Services, verdict: Verdict) -> Json:
    """The fields of an action that waits for a person because of this verdict."""
    escalate, pausing = services.team.escalate, {found.rule for found in verdict.findings if found.level == "pause"}
    owners = [owner for rule in services.rules if rule.name in pausing for owner in rule.owner] or escalate.owner
    return {
        "level": "confirm" if verdict.decision == "confirm" else "pause",
        "reason": verdict.reason or "its permit ran out",
        "findings": tuple(dict.fromkeys(found.rule for found in verdict.findings if found.level != "log")),
        "marks": tuple(dict.fromkeys(found.mark for found in verdict.findings if found.mark)),
        "owners": tuple(dict.fromkeys(owners)),
        "deadline": time.time() + escalate.expires,
        "refusal": escalate.refused,
    }


def held_answer(run: str, handoff: Handoff, tool: str, args: Json, evidence: Iterable[str], asked: Json) -> Action:
    """Work that waits for a person. It is stored like a call to `tool`. `asked` is what `request` gave."""
    return Action(
        id=new_id(8),
        run=run,
        handoff=handoff.id,
        worker=handoff.worker,
        kind="answer",
        call=ToolCall(id=new_id(9), tool=tool, args={"worker": handoff.worker} | args),
        status="waiting",
        evidence="\n".join(evidence),
        **asked,
    )


def obsolete(services: Services, action: Action) -> str:
    """Why the team, as it is now, cannot make a call that was proposed earlier. Empty if it can."""
    if action.worker not in services.team.workers:
        return f"the team no longer has the worker {action.worker}"
    if not (tool := services.tools(action.worker).get(action.call.tool)):
        return "the team no longer has this tool"
    try:
        (tool.accepts or tool.validate)(effects.arguments(action.call))
    except ToolError as error:
        return f"the tool no longer takes these arguments. {str(error).rstrip('.')}"
    return ""


def refuse_if_simulated(run: Run, caller: Caller) -> None:
    """Outside its trial, a run would go on with the real tools."""
    if run.requester.startswith(TRIAL) and caller.name != run.requester:
        raise NotAllowed(
            f"Run {run.id} belongs to a trial, and its effects are simulated. Run the trial again to go on."
        )


def decide(
    services: Services,
    action_id: str,
    caller: Caller,
    approve: bool,
    *,
    shown: str = "",
    edit: Callable[[Action], Action] | None = None,
    note: str = "",
    tell: str = "",
    again: bool = False,
) -> bool:
    """False if it was decided already, or is no longer the action whose digest the person was `shown`.

    For an effect whose outcome is unknown, to approve says that it happened and to deny that it did not.
    `edit` is from `review.edits`. With a denial, `note` is for the worker and `tell` for the requester.
    """
    ledger = services.ledger
    action = ledger.actions.get(action_id)
    run = ledger.runs.get(action.run)
    refuse_if_simulated(run, caller)
    covers = authority(caller, run.requester, action.owners)
    withdraws = not approve and action.status != "unknown"
    if not covers or (outranks(action.level, covers) and not withdraws):
        raise NotAllowed(f"{' or '.join(action.owners) or 'An approver'}, and not the requester, has to decide this.")
    if action.status == "waiting" and 0 < action.deadline < time.time():
        return False
    if action.status not in FOR_A_PERSON or shown not in ("", action.question):
        return False
    if approve and edit and "edit" not in action.options:
        raise SignoffError("This cannot be edited: only an answer or a call that waits can. Approve or deny it.")
    _require_usable(action, covers, approve, tell, again)
    edited = edit(action) if approve and edit else action
    with ledger.atomic(run.id):
        # Whoever decides has one lease's time to wake the run. A running one is kept alive by its own process.
        if ledger.runs.get(run.id).status == "waiting":
            ledger.runs.renew(run.id)
    said = f": {note}" if note else ""
    by: Json = {"decided_by": caller.name, "decided_at": time.time()}

    if action.status == "unknown":
        with ledger.atomic(run.id):
            found = f"{caller.name} says that it {'took' if approve else 'did not take'} effect{said}"
            moved = ledger.actions.move(action, "done" if approve else "failed", reason=found, **by)
            if moved and approve:
                ledger.actions.finish(moved, ToolResult(text="Done, as a person has confirmed."))
            return moved is not None
    if not approve:
        final = " for now, and the user may ask again" if again and action.kind == "call" else ""
        denial = by | {"reason": f"{caller.name} refused it{final}{said}", "again": again}
        denial |= {"note": clean(note), "told": clean(tell).strip()}
        level = action.level if covers == "pause" else "confirm"
        return ledger.actions.move(action, "denied", level=level, **denial) is not None

    changes = {name: getattr(edited, name) for name in ("call", "text", "unsaid", "words", "edited", "proposed")}
    if action.kind != "call":
        return ledger.actions.move(action, "done", **by, **changes) is not None
    if action.approver_next and covers == "confirm":
        deadline = time.time() + services.team.escalate.expires
        return ledger.actions.move(action, "waiting", level="pause", deadline=deadline, **changes) is not None
    changes["level"] = "pause" if action.approver_next else action.level
    granted = permit(edited, caller.name, covers)
    return ledger.actions.move(action, "permitted", permit=granted, **by, **changes) is not None


def _require_usable(action: Action, covers: Level, approve: bool, tell: str, again: bool) -> None:
    if not (tell or again):
        return
    if covers != "pause":
        raise NotAllowed("Only an approver can write to the requester, or allow asking again.")
    if approve or action.status != "waiting":
        raise SignoffError("A message to the requester, and leave to ask again, go with the denial of what waits.")
    if again and not action.repeatable:
        raise SignoffError("This cannot be asked for again: only a tool call or one worker's answer can.")
