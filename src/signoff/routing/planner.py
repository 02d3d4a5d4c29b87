"""What the router hands out next: a new request goes through the tiers, and a plan goes on or is made anew."""

from collections.abc import Sequence

from signoff.domain.contracts import Routing
from signoff.domain.records import Part
from signoff.policies.lifecycle import outcome
from signoff.policies.routing import decisions, flows, plans
from signoff.policies.work import branches
from signoff.routing.routing_model import Question, consult
from signoff.routing.tiers import Unrouted, route
from signoff.runs.node import NodeRuntime

REMADE = "a step failed or raised a flag"
LATEST = 20
"""So many of a run's latest steps are weighed at each hop, and all of its latest plan."""


def plan(node: NodeRuntime, count: int) -> Routing | None:
    """What to hand out when nothing is left to do of the run's `count` handoffs. None when it is time to reply."""
    services, run = node.services, node.run
    parts, earlier = _latest(node, count)
    if not parts:
        return _chosen(request := Unrouted(node)) or route(request)
    statuses = {part.progress.broadly for part in parts if part.progress.plan == parts[-1].progress.plan}
    if statuses & {"asked", "stopped"} or parts[-1].handoff.worker == plans.SYNTHESIS:
        return None
    if outcome.unclaimed(parts) and not run.worker:
        return route(Unrouted(node, [part.handoff.worker for part in parts if part.progress.status == "declined"]))
    if outcome.troubled(parts):
        return remake(node)
    if parts[-1].handoff.step:
        return _flow(node, _steps(node, run.id) if earlier else parts)
    last = Routing(**services.ledger.entries.latest(run.id, "route"))
    if last.more and decisions.stalled(parts):
        worker = parts[-1].handoff.worker
        services.ledger.entries.alert(run.id, "router", f"Routing stopped: {worker} had no more to add.")
    elif last.more and (more := _go_on(node, parts, Question("the next step", parts=parts, earlier=earlier))):
        return more
    parts = _steps(node, run.id) if earlier else parts
    synthesis = None if services.team.model("cheap").small else decisions.synthesis(parts, run.request)
    if synthesis and any(one.kind == "answer" and one.edited for one in services.ledger.actions.of_run(run.id)):
        return None  # no model rewords what staff wrote
    return synthesis


def remake(node: NodeRuntime) -> Routing | None:
    """Tier 3 makes a model's plan anew, once. A lone handoff has had the strong model in its retries already."""
    ledger, run = node.services.ledger, node.run
    routings = [Routing(**entry.body) for entry in ledger.entries.of_run(run.id, "route")]
    parts = _steps(node, run.id)
    if routings[-1].tier < 2 or len(parts) == 1 or any(earlier.why == REMADE for earlier in routings):
        return None
    if any(action.status == "denied" and action.decided_by for action in ledger.actions.of_run(run.id)):
        return None  # no plan goes round a person's refusal
    unsupervised = {name for name, worker in node.services.team.workers.items() if worker.unsupervised_effects}
    if any(part.handoff.worker in unsupervised for part in outcome.troubled(parts)):
        return None  # handed its step again, it would repeat its effects
    note = "A step failed or raised a flag. Plan what is still to do; your steps replace those that are `ready`."
    return _go_on(node, parts, Question(REMADE, parts=parts, note=note, strong=True))


def _latest(node: NodeRuntime, count: int) -> tuple[list[Part], int]:
    """The run's latest steps, and how many handoffs came before them."""
    read: list[Part] = []
    steps = 0
    for part in node.services.ledger.handoffs.newest_first(node.run.id, page=LATEST + 1) if count else ():
        if steps >= LATEST and part.progress.plan != read[-1].progress.plan and not outcome.unclaimed(read):
            return branches.steps(read[::-1]), count - len(read)
        read.append(part)
        steps += not part.handoff.branch_of
    return branches.steps(read[::-1]), 0


def _steps(node: NodeRuntime, run: str) -> list[Part]:
    return branches.steps(node.services.ledger.handoffs.parts(run))


def _chosen(request: Unrouted) -> Routing | None:
    """The worker that the caller chose, or that asked the question which this request answers."""
    node, run, team = request.node, request.node.run, request.team
    if run.worker:
        return decisions.to(team, run.worker, run.request, "chosen by the caller")
    if (last := request.last) and last.ending and last.ending.asker:
        asker = node.services.ledger.handoffs.part(last.ending.asker)
        answer = decisions.reply_to(asker, _steps(node, last.id), run.request)
        # A small model cannot hand a request back, so the classifier does that for it.
        reading = request.read(run.request) if team.model("cheap").small else None
        elsewhere = reading and reading.clear and reading.worker != asker.handoff.worker and len(run.request) > 20
        if not elsewhere and all(step.worker in team.workers for step in answer.steps):
            return answer
    return None


def _flow(node: NodeRuntime, parts: Sequence[Part]) -> Routing | None:
    """A flow that stopped to ask the user goes on in a later run, with the results of the earlier ones."""
    ledger, run = node.services.ledger, node.run
    while True:
        routings = [Routing(**entry.body) for entry in ledger.entries.of_run(run.id, "route")]
        if not routings[0].continues:
            break
        run = ledger.runs.get(routings[0].continues)
        parts = [*_steps(node, run.id), *parts]
    flow = node.services.team.flows.get(routings[-1].flow)
    return flows.stage(routings[-1].flow, flow, run.request, parts) if flow else None


def _go_on(node: NodeRuntime, parts: Sequence[Part], question: Question) -> Routing | None:
    """More steps, which get the latest results by reference. None if the model has nothing new to hand out."""
    planned = consult(node, question)
    if not planned.question and all(decisions.repeats(step, parts) for step in planned.steps):
        return None
    inputs = tuple(part.handoff.id for part in parts if part.answer)[-8:]
    steps = [
        step.model_copy(update={"inputs": inputs, "goal": step.goal or node.run.request}) for step in planned.steps
    ]
    return planned.model_copy(update={"steps": tuple(steps)})
