"""How a classifier does on requests that it has not seen."""

import time
from collections.abc import Sequence

from typing_extensions import TypedDict

from signoff.routing.classifier.examples import Example
from signoff.routing.classifier.reader import Classifier


class Evaluation(TypedDict):
    """A share is None when there is nothing to take it of."""

    coverage: float | None
    """Of the requests in scope, those settled."""
    precision: float | None
    """Of the settled requests in scope, those that went to the right worker."""
    out_of_scope_passed_up: float | None
    precision_with_out_of_scope: float | None
    """Of all settled requests, those that went to the right worker."""
    best_guess_accuracy: float | None
    in_scope: int
    out_of_scope: int
    ms_per_request: float
    """The mean, by the clock, encoding included."""


def evaluate(classifier: Classifier, test: Sequence[Example]) -> Evaluation:
    started = time.perf_counter()
    readings = [(one.worker, classifier.read(one.text)) for one in test]
    seconds = time.perf_counter() - started
    inside = [(read.settled, read.worker == worker) for worker, read in readings if worker]
    outside = [read.settled for worker, read in readings if not worker]
    settled = [right for taken, right in inside if taken]
    return Evaluation(
        coverage=_share(len(settled), len(inside)),
        precision=_share(sum(settled), len(settled)),
        out_of_scope_passed_up=_share(outside.count(False), len(outside)),
        precision_with_out_of_scope=_share(sum(settled), len(settled) + sum(outside)),
        best_guess_accuracy=_share(sum(right for _, right in inside), len(inside)),
        in_scope=len(inside),
        out_of_scope=len(outside),
        ms_per_request=round(1000 * seconds / len(test), 2),
    )


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
