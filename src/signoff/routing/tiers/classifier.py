"""The classifier settles what it is sure of. It also leads a small model, which routes worse than its best guess."""

from signoff.domain.contracts import Routing, Step
from signoff.policies.routing import decisions
from signoff.routing import classifier
from signoff.routing.tiers import Unrouted


def tier(request: Unrouted) -> Routing | None:
    if not (reading := request.reading):
        return None
    if reading.settled and not request.route and request.follows in (None, reading.worker):
        return request.to(reading.worker, "the classifier is sure", tier=1)
    return _led_by(reading, request) if request.team.model("cheap").small else None


def _led_by(reading: classifier.Reading, request: Unrouted) -> Routing:
    team, reader = request.team, classifier.load(request.team)
    taught = reader and reader.well_known
    why = "the classifier leads a small model" if taught else "a guess from the workers' descriptions and data"

    def best(guess: str, text: str) -> str:
        return guess if taught else classifier.nearest(text, team, request.node.services.loaded.tools)

    if reading.parts:
        routes = [decisions.matching(team, text) for _, text in reading.parts]
        steps = [
            Step(worker=route.to if route and route.to in team.workers else best(worker, text), goal=text)
            for (worker, text), route in zip(reading.parts, routes, strict=True)
        ]
        return Routing(tier=1, why=why, steps=tuple(steps))
    if reading.out_of_scope and not request.route:
        return Routing(tier=1, why="it is like nothing that the team does")
    chosen = request.to(request.route.to if request.route else best(reading.worker, request.text), why, tier=1)
    return chosen.model_copy(update={"unsure": not reading.clear})
