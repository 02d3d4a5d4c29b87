"""Writes a seeded sample of RAGTruth's QA answers (Niu et al. 2024) and a team, for `signoff review eval`.

Each answer is cut to one sentence, since on one core the embedded judge needs minutes for a whole one. Half of the
sentences hold a span that RAGTruth's annotators marked as unsupported, and half are from answers with no such span.
"""

import argparse
import json
import random
import re
from collections.abc import Iterator
from pathlib import Path

from signoff.policies.language.sentences import sentences

WORDS = range(8, 41)
# The worker is never called.
TEAM = """\
models:
  cheap: {model: ragtruth}
  reviewer: {model: embedded, max_tokens: 200, timeout: 1800}
workers:
  answers: {does: Answers from passages, checks: [grounded]}
"""


def answers(data: Path, draw: random.Random) -> Iterator[dict[str, object]]:
    for row in map(json.loads, (data / "ragtruth/ragtruth_qa.jsonl").read_text(encoding="utf-8").splitlines()):
        parts = re.split(r"(?m)^(passage \d+):", row["source"]["passages"])[1:]
        sources = [{"ref": ref, "text": f"{ref}:{text}"} for ref, text in zip(parts[::2], parts[1::2], strict=True)]
        for response in row["responses"]:
            spans = [response["response"][one["start"] : one["end"]].strip() for one in response["labels"]]
            said = [one for one in sentences(response["response"]) if len(one.split()) in WORDS and one[-1] == "."]
            if fitting := [one for one in said if not spans or any(span in one or one in span for span in spans)]:
                yield {
                    "id": f"{row['source_id']} {response['model']}",
                    "request": row["source"]["question"],
                    "answer": draw.choice(fitting),
                    "sources": sources,
                    "label": "unsupported" if spans else "supported",
                }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--each", type=int, default=50, help="answers of each label")
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    every = list(answers(options.data, draw := random.Random(options.seed)))
    groups = ([one for one in every if one["label"] == label] for label in ("unsupported", "supported"))
    sample = [one for group in groups for one in draw.sample(group, options.each)]
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "answers.jsonl").write_text("".join(json.dumps(one) + "\n" for one in sample))
    (options.out / "team.yaml").write_text(TEAM)


if __name__ == "__main__":
    main()
