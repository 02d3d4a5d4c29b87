"""The hub: the only node that chooses what runs next."""

import time
from collections.abc import Mapping, Sequence
from typing import Literal, assert_never

from langgraph.types import Send

from signoff.domain.contracts import Routing
from signoff.domain.errors import Halted
from signoff.domain.records import Progress
from signoff.ledger.scopes import Holder
from signoff.policies.lifecycle.next_step import Act, Ask, Dispatch, Plan, Queue, Review, Stop, Wait, next_step
from signoff.policies.routing import plans
from signoff.review import late
from signoff.routing import handouts, planner
from signoff.runs import lifecycle, notices
from signoff.runs.node import NodeRuntime
from signoff.work import branches, memory

Goto = Literal["act", "review", "summarizer", "reply"] | list[Send]
PERSON_PATIENCE = 30.0
"""Seconds for which a run queues for a write scope whose holder waits for a person."""


def router(node: NodeRuntime) -> Goto:
    run, ledger, team = node.run, node.services.ledger, node.services.team
    if run.status == "waiting":
        return _ask(node)
    if run.status != "running":
        return "reply"
    if team.isolated:
        from signoff.review.isolation import isolated  # only such a team pays for the import

        isolated.watch(node)
    queued, workers = False, (*team.workers, plans.SYNTHESIS)
    while True:
        handoffs, count, has_actions = ledger.handoffs.standing(run.id)
        if branches.due(handoffs):
            branches.compare(node)
            handoffs, count, has_actions = ledger.handoffs.standing(run.id)
        actions = ledger.actions.unsettled(run.id) if has_actions else []
        holders = ledger.scopes.holders(run, handoffs)
        match step := next_step(handoffs, actions, holders):
            case Act():
                return "act"
            case Review():
                return "review"
            case Dispatch() if gone := [one for one in step.handoffs if one.worker not in workers]:
                for one in gone:
                    ledger.handoffs.move(one, "failed", reason=f"The team no longer has the worker {one.worker}.")
            case Dispatch() if flagged := [one for one in handoffs if one.status == "flagged"]:
                if routing := planner.remake(node):
                    _hand_out(node, routing, handoffs, count)
                for handoff in flagged:
                    ledger.handoffs.move(handoff, "accepted")
            case Dispatch():
                sent = {"run": run.id, "forked": any(one.status == "forked" for one in handoffs)}
                return [Send(ready.worker, sent | {"handoff": ready.id}) for ready in step.handoffs]
            case Ask():
                lifecycle.wait(node.services, run, told=node.by_requester)
                notices.waiting(node.services, run)
                return _ask(node)
            case Stop():
                raise Halted(step.reason)
            case Wait():
                _wait(node, handoffs)
            case Queue():
                if not queued:
                    node.say(step.handoffs[0].worker, "waiting for another request that changes the same things")
                queued = True
                _queue(node, step.handoffs, holders)
            case Plan():
                if not count and _log_overflows(node):
                    return "summarizer"
                if (routing := planner.plan(node, count)) and _hand_out(node, routing, handoffs, count):
                    continue
                if not any(handoff.status == "posted" for handoff in handoffs) or _over_once_judged(node):
                    return "reply"
            case _:
                assert_never(step)


def _ask(node: NodeRuntime) -> list[Send]:
    """The list travels with the checkpoint, so a decision lands on the action that its card showed."""
    waiting = node.services.ledger.actions.approvals(node.run.id)
    return [Send("ask", {"run": node.run.id, "shown": [[item["id"], item["digest"]] for item in waiting]})]


def _wait(node: NodeRuntime, handoffs: Sequence[Progress]) -> None:
    ledger = node.services.ledger
    time.sleep(0.02)
    late.give_up(node, handoffs)
    ledger.calls.check_live(node.run.id)
    lifecycle.recover(ledger)
    for handoff in handoffs:
        if handoff.status == "working" and handoff.deadline < time.time():
            ledger.handoffs.move(handoff, "failed", reason=f"{handoff.worker} did not report in time.")


def _queue(node: NodeRuntime, handoffs: Sequence[Progress], holders: Mapping[str, Sequence[Holder]]) -> None:
    """Waits a moment, or ends the run if none of `handoffs` is worth waiting for any longer."""
    run, ledger = node.run, node.services.ledger
    waited = ledger.scopes.waited(run.id)

    def given_up(handoff: Progress) -> str:
        needs = f"{handoff.worker} needs to write {', '.join(handoff.writes)}"
        for holder in holders[handoff.id]:
            # One in this thread cannot go on, whatever the person decides, while this run holds the thread.
            if holder.waiting and (holder.thread == run.thread or waited > min(PERSON_PATIENCE, run.limits.seconds)):
                return f"{needs}, which run {holder.run} holds while it waits for a person. Ask again once they decide."
        if waited > run.limits.seconds:
            return f"{needs}, which other runs held for {run.limits.seconds:g} s. Ask again, or raise `limits.seconds`."
        return ""

    reasons = [given_up(handoff) for handoff in handoffs]
    if all(reasons):
        raise Halted(reasons[0])
    time.sleep(0.08)
    _wait(node, ())  # which also recovers a holder that has died


def _over_once_judged(node: NodeRuntime) -> bool:
    """A run ends only when what it has posted has its verdicts, so that a retraction is part of its reply."""
    ledger = node.services.ledger
    while handoffs := [one for one in ledger.handoffs.unsettled(node.run.id) if one.status == "posted"]:
        _wait(node, handoffs)
    return next_step(ledger.handoffs.unsettled(node.run.id), ledger.actions.unsettled(node.run.id)) == Plan()


def _log_overflows(node: NodeRuntime) -> bool:
    services = node.services
    return (
        services.team.uses("summarizer")
        and memory.log(services, node.run).overflows(services.team.limits.log_tokens)
        and not services.ledger.entries.of_run(node.run.id, "summary")
    )


def _hand_out(node: NodeRuntime, routing: Routing, earlier: Sequence[Progress], count: int) -> bool:
    """`earlier` are those of the run's `count` handoffs that are unsettled."""
    services, run = node.services, node.run
    ledger, handoffs = services.ledger, handouts.build(node, routing)
    begun = count - sum(handoff.status in ("ready", "skipped", "spare", "forked") for handoff in earlier)
    hops = [one for one in handoffs if one.worker != plans.SYNTHESIS and not (one.fork and one.fork.adopts)]
    if hops and begun + len(hops) > run.limits.hops:
        raise Halted(f"The request needs more than {run.limits.hops} handoffs. Raise `limits.hops`, or ask for less.")
    with ledger.atomic(run.id):
        if ledger.handoffs.standing(run.id).handed_out != count:
            return True  # another process has planned meanwhile, and a second plan would do the work twice
        # A new plan replaces what is not settled, and so the branches that were to settle it.
        if [one for one in earlier if one.status == "forked" and ledger.handoffs.move(one, "skipped")]:
            branches.compare(node)
        ledger.handoffs.hand_out(run.id, routing, handoffs)
        branches.hold_back(node, handoffs)
    workers = ", ".join(dict.fromkeys(step.worker for step in routing.steps))
    node.say("router", f"{f'to {workers}' if workers else 'no worker'} (tier {routing.tier})")
    return bool(handoffs)
