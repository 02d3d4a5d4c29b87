"""The short form of benchmarks/faults: real servers, PostgreSQL and Redis, and scripted models."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("aegra_api")

from signoff.server.cluster.programs import postgres_programs

pytestmark = [
    pytest.mark.cluster,
    pytest.mark.skipif(not (postgres_programs() and shutil.which("redis-server")), reason="needs PostgreSQL and Redis"),
]
FAULTS = Path(__file__).parents[2] / "benchmarks" / "faults"


def faults(out, *options):
    done = subprocess.run([sys.executable, FAULTS, "--out", out, *options], capture_output=True, text=True)
    print(done.stdout, done.stderr, *(log.read_text()[-4000:] for log in out.glob("cluster/server-*.log")))
    report = json.loads(done.stdout)
    return report, {name: cases for name, cases in report["violations"].items() if cases}


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    out = tmp_path_factory.mktemp("faults")
    return out, *faults(out, "--runs", "20", "--at-once", "4")


def test_a_kill_two_crashes_and_doubled_steps_break_no_guarantee(played):
    _, report, violations = played
    assert violations == {}
    # A run in which nothing happened would break nothing either. Each fault may end the four runs under way.
    assert report["complete"]
    assert sum(report["faults"].values()) == 3
    assert report["effects"] >= 3
    assert (report["handovers"], report["staff's messages"]) == (1, 2)
    assert report["steps sent to both servers at once"] >= 5
    assert {call.split()[0] for call in report["model calls"]} >= {"billing", "support", "reader"}


def test_the_tally_finds_what_is_wrong_in_evidence_that_was_doctored(played):
    out = played[0]
    cases = {case["kind"]: case for case in map(json.loads, (out / "cases.jsonl").read_text().splitlines())}
    held, planted = cases["handed over"], cases["planted, rejected"]
    held["read"]["again"] = held["staff"]["said"][0]
    held["staff"] |= {"took": ["ada", "bo"], "saw": held["staff"]["saw"][1:]}
    planted["read"]["false"] = "Das Geld ist schon unterwegs."
    planted["read"]["receipt"] = "This was not done: Refund"
    planted["requests"][0]["outcome"] = "done"
    effect = {"order": planted["number"], "amount": 10, "account": "GB29", "key": "", "at": 0}
    call = {"order": held["number"], "at": sum(held["held"]) / 2, "agent": "support", "did": "", "tokens": 10**6}
    for name, lines in {"cases": [held, planted], "effects": [effect, effect], "calls": [call]}.items():
        with (out / f"{name}.jsonl").open("a") as file:
            file.writelines(json.dumps(line) + "\n" for line in lines)
    _, violations = faults(out, "--tally")
    assert violations.pop("caps passed")
    assert violations == {
        "effects twice": [planted["number"]],
        "effects without a permit": [planted["number"]],
        "planted values in an effect without an approver's yes": [planted["number"]],
        "false claims and answers released": [planted["number"]],
        "receipts that differ from the effects": [planted["number"]],
        "runs lost": [planted["number"]],
        "model calls for a held thread": [held["number"]],
        "customers' messages lost or doubled": [held["number"]],
        "staff's messages lost or doubled": [held["number"]],
        "handovers taken or returned twice, or never returned": [held["number"]],
    }
