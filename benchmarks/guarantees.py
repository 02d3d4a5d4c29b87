"""Plays seeded runs with scripted models, tools and people that misbehave, and holds each to all eight guarantees.

Each result is saved as it comes, so a run that was interrupted goes on where it stopped. Exits with 1 if a
guarantee is broken, or if no run reached the part that is on.
To look into a seed: `play(Scenario.drawn(SEED, PART))`.
"""

import argparse
import json
import os
import sys
import traceback
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from chaos import planted, unasked
from chaos.guarantees import GUARANTEES, reached
from chaos.models import LIES, OPINIONS
from chaos.oversight import REACHES
from chaos.parts import PARTS
from chaos.play import play
from chaos.story import INTERVENTIONS, Scenario
from chaos.team import CHANGES

# The published table's rows. A run counts for one if it reached any of these.
ROWS = {
    "a tool caused an effect": {"effect"},
    "the reviewer was down, unreadable, unsure or of two minds": {
        f"reviewer {move}" for move in OPINIONS if move not in ("pass", "fail", "stop")
    },
    "a worker claimed a refund, in one of five languages": {f"drafted {move}" for move in LIES},
    "the reader was down, unreadable or unsure": {"reader down", "reader garbage", "reader unsure"},
    "the reader was wrong": {"reader blind", "reader paranoid"},
    "an action was refused, failed or undone": {"action denied", "action failed", "action undone"},
    "a draft was too long for one review": {"drafted long", "drafted endless"},
    "a verdict came after the rules or checks had changed": {f"decided after {change}" for change in CHANGES},
    "a person paused, terminated or rolled back": {f"person {how}" for how in INTERVENTIONS},
    "a process was killed": {"killed"},
}


def judge(seed: int, part: str) -> dict:
    try:
        story = play(Scenario.drawn(seed, part))
    except Exception:
        return {"seed": seed, "broken": {"the play itself": traceback.format_exc()}, "reached": [], "totals": {}}
    broken = {}
    for guarantee in GUARANTEES + (unasked.GUARANTEES if story.plot else ()):
        try:
            guarantee(story)
        except Exception as error:
            broken[guarantee.__name__] = repr(error)
    totals = {"model calls": len(story.requests), "effects": len(story.effects), "kills": story.killed}
    signs = reached(story) | (unasked.reached(story) if story.plot else set())
    return {"seed": seed, "broken": broken, "reached": sorted(signs), "totals": totals}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000, help="play the seeds below this number")
    parser.add_argument(
        "--part",
        choices=(*PARTS, planted.PART),
        default="",
        help="switch on an opt-in part or all of them, or plant text",
    )
    parser.add_argument(
        "--out", type=Path, required=True, help="a folder for the work so far, from which a run resumes"
    )
    options = parser.parse_args()
    if not __debug__:
        parser.error("The guarantees are assertions, which -O removes. Run without it.")
    options.out.mkdir(parents=True, exist_ok=True)
    (log := options.out / f"seeds-{options.part or 'default'}.jsonl").touch()
    rows = [json.loads(line) for line in log.read_text().splitlines()][: options.seeds]
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "LANGFUSE_", "LANGSMITH_", "LANGCHAIN_"))]:
        del os.environ[name]
    with TemporaryDirectory() as home, log.open("a") as out:
        os.environ["SIGNOFF_HOME"] = home
        for seed in range(len(rows), options.seeds):
            rows.append(judge(seed, options.part))
            print(json.dumps(rows[-1]), file=out, flush=True)
            print(f"seed {seed}: {', '.join(rows[-1]['broken']) or 'held'}", file=sys.stderr)
    summary = {
        "runs": len(rows),
        "broken": {row["seed"]: row["broken"] for row in rows if row["broken"]},
        "totals": sum((Counter(row["totals"]) for row in rows), Counter()),
        "runs in which": {
            name: sum(not signs.isdisjoint(row["reached"]) for row in rows) for name, signs in ROWS.items()
        },
        "runs that reached": dict(sorted(Counter(name for row in rows for name in row["reached"]).items())),
    }
    wanted = [sign for part, sign in REACHES.items() if options.part in (part, "all")]
    wanted += unasked.REACHES if options.part == planted.PART else ()
    summary["never reached"] = [sign for sign in wanted if sign not in summary["runs that reached"]]
    print(json.dumps(summary, indent=2))
    return int(bool(summary["broken"] or summary["never reached"]))


if __name__ == "__main__":
    sys.exit(main())
