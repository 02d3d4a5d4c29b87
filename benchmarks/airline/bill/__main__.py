"""The whole bill, workers included, for tau-bench's passing airline runs (Yao et al. 2024) in Signoff and its peers.

It needs `benchmarks/airline` and `benchmarks/supervision` on PYTHONPATH.
"""

import argparse
import json
import statistics
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from itertools import pairwise
from pathlib import Path

import bars
import desks
import ours
import peers
from bills import SUPERVISION, WORKERS, Bill
from endpoint import Call
from recorded_runs import records

from signoff.domain.contracts import Json
from signoff.team import loader

OURS, OURS_ALONE, BARE = "Signoff", "Signoff, a team of one", "one agent, unsupervised"
STAYING = "Signoff with same_worker"
SYSTEMS = (OURS, STAYING, *peers.SUPERVISORS, OURS_ALONE, BARE)
PARTS = {"router": "router", "reader": "reader", "judge": "reviewer", "summarizer": "summarizer"}


def play(system: str, record: Json, teams: tuple[Path, Path, Path], policy: str) -> Json:
    team, worker = (
        (teams[0], *desks.ALONE)
        if system in (OURS_ALONE, BARE)
        else (teams[2 if system == STAYING else 1], desks.desk(record))
    )
    if system in (OURS, STAYING, OURS_ALONE):
        talk = ours.Conversation(record, team, worker)
        talk.play()
        review = {"held": talk.held, "sent_back": talk.sent_back, "refused": talk.refused, "yeses": talk.yeses}
    else:
        talk, review = peers.Conversation(record, team, worker, policy), {}
        talk.play(peers.SUPERVISORS.get(system, peers.bare))
    calls = list(map(astuple, talk.wire.calls))
    return {"turns": [calls[start:end] for start, end in pairwise([*talk.wire.turns, len(calls)])], **review}


def table(title: str, rows: Sequence[Json]) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return f"{title}\n\n" + "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def _totals(bill: Bill) -> Json:
    waits = [len(turn) for turn in bill.turns]
    return {
        "system": bill.name,
        "dollars": f"{bill.usd(cached=False):.2f}",
        "supervision": f"{bill.share(SUPERVISION, cached=False):.1%}",
        "dollars, cached": f"{bill.usd(cached=True):.2f}",
        "supervision, cached": f"{bill.share(SUPERVISION, cached=True):.1%}",
        "workers' dollars": f"{bill.usd(WORKERS, cached=False):.2f}",
        "workers' calls": len(bill.calls(WORKERS)),
        "calls a turn": f"{statistics.mean(waits):.2f}",
        "of them supervision": f"{len(bill.calls(SUPERVISION)) / len(waits):.2f}",
        "most": max(waits),
    }


def _parts(bill: Bill) -> Iterator[Json]:
    for part, agent in PARTS.items():
        if calls := bill.calls({agent}):
            yield {
                "part": part,
                "calls": len(calls),
                "input a call": round(statistics.mean(call.input for call in calls)),
                "output a call": round(statistics.mean(call.output for call in calls)),
                "share": f"{bill.share({agent}, cached=False):.1%}",
                "share, cached": f"{bill.share({agent}, cached=True):.1%}",
            }


def report(bills: Sequence[Bill], played: dict[str, list[Json]]) -> Iterator[str]:
    yield f"{bills[0].conversations} conversations, scripted models, every call at {bills[0].model}'s price\n"
    yield table("For 1,000 conversations", list(map(_totals, bills)))
    for bill in (bill for bill in bills if bill.name in (OURS, OURS_ALONE)):
        yield table(f"{bill.name}: {len(bill.turns)} turns", list(_parts(bill)))
        for cached in (False, True):
            usd, share = bill.usd(cached=cached, as_named=True), bill.share(SUPERVISION, cached=cached, as_named=True)
            yield f"at each of init's models' own price{', cached' * cached}: {usd:.2f}, supervision {share:.1%}"
        yield f"further plain yeses from the customer: {sum(row['yeses'] for row in played[bill.name])}"
        for what in ("held", "sent_back", "refused"):
            yield f"{what}: {json.dumps(Counter(one for row in played[bill.name] for one in row[what]), indent=2)}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--every", type=int, default=1, help="play only every nth conversation")
    parser.add_argument(
        "--out", type=Path, required=True, help="a folder for the chart, and each system's calls so far"
    )
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    warnings.filterwarnings("ignore", module="langgraph_supervisor")  # it uses parts of LangGraph that are deprecated
    passing = [record for record in records(options.data) if record["reward"]]
    policy = (options.data / "tau-airline" / "policy.md").read_text(encoding="utf-8")
    chosen = {f"{record['task_id']}.{record['trial']}": record for record in passing[:: options.every]}
    played, bills = {}, []
    with tempfile.TemporaryDirectory() as folder:
        teams = desks.write_teams(Path(folder), passing, options.data)
        model = loader.opened(teams[0]).team.model("cheap").model
        for system in SYSTEMS:
            log = options.out / f"{system.replace(',', '').replace(' ', '-')}.jsonl"
            rows = dict(map(json.loads, log.read_text().splitlines())) if log.exists() else {}
            for name in (name for name in chosen if name not in rows):
                rows[name] = play(system, chosen[name], teams, policy)
                with log.open("a") as file:
                    print(json.dumps([name, rows[name]]), file=file)
            played[system] = [rows[name] for name in chosen]
            turns = [[Call(*call) for call in turn] for row in played[system] for turn in row["turns"]]
            bills.append(Bill(system, model, len(chosen), turns))
    print(f"desks: {json.dumps(Counter(map(desks.desk, chosen.values())))}", *report(bills, played), sep="\n")
    bars.draw([bill for bill in bills if bill.name not in (STAYING, OURS_ALONE, BARE)], options.out / "bill.svg")


if __name__ == "__main__":
    main()
