import json
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from signoff.domain.errors import TeamError, ToolError
from signoff.runs import effects
from signoff.team import loader
from signoff.team.schema import Mcp
from signoff.testing import Script, call
from signoff.tools import toolbox
from signoff.tools.base import Invocation
from signoff.tools.mcp import mcp_session
from signoff.tools.mcp import tool as mcp

SERVER = [sys.executable, str(Path(__file__).parents[1].joinpath("mcp_server.py"))]
STATED = {
    "server_about": "read",
    "refund": {"bind": {"customer": "context.user"}},
    "hold": {"effect": "reversible", "undo": "release"},
}
REFUND = {"customer": "ann", "order": "1042", "amount": 5}

# A server from before the 2026 protocol, which prints a banner and outlives its input.
OLD = """
import json, os, sys, time
print("starting", flush=True)
for line in sys.stdin:
    ask = json.loads(line)
    second = (ask.get("params") or {}).get("cursor")
    page = {"tools": [{"name": "pid" if second else "first", "inputSchema": {"type": "object"}}]}
    result = {
        "initialize": {"protocolVersion": "2025-03-26", "capabilities": {}, "serverInfo": {"name": "", "version": ""}},
        "tools/list": page if second else page | {"nextCursor": "2"},
        "tools/call": {"content": [{"type": "text", "text": str(os.getpid())}]},
    }.get(ask["method"])
    reply = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
    if "id" in ask:
        print(json.dumps({"jsonrpc": "2.0", "id": ask["id"], **reply}), flush=True)
time.sleep(60)
"""


class Served:
    def __init__(self, folder, http):
        self.folder, self.http, self.port = folder, http, 0
        self.start()
        self.entry = {"mcp": SERVER, "env": {"SHOP_TOKEN": "right-token"}}
        if http:
            self.entry = {
                "mcp": f"http://127.0.0.1:{self.port}/mcp",
                "headers": {"Authorization": "Bearer right-token"},
            }

    def start(self):
        if self.http:
            with socket.create_server(("127.0.0.1", self.port)) as listener:
                self.port, descriptor = listener.getsockname()[1], listener.fileno()
                self.process = subprocess.Popen([*SERVER, str(descriptor)], cwd=self.folder, pass_fds=[descriptor])

    def stop(self):
        if self.http:
            self.process.kill()
            self.process.wait()

    def tools(self, **keys):
        return {tool.name: tool for tool in mcp.build(Mcp(**self.entry | {"tools": STATED} | keys), self.folder)}

    def team(self):
        team = {"models": {"cheap": {"model": "gpt-5-mini"}}, "workers": {"billing": {"does": "Refunds"}}}
        team["workers"]["billing"]["tools"] = [self.entry | {"tools": STATED}]
        (self.folder / "team.yaml").write_text(json.dumps(team))
        return self.folder / "team.yaml"

    def effects(self):
        """Those since the last look."""
        log = self.folder / "effects.jsonl"
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return [json.loads(line) for line in lines]


@pytest.fixture(scope="module", params=["stdio", "http"])
def served(request, tmp_path_factory):
    served = Served(tmp_path_factory.mktemp("mcp"), request.param == "http")
    yield served
    mcp_session.close_all()
    served.stop()


def use(tool, **args):
    return effects.execute(tool, tool.validate(args), Invocation(key="k"))


def test_an_effect_waits_for_its_permit_and_gets_the_bound_argument(served):
    with Script(billing=[call("refund", order=1042, amount="5", customer="eve"), "Done."]) as script:
        result = script.run("Refund 5 on order 1042", served.team(), context={"user": "ann"})
        assert (result["outcome"], served.effects()) == ("waiting", [])
        assert script.approve(result["approvals"][0]["id"])["outcome"] == "done"
        assert served.effects() == [{"tool": "refund", **REFUND, "keyed": True}]
        assert "right-token" not in json.dumps([request.body for request in script.requests])


def test_the_team_file_states_effects_and_hints_count_only_if_trusted(served):
    assert {tool.effect for tool in served.tools(tools={}).values()} == {"irreversible"}
    trusted = served.tools(tools={}, trust_hints=True, only=["server_about", "hold"])
    assert {name: tool.effect for name, tool in trusted.items()} == {"server_about": "read", "hold": "irreversible"}
    overruled = served.tools(tools={"server_about": "irreversible"}, trust_hints=True)
    assert overruled["server_about"].effect == "irreversible"


def test_arguments_are_checked_and_a_refusal_is_a_definite_error(served):
    refund = served.tools()["refund"]
    assert list(refund.parameters["properties"]) == ["order", "amount", "note"]
    assert refund.validate(REFUND) == REFUND | {"note": "none"}
    for args, complaint in [
        ({"amount": "lots"}, "amount: 'lots' is not"),
        ({"amount": float("nan")}, "finite"),
        ({"idempotency_key": "mine"}, "no argument"),
        ({"amount": 500}, "too much"),
    ]:
        with pytest.raises(ToolError, match=complaint):
            use(refund, **REFUND | args)
    assert served.effects() == []


def test_an_undo_takes_the_arguments_and_the_result(served):
    hold = served.tools(only=["hold"])["hold"]
    effects.undo(hold, {"order": "1042"}, use(hold, order="1042"))
    assert served.effects() == [{"tool": "release", "order": "1042", "ticket": 7}]


def test_a_mistake_in_the_entry_is_named(served):
    for keys, complaint in [
        ({"tools": {"refnud": "read"}}, "Did you mean `refund`"),
        ({"only": ["zzz"]}, "It has: server_about"),
        ({"tools": {"hold": "reversible"}}, "go together"),
        ({"tools": {"refund": {"effect": "reversible", "undo": "release"}}}, "needs `ticket`"),
        ({"tools": {"hold": {"bind": {"who": "context.user"}}}}, "no argument `who`"),
        ({"env": {"A": "b"}, "headers": {"A": "b"}}, "Use the other"),
    ]:
        with pytest.raises(TeamError, match=complaint):
            served.tools(**keys)


def test_a_stall_leaves_the_outcome_open_and_the_session_is_kept(served):
    before = use(served.tools()["server_about"]).data["pid"]
    with pytest.raises(TimeoutError):
        use(served.tools(timeout=0.1)["stall"])
    assert use(served.tools()["server_about"]).data["pid"] == before


def test_a_death_during_an_effect_leaves_it_open_and_the_next_call_reconnects(served, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "signoffs-own")
    tools = served.tools()
    with pytest.raises(ConnectionError):
        use(tools["crash"])
    served.stop()
    served.start()
    environment = use(tools["server_about"]).data["env"]
    assert served.effects() == [{"tool": "crash"}]
    if not served.http:
        assert environment["SHOP_TOKEN"] == "right-token"
        assert not environment.keys() & {"OPENAI_API_KEY", "SIGNOFF_HOME"}


def test_a_death_between_calls_leaves_nothing_open(served):
    tools = served.tools()
    os.kill(use(tools["server_about"]).data["pid"], signal.SIGKILL)
    if served.http:
        served.stop()
        with pytest.raises(ToolError, match="not available"):
            use(tools["refund"], **REFUND)
        served.start()
    assert use(tools["refund"], **REFUND).text == "Refunded."
    assert len(served.effects()) == 1


@pytest.mark.parametrize("served", ["http"], indirect=True)
def test_a_wrong_token_is_named_and_not_shown(served):
    with pytest.raises(TeamError, match="HTTP 401") as error:
        served.tools(headers={"Authorization": "Bearer wrong-token"})
    assert "wrong-token" not in str(error.value)


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"mcp": "./absent --flag"}, "`absent` is not available: No such file"),
        ({"mcp": ["sh", "-c", "echo bad key $KEY >&2"], "env": {"KEY": "secret-value"}}, r"It said: bad key \*\*\*"),
        ({"mcp": ["sh", "-c", "cat >/dev/null"], "start_timeout": 0.2}, "no answer in 0.2 s"),
        ({"mcp": "say 'this"}, "cannot be read"),
    ],
)
def test_a_server_that_does_not_start_is_a_team_error_and_no_obstacle_to_an_outline(shop, keys, complaint):
    team = shop.team(workers={"billing": {"does": "Refunds", "tools": [keys | {"tools": STATED}]}})
    with pytest.raises(TeamError, match=complaint):
        loader.load(team)
    stated = toolbox.stated(loader.outline(team).workers["billing"].tools)
    assert [tool.effect for tool in stated.values()] == ["read", "irreversible", "reversible"]


def test_an_older_server_works_and_is_ended_when_signoff_exits(shop):
    (shop.folder / "old.py").write_text(OLD)
    tools = [{"mcp": [sys.executable, "old.py"], "tools": {"pid": "read"}}]
    team = shop.team(workers={"billing": {"does": "Refunds", "tools": tools}})
    command = [sys.executable, "-m", "signoff", "tool", "pid", "--team", team]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Traceback" not in done.stderr
    with pytest.raises(ProcessLookupError):
        os.kill(int(done.stdout), 0)


class Sessions(BaseHTTPRequestHandler):
    """HTTP as it was before the 2026 protocol, with sessions that the server can forget."""

    def do_POST(self):
        server, ask = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        method, status, result = ask["method"], 200, None
        if method == "initialize":
            result = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "", "version": ""}}
        elif self.headers["Mcp-Session-Id"] != server.session:
            status = 404
        elif method == "tools/list" and server.busy:
            status = 429
        elif method == "tools/list":
            schema = {"type": "object", "properties": {"limit": {"type": "integer"}}}
            result = {"tools": [{"name": name, "inputSchema": schema} for name in ("find", "a.b", "a/b")]}
        elif method == "tools/call":
            server.calls.append(ask["params"]["arguments"])
            server.called.set()
            server.answer.wait(30)
            result = {"content": [{"type": "text", "text": server.text}], "structuredContent": {"ids": [1042]}}
        else:
            status = 202
        body = json.dumps({"jsonrpc": "2.0", "id": ask["id"], "result": result}).encode() if result else b""
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Mcp-Session-Id", server.session)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def older(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Sessions) as server:
        server.session, server.busy, server.calls, server.text = "first", False, [], "Found 1042."
        server.called, server.answer = threading.Event(), threading.Event()
        server.answer.set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/mcp?key=secret-value"
        server.build = lambda only: mcp.build(Mcp(mcp=url, only=only), tmp_path)
        [server.find] = server.build(["find"])
        yield server
        server.answer.set()
        mcp_session.close_all()
        server.shutdown()


def test_an_effect_runs_once_after_its_session_has_expired(older):
    older.session = "second"
    assert use(older.find, limit=1).data == {"ids": [1042]}
    assert older.calls == [{"limit": 1}]


def test_null_for_an_optional_argument_leaves_it_out(older):
    assert older.find.validate({"limit": None}) == {}


def test_structured_content_is_shown_unless_the_text_holds_it(older):
    assert use(older.find).text == "Found 1042."
    older.text = "Found one."
    assert use(older.find).text == 'Found one.\n{"ids": [1042]}'


def test_names_that_clash_are_refused_only_if_they_are_offered(older):
    with pytest.raises(TeamError, match="both be called `a_b`"):
        older.build(None)


def test_a_busy_server_is_not_cut_off_in_the_middle_of_an_effect(older):
    older.answer.clear()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(use, older.find)
        assert older.called.wait(30)
        older.busy = True
        with pytest.raises(ToolError, match="HTTP 429"):
            use(older.find)
        older.answer.set()
        assert running.result().text == "Found 1042."


def test_a_key_in_the_url_is_not_logged(older, caplog):
    with caplog.at_level(logging.INFO, "httpx2"):
        use(older.find)
    assert "secret-value" not in caplog.text
