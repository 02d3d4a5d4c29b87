"""How each worker, model and prompt version has done."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import comb
from typing import Literal, NamedTuple, TypeVar

from typing_extensions import TypedDict

from signoff.policies.measures import repairs
from signoff.policies.measures.attempts import FATES, Fate

By = Literal["worker", "model", "prompt"]
LATEST, FEWEST = 20, 5
TOLERATED, CHANCE = 0.25, 0.01
"""A worker is flagged when one that fails the `TOLERATED` share would do so badly by at most this `CHANCE`."""
_KEYS: dict[By, tuple[str, ...]] = {
    "worker": ("team", "worker"),
    "model": ("model",),
    "prompt": ("team", "worker", "model", "prompt"),
}


class Tally(NamedTuple):
    """Tasks that ended alike."""

    team: str
    worker: str
    model: str
    prompt: str
    fate: Fate
    tasks: int
    priced: int
    usd: float | None
    estimated: int
    decided: int
    overruled: int
    shadowed: int
    first: int
    """The entries of the oldest and the newest."""
    last: int


T = TypeVar("T", Tally, repairs.Case)


class Share(TypedDict):
    count: int
    of: int
    rate: float | None


class Row(TypedDict):
    team: str
    worker: str
    model: str
    prompt: str
    tasks: int
    completed: int
    first_try: Share
    usd_per_completed: float | None
    """None where a price is unknown, or nothing was completed."""
    estimated: bool
    overruled: Share
    declined: Share
    asked: Share
    findings: dict[str, int]
    """Tasks, by the name of the check or rule."""
    would_have_blocked: int


class Flag(TypedDict):
    team: str
    worker: str
    prompt: str
    failed: int
    of: int
    since: float
    """When the run of the oldest of those tasks began."""


class Scorecard(TypedDict):
    rows: list[Row]
    total: Row
    flags: list[Flag]
    recurring: list[repairs.Group]
    would_have_blocked: list[repairs.Group]


def scorecard(tallies: Sequence[Tally], cases: Sequence[repairs.Case], flagged: list[Flag], by: By) -> Scorecard:
    found = _split(cases, by)
    # The sort is stable, so a worker's versions stay in the order in which they came.
    groups = _split(sorted(tallies, key=lambda tally: tally.first), by)
    rows = [_row(group, found[key], **dict(zip(_KEYS[by], key, strict=True))) for key, group in groups.items()]
    rows.sort(key=lambda row: (row["team"], row["worker"]))
    return Scorecard(
        rows=rows,
        total=_row(tallies, cases),
        flags=flagged,
        recurring=repairs.groups(cases, shadow=False),
        would_have_blocked=repairs.groups(cases, shadow=True),
    )


def keeps_failing(failed: int, of: int) -> bool:
    chance = sum(comb(of, bad) * TOLERATED**bad * (1 - TOLERATED) ** (of - bad) for bad in range(failed, of + 1))
    return of >= FEWEST and chance <= CHANCE


def current(tallies: Sequence[Tally]) -> list[Tally]:
    """Each worker's newest. Only the latest version of a prompt is flagged, so a repair starts with a clean slate."""
    groups = _split(sorted(tallies, key=lambda tally: tally.first), "worker")
    return [max(group, key=lambda tally: tally.last) for group in groups.values()]


def flags(now: Tally, latest: Sequence[tuple[Fate, float]]) -> list[Flag]:
    """One or none. `latest` are the last tasks that the worker tried, newest first, with when their runs began."""
    failed = sum(fate != "passed" for fate, _ in latest)
    if not keeps_failing(failed, len(latest)):
        return []
    return [
        Flag(team=now.team, worker=now.worker, prompt=now.prompt, failed=failed, of=len(latest), since=latest[-1][1])
    ]


def _split(items: Sequence[T], by: By) -> dict[tuple[str, ...], list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[tuple(getattr(item, name) for name in _KEYS[by])].append(item)
    return groups


def _share(count: int, of: int) -> Share:
    return Share(count=count, of=of, rate=count / of if of else None)


def _row(
    group: Sequence[Tally],
    cases: Sequence[repairs.Case],
    team: str = "",
    worker: str = "",
    model: str = "",
    prompt: str = "",
) -> Row:
    tasks, usd = sum(one.tasks for one in group), sum(one.usd or 0 for one in group)
    count = {figure: sum(one.tasks for one in group if one.fate in fates) for figure, fates in FATES.items()}
    known = count["completed"] and sum(one.priced for one in group) == tasks
    kinds = Counter[str]()
    for case in (case for case in cases if not case.shadow):
        kinds[case.rule] += case.tasks
    return Row(
        team=team,
        worker=worker,
        model=model,
        prompt=prompt,
        tasks=tasks,
        completed=count["completed"],
        first_try=_share(count["passed"], count["tried"]),
        usd_per_completed=round(usd / count["completed"], 12) if known else None,
        estimated=any(one.estimated for one in group),
        overruled=_share(sum(one.overruled for one in group), sum(one.decided for one in group)),
        declined=_share(count["declined"], tasks),
        asked=_share(count["asked"], tasks),
        findings=dict(kinds.most_common()),
        would_have_blocked=sum(one.shadowed for one in group),
    )
