"""Finding runs, their labels, the scorecard's links and the costs, through the console's JSON on scripted models."""

import json
import time

import pytest
from starlette.testclient import TestClient
from typer.testing import CliRunner

from signoff.cli import app
from signoff.domain.records import TRIAL, Caller, Ending
from signoff.graphs import api
from signoff.ledger import erasure, spending, summaries
from signoff.ledger.calls import Usage
from signoff.ledger.verify import verify
from signoff.runs import history, interventions
from signoff.runs.services import Services
from signoff.server.app import build
from signoff.server.console import runs as listing
from signoff.team.schema import Limits
from signoff.testing import Response, Script, call

LEAD = Caller(name="lead")
POLITE = {"name": "polite", "cel": "answer.contains('please')", "message": "Say please."}
JAMS = """
def unhold(order):
    if not (tried := LOG.with_name("tried")).exists():
        tried.touch()
        raise OSError("jammed")
"""


def writer(request):
    if "Be down" in request.text:
        return Response(400, {"error": {"message": "no such deployment"}})
    for status in ("not_mine", "needs_input"):
        if f"Be {status}" in request.text:
            return call("report", status=status, answer="Which one, please?")
    rude = "Be rude" in request.text or ("Be slow" in request.text and "Say please." not in request.text)
    return "Pay." if rude else "Pay the invoice, please."


def billing(request):
    if request.body["messages"][-1]["role"] == "tool":
        return "That is settled."
    return call("hold", order="7") if "Hold" in request.text else call("refund", order="7", amount=25)


class Desk:
    def __init__(self, file):
        self.runner = api.Runner(services := Services.open(file))
        self.ledger, self.team = services.ledger, str(services.team.path)
        self.client = TestClient(build(services), "http://127.0.0.1")
        self.key = self.ledger.keys.add("boss", "admin")

    def ask(self, request, worker="writer", user="ann", thread=None):
        return self.runner.run(request, api.Order(Caller(name=user, context={"user": user}), worker), thread)

    def record(self, request, user="ann", team=None):
        """A run with no work in it."""
        whose = self.team if team is None else team
        run = self.ledger.runs.start(request, Caller(name=user), request, whose, Limits(), "")
        self.ledger.runs.release(run.id, Ending(status="done", reason=""), told=True)
        return run

    def send(self, path, key=None, **query):
        return self.client.get(f"/console/api/{path}", params=query, headers={"X-Api-Key": key or self.key})

    def get(self, path, **query):
        return self.send(path, **query).raise_for_status().json()

    def found(self, **query):
        return [run["request"] for run in self.get("runs", **query)["runs"]]

    def label(self, run):
        [listed] = self.get("runs", q=run)["runs"]
        assert self.get(f"runs/{run}")["label"] == listed["status"]
        assert run in [one["run"] for one in self.get("runs", status=listed["status"])["runs"]]
        return listed["status"]

    def titles(self, run):
        return "\n".join(event["title"] + str(event["details"]) for event in self.get(f"runs/{run}")["events"])


@pytest.fixture
def opened(shop):
    def desk(**sections):
        tools = [{"python": "shop:refund"}, {"python": "shop:hold", "effect": "reversible", "undo": "shop:unhold"}]
        workers = {"writer": {"does": "Writes", "checks": [POLITE]}, "billing": {"does": "Refunds", "tools": tools}}
        return Desk(shop.team(script.url, workers=workers, **sections))

    with Script(
        writer=writer, billing=billing, router={"steps": []}, reviewer={"verdict": "pass", "confidence": 1}
    ) as script:
        yield desk


def test_text_is_found_in_any_script_and_case_and_no_sign_is_a_wildcard(database, opened, monkeypatch):
    desk = opened()
    texts = ["100% off!", "1000 off", "a_b \\", "axb", "ВОЗВРАТ Straße", "İADE ΟΔΌΣ", "退款 ＡＢＣ"]  # noqa: RUF001
    for text in texts:
        desk.record(text, "Zoë" if text == "axb" else "ann")
    (
        desk.record("axb on trial", TRIAL + "1"),
        desk.record("axb elsewhere", team="other"),
        desk.record("axb live", team=""),
    )
    asked = ["0%", "1000 OFF", "a_B", "AXB", "strasse возврат", "iade οδόσ", "退款 abc"]
    assert [desk.found(q=text) for text in asked] == [[text] for text in texts]
    assert [desk.found(q=text) for text in ("!", "\\", "' OR 1 --", "\0")] == [[texts[0]], [texts[2]], [], []]
    assert (desk.found(customer="ZOË"), desk.found(customer="zo"), desk.found(q="zoë")) == (["axb"], [], ["axb"])
    starts = [run["started"] for run in reversed(desk.get("runs")["runs"])]
    assert desk.found(since=starts[2], until=starts[4]) == texts[3:1:-1]
    monkeypatch.setattr(listing, "PAGE", 4)
    assert desk.found() + desk.found(page=1) == texts[::-1]
    assert [desk.get("runs", page=page)["more"] for page in (0, 1)] == [True, False]
    bad = ({"since": "nan"}, {"status": "fine"}, {"figure": "1=1"}, {"page": -1}, {"said": "x"})
    assert {desk.send("runs", **query).status_code for query in bad} == {400}
    user = desk.ledger.keys.add("ann", "user")
    assert {desk.send(path, user).status_code for path in ("runs", "pulse", "costs", "scorecard")} == {403}


def test_a_thread_shows_its_own_runs_with_the_history_that_was_brought_in(opened):
    desk = opened()
    for user in ("ann", "bo"):
        history.bring_in(desk.ledger, "t", Caller(name=user, context={"user": user}), [history.Turn(f"{user}'s", "Hi")])
    run = desk.ask("Be good", thread="t")["run"]
    thread = desk.get("runs", thread=desk.get(f"runs/{run}")["thread_key"])["runs"]
    assert [(one["request"], one["status"]) for one in thread] == [("Be good", "done"), ("ann's", "history")]
    assert (desk.found(thread="t"), desk.found(), desk.found(q="INVOICE")) == (["Be good", "ann's"], *[["Be good"]] * 2)


def test_each_figure_of_the_scorecard_opens_the_runs_that_it_counts(database, opened):
    desk = opened()
    for how in ("good", "slow", "slow again", "rude", "not_mine", "needs_input", "down"):
        desk.ask(f"Be {how}")
    desk.runner.decide(desk.ask("Refund 25 on order 7", "billing")["approvals"][0]["id"], LEAD, False)
    desk.ask("Refund 25 on order 7 soon", "billing")
    card = desk.get("scorecard", days=7)
    period = {name: card["total"][name] for name in ("since", "until")}
    for row in (*card["rows"], card["total"]):
        counts = {name: row[name] for name in ("tasks", "completed")}
        counts |= {name: row[name]["count"] for name in ("declined", "asked", "overruled")}
        counts |= {"passed": row["first_try"]["count"], "tried": row["first_try"]["of"]}
        counts |= {"decided": row["overruled"]["of"], "missed": counts["tried"] - counts["passed"]}
        who = {name: row[name] for name in ("worker", "model", "prompt")}
        assert {figure: len(desk.found(figure=figure, **who, **period)) for figure in counts} == counts
    faulted, [group] = ["Be rude", "Be slow again", "Be slow"], card["recurring"]
    assert desk.found(figure="missed", worker="writer") == desk.found(finding="polite", customer="ann") == faulted
    assert desk.found(figure="tasks", finding="polite", said=group["messages"][0]["gist"]) == faulted
    assert (len(desk.found(worker="billing")), desk.get("runs")["findings"]) == (2, ["polite"])
    assert "Be down" not in desk.found(figure="tasks"), "an outage is not the worker's failure"
    assert verify(desk.ledger.db).problems == []


def test_a_run_is_labelled_by_how_it_stands_now(opened, shop):
    with (shop.folder / "shop.py").open("a") as module:
        module.write(JAMS)
    desk = opened()
    run = desk.ask("Hold order 7", "billing", thread="t")["run"]
    assert desk.label(run) == "done"
    assert "UNDO FAILED" in desk.runner.stop(run, LEAD, undo=True)["notices"][0]
    assert (desk.label(run), "UNDO FAILED" in desk.titles(run)) == ("undo_failed", True)
    assert desk.runner.stop(run, LEAD, undo=True)["notices"] == ['Undone: hold(order="7")']
    assert (desk.label(run), "FAILED" in desk.titles(run)) == ("rolled_back", False)
    assert desk.get("costs", since=0, step=900, periods=1, days=1)["alerts"] == []

    [thread] = erasure.named(desk.ledger.db, "t", {"user": "ann"})
    erasure.erase(desk.ledger, thread, "lead")
    assert [desk.ledger.db.rows(f"SELECT * FROM {table}") for table in summaries.TABLES] == [[]] * 3
    assert (desk.label(run), desk.found(q="hold")) == ("erased", [])

    paid = desk.runner.decide(desk.ask("Refund 25 on order 7", "billing")["approvals"][0]["id"], LEAD, True)["run"]
    desk.runner.stop(paid, LEAD, undo=True)
    assert (desk.label(paid), "Resumed by lead" in desk.titles(paid)) == ("not_undone", True)

    run = desk.ask("Refund 25 on order 7", "billing", "bo")["run"]
    hold = interventions.hold(desk.ledger, run, "lead")
    assert desk.label(run) == "paused"
    desk.runner.decide(hold.id, LEAD, False)
    assert (desk.label(run), "Resumed" in desk.titles(run)) == ("stopped", False)
    assert desk.get("scorecard", days=1)["total"]["first_try"] == {"count": 1, "of": 1, "rate": 1}


def test_neither_a_judge_that_is_down_nor_a_wait_that_is_given_up_is_the_workers_failure(shop):
    (shop.folder / "returns.md").write_text("Returns are free. You can return a lamp within 30 days.")
    checks = [{"check": "grounded", "judge": "always"}]
    workers = {"desk": {"does": "Knows the policy", "tools": [{"workspace": "."}], "checks": checks}}
    replies = [call("read_file", path="returns.md"), "Returns are free."] * 2
    with Script(desk=replies, reviewer=Response(400, {"error": {"message": "no such deployment"}})) as script:
        desk = Desk(shop.team(script.url, workers=workers))
        released, withdrawn = (desk.ask("Are returns free?", "desk")["approvals"][0]["id"] for _ in range(2))
        desk.runner.decide(released, LEAD, True)
        desk.runner.decide(withdrawn, Caller(name="ann", context={"user": "ann"}, approver=False, keyed=True), False)
    total = desk.get("scorecard", days=1)["total"]
    assert (total["first_try"], total["findings"]) == ({"count": 1, "of": 1, "rate": 1}, {})


def test_all_three_give_the_same_costs_for_a_period_and_keep_what_is_priced(database, opened, monkeypatch):
    desk, now = opened(), time.time()
    week = now - 7 * 86_400
    for team, at, model, usd in [
        (desk.team, week - 30, "a", 1),
        (desk.team, week + 120, "a", 2),
        (desk.team, now - 86_400, "a", None),
        (desk.team, now - 86_400, "b", 4),
        ("other", now - 86_400, "a", 8),
        (desk.team, now - 1, "a", 16),
    ]:
        with monkeypatch.context() as patched:
            patched.setattr(time, "time", lambda at=at: at)
            run = desk.ledger.runs.start("t", LEAD, "Go", team, Limits(usd=100), "")
            desk.ledger.calls.reserve(run, "writer", "", model, Usage(10, usd=usd))
            desk.ledger.runs.release(run.id, Ending(status="done", reason=""), told=True)

    def command(*more):
        return CliRunner().invoke(app, ["costs", "--since", "7d", "--team", desk.team, *more]).stdout

    unsummed = json.loads(command("--json"))
    bars = desk.get("costs", since=int(week) // 900 * 900, step=86_400, periods=8, days=7)["spent"]
    assert json.loads(command("--json")) == unsummed
    [agent], spent = unsummed["agents"], desk.get("scorecard", days=7)["total"]["spent"]
    assert sum(bar["usd"] for bar in bars) == spent["usd"] == agent["priced_usd"] == 22
    assert [(row["usd"], row["priced_usd"], row["unpriced"]) for row in unsummed["costs"]] == [(None, 18, 1), (4, 4, 0)]
    assert all(text in " ".join(command().split()) for text in ("at least ~$18", "all models", "at least ~$22"))

    db = desk.ledger.db
    assert spending.contradicted(db) == []
    for forgery, told in (("spending SET usd = 0", "`spending`"), ("listing SET words = ''", "`listing`")):
        with db.atomic("test"):
            db.rows(f"UPDATE {forgery}")
        assert told in str(verify(db).problems[0])
