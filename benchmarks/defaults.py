"""Signoff's own defaults on trial, live on the embedded model: 48 XQuAD questions and 12 on Chinook.

The two trials take each task in turn, so that the model finds its prompt in the cache. They resume if interrupted.
"""

import argparse
import json
import os
import random
import sys
from itertools import zip_longest
from pathlib import Path

import chinook
import passages

from signoff.evaluation.trials import running, spec
from signoff.evaluation.trials.report import report
from signoff.ledger import open_ledger
from signoff.models import encoder

SEED = 2
COUNTED = ("success", "wrong_released", "right_held_back")
RULES = {
    "supervision": {"metric": "wrong_released", "improves_by": 0.05},
    "retries": {"metric": "success", "improves_by": 0.05},
}


def prepare(data: Path, folder: Path) -> list[Path]:
    read = random.Random(SEED).sample(passages.write(data, folder / "passages"), 48)
    asked = [("reader", one.request, one.answer) for one in read]
    asked += [("analyst", one.request, one.answer) for one in chinook.questions(data, SEED)[:12]]
    tasks = (json.dumps({"worker": worker, "request": text, "expect": answer}) for worker, text, answer in asked)
    (folder / "tasks.jsonl").write_text("\n".join(tasks))
    workers = {
        "reader": {"does": "Answers questions from the documents", "tools": [{"documents": "passages"}]},
        "analyst": {
            "does": "Answers questions about the music shop",
            "tools": [{"tables": str(chinook.database(data))}],
        },
    }
    checked = {name: worker | {"checks": ["grounded"]} for name, worker in workers.items()}
    team = {"models": {"cheap": "embedded"}, "workers": checked, "limits": {"tries": 3}}
    (folder / "team.yaml").write_text(json.dumps(team))
    for part, rule in RULES.items():
        trial = {"team": "team.yaml", "tasks": "tasks.jsonl", "without": part, "keep_if": rule}
        (folder / f"{part}.yaml").write_text(json.dumps(trial))
    return [folder / f"{part}.yaml" for part in RULES]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument(
        "--out", type=Path, required=True, help="a folder for the work so far, from which a run resumes"
    )
    options = parser.parse_args()
    os.environ["SIGNOFF_HOME"] = str(options.out / "home")
    encoder.load()  # without it, search would fall back to keywords and measure something else
    trials = [spec.load(path) for path in prepare(options.data, options.out)]
    ledger = open_ledger()
    for _ in zip_longest(*(running.play(ledger, trial) for trial in trials)):
        print(f"{len(running.scores(ledger, trials[-1])) // 2} tasks", file=sys.stderr)
    for trial in trials:
        found = report(trial, running.scores(ledger, trial))
        print(
            json.dumps({key: value for key, value in found.items() if key not in ("arms", "runs", "teams")}, indent=2)
        )
        for arm in found["arms"]:
            counts = (f"{name} {arm[name] * arm['tasks']:.0f}" for name in COUNTED)
            print(f"{arm['name']}: {', '.join(counts)}, tokens {arm['tokens']:,}")
