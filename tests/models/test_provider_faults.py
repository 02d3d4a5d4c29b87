"""Scripted endpoints that are busy, slow or broken."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from types import SimpleNamespace

import pytest
from endpoints import Hostile, Line, chunk, fresh_door, refusal, team_at, trickle  # noqa: F401

import signoff
from signoff.domain.errors import Halted, ModelError
from signoff.graphs import api
from signoff.ledger import open_ledger
from signoff.models import gateway
from signoff.models.backends import transport
from signoff.testing import Response, Script, call

# Waiting


@pytest.fixture
def slept(monkeypatch):
    """The gateway's waits, on a clock that only they move."""
    waits = []
    monkeypatch.setattr(gateway, "time", SimpleNamespace(sleep=waits.append, monotonic=lambda: sum(waits) * 1.000001))
    return waits


@pytest.mark.parametrize(
    ("header", "seconds"),
    [(("Retry-After", "7"), 7), (("retry-after-ms", "1500"), 1.5), (("Retry-After", "soon"), 0)],
)
def test_a_retry_waits_as_long_as_the_endpoint_asks(slept, header, seconds):
    with Script(writer=[refusal(429, headers=dict([header])), "Hi"]) as script:
        assert Line(script.url).call().text == "Hi"
    assert sum(slept) == pytest.approx(seconds, abs=0.01)


@pytest.mark.parametrize("when", ["3600", formatdate(time.time() + 86_400, usegmt=True)], ids=["seconds", "date"])
def test_a_wait_past_the_bound_fails_at_once_and_says_how_long(slept, when):
    with Script(writer=refusal(429, headers={"Retry-After": when})) as script:
        with pytest.raises(ModelError, match=r"a wait of \d{4,} s"):
            Line(script.url).call()
        assert (len(script.requests), slept) == (1, [])


def test_a_wait_ends_when_the_run_is_stopped(slept):
    with Script(writer=lambda _: line.stop() or refusal(429, headers={"Retry-After": "50"})) as script:
        line = Line(script.url)
        with pytest.raises(Halted):
            line.call()
    assert (len(script.requests), slept) == (1, [])


@pytest.mark.parametrize(("piece", "streamed"), [(" ", False), (chunk(content="and "), True)], ids=["body", "stream"])
def test_the_timeout_ends_a_response_that_trickles_for_ever(piece, streamed):
    with Script(writer=[Response(body=trickle(piece))]) as script:
        line = Line(script.url, timeout=0.3, retries=0, stream=streamed)
        with pytest.raises(ModelError, match=r"did not answer in 0\.3 s"):
            line.call()
    assert line.cost["estimated"]


def test_the_limit_on_concurrent_calls_holds_across_runs():
    inside, seen, pair = [], [], threading.Barrier(2)

    def busy(request):
        inside.append(request)
        pair.wait(10)
        time.sleep(0.05)
        seen.append(len(inside))
        inside.pop()
        return "Hi"

    with Script(writer=busy) as script, ThreadPoolExecutor(6) as pool:
        lines = [Line(script.url, concurrency=2) for _ in range(6)]
        assert [reply.text for reply in pool.map(Line.call, lines)] == ["Hi"] * 6
    assert max(seen) == 2


# What a failure costs


@pytest.mark.parametrize(("status", "charged"), [(400, False), (429, False), (408, True), (500, True), (503, True)])
def test_a_request_that_may_have_been_processed_stays_charged_at_its_worst_case(status, charged):
    with Script(writer=refusal(status)) as script:
        line = Line(script.url, retries=0)
        with pytest.raises(ModelError, match=f"HTTP {status}"):
            line.call()
    assert (line.cost["estimated"], line.cost["output_tokens"]) == (charged, 4096 * charged)


@pytest.mark.parametrize(("repeats", "steps", "attempts"), [(1, 12, 3), (5000, 2, 1)], ids=["long run", "long prompt"])
def test_an_outage_leaves_the_fallback_enough_of_the_default_budget(shop, repeats, steps, attempts):
    lines, instructions = [*[call("lookup", order="1042")] * steps, "The total is 178."], "Be brief. " * repeats
    worker = {"does": "Looks up", "instructions": instructions, "tools": [{"python": "shop:lookup", "effect": "read"}]}
    with Script(orders=lambda sent: refusal(503) if sent.body["model"] == "cheap" else lines.pop(0)) as script:
        models = {"cheap": {"fallback": "spare"}, "spare": {}}
        result = signoff.run("Order 1042?", team_at(shop, script.url, models, workers={"orders": worker}))
    assert result["answer"] == "The total is 178."
    assert (result["costs"][0]["calls"], result["costs"][0]["estimated"]) == (attempts, True)


def test_a_model_that_failed_is_tried_again_when_its_fallback_fails_too_and_first_in_the_next_run(shop):
    lines = [refusal(503), call("lookup", order="1042"), refusal(400), "The total is 178.", "Which order?"]
    with Script(orders=lines) as script:
        team = shop.team(models={"cheap": {"model": "a", "retries": 0, "fallback": "spare"}, "spare": "b"})
        runner = api.Runner(script._services(team))
        for _ in range(2):
            runner.run("Order 1042?", api.order_for("orders", None), None)
    assert [request.body["model"] for request in script.requests] == ["a", "b", "b", "a", "a"]


def test_a_budget_that_failed_attempts_used_up_names_their_fault(shop):
    with Script(writer=refusal(503, "Overloaded")) as script:
        team = team_at(shop, script.url, {"cheap": {}}, limits={"tokens": 6000})
        result = signoff.run("Hello", team, worker="writer")
    assert result["outcome"] == "stopped"
    assert "HTTP 503: Overloaded" in result["reason"]


def test_a_proxy_setting_that_cannot_be_used_is_named(monkeypatch):
    monkeypatch.setattr(transport, "_client", transport._client.__wrapped__)
    monkeypatch.setenv("all_proxy", "unknown://127.0.0.1")
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.delenv("NO_PROXY", raising=False)
    with Script() as script, pytest.raises(ModelError, match="proxy variables"):
        Line(script.url).call()


# An endpoint that is mostly broken


def test_against_a_hostile_endpoint_every_run_is_named_and_the_ledger_is_what_was_reported(shop):
    outcomes, played = set(), set()
    for seed in range(12):
        endpoint = Hostile(seed)
        with Script(router=endpoint, orders=endpoint) as script:
            model = {"timeout": 1, "stream": bool(seed % 2), "max_tokens": 500}
            result = signoff.run("Total of order 1042?", team_at(shop, script.url, {"cheap": model}))
            endpoint.over.set()
        assert (
            result["answer"] == "The total is 178." if result["outcome"] == "done" else "cheap at" in result["reason"]
        )
        rows = open_ledger().db.rows("SELECT * FROM calls WHERE run = :run ORDER BY id", run=result["run"])
        for row, reported, request in zip(rows, endpoint.reported, script.requests, strict=True):
            assert row.status != "open"
            assert row.usd == pytest.approx((row.input_tokens + row.output_tokens * 4) / 1e6)
            if reported:
                assert (row.input_tokens, row.output_tokens, row.estimated) == (*reported, False)
            else:
                assert (row.output_tokens, row.estimated) == (request.body["max_tokens"], True)
                assert row.input_tokens > len(request.text)
        assert sum(row["usd"] for row in result["costs"]) == pytest.approx(sum(row.usd for row in rows))
        outcomes.add(result["outcome"])
        played |= endpoint.played
    assert (outcomes, played) == ({"done", "failed"}, set(Hostile.FAULTS))
