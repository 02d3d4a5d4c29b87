"""Health, metrics and logs, in this process, on scripted models."""

import json
import shutil
import socket
import subprocess
import time

import databases
import pytest
from prometheus_client.parser import text_string_to_metric_families
from starlette.testclient import TestClient

from signoff.domain.errors import SignoffError
from signoff.domain.records import Caller
from signoff.graphs import api
from signoff.ledger import spending
from signoff.runs.services import Services
from signoff.server import health
from signoff.server.app import build
from signoff.testing import Script, call


def billing(request):
    return "Settled." if request.body["messages"][-1]["role"] == "tool" else call("refund", order="zanzibar", amount=25)


@pytest.fixture
def served(shop):
    def serve():
        app = build(Services.open(shop.team(script.url)))
        return TestClient(app, "http://127.0.0.1"), app.state.runner

    with Script(billing=billing, reviewer={"verdict": "pass", "confidence": 1}) as script:
        yield serve


def refund(runner, approve):
    result = runner.run("Refund zanzibar", api.order_for("billing", {"user": "zanzibar"}))
    return runner.decide(result["approvals"][0]["id"], Caller(name="zanzibar's lead"), True) if approve else result


def until(client, status):
    for _ in range(200):
        if (answer := client.get("/readyz")).status_code == status:
            break
        time.sleep(0.05)
    return answer.json()


def test_health_needs_no_key(database, served):
    client, runner = served()
    runner.services.ledger.keys.add("boss", "admin")
    assert client.get("/healthz").status_code == 200
    assert client.get("/readyz").json() == {"ready": True, "ledger": True}


def test_without_its_database_a_server_is_alive_and_not_ready(served, monkeypatch):
    monkeypatch.setattr(health, "PATIENCE", 0.2)
    with databases.postgres() as server:
        monkeypatch.setenv("SIGNOFF_DATABASE_URL", server.new_database())
        client, _ = served()
        server.stop()
        try:
            assert client.get("/healthz").status_code == 200
            assert until(client, 503) == {"ready": False, "ledger": False}
        finally:
            server.start()
        assert until(client, 200)["ready"]


@pytest.mark.skipif(not shutil.which("redis-server"), reason="Redis is not installed")
def test_readiness_follows_redis(served, monkeypatch, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    monkeypatch.setenv("SIGNOFF_REDIS_URL", f"redis://127.0.0.1:{port}")
    client, _ = served()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as redis:
        try:
            assert until(client, 200) == {"ready": True, "ledger": True, "redis": True}
        finally:
            redis.kill()
    assert until(client, 503) == {"ready": False, "ledger": True, "redis": False}


def test_metrics_agree_with_the_ledger_and_are_for_admins(database, served):
    client, runner = served()
    ledger = runner.services.ledger
    refund(runner, True), refund(runner, False)
    lost = ledger.actions.get(refund(runner, False)["approvals"][0]["id"])
    for status in ("permitted", "begun", "unknown"):
        lost = ledger.actions.move(lost, status)
    keys = {role: {"X-Api-Key": ledger.keys.add(role, role)} for role in ("user", "approver", "admin")}
    answers = [client.get("/metrics", headers=key) for key in ({}, *keys.values())]
    assert [answer.status_code for answer in answers] == [401, 403, 403, 200]

    text = answers[-1].text
    families = text_string_to_metric_families(text)
    seen = {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}
    [cost] = [row for row in ledger.calls.costs() if row["agent"] == "billing"]
    assert (seen["signoff_runs_total", "done"], seen["signoff_runs_total", "failed"]) == (1, 0)
    assert seen["signoff_model_calls_total", "billing", "done"] == cost["calls"]
    assert seen["signoff_tokens_total", "billing", "input"] == cost["input_tokens"]
    assert seen["signoff_cost_usd_total", "billing"] == pytest.approx(cost["usd"])
    assert seen["signoff_verdicts_total", "pause"] >= 3
    assert (seen["signoff_approvals_waiting",], seen["signoff_effects_unknown",]) == (1, 1)
    assert "zanzibar" not in text


def test_json_logs_tell_a_run_without_its_content(database, served, monkeypatch, capsys):
    refund(served()[1], True)
    assert capsys.readouterr().err == ""
    monkeypatch.setenv("SIGNOFF_LOG", "json")
    result = refund(served()[1], True)
    written = capsys.readouterr().err
    lines = [json.loads(line) for line in written.splitlines()]
    assert [(line["event"], line.get("status")) for line in lines] == [
        ("run_started", None),
        ("run_waiting", None),
        ("run_resumed", None),
        ("effect", "begun"),
        ("effect", "done"),
        ("run_ended", "done"),
    ]
    assert {line["run"] for line in lines} == {result["run"]} and lines[3]["tool"] == "refund"
    assert lines[-1]["usd"] == pytest.approx(sum(row["usd"] for row in result["costs"]))
    assert "zanzibar" not in written


@pytest.mark.parametrize("name", ["SIGNOFF_LOG", "SIGNOFF_REDIS_URL"])
def test_a_bad_setting_is_named(served, monkeypatch, name):
    monkeypatch.setenv(name, "yes")
    with pytest.raises(SignoffError, match=name):
        served()


def test_a_call_in_a_periods_last_second_counts_in_that_period(database, served):
    _, runner = served()
    refund(runner, False)
    ledger = runner.services.ledger
    with ledger.atomic("test"):
        ledger.db.rows("UPDATE calls SET at = 59.9")
    spent = spending.lines(ledger.db, spending.Which(), step=60)
    assert {line.period for line in spent} == {0}
