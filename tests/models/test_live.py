"""The example shop on the real embedded model, through the command line."""

import json
import subprocess
import sys

import pytest

from signoff.domain.home import home

pytestmark = pytest.mark.embedded


def signoff(*args, cwd):
    done = subprocess.run([sys.executable, "-m", "signoff", *args, "--json"], capture_output=True, text=True, cwd=cwd)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def test_a_question_is_answered_with_its_source_and_its_cost(tmp_path):
    result = signoff("run", "How many days do I have to return an item?", cwd=tmp_path)
    assert result["outcome"] == "done"
    assert "30" in result["answer"]
    assert result["sources"][0].startswith("returns.md")
    assert [(row["agent"], row["usd"]) for row in result["costs"]] == [("handbook", 0)]


def test_a_refund_waits_and_then_runs_once_however_often_it_is_approved(tmp_path):
    waiting = signoff("run", "Refund 25 on order 1042", cwd=tmp_path)
    [approval] = signoff("approvals", "list", cwd=tmp_path)
    assert (waiting["outcome"], approval["args"]) == ("waiting", {"order_id": 1042, "amount": 25})
    assert not (home() / "refunds.csv").exists()
    for _ in range(2):
        assert signoff("approvals", "approve", approval["id"], cwd=tmp_path)["outcome"] == "done"
    assert (home() / "refunds.csv").read_text().count("1042") == 1
