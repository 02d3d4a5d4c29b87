"""The confidence from which a guess settles a request, found by reading each example as if it were new."""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from signoff.routing.classifier.model import Index

RISK = 0.05
"""The bound is one-sided, at 95% confidence."""
MOST_TRIALS = 6000
# Precision on the examples says nothing of requests unlike them all, so there is a floor as well. It passes up the
# least typical 7% of the examples, within fixed limits of confidence, and 90% of those given as out of scope.
UNTYPICAL, FLOOR_LIMITS, STRANGERS = 0.07, (0.9, 1.25), 0.9


def fewest(precision: float) -> int:
    """How many examples, all read rightly, it takes to vouch for a precision."""
    return math.ceil(math.log(RISK) / math.log(precision))


def threshold(index: "Index", rows: Sequence[int], precision: float) -> float:
    """Calibrates on these rows of the index. Infinite when they cannot vouch for the precision."""
    import numpy as np  # slow to import

    trials, strangers = [], []
    for row in np.random.default_rng(0).permutation(np.array(rows, int))[:MOST_TRIALS]:
        guess = index.guess(index.vectors[row], held_out=True)
        if index.labels[row] == index.workers:
            strangers.append(guess.confidence)
        else:
            trials.append((guess.confidence, guess.label == index.labels[row]))
    if not trials:
        return math.inf
    floor = float(np.clip(np.quantile([confidence for confidence, _ in trials], UNTYPICAL), *FLOOR_LIMITS))
    if strangers:
        floor = max(floor, float(np.quantile(strangers, STRANGERS)))
    return max(floor, bounded(trials, precision))


def bounded(trials: Iterable[tuple[float, bool]], precision: float) -> float:
    """The lowest confidence at which the Clopper-Pearson bound on the trials from there up reaches the precision."""

    def chance(wrong: int, count: int) -> float:
        ways = math.lgamma(count + 1) - math.lgamma(wrong + 1) - math.lgamma(count - wrong + 1)
        return math.exp(ways + wrong * math.log1p(-precision) + (count - wrong) * math.log(precision))

    # `luck` is the chance of so few errors from a classifier that only just has the precision.
    lowest, wrong, luck = math.inf, 0, 1.0
    for count, (confidence, right) in enumerate(sorted(trials, reverse=True)):
        luck -= (1 - precision) * chance(wrong, count)
        if not right:
            wrong += 1
            luck += chance(wrong, count + 1)
        if luck <= RISK:
            lowest = confidence
    return lowest
