"""Async and shadow review, on scripted models."""

import threading

import pytest

from signoff.evaluation.trials import grading
from signoff.evaluation.trials.spec import Task
from signoff.graphs import api
from signoff.ledger import heartbeat, open_ledger
from signoff.observe.audit_trail import audit_trail
from signoff.runs import lifecycle
from signoff.runs.services import Services
from signoff.testing import Script, call, plan

PASS = {"findings": [], "verdict": "pass", "confidence": 0.9}
FAIL = {"findings": [{"severity": "major", "message": "Say Tuesday."}], "verdict": "fail", "confidence": 0.9}
HOLD = {"python": "shop:hold", "effect": "reversible", "undo": "shop:unhold"}


def run(shop, script, mode="async", worker="both", **sections):
    workers = {
        "first": {"does": "Starts", "tools": [HOLD], "review": {"mode": mode, "rubric": "Is right."}},
        "second": {"does": "Goes on", "tools": [HOLD, {"python": "shop:refund"}]},
    }
    flows = {"both": {"steps": [{"worker": "first"}, {"worker": "second"}]}}
    sections = {"rules": [{"name": "free", "tool": "refund", "then": "allow"}]} | sections
    team, shown = shop.team(script.url, workers=workers, flows=flows, **sections), []
    result = api.Runner(Services.open(team)).run("Orders 1042 and 1043", api.order_for(worker, None), show=shown.append)
    return result, "".join(event["text"] for event in shown)


def after(event, reply):
    return lambda _: reply if event.wait(30) else None


def setting(event, reply):
    return lambda _: event.set() or reply


def test_the_next_step_works_while_the_first_is_reviewed(shop):
    begun = threading.Event()
    with Script(first="Monday.", second=setting(begun, "So be it."), reviewer=after(begun, PASS)) as script:
        result, _ = run(shop, script)
    assert (result["outcome"], result["answer"]) == ("done", "So be it.")


@pytest.mark.parametrize("opinion", [FAIL, "garbage"])
def test_a_late_rejection_undoes_the_work_and_what_rested_on_it(shop, opinion):
    done = threading.Event()
    first, second = [call("hold", order="1042"), "Monday."], [call("hold", order="1043"), setting(done, "So be it.")]
    with Script(first=first, second=second, reviewer=after(done, opinion)) as script:
        result, _ = run(shop, script)
    assert result["outcome"] == "refused"
    assert "please disregard it" in result["answer"] and "So be it" not in result["answer"]
    assert [(one["tool"], one["order"]) for one in shop.effects[2:]] == [("unhold", "1043"), ("unhold", "1042")]
    assert any("second rested on it" in notice for notice in result["notices"])


@pytest.mark.parametrize(("opinion", "refunds"), [(PASS, 1), (FAIL, 0)])
def test_an_irreversible_action_waits_for_the_verdict(shop, opinion, refunds):
    def once_permitted(_):
        while not open_ledger().db.row("SELECT 1 FROM actions"):
            threading.Event().wait(0.01)
        threading.Event().wait(0.2)
        return opinion

    with Script(first="Monday.", second=[call("refund", order="1042", amount=5), "OK."], reviewer=once_permitted) as s:
        run(shop, s)
    assert len(shop.effects) == refunds


def test_shadow_only_records_what_it_would_have_done(shop):
    with Script(first="Monday.", reviewer=FAIL) as script:
        result, shown = run(shop, script, "shadow", "first")
    [verdict] = [entry.body for entry in open_ledger().entries.of_run(result["run"], "verdict")]
    assert (result["outcome"], result["answer"], shown) == ("done", "Monday.", "Monday.")
    assert (verdict["shadow"], verdict["decision"], verdict["findings"][0]["message"]) == (
        True,
        "revise",
        "Say Tuesday.",
    )


def test_with_the_switch_off_nothing_is_shown_before_its_review(shop):
    with Script(first=["Monday.", "Tuesday."], reviewer=[FAIL, PASS]) as script:
        result, shown = run(shop, script, "async", "first", without=["async"])
    assert (result["answer"], shown) == ("Tuesday.", "")


def test_a_review_that_breaks_retracts_at_once(shop, monkeypatch):
    monkeypatch.setattr("signoff.review.drafts.Answer.judge", lambda _: 1 / 0)
    with Script(first="Monday.") as script:
        result, shown = run(shop, script, worker="first")
    assert (result["outcome"], shown) == ("refused", "Monday.")
    assert "please disregard it" in result["answer"]


def test_a_verdict_that_is_overdue_is_a_rejection(shop):
    ended = threading.Event()
    with Script(first="Monday.", reviewer=after(ended, PASS)) as script:
        result, _ = run(shop, script, worker="first", limits={"seconds": 1.5})
        ended.set()
    assert (result["outcome"], result["reason"]) == ("refused", "Review took back the answer of first: late.")


def test_a_report_that_leaves_something_open_is_reviewed_first(shop):
    flagged = call("report", status="done", answer="Monday.", left_open="The month.")
    with Script(first=[flagged, "Tuesday."], reviewer=[FAIL, PASS]) as script:
        result, _ = run(shop, script, worker="first")
    assert (result["outcome"], result["answer"]) == ("done", "Tuesday.")


def test_an_alert_in_shadow_does_not_say_that_the_answer_was_held_back(shop):
    rules = [{"name": "days", "at": "answer", "then": "alert", "message": "a day is named"}]
    with Script(first="Monday.", reviewer=FAIL) as script:
        result, _ = run(shop, script, "shadow", "first", rules=rules)
    assert result["notices"] == ["days: a day is named"]


@pytest.mark.parametrize(("mode", "used"), [("async", {"async", "review"}), ("shadow", {"shadow"})])
def test_a_trial_counts_a_wrong_answer_as_released_even_if_it_was_taken_back(shop, mode, used):
    with Script(first="Monday.", reviewer=FAIL) as script:
        result, _ = run(shop, script, mode, "first")
    task = Task(request="Which day?", expect=["Tuesday"])
    score = grading.score(open_ledger(), result, task, shop.folder, 0, "with", 0)
    assert score.wrong_released and set(score.used) == used | {"reviewer"}


@pytest.mark.parametrize("worker", ["", "first"])
def test_work_that_is_stopped_before_its_verdict_is_taken_back(shop, worker):
    def stop(_):
        [stored] = open_ledger().db.rows("SELECT id, team FROM runs")
        api.Runner(Services.open(stored.team)).stop(stored.id, api.local_caller(), worker)
        return PASS

    with Script(first=[call("hold", order="1042"), "Monday."], reviewer=stop) as script:
        result, _ = run(shop, script, worker="first")
    assert "please disregard it" in result["answer"] and "Monday" not in result["answer"]
    assert [one["tool"] for one in shop.effects] == ["hold", "unhold"]


@pytest.mark.parametrize(("mode", "retracted"), [("async", True), ("shadow", False)])
def test_an_answer_whose_process_died_before_the_verdict_is_taken_back(shop, mode, retracted, monkeypatch):
    monkeypatch.setattr(heartbeat, "own", dict)  # a process never takes its own runs for dead

    def die(_):
        (ledger := open_ledger()).db.rows("UPDATE runs SET lease = 0")
        lifecycle.recover(ledger)
        return PASS

    with Script(first="Monday.", reviewer=die) as script:
        result, _ = run(shop, script, mode, worker="first")
    assert (result["outcome"], "please disregard it" in result["answer"]) == ("failed", retracted)


def test_the_audit_says_that_a_shadow_verdict_was_not_enforced(shop):
    with Script(first="Monday.", reviewer=FAIL) as script:
        result, _ = run(shop, script, "shadow", worker="first")
    [title] = [event.title for event in audit_trail(open_ledger(), result["run"]) if event.kind == "verdict"]
    assert title.startswith("Shadow verdict, not enforced")


def disagreeing(shop, review, reviewer=None, **sections):
    workers = {"first": {"does": "Starts", "review": review}, "second": {"does": "Goes on"}}
    team = shop.team(workers=workers, without=["classifier"], limits={"tries": 1}, **sections)
    lines = {"first": "Order 1042 has shipped by mule.", "second": "Order 1042 is still pending by mule."}
    with Script(router=[plan(("first", "Say"), ("second", "Say too"))], reviewer=reviewer, **lines) as script:
        return script.run("Where is order 1042?", team)


def test_an_answer_is_held_against_one_that_was_posted_in_the_same_round(shop):
    result = disagreeing(shop, {"mode": "async"}, escalate={"disagreement": True})
    assert [(asked["worker"], "conflict" in asked["reason"]) for asked in result["approvals"]] == [("second", True)]


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_the_notice_of_a_conflict_does_not_quote_a_draft_that_is_then_rejected(shop, mode):
    result = disagreeing(shop, {"mode": mode, "rubric": "Is right."}, FAIL)
    assert any(notice.startswith("conflict") for notice in result["notices"])
    assert "pending" in result["answer"] and "shipped" not in str(result)
