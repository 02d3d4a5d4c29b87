"""How a run takes its thread and lets go of it, and what becomes of one whose process was killed."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from signoff.domain.contracts import Routing
from signoff.domain.errors import Busy
from signoff.domain.records import FOR_A_PERSON, LIVE, OPEN, TRIAL, Action, Caller, Consent, Ending, Result, Run
from signoff.ledger import Ledger, heartbeat, runs
from signoff.ledger.handovers import Hold, Step
from signoff.ledger.repeats import Key
from signoff.policies.lifecycle import outcome, receipts
from signoff.policies.measures import shares
from signoff.policies.review import consent
from signoff.policies.work.branches import steps
from signoff.runs import history, interventions, notices, replies
from signoff.runs.services import Services

T = TypeVar("T")
LONGEST_OUTAGE = 120
"""Seconds. A run that has not reached the ledger for so long has failed by itself."""
SECOND_LOOK = 1.0
LOST = "It was started and its end was not recorded. Find out whether it happened: approve if it did, deny if not."
UNSTARTED = "It was permitted, and its process stopped before starting it. Approve it to go on."


def start(
    services: Services,
    thread: str,
    caller: Caller,
    request: str,
    worker: str = "",
    key: Key | None = None,
    past: Sequence[history.Turn] = (),
) -> Run:
    team, ledger, say = services.team, services.ledger, services.phrases(caller.context)

    def take() -> Run | None:
        with ledger.atomic(runs.thread_key(thread, caller.context)):
            ledger.repeats.check(key)
            if past and not ledger.runs.of_thread(runs.thread_key(thread, caller.context), most=1):
                history.bring_in(ledger, thread, caller, past)
            if run := ledger.runs.start(thread, caller, request, str(team.path), team.limits, worker, say):
                ledger.repeats.bind(key, run.id)
            return run

    return when_free(services, take, runs.LEASE * 2)


def await_result(services: Services, run: str) -> Result:
    """The result of a run that somebody else may still be working on."""
    when_free(services, lambda: not services.ledger.runs.running(run), services.team.limits.seconds)
    return replies.result(services.ledger, run)


def await_thread(services: Services, thread: str) -> None:
    """Returns when no run holds the thread with this key."""
    store = services.ledger.runs
    when_free(services, lambda: all(run.status != "running" for run in store.of_thread(thread)), runs.LEASE * 2)


def resume(services: Services, run: str, by: str) -> None:
    """Returns when this caller holds the run, or when somebody else has brought it to its end."""
    store = services.ledger.runs
    patience = services.team.limits.seconds

    def take() -> bool:
        with services.ledger.atomic(run):
            if (status := store.get(run).status) == "waiting":
                store.renew(run)  # it is not abandoned while it queues for its thread
            return store.resume(run, by) or status not in LIVE

    when_free(services, take, patience)


def when_free(services: Services, take: Callable[[], T | None], patience: float) -> T:
    deadline = time.monotonic() + patience
    while True:
        sweep(services)
        if taken := take():
            return taken
        if time.monotonic() > deadline:
            raise Busy("Another request is still running in this thread. Try again when it has ended.")
        time.sleep(0.05)


def finish(services: Services, run: Run, cause: Ending | None = None, *, told: bool = True, gone: bool = False) -> None:
    """Ends a run with what was signed off so far. What still waits for its turn or for a person will not run.

    A requester who is `gone` hears of the ending later only if it corrects what they may believe.
    """
    ledger = services.ledger
    if cause:
        interventions.retract_unjudged(services, run.id)
    with ledger.atomic(run.id):
        if ledger.runs.get(run.id).status not in LIVE:
            return
        routing = Routing(**route) if (route := ledger.entries.latest(run.id, "route")) else None
        for action in (actions := ledger.actions.of_run(run.id)):
            if action.status == "to_undo":
                interventions.not_undone(ledger, action, "it was cut off")
            elif action.status in ("waiting", "permitted"):
                ledger.actions.move(action, "denied", reason="the run ended first", decided_by="")
            elif action.status == "begun":
                ledger.actions.move(action, "unknown", reason=LOST, level="pause")
        parts, actions = ledger.handoffs.parts(run.id), actions and ledger.actions.of_run(run.id)
        end = partial(outcome.ending, services.team, services.phrases(run.context), routing, parts, actions)
        ending = end(cause)
        stuck = cause.status == "failed" if cause else bool(outcome.troubled(steps(parts)))
        if for_staff := _ask_for_staff(services, run, ending.reason if stuck else ""):
            ending = end(for_staff)
        if gone and (outcome.retracted(parts) or receipts.amiss(actions)):
            told = False
        ledger.calls.abandon(run.id)
        if joining := outcome.of_the_joining(services.phrases(run.context), parts, ending):
            ledger.entries.alert(run.id, "reply", joining)
        for alert in shares.alerts(ledger.calls.costs(run=run.id), services.team):
            ledger.entries.alert(run.id, "reply", alert)
        release(ledger, run, ending, told=told, gone=gone)
        notices.ended(services, run, ending)


def _ask_for_staff(services: Services, run: Run, stuck: str) -> Ending | None:
    """Queues the thread if that is wanted, or if the team is `stuck` for this reason and escalates that."""
    ledger, escalate = services.ledger, services.team.escalate
    wanted = (one.body for one in ledger.entries.of_run(run.id, "handover") if one.body["step"] == "wanted")
    if asked := next(wanted, None):
        reason, why = f"{asked['by']} asked for staff.", asked.get("reason", "")
    elif stuck and escalate.handover:
        reason, why = f"The team has no answer, so staff are asked. {stuck}", ""
    else:
        return None
    queued = Step(step="queued", reason=f"{reason} {why}".strip(), deadline=time.time() + escalate.expires)
    if not run.requester.startswith(TRIAL) and ledger.handovers.open(run, queued):
        notices.handover(services, run, queued.reason)
    return Ending(status="asked", reason=reason, answer=services.phrases(run.context)("staff_asked"), for_staff=True)


def wait(services: Services, run: Run, *, told: bool = True) -> None:
    """Lets go of the thread until a person decides."""
    ledger = services.ledger
    actions, again, before = ledger.actions.of_run(run.id), "", ()
    if (asked := consent.asked(actions)) and (heard := ledger.entries.latest(run.id, "consent")):
        before = heard["actions"]
        again = consent.why_again(Consent(**heard), [*map(ledger.actions.get, before)], asked)
    release(ledger, run, outcome.waiting(services.phrases(run.context), actions, again, before), told=told)


def release(ledger: Ledger, run: Run, ending: Ending, *, told: bool = True, gone: bool = False) -> None:
    """What was decided or undone elsewhere opens the reply. An answer that a program reads leaves it for the next."""
    with ledger.atomic(run.id):
        earlier = replies.news(ledger, run.thread, but=run.id) if told and not (gone or ending.for_a_program) else {}
        opened = {"answer": outcome.paragraphs(*earlier.values(), ending.answer), "opens_with": tuple(earlier)}
        _let_go(ledger, run.id, ending.model_copy(update=opened), told=told)


def _let_go(ledger: Ledger, run: str, ending: Ending, *, told: bool) -> None:
    statuses = {action.id: action.status for action in receipts.effects(ledger.actions.of_run(run))}
    ledger.runs.release(run, ending.model_copy(update={"statuses": statuses}), told=told)


def sweep(services: Services) -> None:
    """Recovers, tells of the runs that this has ended, and sends what is left in the outbox."""
    recover(services.ledger)
    notices.catch_up(services)


def recover(ledger: Ledger) -> None:
    """A killed run waits if a person can still move it on, and fails otherwise. Nothing is retried."""
    if not ledger.runs.anything_overdue():
        return
    lapsed = _abandoned(ledger)
    if any(lease > time.time() - LONGEST_OUTAGE for lease in lapsed.values()):
        # While the ledger cannot be written, nobody can renew. Once it can, those who are alive get their chance.
        with ledger.atomic("leases"):
            pass
        time.sleep(SECOND_LOOK)
    for run in {*lapsed, *(action.run for action in ledger.actions.overdue())}:
        with ledger.atomic(run):
            _recover(ledger, run)
    for hold in ledger.handovers.overdue():
        _leave_queue(ledger, hold)


def _leave_queue(ledger: Ledger, hold: Hold) -> None:
    """Nobody has taken the conversation, so the workers have it again, and the user is told."""
    said = ledger.runs.phrases(hold.run)("no_staff")
    ending = Ending(status="refused", reason="No member of staff took the conversation in time.", answer=said)
    with ledger.atomic(hold.thread), ledger.atomic(hold.run):
        if ledger.handovers.of(hold.thread) == hold and history.interject(ledger, hold.thread, ending):
            ledger.handovers.move(hold, Step(step="expired"))


def _abandoned(ledger: Ledger, only: str = "") -> dict[str, float]:
    lapsed = ledger.runs.expired(only)
    own = heartbeat.own() if lapsed else {}
    return {run: lease for run, lease in lapsed.items() if run not in own}


def _recover(ledger: Ledger, run: str) -> None:
    """Reads all afresh, because another process may have come first."""
    for action in ledger.actions.overdue(run):
        if action.status == "waiting":
            _expire(ledger, action)
    dead = _abandoned(ledger, run)
    for action in ledger.actions.of_run(run) if dead else ledger.actions.overdue(run):
        if action.status == "begun":
            ledger.actions.move(action, "unknown", reason=LOST, level="pause")
        elif action.status == "permitted":
            # Nothing else would wake the run, so the action goes back on the list that people see.
            level = "confirm" if action.level == "confirm" else "pause"
            ledger.actions.move(action, "waiting", reason=UNSTARTED, level=level, permit=None, decided_by="")
        elif action.status in ("to_undo", "undoing"):
            interventions.not_undone(ledger, action, "it was cut off")
    if not dead:
        return
    ledger.calls.abandon(run)
    for handoff in ledger.handoffs.progress(run):
        if handoff.status == "working":
            ledger.handoffs.move(handoff, "ready")
        elif handoff.status == "posted":
            ledger.handoffs.move(handoff, "posted", deadline=time.time())  # its verdict is overdue
    reason = "The process that ran it stopped before it ended."
    actions, say = ledger.actions.of_run(run), ledger.runs.phrases(run)
    if any(action.status in FOR_A_PERSON for action in actions):
        ending = Ending(status="waiting", reason=f"{reason} {outcome.waiting(say, actions).reason}")
    else:
        ending = outcome.killed(say, ledger.handoffs.parts(run), actions, reason)
    _let_go(ledger, run, ending, told=not ending.answer)


def _expire(ledger: Ledger, action: Action) -> None:
    """An unanswered request is a refusal. With nothing else to wait for, nobody would wake the run, so it ends here."""
    ledger.actions.move(action, "denied", reason="nobody decided in time")
    actions = ledger.actions.of_run(action.run)
    if ledger.runs.get(action.run).status == "waiting" and not any(other.status in OPEN for other in actions):
        ending = outcome.expired(ledger.runs.phrases(action.run), ledger.handoffs.parts(action.run), actions, action)
        _let_go(ledger, action.run, ending, told=False)
