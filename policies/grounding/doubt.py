"""Turns signs into chances, by the weights that `make bench-doubt-fit` wrote."""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from math import exp, log
from typing import NamedTuple


class Weights(NamedTuple):
    """Two logistic regressions, and the thresholds on the second."""

    sentence: Mapping[str, float]
    answer: Mapping[str, float]
    alarm: float
    """The least doubt of a sentence with an alarming sign: how often such a one was unsupported."""
    doubtful: float
    """From this doubt on, an answer goes to the judge."""
    invented: Mapping[str, float]
    """From this doubt on, a `long` or a `short` stretch of new words is a fault."""


@cache
def shipped(kind: str) -> Weights:
    """For `prose` or for `records`. A description of a record has many words of its own, and is right all the same."""
    text = files("signoff.policies.grounding").joinpath("weights.json").read_text(encoding="utf-8")
    return Weights(**json.loads(text)[kind])


def chance(signs: Mapping[str, float], weights: Mapping[str, float]) -> float:
    return 1 / (1 + exp(-weights["bias"] - sum(weights[name] * value for name, value in signs.items())))


def pooled(doubts: Sequence[float]) -> dict[str, float]:
    """An answer's signs. Its sentences fail together, so their doubts cannot simply be multiplied out."""
    return {"worst sentence": log(max(doubts)), "all sentences": log(sum(doubts))}
