"""Would a local entailment model add recall to `grounded`? On a seeded sample of RAGTruth QA (Niu et al. 2024).

It needs torch and transformers, which Signoff does not. Each statement of an answer is scored against each passage.
Thresholds are chosen on the sample itself, which flatters the model.
"""

import argparse
import random
import re
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

import torch
from grounded import Case, ragtruth, score, ungrounded
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from signoff.policies.language.sentences import is_statement, sentences, words

MODEL = "cross-encoder/nli-deberta-v3-xsmall"


def doubts(cases: Sequence[Case]) -> list[dict[str, float]]:
    """Three ways to turn an answer's scores into one."""
    torch.set_num_threads(1)
    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModelForSequenceClassification.from_pretrained(MODEL)
    found, times = [], []
    for case in cases:
        start = time.process_time()
        passages = [part.strip() for part in re.split(r"passage \d+:", case.sources[1].text) if part.strip()]
        support, denial = [], []
        for sentence in (part for part in sentences(case.answer) if is_statement(part, words(part))):
            with torch.inference_mode():
                pairs = (tokenizer(one, sentence, truncation=True, return_tensors="pt") for one in passages)
                best = torch.cat([model(**pair).logits for pair in pairs]).softmax(-1).amax(0)
            support.append(float(best[model.config.label2id["entailment"]]))
            denial.append(float(best[model.config.label2id["contradiction"]]) * (1 - support[-1]))
        found.append(
            {
                "weakest statement": 1 - min(support, default=1),
                "statements not entailed": sum(1 - one for one in support),
                "contradiction": max(denial, default=0),
            }
        )
        times.append(time.process_time() - start)
    print(f"{len(found)} answers, {statistics.median(times):.2f} CPU seconds each at the median")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--sample", type=int, default=73)
    options = parser.parse_args()
    cases = list(ragtruth(options.data))
    random.Random(0).shuffle(cases)
    cases = cases[: options.sample]
    found = doubts(cases)
    by_code = [bool(ungrounded(case.answer, case.sources)) for case in cases]
    alone = score(list(zip(by_code, cases, strict=True)))
    print(f"{sum(case.unsupported for case in cases)} unsupported; grounded alone: {alone}")
    for name in found[0]:
        values = [each[name] for each in found]
        curve = [
            score([(code or value > bar, case) for code, value, case in zip(by_code, values, cases, strict=True)])
            for bar in values
        ]
        for most in (max(0.02, alone["clean_flagged"]), 0.1):
            fits = (point for point in curve if point["clean_flagged"] <= most)
            best = max(fits, key=lambda point: (point["recall"], point["precision"]), default=alone)
            print(f"grounded or {name}, flagging at most {most:.1%} of clean answers: {best}")


if __name__ == "__main__":
    main()
