"""Runs questions through the whole graph on the embedded model, and counts what review did with the answers.

Each result is saved as it comes, so a run that was interrupted goes on where it stopped.
"""

import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import signoff
from signoff.ledger import open_ledger
from signoff.models.backends import weights

GRADES = ("right, released", "wrong, released", "right, held back", "wrong, held back")
Question = tuple[str, Callable[[str], bool]]
"""The request, and whether an answer to it is right."""


def measure(folder: Path, team: dict, questions: Sequence[Question]) -> list[str]:
    """Prints how many got each grade, and returns each question's."""
    folder.mkdir(parents=True, exist_ok=True)
    os.environ["SIGNOFF_HOME"] = str(folder / "home")
    (folder / "team.yaml").write_text(json.dumps({"models": {"cheap": "embedded"}, **team}))
    log = folder / "results.jsonl"
    rows = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
    for request, right in questions[len(rows) :]:
        began = time.monotonic()
        result = signoff.run(request, folder / "team.yaml")
        if result["outcome"] == "failed" and not any(row["output_tokens"] for row in result["costs"]):
            raise SystemExit(f"No model answered: {result['reason']}")
        drafts = [entry.body.get("answer", "") for entry in open_ledger().entries.of_run(result["run"], "report")]
        if result["outcome"] == "done":
            grade = "right, released" if right(result["answer"]) else "wrong, released"
        else:
            grade = "right, held back" if any(map(right, drafts)) else "wrong, held back"
        seconds = round(time.monotonic() - began)
        rows.append({"grade": grade, "seconds": seconds, "request": request, "drafts": list(dict.fromkeys(drafts))})
        with log.open("a") as file:
            print(json.dumps(rows[-1]), file=file)
        print(f"{len(rows)}/{len(questions)} {grade}: {request}", file=sys.stderr)
    grades = [row["grade"] for row in rows[: len(questions)]]
    print(f"{weights.locate().stem}, {len(grades)} questions")
    print(*(f"{grade}: {grades.count(grade)}" for grade in GRADES), sep="\n")
    return grades
