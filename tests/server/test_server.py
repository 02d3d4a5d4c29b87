"""A real server in another process, driven through langgraph_sdk, on a scripted endpoint."""

import json
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import Shop
from served import PATIENCE, SIGNOFF, free_port, message, running, served

from signoff.domain.errors import SignoffError
from signoff.domain.records import Caller
from signoff.graphs.api import Runner
from signoff.ledger import Ledger
from signoff.runs.services import Services
from signoff.server import launch
from signoff.testing import Script, call, plan

ROUTES = [{"match": "Refund|Hold", "to": "billing"}, {"match": "Write", "to": "writer"}]
TOGETHER = threading.Barrier(8)
STALLED = threading.Semaphore(0)
OVER = threading.Event()
REFUND, REFUNDED = "Refund 25 on order 1042", "I have refunded 25."
SLOW_LOOKUP = '''
import time

_lookup = lookup


def lookup(order: str) -> dict:
    """Look an order up."""
    if order == "77":
        _did("lookup")
        time.sleep(30)
    return _lookup(order)
'''


def stall():
    STALLED.release()
    OVER.wait()


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def orders(request):
    """Looks the order up, drafts a wrong total, and mends it when review objects."""
    if "slowly" in request.body["messages"][-1]["content"]:
        return call("lookup", order="77")
    if "999" in request.text:
        return "The total is 178."
    return "The total is 999." if "delivered" in request.text else call("lookup", order="1042")


def billing(request):
    if "Hold order" in request.text:
        return stall() if request.body["messages"][-1]["role"] == "tool" else call("hold", order="1042")
    return "I have refunded 25." if "Refunded 25" in request.text else call("refund", order="1042", amount=25)


def writer(request):
    if "together" in request.text:
        TOGETHER.wait(PATIENCE / 2)
    if "for ever" in request.text:
        stall()
    return "Thank you."


def router(request):
    return plan(("orders", "Look slowly" if request.text.rstrip().endswith("slowly") else "Total of order 1042"))


AGENTS = {"router": router, "orders": orders, "billing": billing, "writer": writer}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return Shop(tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="module")
def server(store):
    with Script(**AGENTS) as script:
        store.team(script.url, SLOW_LOOKUP, routes=ROUTES)
        with served("team.yaml", "home", cwd=store.folder) as server:
            yield server
        OVER.set()


@pytest.fixture
def ledger(server, store, monkeypatch):
    """The server's. The effects of earlier tests are forgotten."""
    monkeypatch.setenv("SIGNOFF_HOME", str(store.folder / "home"))
    (store.folder / "effects.jsonl").unlink(missing_ok=True)
    return Ledger(store.folder / "home" / "ledger.sqlite")


def last(state):
    return state["messages"][-1]["content"]


def test_a_question_is_answered_and_state_stays_under_the_home(server, store):
    answer = server.say(server.thread(), "Total of order 1042?")["messages"][-1]
    assert (answer["content"], answer["response_metadata"]["outcome"]) == ("The total is 178.", "done")
    assert [path.relative_to(store.folder).parts[0] for path in store.folder.rglob(".langgraph_api")] == ["home"]


def test_an_approval_from_two_tabs_runs_its_action_once(server, store, ledger):
    paused = server.say(thread := server.thread(), REFUND)
    [card] = paused["__interrupt__"][0]["value"]["action_requests"]
    assert (card["name"], card["args"], store.effects) == ("refund", {"order": "1042", "amount": 25}, [])
    with ThreadPoolExecutor(2) as pool:
        states = list(pool.map(server.decide, [thread] * 2, ["approve"] * 2))
    for state in (*states, server.decide(thread, "approve")):
        assert [message["content"] for message in state["messages"]] == [REFUND, last(paused), REFUNDED]
    assert store.effects == [{"tool": "refund", "order": "1042", "amount": 25}]


@pytest.mark.parametrize("who", ["boss", "anonymous"], ids=["command line", "console with no keys"])
def test_typing_leaves_an_approval_waiting_and_a_decision_elsewhere_opens_the_next_reply(server, store, ledger, who):
    run = server.say(thread := server.thread(), REFUND)["run"]
    assert last(server.say(thread, "Write a note")) == "Thank you."
    [approval] = ledger.actions.approvals(run)
    Runner(Services.open(store.folder / "team.yaml")).decide(approval["id"], Caller(name=who), True)
    assert last(server.say(thread, "Write a note")) == f"{REFUNDED}\n\nThank you."


def test_after_a_cancel_in_a_tool_the_thread_works_and_the_spend_is_recorded(server, store, ledger):
    job = server.client.runs.create(thread := server.thread(), "signoff", input=message("Look it up slowly"))
    until(lambda: store.effects)
    run = server.client.threads.get_state(thread)["values"]["run"]
    server.client.runs.cancel(thread, job["run_id"], wait=True)
    assert last(server.say(thread, "Write a note")) == "Thank you."
    assert ledger.runs.get(run).status == "stopped"
    assert {cost["agent"] for cost in ledger.calls.costs(run=run) if cost["usd"]} == {"router", "orders"}


def test_progress_is_streamed(server):
    parts = server.client.runs.stream(server.thread(), "signoff", input=message("Total?"), stream_mode="custom")
    events = [(part.data["agent"], part.data["text"]) for part in parts if part.event == "custom"]
    assert events[:3] == [("router", "to orders (tier 2)"), ("orders", "working"), ("orders", "using lookup")]
    assert "999" not in str(events)


def test_a_file_that_cannot_be_read_gets_a_reply_and_the_thread_goes_on(server):
    picture = {"type": "image", "mimeType": "image/png", "data": "AAAA", "metadata": {"name": "cat.png"}}
    assert "I could not read `cat.png`" in last(server.say(thread := server.thread(), [picture]))
    assert last(server.say(thread, "Write a note")) == "Thank you."


@pytest.mark.parametrize("mode", ["messages", "messages-tuple"])
def test_a_stream_shows_only_the_signed_off_answer(server, mode):
    asked = message("Total of order 1042?")
    parts = list(server.client.runs.stream(server.thread(), "signoff", input=asked, stream_mode=mode))
    shown = [part.data[0] for part in parts if part.event in ("messages", "messages/partial", "messages/complete")]
    assert [message["content"] for message in shown] == ["The total is 178."]
    assert "total is 999" not in json.dumps([part.data for part in parts])


CLAIMS = {
    "user": "boss",
    "user_id": "boss",
    "signoff": {"caller": {"name": "boss"}},
    "langgraph_auth_user": {"identity": "boss", "signoff": {"name": "boss", "context": {"user": "boss"}}},
    "langgraph_auth_user_id": "boss",
}


@pytest.mark.parametrize("how", [{"context": CLAIMS}, {"config": {"configurable": CLAIMS}}], ids=["context", "config"])
def test_what_a_client_says_about_itself_is_not_believed(server, store, how):
    state = server.say(server.thread(), "Total of order 1042?", **how)
    run = Ledger(store.folder / "home" / "ledger.sqlite").runs.get(state["run"])
    assert (run.requester, run.context) == ("anonymous", {})


def test_threads_are_served_at_the_same_time(server):
    with ThreadPoolExecutor(TOGETHER.parties) as pool:
        states = pool.map(lambda _: server.say(server.thread(), "Write together"), range(TOGETHER.parties))
    assert {state["messages"][-1]["content"] for state in states} == {"Thank you."}


def test_a_signal_stops_the_runs_under_way_and_an_approval_survives_it(server, store, ledger):
    waiting, busy = server.thread(), server.thread()
    server.say(waiting, REFUND)
    server.client.runs.create(busy, "signoff", input=message("Write for ever"))
    assert STALLED.acquire(timeout=PATIENCE)
    stalled = server.client.threads.get_state(busy)["values"]["run"]
    code = server.stop(signal.SIGTERM)
    server.up()
    assert (code, ledger.runs.get(stalled).status) == (0, "stopped")
    assert last(server.decide(waiting, "approve")) == REFUNDED
    assert len(store.effects) == 1


def test_after_a_kill_chats_and_cards_are_back_and_no_effect_is_repeated(server, store, ledger):
    waiting, busy = server.thread(), server.thread()
    server.say(waiting, REFUND)
    job = server.client.runs.create(busy, "signoff", input=message("Hold order 1042"))
    assert STALLED.acquire(timeout=PATIENCE)
    killed, now = server.client.threads.get_state(busy)["values"]["run"], time.time()
    [saved] = store.folder.rglob(".langgraph_api")
    tables = [saved / f".langgraph_{name}.pckl" for name in ("ops", "checkpoint.1", "checkpoint.2", "checkpoint.3")]
    until(lambda: all(table.exists() and table.stat().st_mtime > now + 1 for table in tables))
    server.stop(signal.SIGKILL)
    with ledger.atomic("test"):
        ledger.db.rows("UPDATE runs SET lease = 0 WHERE id = :id", id=killed)  # spares the test the lease's 15 s
    server.up()

    assert last(server.decide(waiting, "approve")) == REFUNDED
    assert last(server.client.runs.join(busy, job["run_id"])).startswith("This was done: Hold with order 1042")
    assert [effect["tool"] for effect in store.effects] == ["hold", "refund"]


def test_langgraph_dev_serves_the_same_graph(shop, tmp_path):
    shutil.copy(Path(__file__).parents[2] / "langgraph.json", shop.folder)
    command = [sys.executable, "-m", "langgraph_cli", "dev", "--no-browser", "--no-reload"]
    with Script(**AGENTS) as script:
        shop.team(script.url, routes=ROUTES)
        with running(command, launch.NO_OUTSIDE_CALLS, cwd=shop.folder) as server:
            server.say(thread := server.thread(), "Refund 25 on order 1042")
            assert server.decide(thread, "approve")["messages"][-1]["content"] == "I have refunded 25."


def refusal(team, **how):
    command = [*SIGNOFF, "serve", "--team", str(team), "--port", str(free_port())]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **how)
    assert done.returncode != 0
    assert "Traceback" not in done.stderr
    return " ".join(done.stderr.split())


def test_a_bad_team_file_is_refused(shop):
    assert "biling" in refusal(shop.team(routes=[{"match": "x", "to": "biling"}]))


def test_models_are_not_guessed_for_a_users_own_team(shop):
    assert "names no models" in refusal(shop.team(models=None))


def test_a_second_server_may_not_overwrite_the_firsts_threads(server, store, monkeypatch):
    monkeypatch.setenv("SIGNOFF_HOME", str(store.folder / "home"))
    assert "being served already" in refusal(store.folder / "team.yaml")


@pytest.mark.parametrize("host", ["0.0.0.0", ""])
def test_only_loopback_is_served(host, tmp_path):
    with pytest.raises(SignoffError, match="no access keys"):
        launch.serve(tmp_path / "absent.yaml", host, 0)


def test_a_port_in_use_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SignoffError, match=r"in use.*--port"):
        launch.serve(None, "127.0.0.1", taken.getsockname()[1])


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "langgraph_api", None)
    with pytest.raises(SignoffError, match=r'pip install "\.\[server\]"'):
        launch.serve(None, "127.0.0.1", 0)
