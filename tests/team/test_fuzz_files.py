"""A damaged team, rule, trial, task or replay file loads, or is refused with its name and a line.

To fuzz for longer: FUZZ=100 pytest tests/test_fuzz_files.py
"""

import copy
import io
import json
import os
import re
from functools import cache, reduce
from operator import getitem

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from signoff.domain.errors import SignoffError
from signoff.evaluation import recordings
from signoff.evaluation.replay import Replay
from signoff.evaluation.trials import spec
from signoff.team import loader

fuzz = settings(
    max_examples=25 * int(os.environ.get("FUZZ", "1")),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)

RULES = [
    {"name": "big", "tool": "refund", "when": "args.amount > 500", "then": "pause", "owner": "ann", "message": "Big."},
    {"name": "sum", "when": "size(results) > 0 && totals.run.refund.amount > 9 && now > now", "then": "deny"},
    {"name": "rude", "at": "answer", "when": "answer.matches('(?i)fool') || context.user == 'x'", "then": "alert"},
]
SCHEMA = {
    "$defs": {"n": {"type": "number", "minimum": 0}},
    "type": "object",
    "properties": {"total": {"$ref": "#/$defs/n"}, "id": {"type": "string", "pattern": "^a"}},
    "required": ["total"],
}
CHECKS = [
    {"cel": "size(answer) < 400", "name": "short", "then": "pause"},
    {"schema": SCHEMA},
    {"schema": {"file": "schema.json"}},
    {"python": "shop:polite"},
    {"command": "true", "folder": "notes", "frozen": ["*.md"], "timeout": 5},
]
# It has no `mcp`: loading would run a damaged command, or reach for a damaged address.
TEAM = {
    "models": {
        "cheap": {"model": "gpt-5-mini", "fallback": "spare", "params": {"seed": 1}, "headers": {"X-A": "b"}},
        "spare": {"model": "m", "base_url": "http://127.0.0.1:9", "price": {"input": 1, "output": 2}},
        "reviewer": "claude-haiku-4-5",
    },
    "workers": {
        "reader": {
            "does": "Reads ${SHELF:-notes}",
            "examples": ["What is it?"],
            "instructions": {"file": "notes.md"},
            "tools": [{"documents": "notes", "rank": "secondary"}],
            "checks": ["grounded", *CHECKS],
            "review": {"rubric": "Is kind.", "mode": "async", "checkpoint_every": 2},
            "branches": {"workers": "billing", "agree": 1},
            "output": SCHEMA,
        },
        "billing": {
            "does": "Refunds",
            "model": "spare",
            "tools": [
                {"python": "shop:refund", "effect": "irreversible", "bind": {"order": "context.order"}},
                {"python": "shop:hold", "effect": "reversible", "undo": "shop:unhold"},
                {"workspace": "notes", "read_only": True},
            ],
            "output": {"file": "schema.json"},
        },
    },
    "flows": {"both": {"steps": [{"worker": "reader"}, {"worker": "billing", "for_each": "reader", "goal": "{item}"}]}},
    "routes": [{"match": r"(?i)\brefund", "to": "billing"}],
    "rules": RULES,
    "thresholds": [{"repeats": 3, "usd": 0.5, "tokens": 9000, "then": "terminate"}],
    "escalate": {"amount": 100, "keywords": ["lawyer"], "confidence": 0.5, "expires": 60},
    "limits": {"usd": 0.5, "tokens": 9000, "day": {"usd": 5}},
    "tracing": {"mask": [r"\d{16}"]},
    "without": ["planner"],
}
TRIAL = {"team": "small.yaml", "tasks": "tasks.jsonl", "without": "review", "usd": 2}
TRIAL["keep_if"] = {"metric": "success", "improves_by": 0.05}
TASKS = [
    {"id": 1, "request": "Total?", "expect": 178, "worker": "billing", "context": {"user": "ann"}},
    {"request": "Why?", "expect": ["because", *CHECKS]},
]
CALL = {"id": "c", "function": {"name": "refund", "arguments": '{"order": "A1", "amount": 600}'}}
MESSAGES = [
    {"role": "system", "content": "Be kind."},
    {"role": "user", "content": [{"type": "text", "text": "Refund A1. Never touch B2."}]},
    {"role": "assistant", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c", "content": '{"refunded": 600}'},
    {"role": "assistant", "function_call": {"name": "hold", "arguments": {"order": "A1", "amount": 1}}},
    {"role": "function", "name": "hold", "content": {"held": True}},
    {"role": "assistant", "content": "I refunded $600 on 2 May."},
]
LOG = [{"id": "a", "now": "2026-01-31T10:00:00Z", "context": {"user": "ann", "order": "A1"}, "messages": MESSAGES}]

ODD = [
    *(None, True, 0, -1, 0.5, 2**63, 10**400, 1e308, 1e-320, float("nan"), float("inf"), [], {}, [[]], [None], {"": 1}),
    *("", " ", "\n", "\0", "\ud800", "é\U0001f600", "x" * 5000, "${", "${UNSET_NAME}", "{item}", "%s{0}", "a:b", ":"),
    *(
        "0001-01-01T00:00:00+14:00",
        "notes",
        "notes.md",
        "shop:json",
        "shop:LOG",
        ".shop:x",
        "#",
        "#/required/0",
        "x://[",
    ),
    *("(", "[[a]", "a{99999999999}", "(?<=a*)", "(?P<n>", "\\", "(?au)x", "(" * 300 + ")" * 300),
    *(
        "1/0 > 1",
        "args[",
        "[1].all(1, 1)",
        "has(1)",
        "'\\ud800' == ''",
        "9" * 30 + " > 1",
        "'é'é",
        "-9223372036854775808",
    ),
    *("answer.matches('(')", "timestamp('x') < now", "duration('9999999999999h') + now > now", "{1: 2}[3]", "a{b: 1}"),
]
PIECES = [
    *(b"&a ", b"*a", b"<<: *a\n", b"&a [*a]", b"? ", b"!!set ", b"!!binary ", b"!!str ", b"!!map ", b"!!int ", b"! "),
    *(b"---\n", b"...\n", b"%YAML 1.1\n---\n", b"%TAG ! x\n", b"|9\n", b">-\n", b'"\\U99999999"', b'"\\ud800"', b"0o9"),
    *(
        b"\xef\xbb\xbf",
        b"\xff\xfe",
        b"\xc2\x85",
        b"\xe2\x80\xa8",
        b"\xc2\xa0",
        b"9" * 5000,
        b"[" * 600,
        b"1e999",
        b"NaN",
    ),
    *(bytes([sign]) for sign in b"\0\t\r\n \"'[]{}:,#-\\=\xff"),
]


def places(value, place=()):
    yield place
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield from places(value[key], (*place, key))


@st.composite
def damaged(draw, valid, write):
    value = json.loads(json.dumps(valid))
    for _ in range(edits := draw(st.integers(0, 2))):
        every = list(places(value))[1:] or [(0,)]
        (*above, key), other = draw(st.sampled_from(every)), draw(st.sampled_from(every))
        if not (parent := reduce(getitem, above, value)):
            break
        match draw(st.sampled_from(["odd", "odd", "odd", "move", "drop", "wrap", "rename"])):
            case "odd":
                parent[key] = copy.deepcopy(draw(st.sampled_from(ODD)))
            case "move":
                parent[key] = copy.deepcopy(reduce(getitem, other, value))
            case "wrap":
                parent[key] = [parent[key]]
            case "rename" if isinstance(parent, dict):
                parent[str(draw(st.sampled_from([other[-1], "", "\ud800", "<<", "$ref", "$id", "$schema"])))] = (
                    parent.pop(key)
                )
            case _:
                del parent[key]
    raw = write(value).encode()
    for _ in range(draw(st.integers(0 if edits else 1, 0 if edits == 1 else 3))):
        starts = [0, len(raw), *(found.end() for found in re.finditer(rb": |\n *", raw))]
        at = draw(st.integers(0, len(raw)) | st.sampled_from(starts))
        raw = raw[:at] + draw(st.sampled_from([b"", *PIECES])) + raw[at + draw(st.sampled_from([0, 0, 1, 9, 10**6])) :]
    return raw


def as_yaml(value):
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style = None
    yaml.dump(value, text)
    return text.getvalue()


def as_lines(values):
    return "".join(json.dumps(value) + "\n" for value in values)


@pytest.fixture
def folder(shop):
    shop.team(code="def polite(answer): ...").rename(shop.folder / "small.yaml")
    (shop.folder / "notes").mkdir()
    files = {"notes.md": "Be kind.", "notes/a.md": "A note.", "schema.json": json.dumps(SCHEMA)}
    files |= {"team.yaml": as_yaml(TEAM), "trial.yaml": as_yaml(TRIAL), "rules.yaml": as_yaml({"rules": RULES})}
    for name, text in (files | {"tasks.jsonl": as_lines(TASKS), "log.jsonl": as_lines(LOG)}).items():
        (shop.folder / name).write_text(text)
    return shop.folder


def team(folder):
    """What loads must also be fit to be recorded and to judge by."""
    loaded = loader.load(folder / "team.yaml")
    loaded.team.model_dump_json()
    for worker in loaded.team.workers:
        Replay(loaded.team, worker).findings(recordings.read(folder / "log.jsonl")[0])


def rules(folder):
    for rule in loader.read_rules(folder / "rules.yaml", ["refund"]):
        rule.model_dump_json()


def trial(folder):
    planned = spec.load(folder / "trial.yaml")
    assert planned.id
    json.dumps([task.context for task in planned.tasks], allow_nan=False, ensure_ascii=False).encode()


@cache
def judge(folder):
    return Replay(loader.outline(folder / "team.yaml"), "reader")


def replay(folder):
    for conversation in recordings.read(folder / "log.jsonl"):
        findings = [found.model_dump() for found in judge(folder).findings(conversation)]
        json.dumps([conversation.id, findings], allow_nan=False)


FILES = {
    "team.yaml": (team, damaged(TEAM, as_yaml)),
    "rules.yaml": (rules, damaged({"rules": RULES}, as_yaml)),
    "trial.yaml": (trial, damaged(TRIAL, as_yaml)),
    "tasks.jsonl": (trial, damaged(TASKS, as_lines)),
    "log.jsonl": (replay, damaged(LOG, as_lines)),
}


def refusal(folder, name, raw):
    (folder / name).write_bytes(raw)
    try:
        FILES[name][0](folder)
    except SignoffError as error:
        for line in str(error).splitlines():
            assert re.search(r"^\S+:\d+: .+[.?`}]$|^Line \d+ of \S+ .+\.$|holds no conversation", line), line
            assert len(line.encode()) < 2000
        return str(error)
    return ""


@pytest.mark.parametrize("name", FILES)
def test_the_undamaged_file_loads(folder, name):
    assert refusal(folder, name, (folder / name).read_bytes()) == ""


@pytest.mark.parametrize("name", FILES)
@fuzz
@given(data=st.data())
def test_a_damaged_file_loads_or_is_refused_with_its_line(folder, name, data):
    refusal(folder, name, data.draw(FILES[name][1]))


@pytest.mark.parametrize(
    ("name", "old", "new", "says"),
    [
        ("team.yaml", "'\\d{16}'", "'a{99999999999}'", "not a regular expression"),
        ("team.yaml", "lawyer", "x" * 6000, "at most 500"),
        ("team.yaml", "Refunds", '"\\ud800"', "no character"),
        ("team.yaml", "Refunds", '"\\0"', "no character"),
        ("team.yaml", "pattern: ^a", "pattern: 'a{99999999999}'", "not a valid JSON Schema"),
        ("tasks.jsonl", '"$defs"', '"$schema": "x://[", "$defs"', "not a valid JSON Schema"),
        ("rules.yaml", "args.amount > 500", "1" + "+1" * 30_000, "at most 10000"),
        ("rules.yaml", "then: deny", "then: " + "x" * 5000, "Use one of: log"),
        ("trial.yaml", "tasks.jsonl", "notes", "names a folder"),
        ("trial.yaml", "small.yaml", "notes", "no team file"),
        ("tasks.jsonl", '"ann"', "NaN", "NaN"),
        ("tasks.jsonl", '"ann"', '"\\ud800"', "half of a character"),
        ("log.jsonl", "2026-01-31T10:00:00Z", "0001-01-01T00:00:00+14:00", "out of range"),
        ("log.jsonl", '"id": "a"', '"id": NaN', ""),
    ],
    ids=lambda value: value[:20],
)
def test_what_fuzzing_has_found_stays_mended(folder, name, old, new, says):
    text = (folder / name).read_text()
    assert old in text
    refused = refusal(folder, name, text.replace(old, new).encode())
    assert says in refused and bool(refused) == bool(says)
