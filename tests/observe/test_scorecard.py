"""Scorecards, on runs of the real graph with scripted models."""

import json
import time
from unittest.mock import ANY

import pytest
from starlette.testclient import TestClient
from typer.testing import CliRunner

from signoff.cli import app
from signoff.domain.records import TRIAL, Caller
from signoff.graphs import api
from signoff.ledger import open_ledger, performance
from signoff.policies.measures.past_tasks import Past, tasks
from signoff.policies.measures.scorecard import keeps_failing
from signoff.runs.services import Services
from signoff.server.app import build
from signoff.testing import Script, call

POLITE = {"name": "polite", "cel": "answer.contains('please')", "message": "Say please."}
PASS = {"verdict": "pass", "confidence": 1}


def writer(request):
    """Does as the request says. A `slow` one needs a second try."""
    for status in ("not_mine", "failed", "needs_input"):
        if f"Be {status}" in request.text:
            return call("report", status=status, answer="Which one, please?")
    rude = "Be rude" in request.text or ("Be slow" in request.text and "Say please." not in request.text)
    return "Pay." if rude else "Pay $178 for order 1042, please."


def billing(request):
    return (
        "That is settled." if request.body["messages"][-1]["role"] == "tool" else call("refund", order="7", amount=25)
    )


@pytest.fixture
def script():
    with Script(writer=writer, billing=billing, reviewer=PASS, router={"steps": []}) as script:
        yield script


@pytest.fixture
def team(shop, script):
    def write(own=(), **sections):
        workers = {"writer": {"does": "Writes", "checks": [POLITE], **dict(own)}}
        workers["billing"] = {"does": "Refunds", "tools": [{"python": "shop:refund"}]}
        return api.Runner(Services.open(shop.team(script.url, workers=workers, **sections)))

    return write


def ask(runner, request, worker="writer", who="ann", thread=None, **context):
    return runner.run(request, api.Order(Caller(name=who, context=context), worker), thread)


def decide(runner, result, approve, **how):
    return runner.decide(result["approvals"][0]["id"], Caller(name="lead"), approve, **how)


def cli(*args):
    return CliRunner().invoke(app, ["scorecard", *map(str, args)])


def card(*args):
    return json.loads(cli(*args, "--json").stdout)


def shadow(result):
    ledger = open_ledger()
    found = [{"rule": "reviewer", "level": "deny", "message": "Name the due date."}]
    body = {"decision": "revise", "findings": found, "shadow": True}
    ledger.entries.add(result["run"], "verdict", "review", body, ledger.handoffs.progress(result["run"])[0].id)


def test_a_completed_task_bears_the_cost_of_retries_failures_and_review(team):
    runner = team({"review": {"rubric": "Is it clear?"}})
    results = [ask(runner, f"Be {how}") for how in ("good", "slow", "rude", "not_mine", "failed", "needs_input")]
    ask(runner, "Be rude", who=TRIAL + "1")
    [row] = card()["rows"]
    spent = [cost for result in results for cost in result["costs"] if cost["agent"] in ("writer", "reviewer")]
    assert {cost["agent"] for cost in spent} == {"writer", "reviewer"}
    assert row["usd_per_completed"] == pytest.approx(sum(cost["usd"] for cost in spent) / 2)
    assert (row["model"], row["tasks"], row["completed"], row["findings"]) == ("gpt-5-mini", 6, 2, {"polite": 2})
    assert row["first_try"] == {"count": 1, "of": 4, "rate": 0.25}
    assert (row["declined"]["count"], row["asked"]["count"]) == (2, 1)
    assert card()["flags"] == card()["recurring"] == []


def test_one_unpriced_retry_makes_the_cost_unknown(team, script):
    models = {"cheap": {"model": "gpt-5-mini"}, "strong": {"model": "home-made"}}
    runner = team(models={role: model | {"base_url": script.url} for role, model in models.items()})
    ask(runner, "Be good")
    assert card()["total"]["usd_per_completed"] > 0
    ask(runner, "Be slow")
    assert card()["total"]["usd_per_completed"] is None
    assert "unknown" in cli().stdout


def test_a_worker_that_keeps_failing_is_flagged_until_its_prompt_is_repaired(team):
    runner = team({"instructions": "It is {now}."})
    for _ in range(5):
        assert card()["flags"] == []
        last = ask(runner, "Be slow")
    [group] = card()["recurring"]
    assert (group["rule"], group["run"]) == ("polite", last["run"])
    assert group["messages"] == [{"message": "Say please.", "tasks": 5, "gist": ANY}]
    assert "writer keeps failing: 5 of its last 5" in cli().stdout
    assert "workers.writer.instructions" in cli().stdout
    ask(team({"instructions": "Be polite."}), "Be good")
    assert ([row["first_try"]["rate"] for row in card()["rows"]], card()["flags"]) == ([0, 1], [])
    assert [(row["worker"], row["model"], row["tasks"]) for row in card("--by", "model")["rows"]] == [
        ("", "gpt-5-mini", 6)
    ]


def test_the_flag_needs_evidence():
    least = {of: next((bad for bad in range(of + 1) if keeps_failing(bad, of)), None) for of in (2, 4, 5, 10, 20)}
    assert least == {2: None, 4: None, 5: 5, 10: 7, 20: 11}


def test_people_overrule_by_releasing_what_review_faulted_or_refusing_what_it_did_not(team):
    runner = team(escalate={"caps": True}, limits={"tries": 1})
    for approve in (True, True, True, False):
        decide(runner, ask(runner, "Be rude"), approve)
    for approve, how in ((True, {}), (True, {}), (False, {}), (True, {"args": {"amount": 5}})):
        decide(runner, ask(runner, "Refund 25 on order 7", "billing"), approve, **how)
    ask(runner, "Refund 25 on order 7", "billing")
    refunds, texts = card()["rows"]
    assert (texts["overruled"]["rate"], texts["first_try"]["rate"]) == (0.75, 0)
    assert (refunds["overruled"], refunds["tasks"]) == ({"count": 2, "of": 4, "rate": 0.5}, 4)
    assert card()["recurring"][0]["repair"].startswith("The check `polite`: people let through 3 of the 4")


def test_a_run_that_a_person_stops_is_not_held_against_the_worker(team):
    runner = team()
    runner.stop(ask(runner, "Refund 25 on order 7", "billing")["run"], Caller(name="lead"))
    assert card()["rows"] == []


def test_a_shadow_verdict_is_a_suggestion_and_no_failure(team):
    shadow(ask(team(), "Be good"))
    total = card()["total"]
    assert (total["first_try"]["rate"], total["findings"], total["would_have_blocked"]) == (1, {}, 1)
    assert "Name the due date." in cli().stdout.partition("would have blocked")[2]


def test_a_digest_sets_a_period_beside_the_one_before(team, shop, tmp_path):
    runner = team()
    for how, days in (("good", 0), ("slow", 1.5), ("good", 3)):
        moved = {"at": time.time() - days * 86_400, "run": ask(runner, f"Be {how}")["run"]}
        open_ledger().db.rows("UPDATE runs SET started = :at, stale = 1 WHERE id = :run", **moved)
    assert "100% of 1 (0% of 1)" in cli("--digest", "day").stdout
    week = card("--digest", "week", "--team", shop.folder)
    assert (week["total"]["tasks"], week["before"]["rows"], card("--since", "2d")["total"]["tasks"]) == (3, [], 2)
    (tmp_path / "other.yaml").touch()
    assert "No finished tasks match" in cli("--team", tmp_path / "other.yaml").stdout


@pytest.mark.parametrize("args", ["--since soon", "--digest day --since 1d", "--export x --by model", "--by colour"])
def test_options_that_cannot_be_used_are_refused(args):
    assert cli(*args.split()).exit_code == 2


def test_exported_tasks_run_as_a_trial(team, shop):
    path, runner = shop.folder / "tasks.jsonl", team()
    assert ("nothing to export" in cli("--export", path).stderr, path.exists()) == (True, False)
    for thread, request in (("a", "What is due on order 1042?"), ("b", "What is due on order 1042?"), ("b", "And?")):
        ask(runner, request, thread=thread, user="ann")
    ask(runner, "Be rude")
    shadow(ask(runner, "Be good"))
    decide(runner, ask(runner, "Refund 25 on order 7", "billing"), True)
    assert "unverified" in cli("--export", path).stdout
    due, refund = map(json.loads, path.read_text().splitlines())
    assert (due["expect"], due["worker"], due["context"]) == (["178"], "writer", {"user": "ann"})
    assert "File exists" in cli("--export", path).stderr

    other = refund | {
        "id": "b",
        "request": "Refund 26 on order 7",
        "expect": [{"cel": refund["expect"][0]["cel"].replace("25", "26")}],
    }
    path.write_text(path.read_text() + json.dumps(other))
    trial = shop.folder / "trial.yaml"
    trial.write_text("{team: ., tasks: tasks.jsonl, without: retries, keep_if: {metric: success, improves_by: 0.1}}")
    before = card()["total"]
    ran = CliRunner().invoke(app, ["trial", str(trial), "--json"])
    assert ran.exit_code == 0, ran.stderr
    scores = open_ledger().db.rows("SELECT body FROM entries WHERE kind = 'trial' AND body LIKE '%\"arm\":%'")
    assert [json.loads(row.body).get("success", False) for row in scores] == [True] * 4 + [False] * 2
    assert card()["total"] == before


@pytest.mark.parametrize(
    ("answer", "expect"),
    [
        ("1. Order 1042 costs $1,250.50 [orders.csv#3].\n2. It ships as ZX-9001.", ["1,250.50", "ZX-9001"]),
        ("Write to help@example.com.", ["help@example.com"]),
        ("Order 1042 is one of ours. THANKS", None),
    ],
)
def test_a_task_expects_the_new_figures_and_identifiers_of_an_answer(answer, expect):
    found = tasks([Past("r", "About order 1042", "", {}, answer, ())])
    assert [task["expect"] for task in found] == ([expect] if expect else [])


def test_a_few_queries_read_only_the_runs_of_the_period(team, monkeypatch):
    runner, db, plans = team(), open_ledger().db, []
    for _ in range(3):
        ask(runner, "Be slow")
    rows = db.rows

    def explained(sql, **values):
        plans.append([step.detail for step in rows(f"EXPLAIN QUERY PLAN {sql}", **values)])
        return rows(sql, **values)

    monkeypatch.setattr(db, "rows", explained)
    assert len(performance.first_turns(db, performance.Period(1))) == 3
    assert len(plans) == 5
    assert [plan for plan in plans if "runs_by_time" not in plan[0] or "SCAN" in str(plan)] == []


def test_the_console_shows_it_to_approvers_but_quotes_no_draft_to_its_requester(team):
    runner = team()
    for _ in range(3):
        ask(runner, "Be slow")
    client, keys = TestClient(build(runner.services), "http://127.0.0.1"), runner.services.ledger.keys

    def get(name, role, query="days=7"):
        return client.get(f"/console/api/scorecard?{query}", headers={"X-Api-Key": keys.add(name, role)})

    assert (get("bo", "user").status_code, get("cy", "admin", "days=0").status_code) == (403, 400)
    assert get("lead", "approver").json()["rows"] == card()["rows"]
    assert get("boss", "admin").json()["recurring"] == card()["recurring"]
    assert [(one["tasks"], one["messages"]) for one in get("ann", "approver").json()["recurring"]] == [(3, [])]


@pytest.mark.parametrize(("mode", "passed", "blocked"), [("shadow", 1, 1), ("async", 0, 0)])
def test_a_verdict_after_release_counts_only_if_it_applies(team, mode, passed, blocked):
    ask(team({"review": {"mode": mode}}), "Be rude")
    total = card()["total"]
    assert (total["first_try"]["rate"], total["would_have_blocked"]) == (passed, blocked)


def test_a_check_that_calls_on_a_person_gives_its_own_advice(shop, script):
    billing = {"does": "Refunds", "tools": [{"python": "shop:refund"}], "checks": ["asked"]}
    file = shop.team(script.url, workers={"billing": billing}, rules=[{"name": "routine", "then": "allow"}])
    runner = api.Runner(Services.open(file))
    for _ in range(3):
        decide(runner, ask(runner, "Where is order 7?", "billing"), False)
    assert "propose only what the user asked for" in " ".join(cli().stdout.split())
