"""The ledger's promises: one winner for each claim and each thread, recovery after a kill, and an unbroken chain."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic import op

from signoff.domain.contracts import ToolCall, ToolResult, new_id
from signoff.domain.errors import SignoffError
from signoff.domain.records import Action, Caller, Ending
from signoff.ledger import Ledger, heartbeat
from signoff.ledger.calls import Usage
from signoff.ledger.entries import link, salted
from signoff.runs import approvals, lifecycle, replies
from signoff.team.schema import Limits

DONE = Ending(status="done", reason="Answered.")


@pytest.fixture
def ledger(ledgers):
    return ledgers[0]


def start(ledger, user="ann", **limits):
    return ledger.runs.start("thread", Caller(name=user, context={"user": user}), "Hi", "team", Limits(**limits), "")


def propose(ledger, run, status="permitted", **permit):
    call = ToolCall(tool="refund", args={"amount": 5})
    where = {"id": new_id(), "run": run.id, "handoff": "", "worker": "billing"}
    action = Action(**where, call=call, effect="irreversible", status=status, level="allow", reason="")
    granted = approvals.permit(action, "rules", "allow").model_copy(update=permit)
    action = action.model_copy(update={"permit": granted})
    ledger.actions.add(action)
    return action


def winners(ledgers, attempt):
    gate = threading.Barrier(12)

    def compete(place):
        gate.wait()
        return attempt(ledgers[place % 2])

    with ThreadPoolExecutor(12) as pool:
        return [won for won in pool.map(compete, range(12)) if won]


def kill(ledger):
    with ledger.atomic("test"):
        ledger.db.rows("UPDATE runs SET lease = 0")
    lifecycle.recover(ledger)


def test_of_many_who_claim_a_permit_at_once_one_gets_it(ledgers, ledger):
    action = propose(ledger, start(ledger))
    assert len(winners(ledgers, lambda one: one.actions.claim(action, 60))) == 1


@pytest.mark.parametrize("flaw", [{"expires": 1}, {"digest": "that of another call"}])
def test_a_permit_that_has_expired_or_is_for_another_call_cannot_be_claimed(ledger, flaw):
    assert ledger.actions.claim(propose(ledger, start(ledger), **flaw), 60) is None


def test_a_permit_cannot_be_claimed_once_its_run_has_ended(ledger):
    action = propose(ledger, start(ledger))
    ledger.runs.release(action.run, DONE, told=True)
    assert ledger.actions.claim(action, 60) is None


def test_calls_at_once_cannot_reserve_more_than_the_budget(ledgers, ledger):
    run = start(ledger, tokens=1000)
    assert len(winners(ledgers, lambda one: one.calls.reserve(run, "writer", "", "m", Usage(200, 0, 100)))) == 3
    assert ledger.calls.spend(run.id).tokens == 900


def test_one_run_holds_a_thread_until_it_lets_go(ledgers, ledger):
    [run] = winners(ledgers, start)
    assert start(ledger, user="bob"), "the same name is another thread to another user"
    ledger.runs.release(run.id, DONE, told=True)
    assert start(ledger)


def test_a_waiting_run_is_resumed_once_and_only_when_its_thread_is_free(ledgers, ledger):
    run = start(ledger)
    ledger.runs.release(run.id, Ending(status="waiting", reason="It waits."), told=True)
    other = start(ledger)
    assert not ledger.runs.resume(run.id, "boss")
    ledger.runs.release(other.id, DONE, told=True)
    assert len(winners(ledgers, lambda one: one.runs.resume(run.id, "boss"))) == 1


def test_a_killed_run_fails_when_its_lease_expires_and_its_open_call_stays_charged(ledger):
    run = start(ledger)
    ledger.calls.reserve(run, "writer", "", "m", Usage(200, 0, 100, 0.5))
    lifecycle.recover(ledger)
    assert start(ledger) is None
    kill(ledger)
    result = replies.result(ledger, run.id)
    assert (result["outcome"], result["costs"][0]["usd"], result["costs"][0]["estimated"]) == ("failed", 0.5, True)
    assert start(ledger)


def test_a_run_outlives_native_code_that_stops_the_heartbeat(ledgers, ledger, monkeypatch):
    run, now = start(ledger), time.time
    with ledger.holding(run.id), heartbeat.stalled():
        monkeypatch.setattr(time, "time", lambda: now() + 120)
        lifecycle.recover(ledgers[1])
    assert ledger.runs.running(run.id)


@pytest.mark.parametrize("late", [ToolResult(text="Refunded."), "The card was declined."])
def test_a_result_that_comes_after_a_persons_word_cancels_no_rollback(ledger, late):
    action = begun = ledger.actions.claim(propose(ledger, start(ledger)), 60)
    for status in ("unknown", "done", "to_undo"):
        action = ledger.actions.move(action, status)
    ledger.actions.finish(begun, late)
    assert ledger.actions.get(action.id).status == "to_undo"


def test_a_kill_after_the_claim_leaves_unknown_and_never_a_retry(ledger):
    action = propose(ledger, start(ledger))
    ledger.actions.claim(action, 60)
    kill(ledger)
    assert [approval["status"] for approval in ledger.actions.approvals()] == ["unknown"]
    assert ledger.runs.resume(action.run, "boss")
    assert ledger.actions.claim(action, 60) is None


@pytest.mark.parametrize("woken", [True, False])
def test_a_kill_before_the_claim_puts_the_action_where_people_see_it(ledger, woken):
    action = propose(ledger, start(ledger))
    if not woken:
        ledger.runs.release(action.run, Ending(status="waiting", reason="It waits."), told=True)
    kill(ledger)
    result = replies.result(ledger, action.run)
    assert (result["outcome"], [approval["id"] for approval in result["approvals"]]) == ("waiting", [action.id])


def test_a_run_that_waits_for_a_person_outlives_its_lease(ledger):
    action = propose(ledger, start(ledger), "waiting")
    waiting = Ending(status="waiting", reason="It waits.")
    ledger.runs.release(action.run, waiting, told=True)
    kill(ledger)
    assert ledger.runs.get(action.run).ending == waiting


@pytest.mark.parametrize("status", ["to_undo", "undoing"])
def test_an_undo_that_a_kill_cut_off_is_said_loudly(ledger, status):
    action = propose(ledger, start(ledger), status)
    kill(ledger)
    result = replies.result(ledger, action.run)
    assert result["outcome"] == "failed"
    assert "UNDO FAILED" in result["notices"][0]


def test_entries_written_at_once_form_one_chain_whose_head_is_sealed(ledgers, ledger):
    run = start(ledger)
    winners(ledgers, lambda one: one.entries.add(run.id, "pin", "intake", {"text": "Be brief."}))
    ledger.runs.release(run.id, DONE, told=True)
    head = ""
    for seq, row in enumerate(ledger.db.rows("SELECT * FROM entries ORDER BY id"), 1):
        head = link(head, run.id, seq, row.at, row.kind, row.agent, row.handoff, salted(row.salt, row.body))
        assert row.chain == head
    assert ledger.db.rows("SELECT seq, head, chain FROM seals") == [(14, head, link("", run.id, 14, head))]


def test_a_transaction_that_fails_leaves_nothing(ledger):
    run = start(ledger)

    def propose_and_fail():
        with ledger.atomic("test"):
            propose(ledger, run)
            raise OSError("the disk is full")

    with pytest.raises(OSError, match="full"):
        propose_and_fail()
    assert (ledger.actions.of_run(run.id), len(ledger.entries.of_run(run.id))) == ([], 1)


def test_a_ledger_from_a_newer_signoff_is_refused(ledger, database):
    with ledger.atomic("test"):
        ledger.db.rows("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(SignoffError, match=r"its format is 9999.*Upgrade Signoff"):
        Ledger(database)
    assert ledger.db.rows("SELECT * FROM alembic_version") == [("9999",)]


def test_a_migration_that_is_cut_off_is_made_at_the_next_opening(database, monkeypatch):
    create_index = op.create_index

    def cut_off(name, *args, **options):
        create_index(name, *args, **options)
        if name == "tool_results":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(op, "create_index", cut_off)
        Ledger(database)
    ledger = Ledger(database)
    assert start(ledger)
    ledger.db.close()


def test_a_program_that_changes_a_results_data_changes_no_other_result(ledger):
    runs = [start(ledger, user) for user in ("ann", "bob")]
    for run in runs:
        ledger.runs.release(run.id, DONE.model_copy(update={"data": {"orders": []}}), told=True)
    replies.result(ledger, runs[0].id)["data"]["orders"].append("Ann's")
    assert [replies.result(ledger, run.id)["data"] for run in runs] == [{"orders": []}] * 2


def test_text_that_a_database_cannot_hold_is_replaced_and_such_a_name_is_refused(ledger):
    with ledger.atomic("test"):
        assert ledger.db.rows("SELECT :text", text="a\0é\ud800") == [("a\ufffdé\ufffd",)]
    for lookup in (ledger.runs.get, ledger.actions.get):
        with pytest.raises(SignoffError, match="There is no"):
            lookup("\0\ud800")
    for thread, user, told in (("t\0", "ann", "NUL"), ("t", "\0", "NUL"), ("t" * 501, "ann", "shorter")):
        with pytest.raises(SignoffError, match=told):
            ledger.runs.start(thread, Caller(name=user), "Hi", "team", Limits(), "")


def test_nobody_can_take_the_name_of_a_trial(tmp_path):
    with pytest.raises(SignoffError, match="runs of a trial"):
        Ledger(tmp_path / "ledger").keys.add("trial:ann", "user")


def test_only_its_owner_can_read_a_new_ledger(tmp_path):
    start(Ledger(tmp_path / "ledger.sqlite"))
    assert [(tmp_path / name).stat().st_mode & 0o77 for name in ("ledger.sqlite", "ledger.sqlite-wal")] == [0, 0]


def test_a_file_that_is_no_ledger_is_refused_with_the_fix(tmp_path):
    (tmp_path / "notes").write_text("This is no database. " * 20)
    with pytest.raises(SignoffError, match="Set SIGNOFF_HOME"):
        Ledger(tmp_path / "notes")
