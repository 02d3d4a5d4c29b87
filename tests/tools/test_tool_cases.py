"""Ways in which real tools behave, end and change, and what the worker, the approver and the ledger then get."""

import json
import resource
import subprocess
import sys

import pytest

import signoff
from signoff.domain.errors import ToolError
from signoff.ledger import open_ledger
from signoff.testing import Script, call
from signoff.tools.declared import Declared
from signoff.tools.mcp import mcp_session

ALLOW = [{"name": "free", "when": "true", "then": "allow"}]


def team_of(shop, code, *tools, url=None, name="billing", checks=(), **sections):
    specs = [{"python": f"shop:{one}"} if isinstance(one, str) else one for one in tools]
    worker = {"does": "Pays", "tools": specs, "stakes": "low", "checks": list(checks)}
    return shop.team(url, code, workers={name: worker}, **sections)


def played(team, *replies, request="Do it"):
    """The result, and what the worker last read."""
    with Script(billing=[*replies, "Finished."]) as script:
        return script.run(request, team, worker="billing"), script.requests[-1].text


def statuses(result):
    return [action["status"] for action in result["actions"]]


YIELDS = """
async def steps():
    "Pays."
    yield "first"
    await asyncio.sleep(0)
    _did("pay")
    yield "last"
"""


@pytest.mark.parametrize(
    "code",
    [
        "pay = steps",
        "pay = lambda: steps()",
        "async def pay(): return steps()",
        "from langchain_core.tools import StructuredTool\npay = StructuredTool.from_function(steps, name='pay')",
    ],
)
def test_an_async_tool_that_yields_runs_to_its_end(shop, code):
    with Script(billing=[call("pay"), "Finished."]) as script:
        waiting = script.run("Pay", team_of(shop, f"import asyncio\n{YIELDS}{code}", "pay"), worker="billing")
        assert statuses(script.approve(waiting["approvals"][0]["id"])) == ["done"]
        assert '["first", "last"]' in script.requests[-1].text
    assert shop.effects == [{"tool": "pay"}]


@pytest.mark.parametrize("more", ["", ", id: uuid.UUID = Field(default_factory=uuid.uuid4)"])
def test_the_same_irreversible_call_twice_in_one_reply_runs_once(shop, more):
    code = f"import uuid\nfrom pydantic import Field\ndef pay(amount: int{more}): _did('pay', amount=amount)"
    calls = call("pay", amount=5) + call("pay", amount=5) + call("pay", amount=6)
    result, _ = played(team_of(shop, code, "pay", rules=ALLOW), calls)
    assert statuses(result) == ["done", "refused", "done"]
    assert [one["amount"] for one in shop.effects] == [5, 6]


@pytest.mark.parametrize(
    ("ending", "answer"),
    [("return 'ok'", "I refunded order 3170."), ("raise ValueError('closed')", "I could not refund order 3170.")],
)
def test_an_approvers_edit_counts_as_given(shop, ending, answer):
    team = team_of(shop, f"def refund(order: str): {ending}", "refund", checks=["grounded"])
    with Script(billing=[call("refund", order="3107"), answer]) as script:
        [card] = script.run("Refund order 3107", team, worker="billing")["approvals"]
        result = script.approve(card["id"], {"order": "3170"})
    assert (result["outcome"], result["answer"].split("\n")[0]) == ("done", answer)


@pytest.mark.parametrize("zero", [0xFF10, 0x660, 0x6F0, 0x966, 0xE50])
@pytest.mark.parametrize("order", ["3107", "7", "AB-3107"])
def test_digits_of_any_script_count(shop, zero, order):
    typed = order.translate({ord("0") + digit: zero + digit for digit in range(10)})
    team, answer = team_of(shop, "", "refund", rules=ALLOW, checks=["grounded"]), f"I refunded order {order}."
    calls = call("refund", order=order, amount=5) + call("refund", order="4218", amount=5)
    result, _ = played(team, calls, answer, request=f"Refund order {typed}")
    assert statuses(result) == ["done", "refused"] and result["answer"].startswith(answer)


RESULTS = """
import collections, sqlite3, types, httpx, numpy, pandas
class Plain:
    def __init__(self, value): self.total, self._secret = value, "hidden"
class Slots:
    __slots__ = ("total",)
    def __init__(self): self.total = 178
def row():
    db = sqlite3.connect(":memory:")
    db.row_factory = sqlite3.Row
    return db.execute("SELECT 178 AS total")
def loop():
    one = Plain(178)
    one.next = one
    return one
def look(code: str): return eval(code)
"""


@pytest.mark.parametrize(
    ("code", "read"),
    [
        ("pandas.DataFrame({'n': range(100), 'x': 0.5})", [{"n": n, "x": 0.5} for n in range(100)]),
        ("pandas.DataFrame({'at': pandas.to_datetime([None])}, index=['a'])", [{"index": "a", "at": None}]),
        ("{'sums': pandas.Series([1, 2], index=['a', 'b'])}", {"sums": {"a": 1, "b": 2}}),
        ("numpy.arange(1100)", list(range(1100))),
        ("[numpy.int64(3), Plain(Slots())]", [3, {"total": {"total": 178}}]),
        ("row()", [{"total": 178}]),
        ("{'a': 1}.values()", [1]),
        ("types.SimpleNamespace(a=range(2))", {"a": [0, 1]}),
        ("httpx.Response(200, text='paid')", {"status_code": 200, "text": "paid"}),
        ("[object(), b'\\xff', 1]", ["<object object>", "b'\\xff'", 1]),
        ("loop()", {"total": 178, "next": "[...]"}),
    ],
)
def test_the_worker_reads_a_results_values_and_never_an_address(shop, code, read):
    _, text = played(team_of(shop, RESULTS, {"python": "shop:look", "effect": "read"}), call("look", code=code))
    assert json.dumps(read) in text and " at 0x" not in text and "hidden" not in text


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("def pay(): raise ValueError('no')", "failed"),
        ("async def pay():\n    yield 1\n    raise ValueError('no')", "failed"),
        ("def pay(): sys.exit(0)", "unknown"),
        ("async def pay(): sys.exit(1)", "unknown"),
        ("async def pay():\n    yield 1\n    sys.exit(1)", "unknown"),
        ("async def leave(): sys.exit(1)\nasync def pay(): await asyncio.create_task(leave())", "unknown"),
        ("async def pay(): raise asyncio.CancelledError", "unknown"),
        ("def pay(): raise KeyboardInterrupt", "unknown"),
        ("def pay(): raise subprocess.CalledProcessError(-9, 'pay')", "unknown"),
        ("@tool(response_format='content_and_artifact')\ndef pay():\n    'Pays.'\n    return 'paid'", "unknown"),
        ("@tool(response_format='content_and_artifact')\ndef pay():\n    'Pays.'\n    return 'paid', 1", "done"),
    ],
)
def test_an_ending_that_may_have_come_after_the_effect_is_unknown(shop, code, status):
    code = f"import asyncio, subprocess, sys\nfrom langchain_core.tools import tool\n{code}"
    assert statuses(played(team_of(shop, code, "pay", rules=ALLOW), call("pay"))[0]) == [status]


SERVER = """
import json, sys
tool, answer = json.load(open("server.json"))
for line in sys.stdin:
    ask = json.loads(line)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "", "version": ""}}
    replies = {"initialize": {"result": hello}, "tools/list": {"result": {"tools": [tool]}}, "tools/call": answer}
    reply = replies.get(ask["method"], {"error": {"code": -32601, "message": "unknown"}})
    if "id" in ask:
        print(json.dumps({"jsonrpc": "2.0", "id": ask["id"], **reply}), flush=True)
"""
TYPED = {"outputSchema": {"type": "object", "title": "Receipt"}}


def says(text, **more):
    return {"result": {"content": [{"type": "text", "text": text}], **more}}


@pytest.fixture
def server(shop):
    def entry(answer, **listed):
        (shop.folder / "server.py").write_text(SERVER)
        tool = {"name": "pay", "inputSchema": {"type": "object"}} | listed
        (shop.folder / "server.json").write_text(json.dumps([tool, answer]))
        return {"mcp": [sys.executable, "server.py"]}

    yield entry
    mcp_session.close_all()


@pytest.mark.parametrize(
    ("answer", "listed", "status"),
    [
        (says("Output validation error: 'id' is a required property", isError=True), {}, "unknown"),
        (says("MCP error -32602: Invalid structured content for tool pay", isError=True), TYPED, "unknown"),
        (says("Error executing tool pay: 1 validation error for Receipt", isError=True), TYPED, "unknown"),
        (says("Error executing tool pay", isError=True), TYPED, "unknown"),
        ({"error": {"code": -32602, "message": "Ungültig"}}, TYPED, "unknown"),
        ({"error": {"code": -32602, "message": "No such order"}}, {}, "failed"),
        (says("Error executing tool pay: the card was declined", isError=True), TYPED, "failed"),
    ],
)
def test_an_mcp_error_that_may_be_about_the_result_is_unknown(shop, server, answer, listed, status):
    result, _ = played(team_of(shop, "", server(answer, **listed), rules=ALLOW), call("pay"))
    assert statuses(result) == [status]


def test_an_mcp_schema_with_javascripts_patterns_loads_and_is_enforced(shop, server):
    schema = {"type": "object", "properties": {"name": {"type": "string", "pattern": r"^\p{L}+$"}}}
    team = team_of(shop, "", server(says("Paid."), inputSchema=schema), rules=ALLOW)
    result, text = played(team, call("pay", name="R2"), call("pay", name="Zoë"))
    assert "does not match" in text and [one["args"] for one in result["actions"]] == [{"name": "Zoë"}]


def test_patterns_hold_for_keys_too_and_one_that_cannot_be_read_is_left_to_the_server():
    names = {"patternProperties": {r"^(?<word>\p{Lu})": {"type": "integer"}}, "additionalProperties": False}
    declared = Declared({"properties": {"names": names, "odd": {"pattern": r"[^]\u{1F600}("}}})
    assert declared.validate({"names": {"Ä": 1}, "odd": "x"})
    for wrong in ({"ä": 1}, {"Ä": "one"}):
        with pytest.raises(ToolError, match="not valid"):
            declared.validate({"names": wrong})


LARGE = """
def rows(count): return [{"note": f"row {n} " + "x" * 1000} for n in range(count)]
def pay(how: str):
    _did("pay")
    return eval(how)
def stream():
    yield from rows(21_000)
    _did("ended")
def fail(): raise ValueError("x" * 21_000_000)
"""


def command(*words, capped=False):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1_000_000_000,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    line = [sys.executable, "-m", "signoff", *map(str, words), "--json"]
    done = subprocess.run(line, capture_output=True, text=True, preexec_fn=cap if capped else None)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def ledger_bytes():
    return open_ledger().db.row("SELECT SUM(LENGTH(body)) FROM entries")[0]


def capped_run(shop, spec, **args):
    with Script(billing=[call("pay", **args), "Finished."]) as script:
        team = team_of(shop, LARGE, spec, url=script.url, rules=ALLOW)
        _, result = command("run", "Do it", "--team", team, "--worker", "billing", capped=True)
        return result, script.requests[-1].text


@pytest.mark.parametrize(
    ("how", "effect", "status", "told"),
    [
        ("rows(21_000)", "read", [], "over the limit of 4 MB"),
        ("iter(lambda: 'x' * 100, None)", "read", [], "over the limit of 4 MB"),
        ("'x' * 21_000_000", "irreversible", ["done"], "must not be repeated"),
        ("stream()", "irreversible", ["done"], "must not be repeated"),
        ("fail()", "irreversible", ["failed"], "ValueError"),
    ],
)
def test_a_result_of_21_mb_is_not_kept_and_its_effect_still_counts(shop, how, effect, status, told):
    result, text = capped_run(shop, {"python": "shop:pay", "effect": effect}, how=how)
    assert (result["outcome"], statuses(result)) == ("done", status) and told in text
    assert len(shop.effects) == 1 + (how == "stream()") and ledger_bytes() < 100_000


@pytest.mark.parametrize(("size", "kept"), [(21_000_000, 0), (1_000_000, 1_000_000)])
def test_an_mcp_result_has_the_same_limit(shop, server, size, kept):
    text = "word " * (size // 5)
    result, _ = capped_run(shop, server(says(text, structuredContent={"result": text})))
    assert statuses(result) == ["done"] and kept < ledger_bytes() < kept + 100_000


@pytest.mark.parametrize("effect", ["read", "irreversible"])
def test_a_result_below_the_limit_is_stored_once_and_read_back_whole(shop, effect):
    result, text = capped_run(shop, {"python": "shop:pay", "effect": effect}, how="rows(3800)")
    assert result["outcome"] == "done" and "row 0 " in text and 3_800_000 < ledger_bytes() < 4_100_000
    ledger = open_ledger()
    [(_, told)] = ledger.entries.tool_results(ledger.runs.get(result["run"]).thread, 1)
    assert len(told.data) == 3800 and json.loads(told.text) == told.data and told.sources[0].text == told.text
    assert command("audit", result["run"], "--verify")[0] == 0


REFUND = "def refund(order: str, amount: float): _did('refund')"


@pytest.mark.parametrize(
    ("name", "code", "tool", "reason"),
    [
        ("payments", REFUND, "refund", "no longer has the worker billing"),
        ("billing", REFUND, "hold", "no longer has this tool"),
        ("billing", REFUND.replace(", amount: float", ""), "refund", "no argument `amount`"),
        ("billing", REFUND.replace("float", "float, why: str"), "refund", "why"),
        ("billing", REFUND.replace("float", "list[int]"), "refund", "amount"),
    ],
)
def test_an_approval_that_the_team_can_no_longer_carry_out_ends_its_run(shop, name, code, tool, reason):
    with Script(billing=[call("refund", order="1042", amount=5), "Finished."]) as script:
        team = team_of(shop, REFUND, "refund", url=script.url)
        [card] = signoff.run("Refund order 1042", team, worker="billing")["approvals"]
        team_of(shop, code, tool, url=script.url, name=name)
        exit_code, result = command("approvals", "approve", card["id"])
    assert (exit_code, result["outcome"], statuses(result), shop.effects) == (6, "failed", ["refused"], [])
    assert reason in result["reason"] and "did not happen" in result["notices"][0]


def test_a_denial_ends_the_run_of_a_renamed_worker_too(shop):
    with Script(billing=[call("refund", order="1042", amount=5)]) as script:
        [card] = script.run("Refund order 1042", team_of(shop, "", "refund"), worker="billing")["approvals"]
        team_of(shop, "", "refund", name="payments")
        result = script.deny(card["id"])
    assert result["outcome"] == "refused"
    assert result["reason"].endswith("The team no longer has the worker billing.")
