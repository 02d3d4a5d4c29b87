"""Times a plan of ten steps in a row with no review, async review and sync review. The models are scripted."""

import argparse
import json
import os
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from busy import busy

from signoff.graphs import api
from signoff.runs.services import Services
from signoff.testing import Script

STEPS = 10
PASS = {"findings": [], "verdict": "pass", "confidence": 0.9}


def slow(seconds: float, reply: object):
    return lambda _: time.sleep(seconds) or reply


def runner(folder: Path, url: str, arm: str) -> api.Runner:
    review = {"mode": "sync" if arm == "none" else arm, "rubric": "Is right."}
    team = {
        "models": {role: {"model": role, "base_url": url} for role in ("cheap", "reviewer")},
        "workers": {"writer": {"does": "Writes", "review": review}},
        "flows": {"plan": {"steps": [{"worker": "writer", "name": f"step{place}"} for place in range(STEPS)]}},
        "without": ["review", "reviewer"] if arm == "none" else [],
    }
    (path := folder / f"{arm}.yaml").write_text(json.dumps(team))
    return api.Runner(Services.open(path))


def timed(team: api.Runner, arm: str) -> float:
    started = time.perf_counter()
    result = team.run("Write the next part.", api.order_for("plan", None))
    seconds = time.perf_counter() - started
    calls = {row["agent"]: row["calls"] for row in result["costs"]}
    if result["outcome"] != "done" or calls != {"writer": STEPS} | ({} if arm == "none" else {"reviewer": STEPS}):
        raise SystemExit(f"The arm {arm} did not do the work that is to be timed: {result['reason']} {calls}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worker", type=float, default=1, help="seconds for a worker's call")
    parser.add_argument("--reviewer", type=float, default=1, help="seconds for a reviewer's call")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--busy", type=int, default=0, help="processes that spin meanwhile")
    given = parser.parse_args()
    script = Script(writer=slow(given.worker, "The part is written."), reviewer=slow(given.reviewer, PASS))
    with TemporaryDirectory() as folder, script, busy(given.busy):
        os.environ["SIGNOFF_HOME"] = folder
        teams = {arm: runner(Path(folder), script.url, arm) for arm in ("none", "async", "sync")}
        timed(teams["async"], "async")  # the first run pays for imports
        arms, times = list(teams), {arm: [] for arm in teams}
        for turn in range(given.rounds):
            for arm in arms[turn % 3 :] + arms[: turn % 3]:
                times[arm].append(timed(teams[arm], arm))
    print("| review | median seconds | range | longer than none |\n|---|---|---|---|")
    for arm, taken in times.items():
        longer = statistics.median(taken) / statistics.median(times["none"]) - 1
        print(f"| {arm} | {statistics.median(taken):.2f} | {min(taken):.2f} to {max(taken):.2f} | {longer:.1%} |")


if __name__ == "__main__":
    main()
