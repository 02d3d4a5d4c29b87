"""What Langfuse is sent: a loopback receiver decodes the requests. The models are scripted."""

import base64
import gzip
import json
import socket
import subprocess
import sys
import threading
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import signoff
from signoff.domain.contracts import new_id
from signoff.domain.errors import TeamError
from signoff.domain.records import Caller, Ending
from signoff.graphs.api import Runner
from signoff.ledger import open_ledger
from signoff.observe import tracing
from signoff.runs.services import Services
from signoff.team.schema import Limits
from signoff.testing import Response, Script, call, plan

SECRET = "sk-lf-made-up-for-this-test"
MAIL = "ann1042@example.com"


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        seen = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
        seen.reached.set()
        seen.answering.wait()
        seen.raw += body
        seen.passwords.add(base64.b64decode(self.headers["Authorization"].split()[1]).decode().split(":")[1])
        reply = b""
        if self.path == "/api/public/scores" and seen.refusals:
            self.send_error(seen.refusals.pop(0))
            return
        if self.path == "/api/public/scores":
            seen.scores += json.loads(body)
            reply = b'{"message": "accepted"}'
        elif self.path == "/api/public/otel/v1/traces":
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                seen.spans += [decoded(span) for scope in resource.scope_spans for span in scope.spans]
        with suppress(OSError):
            self.send_response(202 if reply else 200)
            self.end_headers()
            self.wfile.write(reply)

    def log_message(self, *_):
        pass


def decoded(span):
    found = {"name": span.name, "trace": span.trace_id.hex(), "id": span.span_id, "parent": span.parent_span_id}
    for pair in span.attributes:
        value = getattr(pair.value, pair.value.WhichOneof("value"))
        name = pair.key.removeprefix("langfuse.").removeprefix("observation.")
        found[name] = [item.string_value for item in value.values] if name == "trace.tags" else value
    return found | {"start": span.start_time_unix_nano, "end": span.end_time_unix_nano}


class Langfuse(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Receiver)
        self.spans, self.scores, self.raw, self.passwords = [], [], b"", set()
        self.refusals = []
        self.reached, self.answering = threading.Event(), threading.Event()
        self.answering.set()

    def got(self, kind):
        tracing.flush()
        return [span for span in self.spans if span["type"] == kind]


@pytest.fixture
def langfuse(monkeypatch):
    with Langfuse() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("LANGFUSE_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("LANGFUSE_PUBLIC_KEY", f"pk-{new_id()}")
        monkeypatch.setenv("LANGFUSE_SECRET_KEY", SECRET)
        monkeypatch.setattr(tracing, "_senders", {})
        monkeypatch.setattr(tracing, "PATIENCE", 30)
        yield server
        server.answering.set()
        tracing.flush()
        server.shutdown()


def cli(*words):
    command = [sys.executable, "-m", "signoff", *map(str, words), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    return json.loads(done.stdout), done.stderr


def said(text, **usage):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return Response(body={"choices": [choice]} | ({"usage": usage} if usage else {}))


def refunds(order="1042", answer="Refunded 25."):
    cached = said(answer, prompt_tokens=900, completion_tokens=7, prompt_tokens_details={"cached_tokens": 600})
    return Script(router=plan(("billing", "Refund")), billing=[call("refund", order=order, amount=25), cached])


def test_a_run_that_pauses_and_resumes_in_another_process_is_one_trace_that_equals_the_ledger(shop, langfuse):
    with refunds() as script:
        team = shop.team(script.url, without=["reviewer"])
        first = signoff.run("Refund 25 on order 1042", team, context={"user": "ann"})
        assert (first["outcome"], langfuse.got("agent")) == ("waiting", [])
        result, _ = cli("approvals", "approve", first["approvals"][0]["id"])
    assert result["outcome"] == "done"

    traced, recorded = Counter(), Counter()
    for span in langfuse.got("generation"):
        assert span["trace.tags"] == [span["name"]] == [json.loads(span["metadata.agent.name"])]
        figures = json.loads(span["usage_details"]) | json.loads(span["cost_details"]) | {"calls": 1}
        traced.update({(span["name"], span["model.name"], name): value for name, value in figures.items()})
    for row in open_ledger().calls.costs(run=result["run"]):
        figures = {"input": row["input_tokens"] - row["cached_tokens"], "input_cached_tokens": row["cached_tokens"]}
        figures |= {"output": row["output_tokens"], "total": row["usd"], "calls": row["calls"]}
        recorded.update({(row["agent"], row["model"], name): value for name, value in figures.items()})
    assert dict(traced) == pytest.approx(dict(recorded), abs=1e-12)
    assert {agent for agent, _, _ in traced} == {"router", "billing"}
    assert sum(value for key, value in traced.items() if key[2] == "input_cached_tokens") == 600

    [root], [effect], spans = langfuse.got("agent"), langfuse.got("tool"), langfuse.spans
    assert (root["input"], root["output"], root["parent"]) == ("Refund 25 on order 1042", result["answer"], b"")
    assert [span for span in spans if span["internal.is_app_root"]] == [root]
    assert {span["parent"] for span in spans if span is not root} == {root["id"]}
    assert all(root["start"] <= span["start"] <= span["end"] <= root["end"] for span in spans)
    whose = {(span["trace"], span["session.id"], span["user.id"], span["level"]) for span in spans}
    assert whose == {(root["trace"], root["session.id"], "ann", "DEFAULT")}
    tier = open_ledger().entries.latest(result["run"], "route")["tier"]
    assert (root["trace.tags"], root["metadata.tier"]) == ([f"tier:{tier}"], str(tier))
    assert [span["name"] for span in langfuse.got("event")] == ["route", "paused", "resumed"]
    assert (effect["name"], effect["output"]) == ("refund", "Refunded 25 on order 1042.")
    assert json.loads(effect["input"]) == {"order": "1042", "amount": 25}

    verdicts = [("verdict", entry.body["decision"]) for entry in open_ledger().entries.of_run(result["run"], "verdict")]
    assert ("verdict", "pause") in verdicts
    assert sorted((one["name"], one["value"]) for one in langfuse.scores) == sorted(
        [*verdicts, ("approval", "approved")]
    )
    assert {score["traceId"] for score in langfuse.scores} == {root["trace"]}
    assert langfuse.passwords == {SECRET}


@pytest.mark.parametrize(("status", "retried"), [(503, True), (429, True), (401, False), (207, False)])
def test_scores_are_sent_again_only_after_a_fault_that_may_pass(shop, langfuse, caplog, monkeypatch, status, retried):
    monkeypatch.setenv("LANGFUSE_FLUSH_INTERVAL", "3600")  # so that they are one batch
    langfuse.refusals.append(status)
    with Script(writer="Hello.") as script:
        signoff.run("Greet me", shop.team(script.url), worker="writer")
    tracing.flush()
    assert (bool(langfuse.scores), f"HTTP {status}" not in caplog.text) == (retried, retried)


def test_two_users_threads_of_one_name_are_two_sessions(shop, langfuse):
    with Script(writer="Hello.") as script:
        for user in ("ann", "ann", "bob"):
            signoff.run("Greet me", shop.team(script.url), thread="main", worker="writer", context={"user": user})
    roots = langfuse.got("agent")
    first, again, other = (root["session.id"] for root in roots)
    assert first == again != other
    assert len({root["trace"] for root in roots}) == 3


def test_an_estimate_is_marked_and_an_unknown_price_is_not_zero(shop, langfuse):
    with Script(writer=said("Hello.")) as script:
        team = shop.team(models={"cheap": {"model": "home-made", "base_url": script.url}})
        [row] = signoff.run("Greet me", team, worker="writer")["costs"]
    [span] = langfuse.got("generation")
    assert span["trace.tags"] == ["writer", "estimated", "unpriced"]
    assert "cost_details" not in span
    assert json.loads(span["usage_details"])["output"] == row["output_tokens"]


@pytest.mark.parametrize("section", [{}, {"content": False}, {"mask": [r"\d{4}", r"\w+@example\.com"]}], ids=str)
def test_masking_covers_everything_that_leaves(shop, langfuse, section):
    rule = {"name": "ask", "tool": "refund", "then": "pause", "message": f"Ask {MAIL}"}
    names = MAIL if "mask" in section else "ann"
    with refunds(MAIL, f"Refunded {MAIL}.") as script:
        team = shop.team(script.url, without=["reviewer"], tracing=section, rules=[rule])
        first = signoff.run(f"Refund 25 to {MAIL}", team, thread=names, context={"user": names})
        assert Runner(Services.open(team)).decide(first["approvals"][0]["id"], Caller(name=names), True)["answer"]
    with Script(writer=Response(400, {"error": {"message": f"Who is {MAIL}?"}})) as script:
        signoff.run("Greet me", shop.team(script.url, tracing=section), worker="writer")
    errors = [span.get("status_message", "") for span in langfuse.got("generation") if span["level"] == "ERROR"]
    comments = [score.get("comment", "") for score in langfuse.scores]
    assert errors
    assert comments
    assert (b"example.com" in langfuse.raw) == (not section)
    if section == {"content": False}:
        assert not any(errors + comments)
        assert not any({"input", "output", "status_message"} & span.keys() for span in langfuse.spans)
    else:
        shown = "[masked]" if section else MAIL
        assert f"Who is {shown}?" in errors[0]
        assert f"ask: Ask {shown}" in comments
        assert langfuse.got("agent")[0]["input"] == f"Refund 25 to {shown}"


def test_keys_are_masked_unasked(shop, langfuse, monkeypatch):
    monkeypatch.setenv("SHOP_LOGIN", "made-up-login")
    with Script(writer="Hello.") as script:
        model = {"model": "gpt-5-mini", "base_url": script.url, "api_key_env": "SHOP_LOGIN"}
        team = shop.team(models={"cheap": model | {"headers": {"X-Gate": "Bearer made-up-gate"}}})
        signoff.run(f"Say {SECRET}, made-up-login, made-up-gate", team, worker="writer")
    assert langfuse.got("agent")[0]["input"] == "Say [masked], [masked], [masked]"
    assert b"made-up" not in langfuse.raw


def test_a_run_of_a_team_that_is_not_loaded_is_sent_without_content(shop, langfuse):
    ledger = Services.open(shop.team()).ledger
    run = ledger.runs.start("main", Caller(name=MAIL), f"I am {MAIL}", "other.yaml", Limits(), "")
    with suppress(KeyError), ledger.atomic("test"):
        ledger.runs.release(run.id, Ending(status="done", reason="Rolled back"), told=True)
        raise KeyError
    ledger.runs.release(run.id, Ending(status="failed", reason=f"Lost {MAIL}"), told=True)
    assert [root["metadata.outcome"] for root in langfuse.got("agent")] == ['"failed"']
    assert b"example.com" not in langfuse.raw


def test_a_bad_pattern_is_refused_with_the_team(shop):
    with pytest.raises(TeamError, match="is not a regular expression"):
        Services.open(shop.team(tracing={"mask": "(open"}))


def test_a_run_ends_and_its_process_exits_while_langfuse_stalls(shop, langfuse, monkeypatch):
    monkeypatch.setenv("LANGFUSE_TIMEOUT", "3600")
    langfuse.answering.clear()
    with Script(writer="Hello.") as script:
        result, errors = cli("run", "Greet me", "--team", shop.team(script.url), "--worker", "writer")
    assert (result["answer"], langfuse.reached.wait(30), langfuse.spans) == ("Hello.", True, [])
    assert "Langfuse did not answer in time" in errors


def test_a_run_does_not_fail_when_langfuse_is_down(shop, langfuse, monkeypatch):
    monkeypatch.setenv("LANGFUSE_TIMEOUT", "1")
    with socket.socket() as closed, Script(writer="Hello.") as script:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("LANGFUSE_BASE_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        assert signoff.run("Greet me", shop.team(script.url), worker="writer")["answer"] == "Hello."
        tracing.flush()  # while the port is still ours


@pytest.mark.parametrize("setting", [("SAMPLE_RATE", "often"), ("SAMPLE_RATE", "0"), ("TRACING_ENABLED", "false")])
def test_tracing_that_is_off_or_set_up_wrongly_sends_nothing(shop, langfuse, monkeypatch, caplog, setting):
    monkeypatch.setenv(f"LANGFUSE_{setting[0]}", setting[1])
    with Script(writer="Hello.") as script:
        assert signoff.run("Greet me", shop.team(script.url), worker="writer")["answer"] == "Hello."
    tracing.flush()
    assert langfuse.raw == b""
    assert ("Check the LANGFUSE_* variables" in caplog.text) == (setting[1] == "often")
