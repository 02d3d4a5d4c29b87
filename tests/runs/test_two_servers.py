"""Write scopes, resumed work and what the router has learned, between two processes. Models are scripted."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from test_classifier import ROWS, team_of, write
from test_ledger import start, winners

from signoff.domain.contracts import Routing, Step, new_id
from signoff.domain.home import home
from signoff.domain.records import TRIAL, Caller
from signoff.graphs import api
from signoff.nodes import router
from signoff.routing import classifier, handouts, planner
from signoff.routing.classifier import store
from signoff.runs.node import NodeRuntime
from signoff.runs.services import Services
from signoff.team import loader
from signoff.testing import Script, call

ANN, BOSS = Caller(name="ann"), Caller(name="boss")
REFUND, HOLD = {"python": "shop:refund"}, {"python": "shop:hold", "effect": "reversible", "undo": "shop:unhold"}
WORKERS = {
    "billing": {"does": "Refunds", "tools": [REFUND], "writes": "orders/**"},
    "stock": {"does": "Holds orders", "tools": [HOLD], "writes": "orders/held"},
    "notes": {"does": "Keeps notes", "writes": "notes"},
    "tooled": {"does": "Holds orders too", "tools": [HOLD]},
}


def billing(request):
    return "I have refunded 25." if "Refunded 25" in request.text else call("refund", order="1042", amount=25)


@pytest.fixture
def servers(shop, ledgers):
    with Script(billing=billing, stock="Nothing to do.", notes="Nothing to note.") as script:

        def servers(**sections):
            team = loader.load(shop.team(script.url, workers=WORKERS, **sections))
            return [api.Runner(Services.of(team, ledger)) for ledger in ledgers]

        servers.script = script
        yield servers


def ask(server, worker, thread=None, watch=None):
    return server.run("See to order 1042, 25 dollars", api.order_for(worker, None), thread, watch)


def begin(server, worker, caller=ANN, team=""):
    """A run whose handoff has begun, with no process behind it. None if the scope is taken."""
    services, ledger = server.services, server.services.ledger
    run = ledger.runs.start(new_id(), caller, "Go", team or str(services.team.path), services.team.limits, "")
    routing = Routing(tier=0, why="test", steps=(Step(worker=worker, goal="Go"),))
    ledger.handoffs.hand_out(run.id, routing, handouts.build(NodeRuntime(services, run, caller, print), routing))
    return run if ledger.scopes.begin(run, ledger.handoffs.progress(run.id)[0], 2e10) else None


def test_of_many_who_claim_a_named_scope_at_once_one_gets_it(servers):
    both = servers()
    assert begin(both[0], "stock", Caller(name=f"{TRIAL}one")), "a trial holds none"
    assert len(winners(both, lambda one: begin(one, "stock"))) == 1
    assert not begin(both[1], "billing")
    assert begin(both[1], "notes") and begin(both[1], "billing", team="another team")
    assert len(winners(both, lambda one: begin(one, "tooled"))) == 12, "a tool's implied scope is for one run only"


def test_a_name_that_only_looks_like_a_trials_holds_its_scope(servers):
    one, other = servers()
    assert begin(one, "stock", Caller(name=f"{TRIAL.upper()}one")) and not begin(other, "stock")


def test_a_run_queues_until_the_holder_is_approved_and_done(shop, servers):
    (one, other), queued = servers(), threading.Event()
    [approval] = ask(one, "billing")["approvals"]
    with ThreadPoolExecutor(1) as pool:
        second = pool.submit(ask, other, "stock", watch=lambda said: "another request" in said["text"] and queued.set())
        assert queued.wait(30)
        assert one.decide(approval["id"], BOSS, True)["outcome"] == second.result()["outcome"] == "done"
    assert [request.agent for request in servers.script.requests if request.agent in WORKERS][-2:] == [
        "billing",
        "stock",
    ]
    assert len(shop.effects) == 1


@pytest.mark.parametrize("thread", ["same", "another"])
def test_a_holder_that_waits_for_a_person_does_not_hang_another_run(servers, monkeypatch, thread):
    monkeypatch.setattr(router, "PERSON_PATIENCE", 0.2 if thread == "another" else 1e6)
    one, other = servers()
    holder, result = ask(one, "billing", "same"), ask(other, "stock", thread)
    assert result["outcome"] == "stopped"
    assert f"orders/held, which run {holder['run']} holds while it waits for a person" in result["reason"]


def test_a_holder_at_work_is_waited_for_no_longer_than_the_limit(servers):
    one, other = servers(limits={"seconds": 0.3})
    begin(one, "billing")
    result = ask(other, "stock")
    assert result["outcome"] == "stopped" and "`limits.seconds`" in result["reason"]


def test_a_dead_holder_lets_go_with_its_lease(servers, ledgers):
    one, other = servers()
    dead = begin(one, "billing")

    def lapse(said):
        if "another request" in said["text"]:
            with ledgers[0].atomic(dead.id):
                ledgers[0].db.rows("UPDATE runs SET lease = 0 WHERE id = :id", id=dead.id)

    assert ask(other, "stock", watch=lapse)["outcome"] == "done"
    assert ledgers[0].runs.get(dead.id).status == "failed"


def test_runs_that_want_two_scopes_in_either_order_all_end_and_never_overlap(shop, ledgers):
    locks = {"stock": threading.Lock(), "notes": threading.Lock()}

    def alone(request):
        assert locks[request.agent].acquire(blocking=False)
        threading.Event().wait(0.05)
        locks[request.agent].release()
        return "Nothing to do."

    orders = {"up": ("stock", "notes"), "down": ("notes", "stock")}
    flows = {name: {"steps": [{"worker": worker} for worker in order]} for name, order in orders.items()}
    flows["both"] = {"steps": [{"worker": "stock"}, {"worker": "notes", "after": []}]}
    with Script(stock=alone, notes=alone) as script, ThreadPoolExecutor(6) as pool:
        team = loader.load(shop.team(script.url, workers=WORKERS, flows=flows))
        both = [api.Runner(Services.of(team, ledger)) for ledger in ledgers]
        results = list(pool.map(ask, both * 3, [*flows] * 2))
    assert [result["outcome"] for result in results] == ["done"] * 6
    assert len(script.requests) == 12


def test_a_run_that_two_processes_plan_at_once_is_handed_out_once(servers, monkeypatch):
    (one, other), plan = servers(), planner.plan
    run = one.services.ledger.runs.start("t", ANN, "Go", "team", one.services.team.limits, "notes")

    def overtaken(node, count):
        routing = plan(node, count)
        monkeypatch.setattr(router, "planner", planner)
        router.router(NodeRuntime(other.services, run, ANN, print))
        return routing

    monkeypatch.setattr(router, "planner", SimpleNamespace(plan=overtaken))
    router.router(NodeRuntime(one.services, run, ANN, print))
    assert len(one.services.ledger.handoffs.progress(run.id)) == 1


def test_an_alert_from_many_at_once_is_recorded_once(ledgers):
    run = start(ledgers[0])
    winners(ledgers, lambda one: one.entries.alert(run.id, "review", "Look."))
    assert len(ledgers[0].entries.of_run(run.id, "alert")) == 1


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_run_goes_on_at_a_machine_that_has_nothing_of_the_first_one_s_home(shop, servers, monkeypatch, tmp_path):
    one, other = servers()
    [approval] = ask(one, "billing")["approvals"]
    shutil.rmtree(home(), ignore_errors=True)
    monkeypatch.setenv("SIGNOFF_HOME", str(tmp_path / "another machine"))
    assert other.decide(approval["id"], BOSS, True)["answer"] == "I have refunded 25."


def test_what_one_process_learns_reaches_another_that_is_running(database, tmp_path, monkeypatch):
    team = team_of(tmp_path)

    def on(machine):
        if isinstance(database, str):
            monkeypatch.setenv("SIGNOFF_HOME", str(tmp_path / machine))
        return team

    assert classifier.load(on("server")) is None
    classifier.train(on("laptop"), [write(tmp_path / "a.csv", ROWS)])
    assert classifier.load(on("server")).read("Find me a hotel in Berlin").settled
    classifier.train(on("laptop"), [write(tmp_path / "a.csv", ROWS[:4])])
    assert not classifier.load(on("server")).read("Find me a hotel in Berlin").settled
    classifier.train(on("laptop"), reset=True)
    assert classifier.load(on("server")) is None


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_what_was_learned_beside_sqlite_is_carried_to_postgres(database, ledgers, tmp_path, monkeypatch):
    team = team_of(tmp_path)
    with monkeypatch.context() as before:
        before.delenv("SIGNOFF_DATABASE_URL")
        learned = classifier.train(team, [write(tmp_path / "a.csv", ROWS)])
    assert not store.read(store.learned_file(team.path)).examples
    assert store.carry(ledgers[0]) == 1
    assert store.read(store.learned_file(team.path)) == learned
