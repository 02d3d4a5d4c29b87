"""How much a handoff deserves to have spent on it, and what it may write."""

import re
from collections.abc import Mapping, Sequence

from signoff.domain.contracts import TOOL_SCOPE, Effect, Terrain
from signoff.team.schema import Worker


def survey(worker: Worker, effects: Mapping[str, Effect], *, unsure: bool) -> Terrain:
    irreversible = "irreversible" in effects.values() or worker.unsupervised_effects
    consequential = irreversible if worker.stakes is None else worker.stakes == "high"
    return Terrain(consequential=consequential, reversible=not irreversible, uncertain=unsure)


def role(terrain: Terrain) -> str:
    """A mistake that is cheap, or work that is clear, starts on the cheap model."""
    return "strong" if terrain.consequential and terrain.uncertain else "cheap"


def scope(worker: Worker, effects: Mapping[str, Effect], narrowed: Sequence[str]) -> tuple[str, ...]:
    return tuple(
        narrowed or worker.writes or (TOOL_SCOPE + name for name, effect in effects.items() if effect != "read")
    )


def overlap(one: Sequence[str], other: Sequence[str]) -> bool:
    """Errs towards yes: two patterns overlap if what is fixed at the start of one leads into the other."""

    def meet(a: str, b: str) -> bool:
        start, rest = re.split(r"[*?\[]", a)[0], re.split(r"[*?\[]", b)[0]
        return rest.startswith(start) if start != a else f"{rest}/".startswith(f"{a.rstrip('/')}/")

    return any(meet(a, b) or meet(b, a) for a in one for b in other)
