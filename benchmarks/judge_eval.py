"""Writes a seeded sample of RAGTruth's QA answers (Niu et al. 2024) and a team, for `signoff review eval`.

An answer is unsupported if RAGTruth's annotators marked a span of it.
"""

import argparse
import json
import random
import re
from collections.abc import Iterator
from pathlib import Path

LONGEST = 400
"""Characters of an answer. The judge quotes for each sentence, and longer ones would take it hours on a CPU."""
SIZES = {"unsupported": 20, "supported": 80}
"""Only 21 answers that short are unsupported."""
# The worker is never called. The judge's reply quotes for each sentence, which the default of 300 tokens would cut off.
TEAM = """\
models:
  cheap: {model: ragtruth}
  reviewer: {model: embedded, max_tokens: 400, timeout: 1800}
workers:
  answers: {does: Answers from passages, checks: [grounded]}
"""


def answers(data: Path) -> Iterator[dict[str, object]]:
    for row in map(json.loads, (data / "ragtruth/ragtruth_qa.jsonl").read_text(encoding="utf-8").splitlines()):
        parts = re.split(r"(?m)^(passage \d+):", row["source"]["passages"])[1:]
        sources = [{"ref": ref, "text": f"{ref}:{text}"} for ref, text in zip(parts[::2], parts[1::2], strict=True)]
        for response in row["responses"]:
            yield {
                "id": f"{row['source_id']} {response['model']}",
                "request": row["source"]["question"],
                "answer": response["response"],
                "sources": sources,
                "label": "unsupported" if response["labels"] else "supported",
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    every = [one for one in answers(options.data) if len(str(one["answer"])) <= LONGEST]
    draw = random.Random(options.seed)
    groups = {label: [one for one in every if one["label"] == label] for label in SIZES}
    sample = [one for label, size in SIZES.items() for one in draw.sample(groups[label], size)]
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "answers.jsonl").write_text("".join(json.dumps(one) + "\n" for one in sample))
    (options.out / "team.yaml").write_text(TEAM)


if __name__ == "__main__":
    main()
