"""A German team's classifier on XQuAD's German questions (Artetxe et al. 2020), which are not support traffic.

Five workers have eight articles each, and the other eight articles are out of scope. A seeded two thirds of the
questions in scope are the examples. Then: how many of CLINC150's English requests are taken for another language.
"""

import argparse
import json
import random
import tempfile
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import passages

from signoff.domain.encoders import ENGLISH, MULTILINGUAL
from signoff.models import encoder
from signoff.routing.classifier import languages
from signoff.routing.classifier.evaluation import evaluate
from signoff.routing.classifier.examples import Example, distinct
from signoff.routing.classifier.reader import Classifier

WORKERS, SEEDS = 5, 3


def questions(data: Path, language: str) -> list[Example]:
    with tempfile.TemporaryDirectory() as folder:
        found = passages.write(data, Path(folder), language)
    return [Example(one.request, f"w{at}" if (at := one.article % (WORKERS + 1)) < WORKERS else "") for one in found]


def german(data: Path, source: str) -> None:
    rows, once = distinct(questions(data, "de")), cache(lambda text: encoder.load(source).encode([text]))

    def encode(texts: list[str]) -> encoder.Vectors:
        return np.vstack([once(text) for text in texts])

    for seed in range(SEEDS):
        inside = [one for one in rows if one.worker]
        random.Random(seed).shuffle(inside)
        examples, test = inside[: (cut := len(inside) * 2 // 3)], inside[cut:]
        classifier = Classifier.fit(examples, (), 0.95, encode)
        result = evaluate(classifier, [*test, *(one for one in rows if not one.worker)])
        print(f"{source}, seed {seed}, {len(examples)} examples: {json.dumps(result)}", flush=True)
    if source != MULTILINGUAL:
        return
    pairs = [f"{a.text.rstrip('? ')} und {b.text}" for a, b in pairwise(test) if a.worker != b.worker][:100]
    print(f"{len(pairs)} pairs for two workers: {sum(classifier.read(one).settled for one in pairs)} settled as one")
    for language in ("en", "zh", "ar"):
        asked = random.Random(0).sample([one.text for one in questions(data, language) if one.worker], 100)
        settled, unguarded = (sum(read(one).settled for one in asked) for read in (classifier.read, classifier._read))
        print(f"100 questions in {language}: {settled} settled, and {unguarded} if the language is not looked at")


def english(data: Path) -> None:
    splits = json.loads((data / "clinc150" / "data_full.json").read_text(encoding="utf-8"))
    known = languages.of([text for text, _ in splits["train"]])
    other = sum(languages.is_other(text, known) for text, _ in splits["test"])
    print(f"CLINC150, calibrated on {known}: {other} of {len(splits['test'])} test requests taken for another language")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    options = parser.parse_args()
    for name in (MULTILINGUAL, ENGLISH):
        german(options.data, name)
    english(options.data)
