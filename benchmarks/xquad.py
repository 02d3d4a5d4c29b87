"""Thirty seeded XQuAD questions (Artetxe et al. 2020), with the 240 passages as a `documents` folder.

An answer is right if it holds the reference answer, ignoring case, punctuation, articles and a final s.
"""

import argparse
import random
import re
from pathlib import Path

import passages
from live import measure

from signoff.models import encoder


def plain(text: str) -> str:
    return " ".join(
        word.removesuffix("s") for word in re.findall(r"\w+", text.lower()) if word not in ("a", "an", "the")
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--questions", type=int, default=30)
    parser.add_argument(
        "--out", type=Path, required=True, help="a folder for the work so far, from which a run resumes"
    )
    options = parser.parse_args()
    encoder.load()  # without it, search would fall back to keywords and measure something else
    folder = options.out.resolve() / "passages"
    chosen = random.Random(options.seed).sample(passages.write(options.data, folder), options.questions)
    reader = {"does": "Answers questions from the documents", "tools": [{"documents": str(folder)}]}
    measure(
        options.out / f"seed-{options.seed}",
        {"workers": {"reader": reader | {"checks": ["grounded"]}}},
        [(one.request, lambda said, gold=one.answer: f" {plain(gold)} " in f" {plain(said)} ") for one in chosen],
    )
