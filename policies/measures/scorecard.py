"""How each worker, model and prompt version has done. Attempts come oldest first."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import comb
from typing import Literal

from typing_extensions import TypedDict

from signoff.policies.measures import repairs
from signoff.policies.measures.attempts import Attempt

By = Literal["worker", "model", "prompt"]
LATEST, FEWEST = 20, 5
TOLERATED, CHANCE = 0.25, 0.01
"""A worker is flagged when one that fails the `TOLERATED` share would do so badly by at most this `CHANCE`."""
_KEYS: dict[By, tuple[str, ...]] = {
    "worker": ("team", "worker"),
    "model": ("model",),
    "prompt": ("team", "worker", "model", "prompt"),
}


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


class Scorecard(TypedDict):
    rows: list[Row]
    total: Row
    flags: list[Flag]
    recurring: list[repairs.Group]
    would_have_blocked: list[repairs.Group]


def scorecard(attempts: Sequence[Attempt], by: By = "prompt") -> Scorecard:
    ended = [attempt for attempt in attempts if attempt.ended]
    # The sort is stable, so a worker's versions stay in the order in which they came.
    rows = [_row(group, **key) for key, group in _split(ended, by)]
    rows.sort(key=lambda row: (row["team"], row["worker"]))
    return Scorecard(
        rows=rows,
        total=_row(ended),
        flags=[flag for _, group in _split(ended, "worker") if (flag := _flag(group))],
        recurring=repairs.recurring(ended),
        would_have_blocked=repairs.would_have_blocked(ended),
    )


def keeps_failing(failed: int, of: int) -> bool:
    chance = sum(comb(of, bad) * TOLERATED**bad * (1 - TOLERATED) ** (of - bad) for bad in range(failed, of + 1))
    return of >= FEWEST and chance <= CHANCE


def _split(attempts: Sequence[Attempt], by: By) -> list[tuple[dict[str, str], list[Attempt]]]:
    groups = defaultdict(list)
    for attempt in attempts:
        groups[tuple(getattr(attempt, name) for name in _KEYS[by])].append(attempt)
    return [(dict(zip(_KEYS[by], key, strict=True)), group) for key, group in groups.items()]


def _share(hits: Sequence[bool]) -> Share:
    return Share(count=sum(hits), of=len(hits), rate=sum(hits) / len(hits) if hits else None)


def _row(group: Sequence[Attempt], team: str = "", worker: str = "", model: str = "", prompt: str = "") -> Row:
    completed = sum(one.status == "accepted" for one in group)
    prices = [one.usd for one in group if one.usd is not None]
    kinds = Counter(rule for one in group for rule in dict.fromkeys(found.rule for found in one.findings))
    return Row(
        team=team,
        worker=worker,
        model=model,
        prompt=prompt,
        tasks=len(group),
        completed=completed,
        first_try=_share([one.passed for one in group if one.tried]),
        usd_per_completed=round(sum(prices) / completed, 12) if completed and len(prices) == len(group) else None,
        estimated=any(one.estimated for one in group),
        overruled=_share([decision.overrules for one in group for decision in one.decisions.values()]),
        declined=_share([one.declined for one in group]),
        asked=_share([one.status == "asked" for one in group]),
        findings=dict(kinds.most_common()),
        would_have_blocked=sum(bool(one.shadowed) for one in group),
    )


def _flag(group: Sequence[Attempt]) -> Flag | None:
    """On the latest version of the prompt only, so that a repair starts with a clean slate."""
    now = group[-1]
    latest = [one for one in group if one.tried and one.prompt == now.prompt][-LATEST:]
    failed = sum(not one.passed for one in latest)
    flag = Flag(team=now.team, worker=now.worker, prompt=now.prompt, failed=failed, of=len(latest))
    return flag if keeps_failing(failed, len(latest)) else None
