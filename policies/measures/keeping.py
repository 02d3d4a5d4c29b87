"""The keep rule: whether one arm of a trial beats the other, by a paired 95% interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, stdev
from typing import Literal

from signoff.domain.contracts import Contract, Outcome

Metric = Literal["success", "cost_per_success", "wrong_released", "latency", "escalations"]
FEWEST = 10
_Z, _POWER = NormalDist().inv_cdf(0.975), NormalDist().inv_cdf(0.8)
Interval = tuple[float, float, float]
"""The estimate, and the lower and the upper end."""


class Score(Contract):
    """One task on one arm."""

    task: int
    arm: str
    run: str = ""
    outcome: Outcome = "done"
    success: bool = False
    wrong_released: bool = False
    right_held_back: bool = False
    escalated: bool = False
    usd: float | None = None
    tokens: int = 0
    seconds: float = 0
    used: tuple[str, ...] = ()


Pairs = Sequence[tuple[Score, Score]]


@dataclass(frozen=True)
class Judgement:
    verdict: Literal["keep", "remove", "inconclusive"]
    improvement: float | None = None
    """Positive where the first arm is better, whichever way the metric runs."""
    interval: tuple[float, float] | None = None
    tasks_needed: int | None = None
    """About how many would settle it four times in five, if the estimate is right."""


def judge(pairs: Pairs, metric: Metric, improves_by: float) -> Judgement:
    if len(pairs) < 2 or not (measured := _improvement(pairs, metric)):
        return Judgement("inconclusive", tasks_needed=FEWEST if len(pairs) < FEWEST else None)
    estimate, low, high = measured
    reaches = estimate >= improves_by - 1e-12
    if len(pairs) >= FEWEST and low > 0 and reaches:
        return Judgement("keep", estimate, (low, high))
    if len(pairs) >= FEWEST and high < improves_by:
        return Judgement("remove", estimate, (low, high))
    gap = max(estimate if reaches else improves_by - estimate, improves_by / 2, 0.005)
    needed = len(pairs) * ((high - low) / 2 / gap * (1 + _POWER / _Z)) ** 2
    return Judgement("inconclusive", estimate, (low, high), max(math.ceil(needed), len(pairs) + 1, FEWEST))


def share(hits: int, count: int) -> Interval:
    """Wilson's interval, which is not empty at none or all."""
    middle, weight = hits + _Z**2 / 2, count + _Z**2
    half = _Z * math.sqrt(hits * (count - hits) / count + _Z**2 / 4)
    return hits / count, max((middle - half) / weight, 0), min((middle + half) / weight, 1)


def mean(costs: Sequence[float]) -> Interval:
    """Student's interval, for two or more figures that cannot be negative."""
    middle, half = fmean(costs), _t(len(costs) - 1) * stdev(costs) / math.sqrt(len(costs))
    return middle, max(middle - half, 0), middle + half


def _improvement(pairs: Pairs, metric: Metric) -> Interval | None:
    match metric:
        case "success":
            return _shares([first.success - other.success for first, other in pairs])
        case "wrong_released":
            return _shares([other.wrong_released - first.wrong_released for first, other in pairs])
        case "escalations":
            return _shares([other.escalated - first.escalated for first, other in pairs])
        case "latency":
            return _saving([(first.seconds, other.seconds) for first, other in pairs], [(1, 1)] * len(pairs), 0)
        case "cost_per_success":
            costs = [(first.usd or 0, other.usd or 0) for first, other in pairs]
            return _saving(costs, [(first.success, other.success) for first, other in pairs], 2)


def _shares(gains: Sequence[int]) -> Interval:
    """Bonett and Price's interval. It adds a pair each way, so that identical results do not look certain."""
    count = len(gains) + 2
    won, lost = (gains.count(1) + 1) / count, (gains.count(-1) + 1) / count
    half = _Z * math.sqrt((won + lost - (won - lost) ** 2) / count)
    return fmean(gains), max(won - lost - half, -1), min(won - lost + half, 1)


def _saving(spent: Sequence[tuple[float, float]], got: Sequence[tuple[int, int]], unseen: int) -> Interval | None:
    """The share that the first arm saves for each thing got: the delta method, on the logarithm of the ratio.

    `unseen` pairs, in which only one arm got anything, are added to the variance as in `_shares`.
    """
    count, rows = len(spent), [(*costs, *gains) for costs, gains in zip(spent, got, strict=True)]
    means = [fmean(column) for column in zip(*rows, strict=True)]
    if not all(means):
        return None
    pulls = [row[0] / means[0] - row[1] / means[1] - row[2] / means[2] + row[3] / means[3] for row in rows]
    variance = (sum(pull**2 for pull in pulls) + unseen / (means[2] * means[3])) / (count - 1) / count
    ratio, spread = means[0] / means[2] / (means[1] / means[3]), math.exp(min(_t(count - 1) * math.sqrt(variance), 20))
    return 1 - ratio, 1 - ratio * spread, 1 - ratio / spread


def _t(freedom: int) -> float:
    """Student's 97.5% point, by the Cornish-Fisher expansion. From 9 degrees of freedom it is off by under 0.004."""
    return _Z + (_Z**3 + _Z) / (4 * freedom) + (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * freedom**2)
