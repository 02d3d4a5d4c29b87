"""A busy process: it queues, refuses in time, and never takes its own runs for dead. The models are scripted."""

import asyncio
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import httpx
import pytest
from served import PATIENCE, SIGNOFF, message, running

import signoff
from signoff.domain.home import home
from signoff.domain.records import Caller
from signoff.ledger import heartbeat, open_ledger, runs
from signoff.runs import lifecycle
from signoff.team.schema import Limits
from signoff.testing import Script, call

WRITER = {"writer": {"does": "Writes"}}


class Gate:
    """A model that answers once it is opened, and counts the calls that it holds at once."""

    def __init__(self):
        self.open, self.entered, self.held, self.most = threading.Event(), threading.Semaphore(0), set(), 0

    def __call__(self, request):
        self.held.add(id(request))
        self.most = max(self.most, len(self.held))
        self.entered.release()
        assert self.open.wait(PATIENCE)
        self.held.remove(id(request))
        return "Hello."


def test_past_the_limit_a_run_waits_and_past_the_queue_it_is_refused_with_nothing_done(shop, monkeypatch):
    monkeypatch.setenv("SIGNOFF_MAX_RUNS", "2")
    monkeypatch.setenv("SIGNOFF_MAX_QUEUE", "3")

    async def crowd(team):
        taken = [asyncio.create_task(signoff.arun("Hi", team)) for _ in range(5)]
        for _ in range(2):
            await asyncio.to_thread(gate.entered.acquire)
        with pytest.raises(signoff.SignoffError, match="SIGNOFF_MAX_RUNS"):
            await signoff.arun("Hi", team)
        taken.pop().cancel()
        gate.open.set()
        return [*await asyncio.gather(*taken), await signoff.arun("Hi", team)]

    with Script(writer=(gate := Gate())) as script:
        results = asyncio.run(crowd(shop.team(script.url, workers=WRITER)))
    assert ([result["outcome"] for result in results], gate.most) == (["done"] * 5, 2)


def test_a_tool_that_asks_a_team_does_not_queue_behind_its_own_run(shop, monkeypatch):
    monkeypatch.setenv("SIGNOFF_MAX_RUNS", "1")
    (shop.folder / "nested.py").write_text(
        "import pathlib, signoff\n"
        "def ask() -> str:\n"
        "    return signoff.run('Hi', pathlib.Path(__file__).parent, worker='writer')['answer']\n"
    )
    workers = WRITER | {"boss": {"does": "Asks", "tools": [{"python": "nested:ask", "effect": "read"}]}}
    with Script(boss=[call("ask"), "They greet you."], writer="Hello.") as script:
        assert signoff.run("Hi", shop.team(script.url, workers=workers), worker="boss")["outcome"] == "done"
    assert script.requests[-1].text.endswith("Hello.")


def test_a_full_server_answers_429_on_every_route_and_then_serves_what_it_took(shop, tmp_path):
    chat = {"model": "signoff", "messages": [{"role": "user", "content": "Hi"}]}
    graph = {"assistant_id": "signoff", "input": message("Hi")}
    asks = {"/v1/chat/completions": chat, "/runs/wait": graph, "/runs/stream": graph, "/console/api/chat/a": {}}
    with Script(writer=(gate := Gate())) as script, ThreadPoolExecutor() as pool:
        team = shop.team(script.url, workers=WRITER)
        command = [*SIGNOFF, "serve", "--team", str(team), "--max-runs", "1", "--max-queue", "1"]
        with (
            running(command, {"SIGNOFF_HOME": str(tmp_path)}) as server,
            httpx.Client(base_url=server.url, timeout=PATIENCE, trust_env=False) as http,
        ):
            first = pool.submit(http.post, "/v1/chat/completions", json=chat)
            gate.entered.acquire()
            with http.stream("POST", "/runs/stream", json=graph) as second:
                refused = [http.post(path, json=body) for path, body in asks.items()]
                gate.open.set()
                assert b"Hello." in second.read()
            assert first.result().json()["choices"][0]["message"]["content"] == "Hello."
            assert http.post("/runs/wait", json=graph).status_code == 200
    assert {(one.status_code, one.headers["retry-after"]) for one in refused} == {(429, "5")}
    assert refused[0].json()["error"]["type"] == "rate_limit_error"
    assert (len(script.requests), gate.most) == (3, 1)


def test_a_run_outlives_its_lease_while_another_program_holds_the_write_lock(shop, monkeypatch):
    monkeypatch.setattr(runs, "LEASE", 0.2)
    with Script(writer=(gate := Gate())) as script, ThreadPoolExecutor() as pool:
        live = pool.submit(signoff.run, "Hi", team := shop.team(script.url, workers=WRITER))
        gate.entered.acquire()
        with closing(sqlite3.connect(home() / "ledger.sqlite")) as other:
            other.execute("BEGIN IMMEDIATE")
            time.sleep(runs.LEASE * 3)
            later = pool.submit(signoff.run, "Hi", team)
            time.sleep(runs.LEASE * 3)
        gate.entered.acquire()
        gate.open.set()
        assert [live.result()["outcome"], later.result()["outcome"]] == ["done", "done"]


def test_a_run_is_alive_between_its_nodes_and_abandoned_once_its_stream_is_closed(shop):
    def lapse():
        with (ledger := open_ledger()).atomic("test"):
            ledger.db.rows("UPDATE runs SET lease = 0")
        lifecycle.recover(ledger)
        return ledger.runs.get(run).status

    with Script(writer="Hello.") as script:
        events = signoff.build_graph(shop.team(script.url, workers=WRITER)).stream(message("Hi"))
        run = next(events)["intake"]["run"]
        assert lapse() == "running"
        events.close()
        assert lapse() == "failed"


def test_another_process_gets_its_chance_to_renew_a_lease_that_has_just_lapsed(shop, monkeypatch):
    ledger = open_ledger()
    run = ledger.runs.start("t", Caller(name="ann"), "Hi", "team.yaml", Limits(), "").id
    ledger.runs.renew_all([run], -runs.LEASE - 4)
    assert run in ledger.runs.expired() and run not in heartbeat.own()
    monkeypatch.setattr(lifecycle, "time", SimpleNamespace(time=time.time, sleep=lambda _: ledger.runs.renew(run)))
    lifecycle.recover(ledger)
    assert ledger.runs.running(run)


def test_many_runs_load_a_team_with_python_tools_at_once(shop):
    async def crowd(team):
        return await asyncio.gather(*(signoff.arun("Hi", team, worker="billing") for _ in range(60)))

    with Script(billing="Hello.") as script:
        assert {result["outcome"] for result in asyncio.run(crowd(shop.team(script.url)))} == {"done"}
