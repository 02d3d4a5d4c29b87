"""What holds on every backend. Each goes through its provider's own client library to a scripted stand-in."""

import io
import json
import logging
import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from types import SimpleNamespace

import genai_prices
import pytest
from conftest import Shop
from endpoints import fresh_door  # noqa: F401
from langchain_core.callbacks import BaseCallbackHandler
from PIL import Image
from reviewers import Reviewer
from typer.testing import CliRunner
from wires import WIRES
from wires.standin import KEY, Fault, Say

import signoff
from signoff.cli import app
from signoff.domain.home import home
from signoff.ledger import open_ledger
from signoff.models import gateway
from signoff.review.isolation.process.judging import own_copy
from signoff.review.isolation.signatures import Keys
from signoff.testing import Script

ANSWER, DRAFT = "We are open from Monday to Friday.", "Half of a thought that nobody should read"
LOOKUP = {"python": "shop:lookup", "effect": "read"}
WHOLE_AND_STREAMED = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def wires(*but):
    return pytest.mark.parametrize("wire", [name for name in WIRES if name not in but], indirect=True)


@pytest.fixture(autouse=True)
def no_cloud(monkeypatch, tmp_path):
    """No library finds a real account, or looks for one."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "GEMINI_", "ANTHROPIC_", "OLLAMA_")):
            monkeypatch.delenv(name)
    dummies = {"STANDIN_KEY": KEY, "AWS_ACCESS_KEY_ID": "AKIDSTANDIN", "AWS_SECRET_ACCESS_KEY": "not-a-secret"}
    nowhere = dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), str(tmp_path / "none"))
    for name, value in (dummies | nowhere | {"AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(name, value)


@pytest.fixture(params=WIRES)
def wire(request):
    with WIRES[request.param]() as server:
        yield server
    assert (server.rejected, server.script) == ([], [])


def entry(wire, **more):
    return wire.entry | {"base_url": wire.url, "api_key_env": "STANDIN_KEY"} | more


def team(shop, wire, worker=None, spare=None, sections=None, **model):
    models = {"cheap": entry(wire, **model)} | ({"spare": spare} if spare else {})
    return shop.team(models=models, workers={"clerk": {"does": "Helps"} | (worker or {})}, **sections or {})


def ask(team, request="When are you open?"):
    return signoff.run(request, team, worker="clerk")


def check_books(wire, run):
    """A row for each request, which holds what the server counted, or the worst case where it told nothing."""
    rows = open_ledger().db.rows("SELECT * FROM calls WHERE run = :run ORDER BY id", run=run)
    assert len(rows) == len(wire.exchanges)
    for row, sent in zip(rows, wire.exchanges, strict=True):
        used = sent.usage
        assert row.status != "open"
        if sent.say and sent.say.delivery != "whole":
            assert row.input_tokens >= used.input and row.output_tokens >= used.output
        else:
            booked = (row.input_tokens, row.cached_tokens, row.output_tokens, bool(row.estimated))
            assert booked == (used.input, used.read, used.output, False)
    return rows


def stored():
    """All that Signoff has kept, as the files have it."""
    return b"".join(path.read_bytes() for path in home().rglob("*") if path.is_file()).decode(errors="replace")


def test_an_answer_comes_without_its_reasoning(shop, wire):
    wire.play(ANSWER)
    result = ask(team(shop, wire, params=wire.reasoning))
    assert (result["outcome"], result["answer"]) == ("done", ANSWER), result["reason"]
    assert wire.exchanges[0].thought
    assert check_books(wire, result["run"])[0].usd > 0


def test_a_plan_is_asked_for_under_its_schema(shop, wire):
    wire.play(
        json.dumps({"steps": [{"worker": "writer", "goal": "Say the hours", "needs": []}], "more": False}), ANSWER
    )
    model = entry(wire, params=wire.reasoning)
    result = signoff.run("When are you open?", shop.team(models={"cheap": model}))
    assert result["answer"] == ANSWER, result["reason"]
    assert "steps" in wire.schema(wire.exchanges[0])["properties"]
    check_books(wire, result["run"])


@WHOLE_AND_STREAMED
def test_parallel_calls_are_all_made_and_their_reasoning_goes_back(shop, wire, stream):
    orders = [("lookup", {"order": order}) for order in ("1042", "1043", "1044")]
    wire.play(Say("Let me see.", tuple(orders[:2])), Say(calls=(orders[2],)), "All are delivered.")
    result = ask(team(shop, wire, {"tools": [LOOKUP]}, stream=stream, params=wire.reasoning), "Orders 1042 to 1044?")
    assert result["answer"] == "All are delivered.", result["reason"]
    *earlier, last = wire.exchanges
    assert last.text.count("delivered") == 3 and (wire.streams(last) or not stream)
    assert all(one.seal in last.text or one.thought in last.text for one in earlier)
    check_books(wire, result["run"])


AWKWARD = """
from pydantic import BaseModel

class Line(BaseModel):
    item: str
    count: int | None = None

def ping() -> str:
    "Says nothing."
    return ""

def quote(lines: list[Line]) -> str:
    "Prices an order."
    raise ValueError("Out of stock")
"""


def test_tools_with_no_arguments_or_nested_ones_may_say_nothing_or_fail(shop, wire):
    wire.play(Say(" ", (("ping", {}), ("quote", {"lines": [{"item": "kettle", "count": 2}]}))), "We have none.")
    tools = [{"python": f"shop:{name}", "effect": "read"} for name in ("ping", "quote")]
    file = team(shop, wire, {"tools": tools}, sections={"code": AWKWARD}, stream=True, params=wire.reasoning)
    result = ask(file)
    assert result["answer"] == "We have none.", result["reason"]
    first, second = wire.exchanges
    assert '"count"' in first.text and '"count' in second.text
    check_books(wire, result["run"])


APPROVE = """
import gc, sys
gc.disable()  # the libraries load sooner
from signoff.cli import app
for team, approval in zip(sys.argv[1::2], sys.argv[2::2]):
    app(["approvals", "approve", approval, "--team", team], standalone_mode=False)
"""


def photo(colour):
    Image.new("RGB", (8, 8), colour).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def test_reasoning_survives_an_approval_in_another_process_and_is_erased_with_its_thread(tmp_path, subtests):
    photos = [photo(colour) for colour in ("red", "green", "blue")]
    with ExitStack() as stack:
        cases = []
        for name, kind in WIRES.items():
            (tmp_path / name).mkdir()
            wire, shop = stack.enter_context(kind()), Shop(tmp_path / name)
            wire.play(Say(calls=(("refund", {"order": "1042", "amount": 25}),)), "That is done.")
            file = team(shop, wire, {"tools": [{"python": "shop:refund"}]}, params=wire.reasoning)
            waiting = signoff.run("Refund 25 on order 1042", file, worker="clerk", attach=photos)
            cases.append((name, wire, shop, str(file), waiting))
            assert (cases[-1][-1]["outcome"], shop.effects) == ("waiting", []), cases[-1][-1]["reason"]
        pairs = [part for *_, file, waiting in cases for part in (file, waiting["approvals"][0]["id"])]
        other = subprocess.run([sys.executable, "-c", APPROVE, *pairs], capture_output=True, text=True)
    for name, wire, shop, _, waiting in cases:
        with subtests.test(name):
            assert (wire.rejected, len(shop.effects)) == ([], 1), other.stderr
            first, second = wire.exchanges
            assert first.seal in second.text or first.thought in second.text
            assert second.text.count("4AAQSkZJRg") == len(photos)  # how a JPEG starts
            check_books(wire, waiting["run"])
    # The first command turns standard output aside for the rest of its process.
    assert (other.stdout + other.stderr).count("That is done.") == len(cases)
    secrets = first.seal, first.thought  # the same on every wire
    assert all(secret in stored() for secret in secrets)
    for *_, waiting in cases:
        assert CliRunner().invoke(app, ["ledger", "erase", "--thread", waiting["thread"], "--yes"]).exit_code == 0
    assert not any(secret in stored() for secret in secrets)


def test_an_answer_that_is_reviewed_later_is_streamed_as_it_is_written(shop, wire):
    wire.play(ANSWER)
    file = team(shop, wire, {"review": {"mode": "shadow"}}, params=wire.reasoning)
    events = signoff.build_graph(file).stream({"messages": [("user", "When are you open?")]}, stream_mode="messages")
    shown = [message.content for message, _ in events if message.content]
    assert len(shown) > 3 and "".join(shown) == ANSWER


class Listener(BaseCallbackHandler):
    def __init__(self):
        self.heard = []

    def hear(self, *args, **_):
        self.heard.append(repr(args))

    on_chat_model_start = on_llm_new_token = on_llm_end = on_chain_end = hear


def test_no_draft_reaches_the_callers_callbacks_or_its_stream(shop, wire):
    wire.play(DRAFT, '{"days": 5}')
    output = {"type": "object", "properties": {"days": {"type": "integer"}}, "required": ["days"]}
    graph, listener = signoff.build_graph(team(shop, wire, {"output": output})), Listener()
    asked, modes = {"messages": [("user", "How many days?")]}, ["messages", "custom", "updates"]
    events = list(graph.stream(asked, {"callbacks": [listener]}, stream_mode=modes, subgraphs=True))
    assert [json.loads(event[0].content) for _, mode, event in events if mode == "messages"] == [{"days": 5}]
    assert listener.heard and DRAFT[:8] not in repr((events, listener.heard))


@pytest.mark.parametrize(
    ("delivery", "stream"), [("cut", False), ("cut", True), ("ends early", True), ("error inside", True)]
)
def test_half_a_reply_is_charged_and_asked_for_again(shop, wire, delivery, stream):
    wire.play(Say(DRAFT, delivery=delivery), ANSWER)
    result = ask(team(shop, wire, stream=stream))
    assert result["answer"] == ANSWER, result["reason"]
    assert wire.exchanges[0].body == wire.exchanges[1].body
    check_books(wire, result["run"])


@WHOLE_AND_STREAMED
def test_a_reply_that_is_cut_at_its_limit_is_no_answer_and_its_call_is_not_made(shop, wire, stream):
    wire.play(Say(DRAFT, (("lookup", {"order": "10"}),), ending="limit"), Say(DRAFT, ending="limit"))
    result = ask(team(shop, wire, {"tools": [LOOKUP]}, stream=stream))
    assert result["outcome"] == "failed" and "cut off" in result["reason"]
    assert DRAFT not in result["answer"] and "delivered" not in wire.exchanges[-1].text
    check_books(wire, result["run"])


@wires("ollama")  # which has no way to say so
@WHOLE_AND_STREAMED
def test_a_refusal_is_no_answer(shop, wire, stream):
    wire.play(*[Say(DRAFT, ending="refused")] * 2)
    result = ask(team(shop, wire, stream=stream))
    assert result["outcome"] == "failed" and "refused" in result["reason"]
    assert DRAFT not in result["answer"]
    check_books(wire, result["run"])


@WHOLE_AND_STREAMED
def test_a_429_is_free_and_waited_out_and_only_the_gateway_tries_again(shop, wire, stream, monkeypatch):
    waits = []
    monkeypatch.setattr(gateway, "time", SimpleNamespace(sleep=waits.append, monotonic=lambda: sum(waits) * 1.000001))
    wire.play(Fault(429, "Slow down", wait=2), Fault(429, "Slow down", wait=1), ANSWER)
    result = ask(team(shop, wire, stream=stream))
    assert result["answer"] == ANSWER, result["reason"]
    assert sum(waits) == pytest.approx(3, abs=0.01)
    check_books(wire, result["run"])


def test_an_outage_leaves_the_days_cap_for_afterwards(shop, wire):
    wire.play(Fault(503), Fault(503), ANSWER)
    file = team(shop, wire, retries=0, sections={"limits": {"day": {"tokens": 8000}, "tries": 1}})
    assert [ask(file)["outcome"] for _ in range(3)] == ["failed", "failed", "done"]


@wires("completions", "gemini", "ollama")  # whose streams open with the model's first words
@pytest.mark.parametrize(("delivery", "then"), [("error inside", "done"), ("cut", "stopped")])
def test_so_does_one_that_is_told_at_the_start_of_a_stream(shop, wire, delivery, then):
    events = wire.events
    wire.events = lambda sent: list(events(sent))[: None if sent.number else 1]
    wire.play(Say(DRAFT, delivery=delivery), *[ANSWER] * (then == "done"))
    file = team(shop, wire, retries=0, stream=True, sections={"limits": {"day": {"tokens": 8000}, "tries": 1}})
    assert [ask(file)["outcome"] for _ in range(2)] == ["failed", then]


@wires("completions", "responses", "anthropic", "bedrock", "ollama")
@WHOLE_AND_STREAMED
def test_a_recitation_with_no_content_is_a_refusal(shop, wire, stream):
    reply = wire._reply
    wire._reply = lambda *args, **more: reply(*args, **more) | {"candidates": [{"finishReason": "RECITATION"}]}
    wire.play("Half", "Half")
    result = ask(team(shop, wire, stream=stream))
    assert result["outcome"] == "failed" and "refused" in result["reason"]


@wires("completions", "gemini", "bedrock", "ollama")
def test_a_chat_model_object_reasons_and_is_counted_and_nothing_is_stored_at_its_provider(wire):
    from langchain_anthropic import ChatAnthropic
    from langchain_openai import ChatOpenAI

    def lookup(order: str) -> str:
        """Finds an order."""
        return "delivered"

    kind = ChatOpenAI if wire.entry["provider"] == "openai" else ChatAnthropic
    thinking = wire.reasoning if kind is ChatAnthropic else {}  # ChatOpenAI picks the Responses API by itself
    chat = kind(model=wire.entry["model"], base_url=wire.url, api_key=KEY, **thinking)
    clerk = {"does": "Helps", "tools": [signoff.tool(lookup, effect="read")]}
    wire.play(Say(calls=(("lookup", {"order": "1042"}),)), ANSWER)
    result = signoff.Team(models={"cheap": chat}, workers={"clerk": clerk}).run("Order 1042?")
    assert result["answer"] == ANSWER, result["reason"]
    first, second = wire.exchanges
    assert first.seal in second.text and KEY not in stored()
    check_books(wire, result["run"])


def test_an_isolated_reviewer_judges_and_the_graph_pays(shop, wire, monkeypatch):
    keys, token = Keys.new()
    monkeypatch.setenv("SIGNOFF_REVIEWER_TOKEN", token)
    wire.play(json.dumps({"findings": [], "verdict": "pass", "confidence": 0.9}))
    with Script(clerk=ANSWER) as script:
        models = {"cheap": {"model": "gpt-5-mini", "base_url": script.url}, "reviewer": entry(wire)}
        sections = {"models": models, "workers": {"clerk": {"does": "Helps", "review": {"rubric": "Be polite."}}}}
        with Reviewer(own_copy(shop.team(**sections)), keys) as reviewer:
            result = ask(shop.team(isolation={"url": reviewer.url, "public_key": keys.public}, **sections))
    assert result["answer"] == ANSWER, result["reason"]
    [cost] = [row for row in result["costs"] if row["agent"] == "reviewer"]
    assert cost["input_tokens"] == wire.exchanges[0].usage.input and cost["usd"] > 0


@WHOLE_AND_STREAMED
def test_the_timeout_ends_a_reply_that_trickles(shop, wire, stream):
    wire.play(Say(ANSWER, delivery="trickle"))
    result = ask(team(shop, wire, stream=stream, timeout=0.3, retries=0))
    assert result["outcome"] == "failed" and "did not answer in 0.3 s" in result["reason"]
    while not wire.exchanges:  # on a busy machine the deadline can pass before the request is read
        time.sleep(0.01)
    assert check_books(wire, result["run"])[0].estimated


def test_a_fallback_of_another_provider_goes_on_from_a_tool_call_without_its_reasoning(shop, wire):
    names = list(WIRES)
    with WIRES[names[names.index(type(wire).__name__.lower()) - 1]]() as other:
        other.play(Say(calls=(("lookup", {"order": "1042"}),)), Fault(503))
        wire.play("It is delivered.")
        model = {"fallback": "spare", "retries": 0, "params": other.reasoning}
        spare = entry(wire, params=wire.reasoning)
        result = ask(team(shop, other, {"tools": [LOOKUP]}, spare=spare, **model), "Order 1042?")
    assert result["answer"] == "It is delivered.", result["reason"]
    assert any("stood in" in notice for notice in result["notices"])
    first, last = other.exchanges[0], wire.exchanges[-1]
    assert "delivered" in last.text and first.seal not in last.text and first.thought not in last.text
    assert sum(row["calls"] for row in result["costs"]) == len(other.exchanges) + len(wire.exchanges)
    if wire.rejected:  # One that takes no call without its reasoning is told of it as text.
        assert re.search("reasoning_content|thinking block", wire.rejected.pop())


@wires("ollama")  # which reports nothing of its cache
@WHOLE_AND_STREAMED
def test_a_long_prompt_is_cached_and_reads_and_writes_cost_their_own_rates(shop, wire, stream):
    wire.play(Say(calls=(("lookup", {"order": "1042"}),)), "It is delivered.")
    worker = {"tools": [LOOKUP], "instructions": "Be brief, and be kind. " * 250}
    result = ask(team(shop, wire, worker, stream=stream), "Order 1042?")
    first, second = (sent.usage for sent in wire.exchanges)
    assert second.read > 1024 and (first.written > 1024 or not wire.reports_writes)
    for row, used in zip(check_books(wire, result["run"]), (first, second), strict=True):
        counts = {"input_tokens": used.input, "cache_read_tokens": used.read, "cache_write_tokens": used.written}
        usage = genai_prices.Usage(**counts, output_tokens=used.output)
        bill = genai_prices.calc_price(usage, wire.entry["model"], provider_id=wire.seller)
        assert row.usd == pytest.approx(float(bill.total_price))


@pytest.mark.parametrize("status", [400, 401])
def test_a_key_that_an_error_repeats_is_kept_nowhere(shop, wire, status, caplog):
    caplog.set_level(logging.INFO)
    wire.play(Fault(status, f"Nothing is known of {KEY}."))
    result = ask(team(shop, wire))
    assert result["outcome"] == "failed" and f"HTTP {status}" in result["reason"]
    assert KEY not in json.dumps(result) + stored() + caplog.text
    check_books(wire, result["run"])
