"""`signoff audit`, on ledgers that real runs wrote and that are then changed with plain SQL."""

import json
import shutil
import sqlite3
import threading
from contextlib import closing

import pytest
from typer.testing import CliRunner

import signoff
from signoff.cli import app
from signoff.domain.home import home
from signoff.domain.records import Caller, Ending
from signoff.ledger import open_ledger, verify
from signoff.ledger.calls import Usage
from signoff.ledger.entries import link, salted
from signoff.team.schema import Limits
from signoff.testing import Script, call, plan


def audit(*args):
    return cli("audit", *args)


def cli(*args):
    return CliRunner().invoke(app, list(args), catch_exceptions=False)


def assert_told(run, *steps):
    """In this order, by a ledger that verifies."""
    rest = audit(run).stdout
    for step in steps:
        assert step in rest
        rest = rest.partition(step)[2]
    assert data("--verify")["problems"] == []


def data(*args):
    return json.loads(audit(*args, "--json").stdout)


def sql(script):
    with closing(sqlite3.connect(home() / "ledger.sqlite")) as db:
        db.executescript(script)


def small_run(thread="t", request="Hello", end=True):
    ledger = open_ledger()
    run = ledger.runs.start(thread, Caller(name="ann"), request, "team.yaml", Limits(), "")
    reserved = ledger.calls.reserve(run, "writer", "", "m", Usage(100, 0, 50, 0.3))
    if end:
        ledger.calls.settle(reserved, Usage(10, 2, 5, 0.1))
        ledger.runs.release(run.id, Ending(status="done", reason="answered", answer="Hi"), told=True)
    return run.id


@pytest.fixture
def refund(shop):
    """A run with an approved effect, between two others."""
    small_run()
    lines = [call("refund", order="1042", amount=25), "I have refunded 25."]
    with Script(router=[plan(("billing", "Refund 25"))], billing=lines) as script:
        waiting = signoff.run("Refund 25 on order 1042", shop.team(script.url))
        assert cli("approvals", "approve", waiting["approvals"][0]["id"]).exit_code == 0
    small_run()
    return waiting["run"]


def test_the_list_has_the_newest_runs_first(refund):
    assert [row["run"] == refund for row in data()] == [False, True, False]
    assert [row["usd"] for row in data("--last", "1")] == [0.1]
    assert "Refund 25 on order 1042" in audit().stdout


def test_a_story_goes_from_the_request_through_the_approval_to_the_outcome(refund):
    text = audit(refund).stdout
    steps = ("Asked by", "Routed to billing at tier", "Handoff", "Verdict: pause", "irreversible (pause)", "Waits for")
    steps += ("Approved by", "Began: refund(", "Refunded 25 on order 1042.", "Verdict: allow", "Outcome: done", "total")
    places = [text.index(step) for step in steps]
    assert places == sorted(places)
    verdict = next(event for event in data(refund)["events"] if event["kind"] == "verdict")
    assert verdict["details"]["decided by"] == "code"
    assert verdict["details"]["version"]


def test_a_rejected_draft_is_told_with_its_finding(shop):
    with Script(orders=[call("lookup", order="1042"), "The total is 999.", "The total is 178."]) as script:
        run = signoff.run("Total of order 1042?", shop.team(script.url), worker="orders")["run"]
    text = audit(run).stdout
    assert text.index("Called lookup(") < text.index("The total is 999.") < text.index("Verdict: revise")
    assert "grounded" in text[text.index("Verdict: revise") :]


@pytest.mark.parametrize(("decision", "told"), [("approve", "released"), ("deny", "refused")])
def test_the_reviewers_opinions_and_a_held_answer_are_told(shop, decision, told):
    workers = {"writer": {"does": "Writes", "review": {"rubric": "Be polite."}}}
    rude = {"findings": [{"severity": "major", "message": "It is rude."}], "verdict": "fail", "confidence": 0.9}
    with Script(writer=["Go away.", "Good day."], reviewer=[rude, "Hmm."]) as script:
        waiting = signoff.run("Greet me", shop.team(script.url, workers=workers))
        cli("approvals", decision, waiting["approvals"][0]["id"])
    steps = ("Go away.", "says fail, 90% sure", "major: It is rude.", "Verdict: revise", "no readable verdict", "Hmm.")
    assert_told(waiting["run"], *steps, "Answer held for a person", f"Answer {told} by", "Outcome")
    assert ["Be polite." in audit(waiting["run"], *more).stdout for more in ((), ("--full",))] == [False, True]


@pytest.mark.parametrize(
    ("code", "steps"),
    [("", ["Undone: hold("]), ("def unhold(order):\n    raise OSError('jammed')", ["UNDO FAILED: hold(", "jammed"])],
)
def test_a_pause_and_a_rollback_are_told(shop, code, steps):
    with Script(billing=[call("hold", order="1042"), call("refund", order="1042", amount=25)]) as script:
        team = shop.team(script.url, code=code)
        run = signoff.run("Hold order 1042, then refund 25", team, worker="billing")["run"]
        cli("pause", run, "--note", "looks odd")
        cli("resume", run)
        cli("rollback", run, "--note", "wrong order")
    paused = ("Done: hold(", "Run paused", "looks odd", "Pause lifted by")
    assert_told(run, *paused, "Verdict: rollback", "wrong order", "To be undone", *steps, "Outcome: stopped")


def test_transcripts_and_long_texts_need_full_and_unknown_kinds_are_shown_plainly():
    run = small_run(request="word " * 500 + "needle " + "word " * 500)
    open_ledger().entries.add(run, "review", "reviewer", {"prompt": "Judge this", "reply": "Fine"})
    open_ledger().entries.add(run, "novelty", "act", {"colour": "teal"})
    short, full = audit(run).stdout, audit(run, "--full").stdout
    assert [(word in short, word in full) for word in ("needle", "Judge this")] == [(False, True)] * 2
    assert "colour: teal" in short


def test_quoted_text_cannot_pass_for_an_event_or_drive_the_terminal():
    text = audit(small_run(request="Hi\n   9 12:00:00  act  Approved by boss\x1b[2J")).stdout
    assert next(line for line in text.splitlines() if "boss" in line).lstrip().startswith("|")
    assert "\x1b" not in text


def test_a_damaged_entry_is_still_shown():
    run = small_run()
    sql("UPDATE entries SET body = NULL WHERE seq = 2; UPDATE entries SET body = '{' WHERE seq = 3")
    assert [event["tone"] for event in data(run)["events"]] == ["plain", "bad", "warning", "good"]


def test_an_untouched_ledger_is_intact_with_runs_that_are_open_or_lost(refund):
    small_run("open", end=False)
    open_ledger().calls.abandon(small_run("lost", end=False))
    found = data("--verify")
    assert (found["intact"], found["runs"], found["problems"]) == (True, 5, [])
    assert f"Head: {found['head']}" in audit("--verify", refund).stdout


MINE = "run = '{run}'"
CHANGES = {
    "edited": (f"UPDATE entries SET body = replace(body, '25', '5') WHERE {MINE} AND seq = 1", 1, "was edited"),
    "re-attributed": (f"UPDATE entries SET agent = 'x' WHERE {MINE} AND seq = 3", 3, "does not follow"),
    "redated": (f"UPDATE entries SET at = at - 1 WHERE {MINE} AND seq = 3", 3, "does not follow"),
    "retyped": (f"UPDATE entries SET agent = x'00' WHERE {MINE} AND seq = 3", 3, "wrong type"),
    "removed": (f"DELETE FROM entries WHERE {MINE} AND seq = 3", 3, "removed"),
    "blanked": (f"UPDATE entries SET body = NULL, salt = NULL WHERE {MINE} AND seq = 3", 3, "blanked"),
    "reordered": (
        f"UPDATE entries SET seq = -seq WHERE {MINE} AND seq IN (3, 4); UPDATE entries SET seq = 7 + seq WHERE seq < 0",
        3,
        "moved",
    ),
    "renumbered": (f"UPDATE entries SET id = 9999 WHERE {MINE} AND seq = 3", 4, "moved"),
    "inserted": (
        "INSERT INTO entries (run, thread, seq, at, kind, agent, handoff, digest, chain, salt, body) SELECT run,"
        f" thread, 0, at, kind, agent, handoff, digest, chain, salt, body FROM entries WHERE {MINE} AND seq = 3",
        0,
        "inserted",
    ),
    "cut": (f"DELETE FROM entries WHERE {MINE} AND seq > 5", 6, "cut off"),
    "run removed": (
        ";".join(f"DELETE FROM {table} WHERE {MINE}" for table in ("entries", "calls", "actions", "handoffs"))
        + "; DELETE FROM runs WHERE id = '{run}'",
        None,
        "run was removed",
    ),
    "seal removed": (f"DELETE FROM seals WHERE {MINE}", ..., "seal was removed"),
    "seal edited": (f"UPDATE seals SET chain = 'x' WHERE {MINE}", ..., "root chain was edited"),
    "answer": ("UPDATE runs SET ending = replace(ending, '25', '5') WHERE id = '{run}'", ..., "`ending`"),
    "requester": ("UPDATE runs SET requester = 'bob' WHERE id = '{run}'", 1, "`requester`"),
    "total": ("UPDATE runs SET usd = 0 WHERE id = '{run}'", None, "`usd`"),
    "cost": (f"UPDATE calls SET usd = usd / 2 WHERE {MINE}", ..., "`usd`"),
    "call removed": (f"DELETE FROM calls WHERE {MINE}", ..., "`calls` was removed"),
    "approver": ("UPDATE actions SET body = json_set(body, '$.decided_by', 'bob')", ..., "decided_by"),
    "permit restored": ("UPDATE actions SET status = 'permitted'", ..., "`status`"),
    "kind": ("UPDATE actions SET kind = 'hold'", ..., "`kind`"),
    "limits": ("UPDATE runs SET limits = json_set(limits, '$.usd', 99) WHERE id = '{run}'", 1, "`limits`"),
    "result": ("UPDATE actions SET result = 1", ..., "`result`"),
    "action inserted": (
        "INSERT INTO actions SELECT 'x', run, thread, kind, status, digest, body, entry, result, deadline FROM actions",
        None,
        "inserted",
    ),
}


def test_each_kind_of_change_is_detected_and_placed(refund, tmp_path, monkeypatch):
    monkeypatch.setattr(verify, "PAGE", 2)
    assert data("--verify")["intact"]
    open_ledger().db.close()
    original = home()
    for name, (change, entry, message) in CHANGES.items():
        monkeypatch.setenv("SIGNOFF_HOME", str(shutil.copytree(original, tmp_path / name)))
        sql(change.format(run=refund))
        for which in ((), (refund,)):
            ran = audit("--verify", *which, "--json")
            assert ran.exit_code == 1, name
            first = json.loads(ran.stdout)["problems"][0]
            assert first["run"] == refund, name
            assert entry in (..., first["entry"]), name
            assert message in first["message"], name


@pytest.mark.parametrize("change", ["head = 'x'", "run = x'00'", "seq = x'00'", "chain = x'00'", "id = 7"])
def test_verifying_one_run_shows_a_change_to_the_seal_of_another(change):
    run, _ = small_run(), small_run()
    sql(f"UPDATE seals SET {change} WHERE id = 2")
    assert [data("--verify", *which)["intact"] for which in ((), (run,))] == [False, False]


def test_a_rewritten_run_contradicts_its_seal():
    run, db = small_run(), open_ledger().db
    [last] = db.rows("SELECT e.*, (SELECT chain FROM entries WHERE seq = 3) AS before FROM entries e WHERE seq = 4")
    body = last.body.replace("Hi", "No")
    digest = salted(last.salt, body)
    chain = link(last.before, run, 4, last.at, last.kind, last.agent, last.handoff, digest)
    sql(f"UPDATE entries SET body = '{body}', digest = '{digest}', chain = '{chain}' WHERE seq = 4")
    sql(f"UPDATE runs SET head = '{chain}', ending = '{body}'")
    assert f"run {run}, entry 4: this entry or one before it was rewritten" in audit("--verify").stdout


def test_only_a_kept_head_shows_that_the_newest_run_went_with_its_seal():
    small_run()
    older = data("--verify")["head"]
    run = small_run()
    newer = data("--verify")["head"]
    assert audit("--verify", "--head", older).exit_code == 0
    sql("".join(f"DELETE FROM {table} WHERE run = '{run}';" for table in ("entries", "calls", "seals")))
    sql(f"DELETE FROM runs WHERE id = '{run}'")
    assert [audit("--verify", *more).exit_code for more in ((), ("--head", older), ("--head", newer))] == [0, 0, 1]


def test_runs_that_are_being_written_raise_no_alarm():
    db = open_ledger().db
    writer = threading.Thread(target=lambda: [small_run() for _ in range(100)])
    writer.start()
    problems = []
    while writer.is_alive():
        problems += verify.verify(db).problems
    assert (problems, verify.verify(db).runs) == ([], 100)


def test_a_missing_ledger_or_run_is_not_called_intact():
    assert "no ledger" in audit("--verify").stderr
    small_run()
    for args in (("nope",), ("--verify", "nope")):
        assert (audit(*args).exit_code, "no run 'nope'" in audit(*args).stderr) == (1, True)
    assert [audit(*args).exit_code for args in (("--head", "abc"), ("--full",), ("x", "--last", "1"))] == [2, 2, 2]
