"""Fits the weights and thresholds of `grounded` on RAGTruth (Niu et al. 2024), and writes weights.json."""

import argparse
import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from signoff.domain.contracts import Source
from signoff.policies.grounding.assessment import Assessment, Observed, observe, weigh
from signoff.policies.grounding.doubt import Weights, chance, pooled

WEIGHTS = Path(__file__).parent.parent / "policies/grounding/weights.json"
FILES = {"prose": "ragtruth_qa.jsonl", "records": "ragtruth_data2txt.jsonl"}
FOLDS = 5
RIDGE = 1.0
# Shares of the clean answers. They are under the targets of 2%, 10% and 25%, because a threshold does a little worse
# on answers that it was not fitted to.
SENT_BACK = {"prose": 0.013, "records": 0.04}
SENT_UP = {"prose": 0.24, "records": 0.4}


class Labelled(NamedTuple):
    answer: str
    sources: Sequence[Source]
    unsupported: bool
    model: str
    fold: int
    observed: Observed
    marked: list[bool]
    """For each sentence, whether the annotators marked any of it."""


def ragtruth(data: Path, kind: str) -> Iterator[Labelled]:
    lines = (data / "ragtruth" / FILES[kind]).read_text(encoding="utf-8").splitlines()
    for index, row in enumerate(sorted(map(json.loads, lines), key=lambda row: row["source_id"])):
        if kind == "prose":
            question = Source(ref="user", text=row["source"]["question"], kind="user")
            sources = [question, Source(ref="passages", text=row["source"]["passages"])]
        else:
            sources = [Source(ref="record", text=json.dumps(row["source"]))]
        for response in row["responses"]:
            answer, labels = response["response"], response["labels"]
            observed, marked, end = observe(answer, sources), [], 0
            for text in observed.texts:
                start = max(end, answer.find(text, end))
                end = start + len(text)
                marked.append(any(label["start"] < end and start < label["end"] for label in labels))
            yield Labelled(answer, sources, bool(labels), response["model"], index % FOLDS, observed, marked)


def logistic(signs: Sequence[Mapping[str, float]], wrong: Sequence[bool]) -> dict[str, float]:
    """Ridge regression by Newton's method. The bias is not shrunk."""
    features = np.array([[*one.values(), 1] for one in signs], float)
    weights = np.zeros(features.shape[1])
    ridge = np.diag([RIDGE] * (len(weights) - 1) + [0])
    for _ in range(12):
        chances = 1 / (1 + np.exp(-features @ weights))
        curvature = (features.T * chances * (1 - chances)) @ features + ridge
        weights -= np.linalg.solve(curvature, features.T @ (chances - wrong) + ridge @ weights)
    return dict(zip([*signs[0], "bias"], weights.round(3).tolist(), strict=True))


def threshold(doubts: Sequence[float], room: float) -> float:
    """The lowest that at most `room` of these doubts reach."""
    ranked = sorted(doubts, reverse=True)
    return round(ranked[max(0, int(room))] + 0.0001, 4) if int(room) < len(ranked) else 0.0


def is_sent_back(found: Assessment) -> bool:
    return any(sentence.faults for sentence in found.sentences)


def fit(cases: Sequence[Labelled], kind: str) -> Weights:
    signs = [one for case in cases for one in case.observed.signs]
    sentence = logistic(signs, [one for case in cases for one in case.marked])
    pools = [pooled([chance(one, sentence) for one in case.observed.signs]) for case in cases]
    alarmed = [marked for case in cases for marked in compress(case.marked, case.observed.alarms)]
    alarm = round(sum(alarmed) / len(alarmed), 3)
    weights = Weights(
        sentence, logistic(pools, [case.unsupported for case in cases]), alarm, 1, {"long": 1, "short": 1}
    )
    clean = [case.observed for case in cases if not case.unsupported]

    # Each threshold gets the room that is left by what is sent back, or up, whatever its doubt.
    for stretch in weights.invented:
        rest = [(one, found) for one in clean if not is_sent_back(found := weigh(one, weights))]
        room = SENT_BACK[kind] * len(clean) - (len(clean) - len(rest))
        least = threshold([found.doubt for one, found in rest if one.stretch == stretch], room)
        weights = weights._replace(invented={**weights.invented, stretch: least})
    doubts = [found.doubt for one in clean if not (found := weigh(one, weights)).doubtful]
    return weights._replace(doubtful=threshold(doubts, SENT_UP[kind] * len(clean) - (len(clean) - len(doubts))))


def held_out(cases: Sequence[Labelled], kind: str) -> list[Assessment]:
    """Each answer's assessment, by weights and thresholds that were fitted on the other folds' sources."""
    weights = [fit([case for case in cases if case.fold != fold], kind) for fold in range(FOLDS)]
    return [weigh(case.observed, weights[case.fold]) for case in cases]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data
    fitted = json.dumps({kind: fit(list(ragtruth(data, kind)), kind)._asdict() for kind in FILES}, indent=2)
    WEIGHTS.write_text(fitted + "\n", encoding="utf-8")
    print(fitted)
