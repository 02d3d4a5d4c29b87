"""What a run does next, from the statuses of its handoffs and actions alone."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from signoff.domain.contracts import named_scopes
from signoff.domain.records import FOR_A_PERSON, OPEN, Action, Progress
from signoff.policies.routing.terrain import overlap


@dataclass(frozen=True)
class Act:
    """An action has its permit, or has to be undone."""


@dataclass(frozen=True)
class Review:
    """A report has no verdict."""


@dataclass(frozen=True)
class Dispatch:
    handoffs: tuple[Progress, ...]


@dataclass(frozen=True)
class Wait:
    """Work is in flight elsewhere, as after a server has started a run a second time."""


@dataclass(frozen=True)
class Queue:
    """All that is left to do needs a write scope that another run holds."""

    handoffs: tuple[Progress, ...]


@dataclass(frozen=True)
class Ask:
    """Only a person can move the run on."""


@dataclass(frozen=True)
class Plan:
    """Nothing is left of the plan, or there is none yet."""


@dataclass(frozen=True)
class Stop:
    """A person held the run, and then refused to let it go on."""

    reason: str


Next = Stop | Act | Review | Dispatch | Wait | Queue | Ask | Plan


def next_step(handoffs: Sequence[Progress], actions: Sequence[Action], blocked: Collection[str] = ()) -> Next:
    """`blocked` are the handoffs whose scopes another run holds. They come last, so a run that queues holds none."""
    if any(action.status == "to_undo" for action in actions):
        return Act()
    posted = any(handoff.status == "posted" for handoff in handoffs)
    for hold in (action for action in actions if action.kind == "hold" and action.status != "done"):
        return Wait() if posted else Ask() if hold.status == "waiting" else Stop(hold.reason)
    if may_run(actions, handoffs):
        return Act()
    held = {action.handoff for action in actions if action.status in OPEN}
    if any(one.status == "reported" or (one.status == "held" and one.id not in held) for one in handoffs):
        return Review()
    unfinished = {handoff.id for handoff in handoffs if handoff.broadly != "accepted"}
    runnable = tuple(
        handoff
        for handoff in handoffs
        if handoff.status in ("ready", "revise", "acting")
        and handoff.id not in held
        and unfinished.isdisjoint(handoff.inputs)
    )
    if free := _apart([one for one in runnable if one.id not in blocked], handoffs):
        return Dispatch(free)
    if {"working", "begun", "undoing"} & ({handoff.status for handoff in handoffs} | {act.status for act in actions}):
        return Wait()
    if any(action.status in (*FOR_A_PERSON, "permitted") for action in actions):
        return Wait() if posted else Ask()
    if queued := tuple(one for one in runnable if one.id in blocked):
        return Wait() if posted else Queue(queued)
    return Plan()


def may_run(actions: Sequence[Action], handoffs: Sequence[Progress]) -> list[Action]:
    """What cannot be undone waits for every verdict that is still due."""
    posted = any(handoff.status == "posted" for handoff in handoffs)
    return [one for one in actions if one.status == "permitted" and not (posted and one.effect == "irreversible")]


def _apart(runnable: Sequence[Progress], handoffs: Sequence[Progress]) -> tuple[Progress, ...]:
    """Those whose write scopes overlap take turns, and one that has begun goes first.

    While a handoff waits for a person it keeps the scopes that the team named, but lets others use its tools.
    """
    busy = [one for one in handoffs if one.status in ("working", "acting", "held") and one not in runnable]
    taken = [scope for one in busy for scope in (one.writes if one.status == "working" else named_scopes(one.writes))]
    chosen = []
    for handoff in sorted(runnable, key=lambda one: one.status == "ready"):
        if not overlap(handoff.writes, taken):
            chosen.append(handoff)
            taken += handoff.writes
    return tuple(chosen)
