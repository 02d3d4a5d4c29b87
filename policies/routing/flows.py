"""Plans that the team file declares. They need no model."""

import json
import re
from collections.abc import Sequence
from typing import Any

from signoff.domain.contracts import Routing, Step
from signoff.domain.errors import SignoffError
from signoff.domain.records import Part
from signoff.policies.language.text import find_json
from signoff.team.schema import Flow, FlowStep


def stage(name: str, flow: Flow, request: str, parts: Sequence[Part]) -> Routing | None:
    """The steps that can be handed out now. A step for each item has to wait until its list is known."""
    done: dict[str, list[Part]] = {}
    for part in parts:
        if part.progress.broadly == "accepted":
            done.setdefault(part.handoff.step, []).append(part)
    places: dict[str, list[int]] = {}
    steps: list[Step] = []
    for place, declared in enumerate(flow.steps):
        own, needs = flow.name(place), flow.needs(place)
        if own in done or any(need not in done and need not in places for need in needs):
            continue
        if declared.source and declared.source not in done:
            continue
        goals = [_filled(declared.goal, request, item) for item in _items(declared, done)]
        if not goals:
            done[own] = []
            continue
        places[own] = list(range(len(steps), len(steps) + len(goals)))
        given = declared.model_dump(include={"worker", "writes", "exclusions", "success", "flag", "stop"})
        links = {
            "after": tuple(earlier for need in needs for earlier in places.get(need, ())),
            "inputs": tuple(part.handoff.id for need in needs for part in done.get(need, ())),
        }
        steps += [Step(**given, **links, goal=goal, step=own, final=declared is flow.steps[-1]) for goal in goals]
    return Routing(tier=0, why=f"the flow {name}", steps=tuple(steps), flow=name) if steps else None


def _filled(goal: str, request: str, item: Any) -> str:
    values = {"request": request, "item": item if isinstance(item, str) else json.dumps(item, ensure_ascii=False)}
    return re.sub(r"\{(request|item)\}", lambda found: values[found[1]], goal)


def _items(step: FlowStep, done: dict[str, list[Part]]) -> list[Any]:
    if not isinstance(step.for_each, str):
        return [""] if step.for_each is None else step.for_each
    return [item for part in done[step.source] for item in _listed(part, step.for_each)]


def _listed(part: Part, path: str) -> list[Any]:
    """The list in a worker's data or JSON answer, or else the bullets or lines of its text."""
    value = part.report.data if part.report else None
    if value is None and part.answer.startswith(("[", "{", "```")):
        try:
            value = find_json(part.answer)
        except ValueError:
            value = None
    if value is None and "." not in path:
        bullets = re.findall(r"^\s*(?:[-*\u2022]|\d+[.)])\s+(.+)$", part.answer, re.MULTILINE)
        return [line.strip() for line in bullets or part.answer.splitlines() if line.strip()]
    for key in path.split(".")[1:]:
        value = value.get(key) if isinstance(value, dict) else None
    if isinstance(value, dict) and len(lists := [one for one in value.values() if isinstance(one, list)]) == 1:
        value = lists[0]
    if not isinstance(value, list):
        raise SignoffError(f"`for_each: {path}` found no list. Give {part.handoff.worker} an `output` that has one.")
    return value
