"""From the model's scores to what the router may do with a request."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from signoff.models import encoder
from signoff.policies.language.text import tokens
from signoff.policies.routing import parts
from signoff.routing.classifier import calibration, languages
from signoff.routing.classifier.examples import Example
from signoff.routing.classifier.model import Index

Encode = Callable[[Sequence[str]], encoder.Vectors]

MARGIN, RELATED, UNRELATED = 0.15, 0.25, 0.2
WELL_KNOWN = 5
"""The examples that every worker must have before being unlike them all means anything."""
LONGEST = 250
"""Tokens. The encoder may not see the end of a longer request, which could ask for anything."""


@dataclass(frozen=True)
class Reading:
    worker: str
    """The best guess for the whole request."""
    settled: bool = False
    """It is in scope, has one part, and the guess meets the target precision under the confidence bound."""
    clear: bool = False
    """It is in scope, has one part, and the guess has a fair margin: enough to lead a small model."""
    out_of_scope: bool = False
    """It is plainly like nothing that the team does."""
    parts: tuple[tuple[str, str], ...] = ()
    """Workers and texts, where the request has independent parts for different workers."""


@dataclass(frozen=True)
class Classifier:
    workers: tuple[str, ...]
    index: Index
    threshold: float
    """The confidence that settles a request. Infinite while the examples are too few, or too alike."""
    well_known: bool
    encode: Encode
    languages: tuple[str, ...]
    """Those that the threshold was found on. A request in another is not settled."""

    @classmethod
    def fit(cls, examples: Sequence[Example], does: Sequence[Example], precision: float, encode: Encode) -> Self:
        """The examples must be distinct. What workers do guides the guesses, but is no request to calibrate on."""
        rows = [*examples, *does]
        workers = tuple(sorted({one.worker for one in rows} - {""}))
        places = {name: place for place, name in enumerate([*workers, ""])}
        labels = np.array([places[one.worker] for one in rows])
        index = Index.of(encode([one.text for one in rows]), labels, len(workers))
        counts = Counter(one.worker for one in examples)
        least = min(counts[name] for name in workers)
        # The requests of a worker with no examples would go astray, and no trial would show it.
        threshold = calibration.threshold(index, range(len(examples)), precision) if least else math.inf
        spoken = languages.of([one.text for one in examples if one.worker]) if math.isfinite(threshold) else ()
        return cls(workers, index, threshold, least >= WELL_KNOWN, encode, spoken)

    def read(self, request: str) -> Reading:
        reading = self._read(request)
        return Reading(reading.worker) if reading.settled and languages.is_other(request, self.languages) else reading

    def _read(self, request: str) -> Reading:
        alone = cache(self._one)
        whole = alone(request)
        if tokens(request) > LONGEST:
            return Reading(whole.worker, clear=whole.clear)
        fragments = parts.fragments(request) if whole.clear and math.isfinite(self.threshold) else []
        if whole.settled and self.languages != ("en",):
            fragments += parts.halves(request)
        if len(fragments) > 1 and any(one.settled and one.worker != whole.worker for one in map(alone, fragments)):
            whole = Reading(whole.worker)
        clauses = parts.clauses(request)
        if len(clauses) == 1:
            return whole
        if len(clauses) > parts.MOST:
            return Reading(whole.worker)
        each = [alone(clause) for clause in clauses]
        leaning = [False, *map(parts.leans, clauses[1:])]
        # "And how do I do it" says too little for a doubtful guess at it to count.
        own = [one for one, leans in zip(each, leaning, strict=True) if one.clear or not leans]
        if any(one.out_of_scope for one in own):
            return Reading(whole.worker, out_of_scope=whole.out_of_scope and all(one.out_of_scope for one in own))
        wanted = {one.worker for one in own}
        if wanted == {whole.worker}:
            return whole
        if len(wanted) == 1 or any(leaning) or not any(one.clear for one in each):
            return Reading(whole.worker)
        return Reading(whole.worker, parts=parts.gather([one.worker for one in each], clauses))

    def _one(self, text: str) -> Reading:
        guess = self.index.guess(self.encode([text])[0])
        lead = guess.score - max(guess.rival, guess.nobody)
        related = guess.nearest >= RELATED and lead > 0
        settled = related and guess.confidence >= self.threshold
        strange = (self.well_known and guess.nearest < UNRELATED) or guess.nobody - guess.score > 0.5
        return Reading(self.workers[guess.label], settled, settled or (related and lead >= MARGIN), strange)
