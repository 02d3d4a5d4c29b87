"""Whatever a model or an endpoint says, a run ends in a named outcome and its ledger verifies.

`FUZZ=100 pytest tests/test_fuzz_models.py` tries a hundred times as many cases, and others each time.
"""

import json
import os
import re
from contextlib import suppress

import numpy as np
import pytest
from endpoints import HELLO, LOOKUP, USAGE, WITH_TOOL, fresh_door, team_at  # noqa: F401
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import signoff
from signoff.domain.errors import SignoffError
from signoff.ledger import open_ledger
from signoff.ledger.verify import verify
from signoff.models import dialects, encoder
from signoff.models import gateway as gateway_module
from signoff.models.backends import replies
from signoff.routing.classifier import store
from signoff.routing.classifier.examples import Example, read_csv
from signoff.testing import Response, Script, plan

TIMES = int(os.environ.get("FUZZ", "0"))


def cases(count):
    return settings(
        max_examples=count * (TIMES or 1),
        derandomize=not TIMES,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


class Raw(str):
    """JSON text that `json.dumps` would not write."""


def written(value):
    if isinstance(value, Raw):
        return str(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{written(key)}: {written(part)}" for key, part in value.items()) + "}"
    return "[" + ", ".join(map(written, value)) + "]" if isinstance(value, list) else json.dumps(value)


def nested(depth):
    return Raw("[" * depth + "]" * depth)


TEXTS = st.sampled_from(["", " ", "\0", "a\0b", "\ud83d", "a \udc00 b", "{{ x }} %s {0}", "9" * 5000, "writer", "ask"])
NUMBERS = st.sampled_from([0, -1, 1, 2, 0.5, 2**63, 10**400, 1e308, float("nan"), float("inf"), Raw("1e999")])
SHAPES = st.sampled_from(
    [None, True, [], {}, Raw("9" * 5000), Raw('{"a": 1, "a": 2}'), *map(nested, (40, 300, 900, 5000))]
)
ODD = st.recursive(
    TEXTS | NUMBERS | SHAPES | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXTS, inner, max_size=2),
    max_leaves=3,
)


@st.composite
def bent(draw, value):
    """The value with one part replaced, dropped, doubled or added."""
    if isinstance(value, dict | list) and value and draw(st.integers(0, 9)):
        key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        value, how = value.copy(), draw(st.sampled_from(["bend", "bend", "bend", "bend", "drop", "double", "add"]))
        if how == "bend":
            value[key] = draw(bent(value[key]))
        elif how == "drop":
            del value[key]
        elif isinstance(value, list):
            value.append(value[key] if how == "double" else draw(ODD))
        else:
            value[Raw(json.dumps(key) + " ") if how == "double" else draw(TEXTS)] = draw(ODD)
        return value
    like = TEXTS.map(value.__add__) if type(value) is str else NUMBERS if type(value) in (int, float) else ODD
    return draw(like | ODD)


def said(value):
    forms = st.sampled_from(["@", "@", "```json\n@\n```", "<think>{ [</think>@", "Here it is: @ Done.", "@\n@"])
    return st.builds(lambda form, value: form.replace("@", written(value)), forms, bent(value))


def completion(**message):
    usage = USAGE | {"total_tokens": 60, "prompt_tokens_details": {"cached_tokens": 5, "cache_write_tokens": 5}}
    return {"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}


def events(chunks):
    return "".join(f"data: {written(one)}\n\n" for one in (chunks if isinstance(chunks, list) else [chunks]))


REASONED = {"reasoning_content": "Hm.", "reasoning_details": [{"type": "reasoning.text", "text": "Hm.", "index": 0}]}
MESSAGE = {"content": [{"type": "text", "text": "Hi"}], "tool_calls": [LOOKUP | {"index": 0, "extra_content": "x"}]}
BODY = completion(**MESSAGE, **REASONED)
CHUNKS = [{"choices": [{"delta": MESSAGE | REASONED}]}, {"choices": [{"finish_reason": "stop"}], "usage": USAGE}]
ERROR = {"error": {"message": "No", "metadata": {"raw": "No"}}, "usage": USAGE}

# The parsers alone


def storable(value):
    text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    return text.encode() and not re.search(r"(?<!\\)\\u0000", text)


@cases(80)
@given(bent(BODY).map(written) | bent(CHUNKS).map(events), st.integers(1, 500))
@example(written(completion(tool_calls=[{"function": {"name": "\ud83d", "arguments": {"\0": "\0"}}}])), 1)
@example(written(completion(tool_calls=[{"function": {"name": "a", "arguments": {"a": nested(300)}}}])), 1)
@example(events([{"choices": [{"delta": {"content": "\ud83d"}, "finish_reason": "stop"}]}]), 1)
def test_a_body_or_a_stream_is_read_into_what_can_be_stored_or_is_refused(body, size):
    content, heard = body.encode(), []
    with suppress(replies.Garbled, replies.Cut, dialects.Unusable):
        pieces = (content[at : at + size] for at in range(0, len(content), size))
        whole = replies.join(pieces, heard.append) if body.startswith("data:") else replies.parse(content)
        response = replies.read(whole)
        if used := response.tokens:
            assert min(used) >= 0
            assert used.cached + used.written <= used.input
        reply = dialects.decode(WITH_TOOL, {"tools": []}, response.text, response.calls)
        assert storable([heard, reply.text, [one.model_dump(mode="json") for one in reply.calls]])


@cases(50)
@given(said({"tool": "lookup", "args": {"order": "1042"}}) | said({"tool": "answer", "args": {"text": "Hi"}}))
@example('{"tool": "\\ud83d", "args": {}}')
@example('{"tool": "answer", "args": {"text": "a\\u0000"}}')
def test_a_call_told_as_text_is_read_into_what_can_be_stored_or_is_refused(text):
    with suppress(dialects.Unusable):
        reply = dialects.decode(WITH_TOOL, {}, text, [])
        assert storable([reply.text, [one.model_dump(mode="json") for one in reply.calls]])


# Whole runs

PASS = {"findings": [], "verdict": "pass", "confidence": 0.9}
WORKERS = {
    "writer": {"does": "Writes", "review": {"rubric": "Is it kind?", "questions": 1}},
    "orders": {
        "does": "Handles orders",
        "tools": [{"python": "shop:lookup", "effect": "read"}, {"python": "shop:refund"}],
        "checks": ["grounded"],
    },
    "clerk": {"does": "Fills forms in", "output": {"type": "object"}},
}
RULES = [
    {"name": "small", "tool": "refund", "when": "args.amount <= 50", "then": "allow"},
    {"name": "unsure", "tool": "refund", "when": "confidence < 0.5", "then": "pause"},
]


@pytest.fixture
def play(shop):
    """Runs a request in which an agent says `first`, and after that everybody behaves."""
    lines = {}
    usual = dict.fromkeys([*WORKERS, "synthesis"], "Hello.") | {"router": plan(("writer", "Greet")), "reviewer": PASS}
    with Script(**dict.fromkeys(usual, lambda sent: lines.pop(sent.agent, usual[sent.agent]))) as script:

        def run(agent, first, lacks=(), stream=False):
            lines.clear()
            lines[agent] = first
            gateway_module._lacking.clear()
            gateway_module._lacking[f"{script.url}/chat/completions", "cheap"] = set(lacks)
            models = {"cheap": {"stream": stream}, "strong": {}}
            team = team_at(shop, script.url, models, workers=WORKERS, rules=RULES)
            worker = {"router": None, "reviewer": "writer"}.get(agent, agent)
            result = signoff.run("Refund 25 on order 1042", team, worker=worker)
            assert result["outcome"] in ("done", "waiting", "refused", "stopped", "failed")
            assert not re.search(r"[A-Z]\w+(Error|Exception)\b", result["reason"]), result["reason"]
            assert storable(result)
            assert not verify(open_ledger().db, result["run"]).problems
            assert not open_ledger().calls.spend(result["run"]).calls_open

        yield run


PLAN = {
    "steps": [
        {"worker": "orders", "goal": "Look 1042 up", "exclusions": ["No refund"]},
        {"worker": "writer", "goal": "Greet", "after": [1]},
    ],
    "more": False,
    "sure": True,
}
VERDICT = {"findings": [{"severity": "major", "message": "Rude."}], "verdict": "fail", "confidence": 0.9}
CALLS = [
    {"tool": "lookup", "args": {"order": "1042"}},
    {"tool": "refund", "args": {"order": "1042", "amount": 25, "confidence": 0.9}},
    {"tool": "read_artifact", "args": {"id": 1, "offset": 0}},
    {
        "tool": "report",
        "args": {"status": "done", "answer": "Hi.", "confidence": 0.9, "left_open": "", "substituted": ""},
    },
]


@cases(8)
@given(said(PLAN) | said({"steps": [], "question": "Which order?"}))
@example(written(plan(("writer", "Greet \ud83d"))))
@example(written({"steps": [], "question": "Which?\0"}))
def test_any_plan_ends_in_a_named_outcome(play, text):
    play("router", text)


@cases(8)
@given(said(VERDICT) | said(PASS | {"verdict": "ask", "question": "Why?"}))
@example(written(VERDICT | {"findings": [{"message": "Rude \ud83d"}]}))
def test_any_verdict_ends_in_a_named_outcome(play, text):
    play("reviewer", text)


@cases(4)
@given(said({"total": 178, "lines": ["lamp"]}))
@example(written({"\ud83d": "\0"}))
@example(written({"lines": nested(220)}))
def test_any_output_ends_in_a_named_outcome(play, text):
    play("clerk", text)


@cases(8)
@given(st.sampled_from(CALLS).flatmap(lambda call: st.tuples(st.just(call["tool"]), said(call["args"]))))
@example(("refund", written({"order": "1042", "amount": 25, "confidence": 10**400})))
def test_any_native_call_or_report_ends_in_a_named_outcome(play, call):
    function = dict(zip(("name", "arguments"), call, strict=True))
    play("orders", Response(body=completion(tool_calls=[{"function": function}])))


@cases(8)
@given(st.sampled_from(CALLS).flatmap(said), st.sampled_from([("tools",), ("tools", "json_schema")]))
def test_any_call_or_report_told_as_text_ends_in_a_named_outcome(play, text, lacks):
    play("orders", text, lacks)


@cases(10)
@given(
    st.sampled_from(["router", "orders", "reviewer"]),
    st.tuples(st.just(200), bent(BODY).map(written) | bent(CHUNKS).map(events))
    | st.tuples(st.sampled_from([200, 302, 400, 429, 500]), bent(ERROR).map(written)),
)
@example("orders", (200, written(completion(tool_calls=[LOOKUP], reasoning_content="\ud83d"))))
def test_any_response_ends_in_a_named_outcome(play, agent, response):
    play(agent, Response(*response), stream=response[1].startswith("data:"))


# What the router reads from files


@st.composite
def damaged(draw, content):
    content = bytearray(content)
    scraps = st.sampled_from([b'"', b",", b";", b"\r", b"\n", b"\0", b"\xff\xfe", b"x" * 140_000]) | st.binary(
        max_size=4
    )
    for _ in range(draw(st.integers(1, 3))):
        at, scrap = draw(st.integers(0, len(content))), draw(scraps)
        content[at : at + draw(st.sampled_from([len(scrap), len(scrap), 0, len(content)]))] = scrap
    return bytes(content)


CSV = 'text,worker\n"Refund it, please",billing\nOù est ma commande?,orders\nSing,\n'


@cases(50)
@given(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]).map(CSV.encode).flatmap(damaged))
def test_a_damaged_csv_gives_examples_that_can_be_kept_or_names_its_fault(tmp_path, content):
    (path := tmp_path / "requests.csv").write_bytes(content)
    with suppress(SignoffError):
        learned = store.Learned(files={"a": read_csv(path, ["billing", "orders"])})
        assert {one.worker for one in learned.examples} <= {"billing", "orders", ""}
        store.save(kept := tmp_path / "learned.json", learned)
        assert store.read(kept) == learned


LEARNED = {"version": 1, "runs": [["Refund it", "billing"]], "files": {"a.csv": [["Sing", ""]]}}


@cases(50)
@given(bent(LEARNED).map(lambda value: written(value).encode()) | damaged(json.dumps(LEARNED).encode()))
def test_a_damaged_router_model_is_read_as_text_or_names_its_fault(tmp_path, content):
    (path := tmp_path / "learned.json").write_bytes(content)
    with suppress(SignoffError):
        assert all(type(cell) is str for one in store.read(path).examples for cell in one)


class Letters:
    """An encoder that needs no download."""

    name = "letters"

    def encode(self, texts):
        counts = np.array([[text.count(letter) + 1 for letter in "aeis"] for text in texts], np.float32)
        return counts / np.linalg.norm(counts, axis=1, keepdims=True)


@cases(30)
@given(st.data())
def test_a_damaged_index_is_made_anew(tmp_path, monkeypatch, data):
    monkeypatch.setattr(encoder, "load", lambda _: Letters())
    path, examples = tmp_path / "index.npz", [Example("a banana", "billing"), Example("she sees", "orders")]
    path.unlink(missing_ok=True)
    reading = store.fitted(path, examples, examples, 0.95).read("bananas")
    path.write_bytes(data.draw(damaged(path.read_bytes())))
    assert store.fitted(path, examples, examples, 0.95).read("bananas") == reading
