"""Gathers what the handoffs of a routing decision need, and freezes their checks."""

from collections.abc import Sequence
from functools import cache

from signoff.domain.contracts import Handoff, Json, Routing, Step, Task, new_id
from signoff.policies.checks import tracing, vouching
from signoff.policies.language.text import clip
from signoff.policies.routing import plans
from signoff.policies.work import branches, pins
from signoff.review import probes
from signoff.runs.node import NodeRuntime
from signoff.work import memory


def build(node: NodeRuntime, routing: Routing) -> list[Handoff]:
    """Each comes after its inputs, and a step after its branches."""
    services, team, ledger = node.services, node.services.team, node.services.ledger
    said = pins.lacking(memory.user_words(services, node.run), [clip(node.run.request, pins.BUDGET)])

    @cache
    def frozen(name: str) -> Sequence[str | Json]:
        if name in team.workers:
            return probes.freeze(team.workers[name].checks, team.base)
        return [*vouching(), *tracing([name for worker in team.workers.values() for name in worker.listed])]

    def handoff(plan: Routing, ids: Sequence[str], place: int, *, read_only: bool = False) -> Handoff:
        step = plan.steps[place]
        tools = {name: does for name, does in services.effects(step.worker).items() if does == "read" or not read_only}
        parrots = step.worker == plans.SYNTHESIS and team.model("cheap").small
        words = [one for one in pins.lacking(said, [step.goal]) if one.standing or not parrots]
        constraints = pins.passages(pins.fitting(words, step.goal, pins.BUDGET))
        return plans.handoff(team, plan, ids, place, tools, constraints, frozen(step.worker))

    def beside(step: Handoff, **changes: object) -> Handoff:
        task = step.model_dump(include=set(Task.model_fields)) | {"step": "", "final": False} | changes
        alone = routing.model_copy(update={"steps": (Step.model_validate(task),)})
        return handoff(alone, [new_id()], 0, read_only=True)

    ids, handoffs = [new_id() for _ in routing.steps], []
    for place in range(len(ids)):
        step = handoff(routing, ids, place)
        declared = branches.wanted(team, step)
        # A worker that asked the user something after its branches goes on with what they found.
        if declared and not any(ledger.handoffs.part(one).handoff.branch_of for one in routing.steps[place].inputs):
            worker, effects = team.workers[step.worker], services.effects(step.worker)
            step = branches.forked(step, declared, acting=branches.acts(worker, effects))
            for name in branches.means(step.worker, worker, effects):
                handoffs.append(branches.branch(beside(step, worker=name), step))
            if step.terrain.consequential:
                synthesis = beside(step, worker=plans.SYNTHESIS, inputs=(), writes=())
                handoffs.append(synthesis.model_copy(update={"branch_of": step.id}))
        handoffs.append(step)
    return handoffs
