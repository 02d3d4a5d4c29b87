"""The whole product on a real PostgreSQL, with scripted models."""

import json
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from test_ledger import start, winners
from typer.testing import CliRunner

import signoff
from signoff.cli import app
from signoff.domain.errors import SignoffError
from signoff.domain.records import Progress
from signoff.ledger import Ledger, erasure
from signoff.ledger.verify import verify
from signoff.testing import Script, call

pytestmark = pytest.mark.parametrize("database", ["postgres"], indirect=True)


def data(*words):
    ran = CliRunner().invoke(app, [*map(str, words), "--json"], catch_exceptions=False)
    assert ran.exit_code == 0, ran.output
    return json.loads(ran.stdout)


def billing(request):
    return "I have refunded 25." if "Refunded 25" in request.text else call("refund", order="1042", amount=25)


def test_a_run_waits_through_a_restart_of_the_database_and_every_report_reads_it(shop, database, postgres):
    with Script(billing=billing) as script:
        team = shop.team(script.url)
        waiting = signoff.run("Refund 100% of order 1042: it's 25", team, worker="billing", idempotency_key="k")
        postgres.stop()
        postgres.start()
        [approval] = data("approvals", "list")
        assert data("approvals", "approve", approval["id"])["answer"] == "I have refunded 25."
    assert len(shop.effects) == 1
    assert data("costs")["total"]["calls"] == 2
    assert data("audit", "--verify")["problems"] == []
    assert waiting["run"] in str(data("audit")) and "Refunded 25" in str(data("audit", waiting["run"]))
    assert "billing" in str(data("scorecard"))


def test_many_runs_at_once_keep_the_root_chain_whole(shop, database):
    with Script(writer="Hello.") as script, ThreadPoolExecutor(12) as pool:
        runner = signoff.build_graph(shop.team(script.url, workers={"writer": {"does": "Writes"}}))
        states = pool.map(lambda _: runner.invoke({"messages": [("user", "Write")]}), range(24))
        assert {state["messages"][-1].text for state in states} == {"Hello."}
    verified = data("audit", "--verify")
    assert (verified["seals"], verified["problems"]) == (24, [])


def test_servers_that_start_together_migrate_once(database):
    with ThreadPoolExecutor(2) as pool:
        assert [ledger.runs.expired() for ledger in pool.map(Ledger, [database] * 2)] == [{}, {}]


def test_the_statements_that_no_other_test_brings_here_fit_the_schema(ledgers):
    ledger, run = ledgers[0], start(ledgers[0])
    assert ledger.entries.get(run.entry, run.thread).kind == "request"
    ledger.handoffs.feed(Progress("none", "writer", 0, (), (), "ready", 0, "", 0, run.id), ["other"])
    assert ledger.runs.unannounced("team", 0) == ledger.turns.moved_since(run.thread, 0) == []
    assert not ledger.turns.done_elsewhere("owner", run.thread, "digest", 0)
    assert [ledger.rule_sets.publish("shop", [], "ann", "rules.yaml").version for _ in range(2)] == [1, 2]
    key = ledger.keys.add("ann", "user")
    ledger.keys.revoke("ann")
    assert ledger.keys.find(key) is None
    for fails, told in (
        (lambda: ledger.rule_sets.in_force("bank"), "which has: shop"),
        (lambda: erasure.named(ledger.db, "thread", {}), "another context"),
        (lambda: verify(ledger.db, "none"), "There is no run"),
    ):
        with pytest.raises(SignoffError, match=told):
            fails()


def test_the_ledger_does_not_depend_on_the_servers_defaults(database):
    defaults = ("extra_float_digits = 0", "default_transaction_isolation = serializable", "synchronous_commit = off")
    with psycopg.connect(database, autocommit=True) as admin:
        for default in defaults:
            admin.execute(f"ALTER DATABASE {admin.info.dbname} SET {default}")
    run = start(ledger := Ledger(f"{database}?options=-c%20work_mem=7MB"))
    assert len(winners([ledger] * 2, lambda one: one.entries.add(run.id, "pin", "intake", {"text": "Hi"}))) == 12
    assert verify(ledger.db).problems == []
    with ledger.atomic("test", durable=True):
        assert [ledger.db.row(f"SHOW {name}")[0] for name in ("synchronous_commit", "work_mem")] == ["on", "7MB"]
    ledger.db.close()


def test_a_database_that_is_not_in_utf8_is_refused_with_the_fix(database):
    with psycopg.connect(database, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {admin.info.dbname}_ascii ENCODING SQL_ASCII TEMPLATE template0")
    with pytest.raises(SignoffError, match="createdb --encoding UTF8"):
        Ledger(f"{database}_ascii")


def test_a_wrong_address_is_named_without_its_password(database):
    with pytest.raises(SignoffError, match="SIGNOFF_DATABASE_URL") as raised:
        Ledger(f"{database}_missing")
    assert psycopg.conninfo.conninfo_to_dict(database)["password"] not in str(raised.value)
