"""The ledger makes the moves that the lifecycle tables have, and no other."""

from typing import get_args

import pytest

from signoff.domain.contracts import ToolCall
from signoff.domain.records import BROADLY, Action, ActionStatus, Caller, Ending, HandoffStatus, RunStatus
from signoff.policies.lifecycle.moves import ACTION, HANDOFF, LATE, RUN
from signoff.team.schema import Limits


@pytest.fixture
def ledger(ledgers):
    return ledgers[0]


@pytest.fixture
def run(ledger):
    return ledger.runs.start("thread", Caller(name="ann"), "Hi", "team", Limits(), "").id


def stored(ledger, run, status, reason="", deadline=0):
    with ledger.atomic(run):
        given = {"id": "one", "run": run, "worker": "writer", "inputs": "", "writes": "", "plan": 0, "entry": 0}
        ledger.db.insert("handoffs", **given, status=status, reason=reason, deadline=deadline)
    return now(ledger, run)


def now(ledger, run):
    [handoff] = ledger.handoffs.progress(run)
    return handoff


@pytest.mark.parametrize(("table", "statuses"), [(RUN, RunStatus), (HANDOFF, HandoffStatus), (ACTION, ActionStatus)])
def test_every_status_can_be_reached(table, statuses):
    reached = set(table.starts)
    for _ in get_args(statuses):
        reached |= {to for sources, targets, _ in table.rows if reached & set(sources) for to in targets}
    assert reached == set(get_args(statuses))


def test_the_moves_that_are_news_are_in_the_table():
    for was, targets in LATE.items():
        for to in targets:
            ACTION.require(was, to)


def test_a_handoff_cannot_be_accepted_without_a_report(ledger, run):
    with pytest.raises(RuntimeError, match="A handoff cannot go from `working` to `accepted`"):
        ledger.handoffs.move(stored(ledger, run, "working"), "accepted")
    assert now(ledger, run).status == "working"


def test_a_denied_action_cannot_begin(ledger, run):
    action = Action(id="one", run=run, call=ToolCall(tool="refund", args={}), status="denied", level="deny", reason="")
    ledger.actions.add(action)
    with pytest.raises(RuntimeError, match="An action cannot go from `denied` to `begun`"):
        ledger.actions.move(action, "begun")
    assert ledger.actions.get("one") == action and len(ledger.entries.of_run(run, "action")) == 1


def test_a_run_cannot_end_as_running(ledger, run):
    with pytest.raises(RuntimeError, match="A run cannot go from `running` to `running`"):
        ledger.runs.release(run, Ending(status="running", reason="It goes on."), told=True)
    assert ledger.runs.get(run).ending is None


def test_a_run_that_has_ended_quietly_stays_so(ledger, run):
    assert ledger.runs.release(run, Ending(status="stopped", reason="Stopped."), told=True)
    assert not ledger.runs.release(run, Ending(status="done", reason="Answered."), told=True)
    assert not ledger.runs.resume(run, "ann") and ledger.runs.get(run).status == "stopped"


def test_a_move_that_comes_second_loses_quietly(ledger, run):
    flagged = stored(ledger, run, "accepted", "left_open: the date")
    assert ledger.handoffs.move(flagged, "accepted")
    assert not ledger.handoffs.move(flagged, "tainted") and now(ledger, run).status == "accepted"


@pytest.mark.parametrize(
    ("row", "status"),
    [
        (("accepted",), "accepted"),
        (("accepted", "", 2e9), "posted"),
        (("accepted", "left_open: the date"), "flagged"),
        (("asked", "left_open: the date"), "asked"),
        (("rejected", "Review took back the answer of writer: grounded."), "retracted"),
        (("rejected", "Review held back the answer of writer."), "rejected"),
        (("stopped", "Review took back the answer of writer: grounded."), "tainted"),
        (("failed", "The worker said that it could not do this."), "gave_up"),
        (("failed", "writer did not report in time."), "failed"),
    ],
)
def test_a_stored_row_opens_with_its_status(ledger, run, row, status):
    assert stored(ledger, run, *row).status == status


@pytest.mark.parametrize("to", BROADLY)
def test_a_status_is_kept_however_its_reason_is_worded(ledger, run, to):
    before = stored(ledger, run, "accepted", "", 2e9) if to == "retracted" else stored(ledger, run, "reported")
    assert ledger.handoffs.move(before, to, reason="In other words.", deadline=2e9 * (to == "posted"))
    assert now(ledger, run).status == to
    assert ledger.db.row("SELECT status FROM handoffs").status == BROADLY[to]
