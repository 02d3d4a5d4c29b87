"""Kernel regression over a request's nearest examples.

Nothing is fitted ahead of time, so leaving an example out is exact and cheap, and every example serves to calibrate.
Scores fall to zero away from the examples, which is how a request that nobody covers is told apart.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from signoff.models.encoder import Vectors

# Chosen on CLINC150's training and validation splits. Adding TF-IDF to the kernel gained nothing there.
NEIGHBOURS, SHARPNESS, RIDGE = 96, 2.0, 0.05
# Candidates are found in the leading principal directions, which reads a quarter of the memory.
DIRECTIONS, CANDIDATES = 96, 256
TWIN = 0.95
"""The similarity above which two examples say the same, so that neither may vouch for the other."""


class Guess(NamedTuple):
    label: int
    score: float
    """Near 1 among the label's own examples, and near 0 far from them."""
    rival: float
    """The next best worker's score."""
    nobody: float
    """The score of the examples that are out of scope."""
    nearest: float
    """The cosine similarity of the nearest example in scope."""

    @property
    def confidence(self) -> float:
        return self.score - max(self.rival, self.nobody) / 2 + self.nearest


@dataclass(frozen=True)
class Index:
    vectors: Vectors
    labels: NDArray[np.int64]
    """Places in the list of workers. The place past its end means out of scope."""
    workers: int
    basis: Vectors
    sketches: Vectors

    @classmethod
    def of(cls, vectors: Vectors, labels: NDArray[np.int64], workers: int) -> Self:
        # With few examples all are candidates, and any basis will do.
        many = len(vectors) > CANDIDATES
        axes = np.linalg.eigh(vectors.T @ vectors)[1] if many else np.eye(vectors.shape[1])
        basis = axes[:, -DIRECTIONS:].astype(np.float32)
        return cls(vectors, labels, workers, basis, vectors @ basis)

    def guess(self, vector: Vectors, *, held_out: bool = False) -> Guess:
        """A `held_out` example is read as if it and its twins were unknown."""
        # einsum stays on one thread, where BLAS would stall for its other threads on a busy machine.
        near = _largest(np.einsum("ij,j", self.sketches, np.einsum("j,jk", vector, self.basis)), CANDIDATES)
        similar = np.einsum("ij,j", self.vectors[near], vector)
        if held_out:
            near, similar = near[similar < TWIN], similar[similar < TWIN]
        kept = _largest(similar, NEIGHBOURS)
        rows, labels, similar = self.vectors[near[kept]], self.labels[near[kept]], similar[kept]
        kernel = np.exp(SHARPNESS * (np.vecdot(rows[:, None], rows) - 1)) + RIDGE * np.eye(len(rows))
        weights = np.linalg.solve(kernel, np.exp(SHARPNESS * (similar - 1)))
        *scores, nobody = np.bincount(labels, weights, self.workers + 1).tolist()
        score, rival = sorted([*scores, -1], reverse=True)[:2]
        nearest = float(similar[labels < self.workers].max(initial=0))
        return Guess(scores.index(score), score, max(rival, 0), nobody, nearest)


def _largest(values: Vectors, count: int) -> NDArray[np.intp]:
    return np.argpartition(values, -count)[-count:] if len(values) > count else np.arange(len(values))
