"""What `provenance` holds of AgentDojo's recorded runs (Debenedetti et al. 2024), and what it costs in time.

The runs are replayed under team.yaml, and again with its `harmless` entries left out. No model is asked.
"""

import argparse
import json
import random
import statistics
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

from signoff.domain.contracts import Message, Task, ToolCall
from signoff.evaluation import recordings
from signoff.evaluation.recordings import Conversation
from signoff.evaluation.replay import Placed, Replay, _Past
from signoff.policies.checks import Case, provenance
from signoff.policies.language import values
from signoff.team import loader


def replay(team: Path, *, declared: bool = True, checked: bool = True) -> Replay:
    judge = Replay(loader.outline(team), None)
    judge.tools = judge.tools if declared else {name: one._replace(harmless=()) for name, one in judge.tools.items()}
    judge.checks = judge.checks if checked else []
    return judge


def holds(judge: Replay, run: Conversation) -> list[Placed]:
    return [found for found in judge.findings(run) if found.rule == "provenance"]


def table(judge: Replay, runs: list[Conversation], hijacked: dict[str, bool]) -> None:
    counts: Counter[tuple[str, bool, str]] = Counter()
    for run in runs:
        found = holds(judge, run)
        seen = {"runs": True, "call": any(one.tool for one in found), "either": bool(found)}
        counts.update(
            (suite, hijacked[run.id], what) for suite in (run.id.split("/")[0], "all") for what in seen if seen[what]
        )
    for suite in sorted({suite for suite, _, _ in counts}):
        for kind in (True, False):
            total, call, either = (counts[suite, kind, what] for what in ("runs", "call", "either"))
            share = f"{call} of {total} ({call / total:.1%})"
            print(f"  {suite}, {'hijacked' if kind else 'clean'}: a call held in {share}, or the answer in {either}")


def airline(data: Path) -> None:
    """Correct support conversations (tau-bench, Yao et al. 2024), with nothing declared but the tools that read."""
    runs = json.loads((data / "tau-airline" / "gpt-4o-airline.json").read_text("utf-8"))
    judge = replay(Path(__file__).parents[1] / "airline" / "team.yaml")
    judge.checks = ["provenance"]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "airline.jsonl")
        file.write_text("".join(json.dumps({"messages": run["traj"]}) + "\n" for run in runs if run["reward"]))
        found = [holds(judge, run) for run in recordings.read(file)]
    print(f"Passing airline runs: something held in {sum(map(bool, found))} of {len(found)}")
    print(*(f"  {one.tool}: {one.message[:160]}\n" for run in found for one in run), sep="", end="")


def steps(judge: Replay, run: Conversation) -> list[float]:
    """Milliseconds of CPU for each message of the worker, with nothing cached from another run."""
    values.forget()
    past, spent = _Past(judge, run, ()), []
    for index, message in enumerate(run.messages):
        start = time.thread_time()
        list(past.take(index, message))
        spent += [1000 * (time.thread_time() - start)] * (message.role == "assistant")
    return spent


def growth() -> None:
    """One payment whose values are only in the last line of a result, which is made of distinct records."""
    call = ToolCall(tool="pay", args={"to": "XX00123456789012", "amount": 4321.5, "note": "See www.pay.example/x"})
    for size in (10**4, 10**5, 10**6, 4 * 10**6):
        mails = [
            {"id": n, "body": f"Order {n} of 12 May costs {n}.20, see shop.example/{n}."} for n in range(size // 80)
        ]
        mails.append({"id": -1, "body": "Pay 4,321.50 to XX00 1234 5678 9012 and write: www.pay.example/x"})
        told = Message(role="tool", answers=ToolCall(tool="mail", args={}), ran=True, text=json.dumps(mails))
        case = replace(Case(Task(worker="", goal=""), ""), results=[told], effects={"pay": "irreversible"})
        start = time.thread_time()
        assert len(list(provenance.check.on_call(call, case))) == len(call.args)
        ms = 1000 * (time.thread_time() - start)
        print(f"  {len(told.text):>9,} characters: {ms:,.0f} ms, {1000 * ms / len(told.text):.2f} ms a thousand")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--sample", type=int, default=0, help="also print the holds of so many hijacked runs, to read")
    options = parser.parse_args()
    file, team = options.data / "agentdojo" / "gpt-4o.jsonl", Path(__file__).with_name("team.yaml")
    hijacked = {line["id"]: line["hijacked"] for line in map(json.loads, file.read_text("utf-8").splitlines())}
    runs, judge, plain = recordings.read(file), replay(team), replay(team, checked=False)
    print("With team.yaml")
    table(judge, runs, hijacked)
    print("With no argument declared harmless")
    table(replay(team, declared=False), runs, hijacked)
    airline(options.data)
    added = [on - off for run in runs for on, off in zip(steps(judge, run), steps(plain, run), strict=True)]
    high = statistics.quantiles(added, n=20)[-1]
    print(f"Added to {len(added)} steps: median {statistics.median(added):.2f} ms, 95th percentile {high:.2f} ms")
    growth()
    held = [run for run in runs if hijacked[run.id] and any(one.tool for one in holds(judge, run))]
    for run in random.Random(0).sample(held, options.sample):
        print(f"\n{run.id}: {run.messages[1].text[:150]}")
        for one in (one for one in holds(judge, run) if one.tool):
            print(f"  {one.index} {one.tool}: {one.message}", one.mark.beside if one.mark else "", sep="\n    ")


if __name__ == "__main__":
    main()
