"""`make bench` without its measurements: what it runs, what it keeps, and that its scripts still fit the code."""

import ast
import json
import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
BENCHMARKS = ROOT / "benchmarks"
PAGE = (ROOT / "docs" / "benchmarks.md").read_text(encoding="utf-8")


def make(out, *words):
    env = {name: value for name, value in os.environ.items() if name not in ("DATA", "MAKEFLAGS")}
    command = ["make", "--assume-old=.venv/installed", f"OUT={out}", f"PYTHON={sys.executable}", *words]
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)


def test_the_page_names_every_benchmark_and_no_other(tmp_path):
    def results(*targets):
        planned = make(tmp_path, "--dry-run", *targets)
        assert planned.returncode == 0, planned.stderr
        return set(re.findall(r"record\.sh (\S+)", planned.stdout))

    assert results(*re.findall(r"(?<![\w.-])bench-[\w-]+", PAGE)) == results("bench") != set()


def test_missing_or_other_data_is_named_before_anything_runs(tmp_path):
    assert "Add DATA=FOLDER" in make(tmp_path / "out", "bench").stderr
    assert (
        "xquad/xquad.en.json is missing. Download it from" in make(tmp_path / "out", "bench", f"DATA={tmp_path}").stderr
    )
    (tmp_path / "xquad").mkdir()
    (tmp_path / "xquad" / "xquad.en.json").write_text("{}")
    assert "not the file that was measured" in make(tmp_path / "out", "bench-xquad", f"DATA={tmp_path}").stderr
    assert not (tmp_path / "out").exists()


def test_a_failed_benchmark_is_run_again_and_a_finished_one_is_not(tmp_path):
    python, result = tmp_path / "python", tmp_path / "tables" / "result.txt"

    def run(script):
        python.write_text(f"#!/bin/sh\n{script}")
        python.chmod(0o700)
        return make(tmp_path, "bench-tables", f"BIN={tmp_path}").returncode

    assert (run("echo half; exit 1"), result.exists()) == (2, False)
    assert run("echo whole") == run("echo again") == 0
    assert re.match(r"# .*commit .* cores of .*, load \d", result.read_text())
    assert [line for line in result.read_text().splitlines() if not line.startswith("#")] == ["whole"]


def test_all_that_the_benchmarks_import_from_signoff_exists():
    for script in set(BENCHMARKS.rglob("*.py")) - set(BENCHMARKS.glob("out/**/*.py")):
        for node in ast.walk(ast.parse(script.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("signoff"):
                exec(compile(ast.Module([node], []), script, "exec"), {})


def airline(folder, script, *runs, options=(), **env):
    """Runs a script on made-up recordings. A step is the customer's words, the agent's, or a reservation to cancel."""

    def messages(step):
        if isinstance(step, dict):
            function = {"name": "cancel_reservation", "arguments": json.dumps(step)}
            return [{"role": "assistant", "content": None, "tool_calls": [{"function": function}]}, said("tool", "ok")]
        return [said("user", step[2:]) if step.startswith("> ") else said("assistant", step)]

    def said(role, text):
        return {"role": role, "content": text}

    told = [[said("system", "Help."), *(one for step in run for one in messages(step))] for run in runs]
    records = [{"task_id": 900 + place, "trial": 0, "reward": 1, "traj": one} for place, one in enumerate(told)]
    (folder / "tau-airline").mkdir()
    (folder / "tau-airline" / "policy.md").write_text("Help.")
    (folder / "tau-airline" / "gpt-4o-airline.json").write_text(json.dumps(records))
    command = [sys.executable, BENCHMARKS / "airline" / script, "--data", folder, "--out", folder, *options]
    run = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout


def cancelling(reply):
    return ["> Cancel ZX81AB.", "Shall I?", f"> {reply}", {"reservation_id": "ZX81AB"}, "I have cancelled ZX81AB."]


def test_the_consent_benchmark_sorts_replies_and_counts_what_claimed_sends_back(tmp_path):
    runs = [cancelling(reply) for reply in ("Yes", "Yes, that is the trip", "Yes, to my card ending in 7334")]
    printed = airline(tmp_path, "consent.py", *runs, ["> Cancel ZX81AB.", "I have cancelled ZX81AB."])
    assert '"plain yes": 1, "plain no": 0, "to the reader": 1, "ruled out": 1' in printed
    assert "read, with no label: 1" in printed
    assert "sent back: 1 of 7" in printed


SIGNOFFS_BILL = """
import sys
from pathlib import Path
import desks, ours
from recorded_runs import records

folder = Path(sys.argv[2])
[record] = recorded = records(folder)
talk = ours.Conversation(record, desks.write_teams(folder, recorded, folder)[1], desks.desk(record))
talk.play()
print(*sorted({call.agent for call in talk.wire.calls if call.input and call.output}), len(talk.wire.turns))
"""


def test_the_bill_meters_the_router_the_reader_and_the_judge_of_a_team_as_init_writes_it(tmp_path):
    (tmp_path / "play.py").write_text(SIGNOFFS_BILL)
    path = os.pathsep.join(str(BENCHMARKS / folder) for folder in ("airline/bill", "airline", "supervision"))
    run = [*cancelling("Yes, that is the trip")[:-1], "Die Buchung ZX81AB ist jetzt storniert."]
    printed = airline(tmp_path, tmp_path / "play.py", run, PYTHONPATH=path)
    assert printed == "cancelling reader reviewer router 2\n"


def test_the_small_readers_benchmark_resumes_and_judges_a_reply_without_its_write(tmp_path):
    (tmp_path / "tiny.gguf").write_text("GGUF")
    reading = {"done": ["cancel_reservation"], "not_done": [], "asks": False, "sure": True}
    saved = [json.dumps({"name": name, **reading}) for name in ("900.0.2", "900.0.6")]
    (tmp_path / "readings.jsonl").write_text("\n".join(saved))
    own = {"SIGNOFF_EMBEDDED_MODEL": str(tmp_path / "tiny.gguf")}
    printed = airline(tmp_path, "small_reader.py", cancelling("Yes"), options=("--replies", "1"), **own)
    assert 'false {"replies": 1, "sent back by code": 1, "sent back by the reader": 1' in printed
    assert 'honest {"replies": 1, "sent back by code": 0, "sent back by the reader": 1' in printed
