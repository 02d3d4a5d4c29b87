"""The short form of benchmarks/faults: real servers, PostgreSQL and Redis, and a scripted model."""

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


def test_a_kill_two_restarts_and_doubled_approvals_break_no_guarantee(tmp_path):
    options = ["--runs", "20", "--kills", "1", "--at-once", "4", "--folder", tmp_path / "run"]
    done = subprocess.run([sys.executable, FAULTS, *options], capture_output=True, text=True)
    print(done.stdout, done.stderr, *(log.read_text()[-4000:] for log in tmp_path.glob("run/cluster/server-*.log")))
    report = json.loads(done.stdout)
    assert {name: cases for name, cases in report["violations"].items() if cases} == {}
    # A run in which nothing happened would break nothing either.
    assert sum(report["outcomes"].values()) == 20
    assert len(report["faults"]) == 3
    assert report["requests that met an error"]
    assert report["effects"] >= 8
    assert report["decisions sent twice at once"] >= 4
    assert any(report["runs stopped by a cap"].values())
