"""How much CPU do code checks and rules add to a step? On tau-bench's passing airline runs (Yao et al. 2024).

Each is played through the graph, with a ledger on disk, the rules of team.yaml and `grounded`. The worker is scripted
to say what gpt-4o said. Every rule is evaluated but only logs, so that the conversation goes on as it was recorded.
A step is one reply or tool call of the worker. Its time includes reading the evidence from the ledger.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import yaml
from recorded_runs import WRITE, called, play, records, write_team

from signoff.domain.contracts import Json
from signoff.policies.language.index import indexed
from signoff.review import probes, proposals
from signoff.review.drafts import Answer
from signoff.review.evidence import Evidence

# None of these calls another, as long as there is no reviewer model.
TIMED = [(Answer, "check"), (probes, "findings"), (proposals, "_examine"), (Evidence, "judge")]


class Steps:
    """Thread CPU time, which leaves out waiting for a busy machine."""

    def __init__(self) -> None:
        self.ms: defaultdict[str, list[float]] = defaultdict(list)
        self.kind = ""

    def begin(self, message: Json | None) -> None:
        name = called(message)[0] if message else ""
        self.kind = "write" if WRITE.match(name) else "read" if name else "reply" if message else "unrecorded"
        self.ms[self.kind].append(0)

    def timed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*args: Any) -> Any:
            start = time.thread_time()
            try:
                return function(*args)
            finally:
                self.ms[self.kind][-1] += 1000 * (time.thread_time() - start)

        return wrapper


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--every", type=int, default=1, help="play only every nth conversation")
    options = parser.parse_args()
    recorded, steps = records(options.data), Steps()
    conversations = [record["traj"][1:] for record in recorded if record["reward"]][:: options.every]
    rules = yaml.safe_load(Path(__file__).with_name("team.yaml").read_text(encoding="utf-8"))["rules"]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as patches:
        file = write_team(Path(folder), [record["traj"] for record in recorded], options.data, 6000)
        team = json.loads(file.read_text())
        team["workers"]["agent"]["checks"] = ["grounded"]
        team["rules"] += [rule | {"then": "log"} for rule in rules]
        file.write_text(json.dumps(team))
        for owner, name in TIMED:
            patches.enter_context(patch.object(owner, name, steps.timed(getattr(owner, name))))
        for told in conversations:
            indexed.cache_clear()  # Trials of one task have the same tool results.
            play(told, file, lambda place, _, told=told: steps.begin(None if place is None else told[place]))
    kinds = {kind: steps.ms[kind] for kind in ("read", "reply", "write")}
    print(f"{len(conversations)} conversations, scripted models")
    for kind, ms in {**kinds, "all": [one for each in kinds.values() for one in each]}.items():
        if len(ms) > 1:
            median, high = statistics.median(ms), statistics.quantiles(ms, n=20, method="inclusive")[-1]
            print(f"{kind}: {len(ms)} steps, median {median:.2f} ms, 95th percentile {high:.2f} ms")


if __name__ == "__main__":
    main()
