"""Trials, on scripted models."""

import json
import runpy
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from typer.testing import CliRunner

from signoff.cli import app
from signoff.evaluation.trials import running, spec
from signoff.ledger import open_ledger
from signoff.policies.measures.expected import holds
from signoff.policies.measures.keeping import Score, judge
from signoff.testing import Script, call


def orders(request):
    """Its first draft is wrong."""
    if "999" in request.text:
        return "The total is 178."
    return "The total is 999." if "delivered" in request.text else call("lookup", order="1042")


def written(shop, tasks, metric="success", **keys):
    (shop.folder / "tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))
    rule = {"metric": metric, "improves_by": 0.05}
    terms = {"team": "team.yaml", "tasks": "tasks.jsonl", "without": "review", "keep_if": rule} | keys
    (shop.folder / "trial.yaml").write_text(json.dumps(terms))
    return shop.folder / "trial.yaml"


def signoff(*args):
    return CliRunner().invoke(app, list(map(str, args)))


def trial(shop, tasks, **keys):
    result = signoff("trial", written(shop, tasks, **keys), "--json")
    return result, json.loads(result.stdout or "null")


def totals(count):
    return [{"request": f"Total of order 1042, please ({n})", "worker": "orders", "expect": 178} for n in range(count)]


def test_a_part_that_helps_is_kept_and_a_finished_trial_is_not_run_again(shop):
    with Script(orders=orders) as script:
        shop.team(script.url)
        _, found = trial(shop, totals(10))
        calls = len(script.requests)
        assert trial(shop, totals(10))[1] == found
        assert len(script.requests) == calls
    assert found["verdict"] == "keep"
    assert [(arm["success"], arm["wrong_released"]) for arm in found["arms"]] == [(1, 0), (0, 1)]
    told = signoff("trial", shop.folder / "trial.yaml", "--html", shop.folder / "trial.html").stdout
    page = (shop.folder / "trial.html").read_text()
    for words in ("Keep review.", "success rises by at least 5.0 points", "+100.0 points", "right answers held back"):
        assert words in told and words in page
    assert signoff("audit", "--verify").exit_code == 0


def test_a_cap_stops_it_and_a_higher_one_goes_on(shop):
    with Script(orders=orders) as script:
        shop.team(script.url)
        result, cut = trial(shop, totals(4), tokens=6000)
        spent = sum(row["input_tokens"] + row["output_tokens"] for row in open_ledger().calls.costs())
        _, whole = trial(shop, totals(4), tokens=60_000)
    assert (result.exit_code, cut["verdict"]) == (1, "inconclusive")
    assert 0 < cut["tasks_run"] < 4 and spent <= 6000
    assert (whole["trial"], whole["tasks_run"], whole["runs"][0]) == (cut["trial"], 4, cut["runs"][0])


def test_no_effect_is_real(shop):
    task = {"request": "Refund order 1042", "worker": "billing", "expect": {"cel": "totals.run.refund.amount == 25"}}
    with Script(billing=[call("refund", order="1042", amount=25), "Refunded."] * 2) as script:
        shop.team(script.url, escalate={"owner": "finance"})
        _, found = trial(shop, [task])
    assert [(arm["success"], arm["escalations"]) for arm in found["arms"]] == [(1, 1)] * 2
    assert (shop.effects, open_ledger().actions.approvals()) == ([], [])


@pytest.mark.parametrize(
    ("answer", "expected", "held"),
    [
        ("It is **$1,234.50**.", "1234.5", True),
        ("It is 12.00", "12", True),
        ("It is 120.", "12", False),
        ("It is 12.5", "12", False),
        ("It is 0.12", "12", False),
        ("It is \N{MINUS SIGN}12", "12", False),
        ("It is \N{MINUS SIGN}12", "-12", True),
        ("Ages 5-12", "12", True),
        ("Not at all", "no", False),
        ("the  Denver\nBRONCOS", "Denver Bronco", True),
    ],
)
def test_expected_text_is_found_however_it_is_written(answer, expected, held):
    assert holds(answer, expected) == held


def test_the_terms_are_recorded_before_the_first_call_and_no_model_sees_what_is_expected(shop):
    expect = ["zebra", {"cel": "answer.contains('okapi')"}]
    with Script(orders=orders) as script:
        shop.team(script.url)
        _, found = trial(shop, [totals(1)[0] | {"expect": expect, "solution": "gnu"}])
    first = dict(open_ledger().db.rows("SELECT kind, MIN(id) FROM entries GROUP BY kind"))
    [(body,)] = open_ledger().db.rows("SELECT body FROM entries WHERE id = :id", id=first["trial"])
    assert first["trial"] < first["call"]
    assert json.loads(body) == spec.load(shop.folder / "trial.yaml").terms
    sent = json.dumps([request.body for request in script.requests])
    assert "1042" in sent and not any(word in sent for word in ("zebra", "okapi", "gnu"))
    assert "No run succeeded. Check each task's `expect`." in found["limits"]


def test_a_changed_rule_task_or_team_is_a_new_trial_and_a_cap_or_another_path_is_not(shop):
    def name(tasks, **keys):
        return spec.load(written(shop, tasks, **keys)).id

    shop.team()
    same = name(totals(1))
    assert spec.load(shop.folder / ".." / "shop" / "trial.yaml").id == same == name(totals(1), usd=1)
    others = [name(totals(1), metric="latency"), name(totals(1), keep_if={"metric": "success", "improves_by": 0.04})]
    others += [name([totals(1)[0] | {"expect": 179}]), name(totals(1), without="retries")]
    shop.team(limits={"tries": 2})
    assert len({same, *others, name(totals(1))}) == 6


def test_another_team_is_an_arm_and_its_name_stays_text(shop):
    def by_model(request):
        return "Paris." if request.body["model"] == "gpt-5-mini" else "Lyon."

    tasks = [{"request": f"The capital? ({n})", "worker": "writer", "expect": "Paris"} for n in range(2)]
    with Script(writer=by_model) as script:
        shop.team(models={"cheap": {"model": "gpt-5", "base_url": script.url}}).rename(shop.folder / "<i>.yaml")
        shop.team(script.url)
        _, found = trial(shop, tasks, without=[], against="<i>.yaml")
    assert [arm["success"] for arm in found["arms"]] == [1, 0]
    assert [request.body["model"] for request in script.requests] == ["gpt-5-mini", "gpt-5", "gpt-5", "gpt-5-mini"]
    told = signoff("trial", shop.folder / "trial.yaml", "--html", shop.folder / "trial.html").stdout
    page = (shop.folder / "trial.html").read_text()
    assert "Inconclusive on team.yaml over <i>.yaml." in told and "would likely settle it" in told
    assert "&lt;i&gt;.yaml" in page and "<i>" not in page


@pytest.mark.parametrize(
    ("part", "outcome", "success", "model"),
    [
        ("review", "done", 0, "gpt-5-mini"),
        ("supervision", "done", 0, "gpt-5-mini"),
        ("retries", "refused", 0, "gpt-5-mini"),
        ("cascade", "done", 1, "gpt-5-mini"),
    ],
)
def test_a_switch_changes_what_becomes_of_a_wrong_draft(shop, part, outcome, success, model):
    with Script(orders=orders) as script:
        shop.team(script.url)
        _, found = trial(shop, totals(1), without=part)
    assert [(run["outcome"], run["success"]) for run in found["runs"]] == [("done", 1), (outcome, success)]
    assert (script.requests[2].body["model"], script.requests[-1].body["model"]) == ("gpt-5", model)
    assert found["arms"][1]["wrong_released"] == (outcome == "done" and not success)


def test_a_reviewer_that_refuses_a_right_answer_holds_it_back(shop):
    refusal = {"findings": [{"severity": "major", "message": "Rude."}], "verdict": "fail", "confidence": 0.9}
    with Script(writer="Our checks say Paris.", reviewer=refusal) as script:
        shop.team(script.url, workers={"writer": {"does": "Writes", "review": {"rubric": "Be polite."}}})
        # Signoff's own apology holds these words too.
        _, found = trial(shop, [{"request": "The capital?", "expect": "our checks"}], without="reviewer")
    assert [(arm["success"], arm["right_held_back"]) for arm in found["arms"]] == [(0, 1), (1, 0)]


def test_a_part_that_never_came_into_play_is_named(shop):
    with Script(writer="Paris.") as script:
        shop.team(script.url)
        _, found = trial(shop, [{"request": "Capital?", "worker": "writer", "expect": "Paris"}], without="supervision")
    assert "No first try failed, so retries were never tested." in found["limits"]


def test_permits_cannot_be_switched_off(shop):
    with Script(billing=[call("refund", order="1042", amount=25)]) as script:
        result = script.run("Refund order 1042", shop.team(without="supervision"), worker="billing")
    assert (result["outcome"], shop.effects) == ("waiting", [])
    refused, _ = trial(shop, totals(1), without="permits")
    assert refused.exit_code == 1 and "permits" in refused.stderr


@pytest.mark.parametrize(("limits", "cap"), [({"model_calls": 1}, {"usd": 5}), ({"tokens": 100}, {"usd": 5})])
def test_a_run_that_meets_the_teams_own_limit_is_a_result_and_not_the_cap(shop, limits, cap):
    with Script(orders=orders) as script:
        shop.team(script.url, limits=limits)
        result, found = trial(shop, totals(1), **cap)
    assert (result.exit_code, [run["outcome"] for run in found["runs"]]) == (0, ["stopped"] * 2)


def test_a_cap_that_starves_the_reviewer_does_not_count_against_review(shop):
    with Script(writer="Paris.") as script:
        shop.team(script.url, workers={"writer": {"does": "Writes", "review": {"rubric": "Be polite. " * 300}}})
        result, _ = trial(shop, [{"request": "The capital?", "expect": "Paris"}], tokens=3000)
    assert [request.agent for request in script.requests] == ["writer"]
    assert "reached its cap" in result.stderr
    assert running.scores(open_ledger(), spec.load(shop.folder / "trial.yaml")) == []


def test_a_data_sets_own_columns_are_named_and_a_misspelt_expect_is_refused(shop):
    shop.team()
    assert spec.load(written(shop, [totals(1)[0] | {"split": "dev"}])).ignored == ("split",)
    assert "Did you mean `expect`?" in trial(shop, [{"request": "Hi", "expected": "Hello"}])[0].stderr
    assert "`request` is empty" in trial(shop, [{"request": " ", "expect": "Hello"}])[0].stderr
    assert "neither text nor a check" in trial(shop, [{"request": "Hi", "expect": float("nan")}])[0].stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_or_killed_trial_loses_no_result(shop, stop):
    stalled, over = threading.Event(), threading.Event()

    def stall(request):
        stalled.set()
        over.wait(60)

    tasks = [{"request": f"The capital? ({n})", "worker": "writer", "expect": "Paris"} for n in range(3)]
    with Script(writer=[*["Paris."] * 3, stall, *["Paris."] * 3]) as script:
        shop.team(script.url)
        command = [sys.executable, "-m", "signoff", "trial", written(shop, tasks)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            try:
                assert stalled.wait(60)
                process.send_signal(stop)
                _, said = process.communicate(timeout=30)
            finally:
                process.kill()
                over.set()
        assert stop == signal.SIGKILL or "goes on from here" in said
        with (ledger := open_ledger()).atomic("test"):
            ledger.db.rows("UPDATE runs SET lease = 0")  # in place of waiting for it to lapse
        result, found = trial(shop, tasks)
    assert (result.exit_code, len(script.requests)) == (0, 7)
    assert [arm["success"] for arm in found["arms"]] == [1, 1]
    assert signoff("audit", "--verify").exit_code == 0


def test_an_interrupted_trial_leaves_nothing_for_a_person_to_approve(shop, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("signoff.graphs.api.Runner.decide", interrupt)
    with Script(billing=[call("refund", order="1042", amount=25)]) as script:
        shop.team(script.url)
        result, _ = trial(shop, [{"request": "Refund order 1042", "worker": "billing", "expect": "Refunded"}])
    assert "Interrupted" in result.stderr
    assert open_ledger().actions.approvals() == []


def pairs(count, first, other):
    return [(Score(task=n, arm="with", **first), Score(task=n, arm="without", **other)) for n in range(count)]


@pytest.mark.parametrize(
    ("metric", "better", "worse"),
    [
        ("success", {"success": True}, {}),
        ("wrong_released", {}, {"wrong_released": True}),
        ("escalations", {}, {"escalated": True}),
        ("latency", {"seconds": 1}, {"seconds": 2}),
        ("cost_per_success", {"success": True, "usd": 1}, {"success": True, "usd": 2}),
    ],
)
def test_each_metric_runs_the_right_way(metric, better, worse):
    assert judge(pairs(30, better, worse), metric, 0.05).verdict == "keep"
    assert judge(pairs(30, worse, better), metric, 0.05).verdict == "remove"


def test_cost_per_success_counts_what_failures_cost():
    paid = {"success": True, "usd": 1}
    assert judge(pairs(15, paid, paid) + pairs(15, paid, {"usd": 1}), "cost_per_success", 0.05).improvement == 0.5


@pytest.mark.parametrize("metric", ["success", "cost_per_success"])
@pytest.mark.parametrize("improves_by", [0, 0.01, 0.05])
def test_three_of_three_against_three_of_three_is_no_evidence(metric, improves_by):
    three = pairs(3, {"success": True, "usd": 0.1604 / 3}, {"success": True, "usd": 0.1635 / 3})
    judged = judge(three, metric, improves_by)
    assert judged.verdict == "inconclusive" and judged.tasks_needed > 3


def test_simulated_trials_seldom_keep_what_does_nothing_and_mostly_keep_what_helps():
    verdicts = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/keep_rule.py"))["verdicts"]
    assert verdicts("success, 50% and 50%", 200)["keep"] <= 10
    assert verdicts("success, 65% against 50%", 200)["keep"] >= 160


def test_a_tasks_id_is_in_the_report_and_its_context_reaches_the_worker(shop):
    task = {"id": "q7", "request": "Who am I?", "context": {"user": "ann"}, "expect": "ann"}
    with Script(writer=lambda request: request.text.partition("You serve ")[2][:3]) as script:
        shop.team(script.url, workers={"writer": {"does": "Writes", "instructions": "You serve {context.user}."}})
        _, found = trial(shop, [task], without=["probing", "isolation"])
    assert [(run["id"], run["success"]) for run in found["runs"]] == [("q7", True)] * 2
    assert all(any(f"so {part} was never tested" in one for one in found["limits"]) for part in found["without"])


def test_a_cap_in_dollars_stops_it_before_the_call_that_would_pass_it(shop):
    with Script(orders=orders) as script:
        shop.team(script.url)
        result, _ = trial(shop, totals(1), usd=0.000001)
    assert "reached its cap" in result.stderr and script.requests == []


def test_a_newcomers_trial_file_is_told_what_to_mend_and_once(shop):
    shop.team()
    [line] = signoff("trial", shop.folder / "team.yaml").stderr.splitlines()
    assert "This is a team file. A trial file is" in line
    assert "trial.yaml:1: A trial needs either" in trial(shop, totals(1), without=[])[0].stderr
    assert trial(shop, totals(1), without="grounded")[0].stderr.count("cascade") == 1
