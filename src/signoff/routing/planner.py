"""What the router hands out. Each tier may abstain, and a model is asked only when the free ones have."""

from collections.abc import Sequence

from signoff.domain.contracts import Routing, Step
from signoff.domain.records import Part, Run
from signoff.policies.language.text import clip
from signoff.policies.lifecycle import outcome
from signoff.policies.routing import decisions, flows, plans
from signoff.policies.work import branches
from signoff.routing import classifier
from signoff.routing.routing_model import Question, consult
from signoff.runs.node import NodeRuntime

REMADE = "a step failed or raised a flag"


def plan(node: NodeRuntime) -> Routing | None:
    """What to hand out when nothing is left to do. None when it is time to reply."""
    services, run = node.services, node.run
    parts = _steps(node, run.id)
    if not parts:
        return _chosen(node) or _route(node, ())
    statuses = {part.progress.broadly for part in parts if part.progress.plan == parts[-1].progress.plan}
    if statuses & {"asked", "stopped"} or parts[-1].handoff.worker == plans.SYNTHESIS:
        return None
    if outcome.unclaimed(parts) and not run.worker:
        return _route(node, [part.handoff.worker for part in parts if part.progress.status == "declined"])
    if outcome.troubled(parts):
        return remake(node)
    if parts[-1].handoff.step:
        return _flow(node, parts)
    last = Routing(**services.ledger.entries.latest(run.id, "route"))
    if last.more and decisions.stalled(parts):
        services.ledger.entries.alert(
            run.id, "router", f"Routing stopped: {parts[-1].handoff.worker} had no more to add."
        )
    elif last.more and (more := _go_on(node, parts, Question("the next step", parts=parts))):
        return more
    return None if services.team.model("cheap").small else decisions.synthesis(parts, run.request)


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


def _steps(node: NodeRuntime, run: str) -> list[Part]:
    return branches.steps(node.services.ledger.handoffs.parts(run))


def _last_turn(node: NodeRuntime) -> Run | None:
    return next(iter(node.services.ledger.runs.of_thread(node.run.thread, before=node.run.entry, most=1)), None)


def _chosen(node: NodeRuntime) -> Routing | None:
    """The worker that the caller chose, or that asked the question which this request answers."""
    run, team, handoffs = node.run, node.services.team, node.services.ledger.handoffs
    if run.worker:
        return decisions.to(team, run.worker, run.request, "chosen by the caller")
    if (last := _last_turn(node)) and last.ending and last.ending.asker:
        asker = handoffs.part(last.ending.asker)
        answer = decisions.reply_to(asker, _steps(node, last.id), run.request)
        # A small model cannot hand a request back, so the classifier does that for it.
        reading = _read(node, run.request) if team.model("cheap").small else None
        elsewhere = reading and reading.clear and reading.worker != asker.handoff.worker and len(run.request) > 20
        if not elsewhere and all(step.worker in team.workers for step in answer.steps):
            return answer
    return None


def _read(node: NodeRuntime, request: str) -> classifier.Reading | None:
    team = node.services.team
    reader = classifier.load(team) if team.uses("classifier") else None
    return reader.read(request) if reader else None


def _route(node: NodeRuntime, declined: Sequence[str]) -> Routing:
    team, request, last = node.services.team, node.run.request, _last_turn(node)
    before = last.ending.workers if last and last.ending else ()
    if last and last.ending and last.status == "asked" and not before:
        request = f"{last.request}\n\n(Asked: {last.ending.answer})\n{request}"

    def guess(text: str) -> str | None:
        return reading.worker if (reading := _read(node, text)) else None

    route = decisions.matching(team, request, declined)
    if route and not decisions.swallows(team, route, request, guess):
        return decisions.to(team, route.to, request, f"the route {route.match}")
    workers = [name for name in team.workers if name not in declined]
    if len(team.workers) == 1 and workers:
        return decisions.to(team, workers[0], request, "a team of one")
    if not workers or decisions.courtesy(request):
        return Routing(tier=0, why="a greeting or thanks" if workers else "every worker handed it back")

    small, reading = team.model("cheap").small, None if declined else _read(node, request)
    alone = before[0] if len(before) == 1 and before[0] in workers else None
    if last and alone and _awaited(node, last, alone) and not (reading and reading.settled):
        return decisions.to(team, alone, request, f"{alone} had used no tool yet, and this is a bare value")
    follows = alone if decisions.follows_up(request) else None
    if follows and small and not (reading and reading.clear):
        return decisions.to(team, follows, _with_subject(node, follows, request), "it follows up on the last turn")
    if reading and reading.settled and not route and follows in (None, reading.worker):
        return decisions.to(team, reading.worker, request, "the classifier is sure", tier=1)
    if reading and small:
        return _led_by(node, reading, request, route.to if route else "")
    if route:
        note = f"The team sends one part of this request to {route.to}. Cover the other parts too."
    elif follows:
        note = f"This may follow up on what {follows} last answered."
    else:
        note = f"A classifier, which is not sure, suggests {reading.worker}." if reading and reading.clear else ""
    expected = reading.worker if reading and reading.clear and not route and not follows else ""
    asked = Question("no free tier settled it", declined=declined, note=note, expected=expected)
    return decisions.verbatim(consult(node, asked), request)


def _awaited(node: NodeRuntime, last: Run, worker: str) -> bool:
    """A worker that replied without trying any of its tools lacked something, however it worded that."""
    if not (decisions.bare_value(node.run.request) and node.services.tools(worker)):
        return False
    return not any(entry.body.get("calls") for entry in node.services.ledger.entries.of_run(last.id, "message"))


def _with_subject(node: NodeRuntime, worker: str, follow_up: str) -> str:
    """A small model is not shown its earlier work, and its first search is made of the goal's words."""
    if branches.acts(node.services.team.workers[worker], node.services.effects(worker)):
        return follow_up  # it would be told to do the earlier thing again
    turns = node.services.ledger.runs.of_thread(node.run.thread, before=node.run.entry, most=10)
    subject = next((turn.request for turn in reversed(turns) if not decisions.follows_up(turn.request)), "")
    return f"{clip(subject, 100)} {follow_up}".strip()


def _led_by(node: NodeRuntime, reading: classifier.Reading, request: str, routed: str) -> Routing:
    """A small model routes worse than the classifier's best guess."""
    team, reader = node.services.team, classifier.load(node.services.team)
    taught = reader and reader.well_known
    why = "the classifier leads a small model" if taught else "a guess from the workers' descriptions and data"

    def best(guess: str, text: str) -> str:
        return guess if taught else classifier.nearest(text, team, node.services.loaded.tools)

    if reading.parts:
        routes = [decisions.matching(team, text) for _, text in reading.parts]
        steps = [
            Step(worker=route.to if route and route.to in team.workers else best(worker, text), goal=text)
            for (worker, text), route in zip(reading.parts, routes, strict=True)
        ]
        return Routing(tier=1, why=why, steps=tuple(steps))
    if reading.out_of_scope and not routed:
        return Routing(tier=1, why="it is like nothing that the team does")
    chosen = decisions.to(team, routed or best(reading.worker, request), request, why, tier=1)
    return chosen.model_copy(update={"unsure": not reading.clear})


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
