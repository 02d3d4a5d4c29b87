"""`signoff ledger`, on both databases, after runs of the real graph on scripted models."""

import json
import time

import pytest
from starlette.testclient import TestClient
from typer.testing import CliRunner

from signoff.cli import app
from signoff.domain.home import home
from signoff.domain.records import Caller, Ending
from signoff.graphs import api
from signoff.ledger import Ledger, erasure, move, open_ledger, performance
from signoff.ledger.calls import Usage
from signoff.ledger.learned import lessons
from signoff.ledger.verify import verify
from signoff.routing.classifier import store
from signoff.runs.services import Services
from signoff.server.app import build
from signoff.team.schema import Limits
from signoff.testing import Script, call

SECRET = "zanzibar"


def billing(request):
    last = request.body["messages"][-1]
    if last["role"] == "tool":
        return f"I was told: {last['content']}"
    return call("hold", order=SECRET) if "Hold" in last["content"] else call("refund", order=SECRET, amount=25)


@pytest.fixture
def script():
    with Script(billing=billing, writer="Noted.", reviewer={"verdict": "pass", "confidence": 1}) as script:
        yield script


@pytest.fixture
def runner(database, shop, script):
    return api.Runner(Services.open(shop.team(script.url, routes=[{"match": "Write", "to": "writer"}])))


def ask(runner, request, worker="billing", thread="t", user="ann", key="", **context):
    return runner.run(request, api.order_for(worker, {"user": user, **context}, key), thread)


def refunded(runner, **how):
    waiting = ask(runner, f"Refund order {SECRET}. Always call me {SECRET}.", address=SECRET, **how)
    done = runner.decide(waiting["approvals"][0]["id"], Caller(name="lead"), True, note=SECRET)
    assert SECRET in done["answer"]
    return done["run"]


def small_run(thread="t", end=True):
    ledger = open_ledger()
    run = ledger.runs.start(thread, Caller(name="ann"), SECRET, "team.yaml", Limits(), "")
    reserved = ledger.calls.reserve(run, "writer", "", "m", Usage(100, 0, 50, 0.3))
    if end:
        ledger.calls.settle(reserved, Usage(10, 2, 5, 0.1))
        ledger.runs.release(run.id, Ending(status="done", reason="answered", answer=SECRET), told=True)
    return run.id


def cli(*args, **how):
    return CliRunner().invoke(app, list(args), catch_exceptions=False, **how)


def data(*args):
    return json.loads(cli(*args, "--json").stdout)


def erase(*args):
    return data("ledger", "erase", *args, "--yes")


def sql(statement):
    with open_ledger().atomic("test"):
        return open_ledger().db.rows(statement)


def dump(db=None):
    db = db or open_ledger().db
    return {
        table.name: sorted(map(tuple, db.rows(f"SELECT * FROM {table.name}")), key=repr) for table in move.tables(db)
    }


def problems():
    return [str(problem) for problem in verify(open_ledger().db).problems]


def test_erasing_a_user_leaves_their_costs_and_nothing_that_they_said(runner, database):
    refunded(runner, key="once")
    ask(runner, f"Hold {SECRET}", thread="other")
    ask(runner, "Write to Bob's aunt", "writer", user="bob")
    costs, head = data("costs"), data("audit", "--verify")["head"]
    assert SECRET in repr(dump()) and dump()["repeats"]

    erased = erase("--user", "ann")
    assert (sorted(erased["threads"]), erased["runs"]) == (["other", "t"], 2)
    assert SECRET not in repr(dump()) and "Bob's aunt" in str(sql("SELECT request FROM runs"))
    assert not dump()["repeats"]
    assert not any(SECRET.encode() in file.read_bytes() for file in home().rglob("*") if file.is_file())
    assert data("costs") == costs and data("costs", "--thread", "other")["costs"]
    found = data("audit", "--head", head)
    assert (found["intact"], found["erased"]) == (True, 2)
    assert erase("--user", "ann")["runs"] == 0


def test_every_report_works_afterwards_and_the_thread_starts_afresh(runner, script, shop):
    run = refunded(runner)
    held = ask(runner, f"Hold {SECRET}")["run"]
    erase("--thread", "t", "--context", "user=ann")

    [event] = data("audit", run, "--full")["events"]
    assert event["title"].startswith("Content erased by") and event["details"] == {"actions": "refund: done"}
    for command in (["audit"], ["audit", run], ["scorecard"], ["approvals", "list"], ["costs", "--run", run]):
        assert cli(*command).exit_code == 0
    client, db = TestClient(build(runner.services), "http://127.0.0.1"), open_ledger().db
    day = f"costs?since={int(time.time()) - 9000}&step=86400&periods=1"
    for path in ("runs", f"runs/{run}?full=true", "approvals", "scorecard?days=1", day):
        assert client.get(f"/console/api/{path}").status_code == 200
    assert performance.first_turns(db, performance.Period()) == lessons(db, str(runner.services.team.path), ()) == []
    runner.stop(held, Caller(name="lead"), undo=True)
    assert [effect["tool"] for effect in shop.effects] == ["refund", "hold"]  # with no arguments, no undo is tried

    script.requests.clear()
    assert ask(runner, "Write a note", "writer")["answer"] == "Noted."
    assert not any(SECRET in request.text or "erased" in request.text for request in script.requests)
    assert problems() == []


def test_a_chats_digests_go_with_its_thread(runner):
    client = TestClient(build(runner.services), "http://127.0.0.1")
    chat = {"model": "signoff", "messages": [{"role": "user", "content": f"Write to {SECRET}"}]}
    client.post("/v1/chat/completions", json=chat).raise_for_status()
    assert dump()["turns"]
    assert erase("--user", "anonymous")["runs"] == 1
    assert not dump()["turns"] and SECRET not in repr(dump())


def test_a_servers_claim_on_a_message_goes_with_its_thread(database):
    small_run()
    claim = open_ledger().repeats.claim
    assert [claim("digest", job, "t") for job in ("first", "first", "second")] == [True, True, False]
    erase("--thread", "t")
    assert not dump()["repeats"]


def test_a_waiting_run_stops_the_whole_erasure(runner):
    ask(runner, "Write a note", "writer", thread="ended")
    waiting, before = ask(runner, "Refund it"), dump()
    refused = cli("ledger", "erase", "--user", "ann", "--yes")
    assert refused.exit_code == 1 and f"signoff terminate {waiting['run']}" in refused.stderr
    assert dump() == before


def test_a_run_that_begins_while_the_person_is_asked_keeps_its_thread(database):
    small_run()
    [thread] = erasure.named(open_ledger().db, "t", {})
    small_run(end=False)
    assert not erasure.erase(open_ledger(), thread, "admin")
    assert cli("ledger", "erase", "--thread", "t", "--yes").exit_code == 1
    assert sql("SELECT id FROM entries WHERE body IS NULL") == []


def test_what_a_late_call_writes_verifies_and_can_be_erased_too(database):
    run, ledger = small_run(end=False), open_ledger()
    ledger.calls.abandon(run)
    ledger.runs.release(run, Ending(status="stopped", reason="terminated"), told=True)
    erase("--thread", "t")
    ledger.calls.settle(sql("SELECT id FROM calls")[0].id, Usage(1, 0, 1, 0.01), error=SECRET)
    assert problems() == []
    assert erase("--thread", "t")["runs"] == 1
    assert SECRET not in repr(dump()) and problems() == []


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ("UPDATE calls SET usd = 0", "`usd` in row"),
        ("UPDATE runs SET status = 'failed'", "`status` in its row"),
        ("DELETE FROM entries WHERE kind = 'erasure'", "was blanked"),
        ("UPDATE entries SET body = NULL, salt = NULL", "the erasure entry was blanked"),
        ("UPDATE entries SET body = '{}' WHERE seq = 1", "filled in again"),
        ("DELETE FROM seals WHERE id = 2", "its seal was removed"),
    ],
)
def test_an_erased_run_still_shows_a_change(change, told):
    small_run()
    erase("--thread", "t")
    sql(change)
    assert told in problems()[0]


def test_erasing_does_not_hide_an_earlier_change(database):
    small_run()
    sql("UPDATE calls SET usd = 0")
    assert erase("--thread", "t")["runs"] == 1
    assert "changed before it was erased" in problems()[0]


def test_prune_takes_whole_idle_threads_and_skips_open_ones(database, monkeypatch):
    now = time.time
    with monkeypatch.context() as past:
        past.setattr(time, "time", lambda: now() - 100 * 86_400)
        small_run("old"), small_run("revived")
        waits = small_run("waits", end=False)
        open_ledger().runs.release(waits, Ending(status="waiting", reason="paused"), told=True)
        open_ledger().turns.begin("owner", "", "never-ran", "", "digest")
    open_ledger().runs.renew(waits)
    small_run("revived")
    assert data("ledger", "prune", "--older-than", "90d", "--yes") == {
        "threads": ["old"],
        "runs": 1,
        "skipped": ["waits"],
    }
    assert not dump()["turns"] and problems() == []


def test_nothing_is_erased_without_consent(monkeypatch):
    small_run()
    assert "Add --yes" in cli("ledger", "erase", "--thread", "t", input="y\n").stderr
    monkeypatch.setattr("signoff.cli.ledger._at_a_terminal", lambda: True)
    assert cli("ledger", "erase", "--thread", "t", input="\n").exit_code == 1
    assert SECRET in repr(dump())
    assert cli("ledger", "erase", "--thread", "t", input="y\n").exit_code == 0
    assert SECRET not in repr(dump())


@pytest.mark.parametrize(
    ("args", "told"),
    [
        ("erase", "either --thread"),
        ("erase --user ann --context a=b", "goes with --thread"),
        ("erase --thread nope", "no thread 'nope'"),
        ("erase --thread t --context user=bob", "another context"),
        ("erase --user bob", "of the user 'bob'"),
        ("prune --older-than 90", "such as 36h"),
        ("move mysql://host/name", "must look like postgresql://"),
    ],
)
def test_a_mistake_is_named(args, told):
    small_run()
    refused = cli("ledger", *args.split())
    assert refused.exit_code and told in refused.stderr


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_a_moved_ledger_is_the_same_and_goes_on(runner, postgres, monkeypatch):
    monkeypatch.setattr(open_ledger().runs, "renew", lambda *_: None)  # this process's heartbeat would write too
    refunded(runner, thread="gone")
    erase("--user", "ann")
    waiting, source = ask(runner, "Refund it, 𝄞 100%", key="once"), open_ledger()
    source.keys.add("ann", "user")
    source.turns.begin("owner", "", "t", "", "digest")
    before, url = dump(), postgres.new_database()
    monkeypatch.setattr(move, "PAGE", 7)

    assert data("ledger", "move", url)["head"] == verify(source.db).head
    assert "holds a ledger already" in cli("ledger", "move", url).stderr
    monkeypatch.setenv("SIGNOFF_DATABASE_URL", url)
    assert dump() == dump(source.db) == before
    assert cli("approvals", "approve", waiting["approvals"][0]["id"]).exit_code == 0
    assert open_ledger().runs.get(waiting["run"]).status == "done"
    assert open_ledger().turns.begin("owner", "", "t", "", "digest").id == 2
    assert problems() == []


def test_what_the_router_has_learned_moves_too(postgres, monkeypatch, tmp_path):
    small_run()
    learned = store.Learned(runs=[("Refund it", "billing")])
    store.save(path := store.learned_file(tmp_path / "team.yaml"), learned)
    url = postgres.new_database()
    assert cli("ledger", "move", url).exit_code == 0
    monkeypatch.setenv("SIGNOFF_DATABASE_URL", url)
    assert store.read(path) == learned


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ("UPDATE runs SET status = 'running', lease = 1e12", "is running"),
        ("UPDATE calls SET usd = 0", "does not verify"),
        ("CREATE TABLE zoo AS SELECT 1 AS animal", "keeps none of it"),
    ],
)
def test_a_move_that_fails_leaves_nothing_behind(postgres, change, told):
    small_run()
    sql(change)
    assert told in cli("ledger", "move", url := postgres.new_database()).stderr
    assert not any(dump(Ledger(url).db).values())
