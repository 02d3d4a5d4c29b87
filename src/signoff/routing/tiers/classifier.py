"""The classifier settles what it is sure of. It also leads a small model, which routes worse than its best guess."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache

from signoff.domain.contracts import Routing, Step
from signoff.domain.encoders import Source
from signoff.domain.errors import ToolError
from signoff.models import encoder
from signoff.policies.routing import decisions
from signoff.routing import classifier
from signoff.routing.classifier.reader import Reading
from signoff.routing.tiers import Unrouted
from signoff.team.schema import Team, Worker
from signoff.tools.base import Tool

_ORDER = re.compile(r"\W*(?:(?:please|kindly|(?:can|could|would|will) you)\W+){0,3}(\w+)", re.IGNORECASE)


def tier(request: Unrouted) -> Routing | None:
    if not (reading := request.reading):
        return None
    if reading.settled and not request.route and request.follows in (None, reading.worker):
        return request.to(reading.worker, "the classifier is sure", tier=1)
    return _led_by(reading, request) if request.team.model("cheap").small else None


def _led_by(reading: Reading, request: Unrouted) -> Routing:
    team, reader = request.team, classifier.load(request.team)
    taught = reader and reader.well_known
    why = "the classifier leads a small model" if taught else "a guess from the workers' descriptions and data"

    def best(guess: str, text: str) -> str:
        return guess if taught else _nearest(text, team, request.node.services.loaded.tools)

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


def _nearest(request: str, team: Team, tools: Mapping[str, Mapping[str, Tool]]) -> str:
    """A guess for a team with too few examples: the worker whose own words or data come closest to the request."""
    source = team.encoder_source
    [asked] = encoder.load(source).encode([request])

    def closeness(name: str) -> float:
        known = _known(team.workers[name], tools.get(name, {}).values(), source)
        return max(float((vectors @ asked).max(initial=-1)) for vectors in known if len(vectors))

    # "Credit 15 on invoice 5002" is closer to a table of invoices than to `credit_invoice`, but for its verb.
    verb = found[1].lower() if (found := _ORDER.match(request)) else ""
    able = [name for name in team.workers if any(_does(tool, verb) for tool in tools.get(name, {}).values())]
    return max(able or team.workers, key=closeness)


def _does(tool: Tool, verb: str) -> bool:
    starts = (re.split(r"[\W_]", text.lower())[0] for text in (tool.name, tool.description))
    return tool.effect != "read" and bool(verb) and verb in starts


def _known(worker: Worker, tools: Iterable[Tool], source: Source) -> list[encoder.Vectors]:
    texts, known = [worker.does, *worker.examples], []
    for tool in tools:
        if tool.topics:
            with suppress(ToolError):  # The worker will meet the same error, and report it.
                known.append(tool.topics())
        else:
            texts.append(tool.description)
    return [_encoded(tuple(texts), source), *known]


@lru_cache(maxsize=64)
def _encoded(texts: tuple[str, ...], source: Source) -> encoder.Vectors:
    return encoder.load(source).encode(texts)
