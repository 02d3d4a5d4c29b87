import sys

import pytest

from signoff.domain.contracts import ToolCall
from signoff.domain.errors import OutcomeUnknown, TeamError, ToolError
from signoff.runs import effects
from signoff.team.schema import Python
from signoff.tools.base import Invocation, offered_name
from signoff.tools.imports import resolve
from signoff.tools.python.tool import build

SHOP = '''\
from __future__ import annotations
import asyncio, datetime, decimal, enum, sys
import httpx, requests
from pydantic import BaseModel, Field

class Reason(enum.Enum):
    LATE = "late"

class Line(BaseModel):
    price: float

undone = []

def refund(customer: str, order: str, amount: int, idempotency_key: str, note: str = "none"):
    """Refund an order."""
    return {"to": customer, "key": idempotency_key}

def take_back(order, result):
    undone.append((order, result))

def needs_more(receipt): ...

def typed(day: datetime.date, /, amount: decimal.Decimal, reason: Reason, *, lines: list[Line]):
    return [type(value).__name__ for value in (day, amount, reason, lines[0])]

def awkward(schema: str, _copy: int = Field(2, gt=0), clock=object(), tag: str = None):
    return [schema, _copy, type(clock).__name__, tag]

async def loop():
    return id(asyncio.get_running_loop())

async def leave():
    sys.exit(3)

def evaluate(code: str):
    return eval(code)

def fail(error: str, wrapped: bool = False):
    raise RuntimeError("wrapped") if wrapped else eval(error)("no") from eval(error)("no")

def opaque(connection: asyncio.Lock): ...
'''
REFUND = {"customer": "ann", "order": "1042", "amount": 25}
TYPED = {"day": "2026-01-31", "amount": "19.99", "reason": "late", "lines": [{"price": 1}]}


@pytest.fixture
def tool(tmp_path):
    (tmp_path / "shop.py").write_text(SHOP)
    return lambda name, **keys: build(Python(python=f"shop:{name}", **keys), tmp_path)


def call(tool, **args):
    return tool.call(tool.validate(args), Invocation(key="k1"))


def test_the_model_sees_neither_bound_arguments_nor_the_key_nor_titles(tool):
    refund = tool("refund", bind={"customer": "context.user"})
    assert refund.description == "Refund an order."
    assert refund.parameters == {
        "type": "object",
        "additionalProperties": False,
        "required": ["order", "amount"],
        "properties": {
            "order": {"type": "string"},
            "amount": {"type": "integer"},
            "note": {"type": "string", "default": "none"},
        },
    }
    assert call(refund, **REFUND).data == {"to": "ann", "key": "k1"}


def test_arguments_are_coerced_and_defaults_filled_in(tool):
    assert tool("refund").validate({**REFUND, "order": 1042, "amount": "25"}) == {**REFUND, "note": "none"}


@pytest.mark.parametrize("wrong", [{"amount": "lots"}, {"amount": 2.5}, {"tip": 1}, {"idempotency_key": "mine"}])
def test_a_wrong_argument_is_named(tool, wrong):
    with pytest.raises(ToolError, match=next(iter(wrong))):
        tool("refund").validate({**REFUND, **wrong})


@pytest.mark.parametrize("number", [float("nan"), float("inf"), "NaN", "-inf"])
def test_numbers_must_be_finite_at_any_depth(tool, number):
    for wrong in ({"amount": number}, {"lines": [{"price": number}]}):
        with pytest.raises(ToolError, match="finite"):
            tool("typed").validate({**TYPED, **wrong})


def test_rules_get_json_and_the_function_gets_its_types(tool):
    typed = tool("typed")
    assert typed.validate(TYPED) == {**TYPED, "amount": 19.99}
    assert call(typed, **TYPED).data == ["date", "Decimal", "Reason", "Line"]


def test_any_parameter_name_and_default_works(tool):
    assert call(tool("awkward"), schema="s").data == ["s", 2, "object", None]
    with pytest.raises(ToolError, match="_copy"):
        call(tool("awkward"), schema="s", _copy=0)


def test_async_tools_share_a_loop_that_outlives_an_exit(tool):
    first = call(tool("loop")).data
    with pytest.raises(OutcomeUnknown, match="exited"):
        call(tool("leave"))
    assert call(tool("loop")).data == first


@pytest.mark.parametrize(
    ("code", "text", "data"),
    [
        ("'señor'", "señor", "señor"),
        ("'[1,2]'", "[1,2]", [1, 2]),
        ("'NaN'", "NaN", "NaN"),
        ("None", "null", None),
        ("{'é': datetime.date(2026, 1, 31)}", '{"é": "2026-01-31"}', {"é": "2026-01-31"}),
        ("(n for n in (1, float('nan')))", "[1, null]", [1, None]),
        ("b'\\xff'", "b'\\xff'", "b'\\xff'"),
    ],
)
def test_any_result_becomes_text_data_and_a_source(tool, code, text, data):
    result = call(tool("evaluate"), code=code)
    assert (result.text, result.data) == (text, data)
    assert [(source.ref, source.text) for source in result.sources] == [("evaluate", text)]


def test_an_exception_is_a_definite_failure(tool):
    with pytest.raises(ToolError, match="ValueError: no"):
        call(tool("fail"), error="ValueError")


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize(
    "error", ["TimeoutError", "BrokenPipeError", "httpx.ReadError", "httpx.ReadTimeout", "requests.ConnectionError"]
)
def test_a_time_out_or_a_lost_connection_leaves_the_outcome_open(tool, error, wrapped):
    with pytest.raises(Exception, match=r"no|wrapped") as raised:
        call(tool("fail"), error=error, wrapped=wrapped)
    assert not isinstance(raised.value, ToolError)


def test_undo_gets_the_arguments_that_it_names_and_the_result(tool, tmp_path):
    refund = tool("refund", effect="reversible", undo="shop:take_back")
    refund.undo(REFUND, call(refund, **REFUND))
    assert resolve("shop:undone", tmp_path) == [("1042", {"to": "ann", "key": "k1"})]


def test_functions_that_could_never_be_called_are_refused_at_once(tool):
    with pytest.raises(TeamError, match="needs `receipt`"):
        tool("refund", effect="reversible", undo="shop:needs_more")
    with pytest.raises(TeamError, match="types that JSON can carry"):
        tool("opaque")


def test_two_teams_keep_their_own_modules_even_when_imported_late(tmp_path):
    for team in "ab":
        (tmp_path / team / "lib").mkdir(parents=True)
        (tmp_path / team / "lib" / "names.py").write_text("from settings import NAME")
        (tmp_path / team / "settings.py").write_text(f"NAME = {team!r}")
        (tmp_path / team / "tools.py").write_text("def who():\n    import lib.names\n    return lib.names.NAME")
    functions = [resolve("tools:who", tmp_path / team) for team in "ab"]
    assert [who() for who in functions] == ["a", "b"]
    assert resolve("b/tools.py:who", tmp_path) is functions[1]
    assert "settings" not in sys.modules


def test_an_installed_module_is_not_hidden_by_a_folder_of_data(tmp_path):
    (tmp_path / "textwrap").mkdir()
    assert resolve("textwrap:dedent", tmp_path)(" a") == "a"


def test_a_module_that_the_program_imports_itself_is_not_loaded_twice(tmp_path, monkeypatch):
    (tmp_path / "shared_orders.py").write_text("ORDERS = []")
    monkeypatch.syspath_prepend(tmp_path)
    assert resolve("shared_orders:ORDERS", tmp_path) is sys.modules.pop("shared_orders").ORDERS


def test_a_module_that_fails_is_named_with_its_line(tmp_path):
    (tmp_path / "shop.py").write_text("\nimport not_installed")
    with pytest.raises(TeamError, match=r"shop\.py, line 2.*Install.*`not_installed`"):
        resolve("shop:refund", tmp_path)


LANGCHAIN = '''
import datetime, time
from typing import Annotated
from langchain_core.tools import *
from pydantic import BaseModel, Field, field_validator

class Payment(BaseModel):
    customer: str
    amount: int = Field(gt=0, description="In dollars.")
    day: datetime.date = datetime.date(2026, 1, 2)
    note: str = None
    idempotency_key: str

    @field_validator("amount")
    @classmethod
    def in_cents(cls, amount):
        assert amount != 13, "unlucky"
        return amount * 100

@tool("pay_out", args_schema=Payment)
def pay(customer, amount, day, note, idempotency_key):
    """Pay a customer."""
    return [customer, amount, day.year, idempotency_key]

@tool
async def later(n: int, user: Annotated[str, InjectedToolArg], call: Annotated[str, InjectedToolCallId]):
    """Async."""
    return f"{n + 1} {user} {call}"

class Subclass(BaseTool):
    name: str = "subclass"
    description: str = "Async only."

    def _run(self, n: int, run_manager=None):
        raise NotImplementedError

    async def _arun(self, n: int, run_manager=None):
        return n + 1

def fail(lost: bool):
    """Fails."""
    raise ToolException("no") from (ConnectionError() if lost else None)

subclass = Subclass()
simple = Tool("Say twice!", lambda text: text * 2, "Doubles.")
schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
declared = StructuredTool(name="declared", description="Adds.", args_schema=schema, func=lambda n: n + 1)
handled = StructuredTool.from_function(fail, handle_tool_error=True)
picture = Tool("picture", lambda text: [{"type": "image", "base64": "AAAA"}], "Draws.")
slow = StructuredTool.from_function(lambda: time.sleep(5), name="slow", description="Slow.")
'''


@pytest.fixture
def langchain(tmp_path):
    (tmp_path / "kit.py").write_text(LANGCHAIN)
    return lambda name, **keys: build(Python(python=f"kit:{name}", **keys), tmp_path)


def test_a_langchain_tool_keeps_its_name_and_its_validators_act_once(langchain):
    tool = langchain("pay", bind={"customer": "context.user"})
    assert (tool.name, tool.description, tool.effect) == ("pay_out", "Pay a customer.", "irreversible")
    assert list(tool.parameters["properties"]) == ["amount", "day", "note"]
    assert tool.parameters["properties"]["amount"]["description"] == "In dollars."
    call = effects.complete(tool, ToolCall(tool="pay_out", args={"amount": "5", "customer": "eve"}), {"user": "ann"})
    assert call.args == {"customer": "ann", "amount": 500, "day": "2026-01-02"}
    assert tool.call(effects.arguments(call), Invocation(key="k")).data == ["ann", 500, 2026, "k"]
    for args, complaint in ({"amount": 0}, "greater than 0"), ({"amount": 13}, "unlucky"), ({"x": 1}, "no argument"):
        with pytest.raises(ToolError, match=complaint):
            tool.validate({"customer": "ann"} | args)


@pytest.mark.parametrize(
    ("name", "args", "data"),
    [
        ("subclass", {"n": "1"}, 2),
        ("declared", {"n": "1"}, 2),
        ("simple", {"tool_input": "a"}, "aa"),
        ("picture", {"tool_input": "a"}, ["[image, which cannot be shown as text]"]),
    ],
)
def test_every_form_of_langchain_tool_is_validated_and_runs(langchain, name, args, data):
    tool = langchain(name)
    assert tool.call(tool.validate(args), Invocation()).data == data
    with pytest.raises(ToolError, match="not valid"):
        tool.validate({})


def test_an_injected_argument_must_be_bound(langchain):
    with pytest.raises(TeamError, match=r"bind: \{user"):
        langchain("later")
    tool = langchain("later", bind={"user": "context.user"})
    assert list(tool.parameters["properties"]) == ["n"]
    assert tool.call(tool.validate({"n": 1, "user": "ann"}), Invocation(key="k")).text == "2 ann k"


def test_a_langchain_tool_that_handles_its_errors_or_is_slow_is_never_done(langchain):
    with pytest.raises(ToolError, match="no"):
        langchain("handled").call({"lost": False}, Invocation())
    with pytest.raises(Exception, match="no") as lost:
        langchain("handled").call({"lost": True}, Invocation())
    assert not isinstance(lost.value, ToolError)
    with pytest.raises(TimeoutError):
        effects.execute(langchain("slow", timeout=0.05), {}, Invocation())


def test_a_name_that_providers_refuse_is_offered_in_a_form_that_they_take(langchain):
    assert langchain("simple").name == "Say_twice_"


def test_tools_named_in_another_script_get_names_of_their_own():
    names = [offered_name(name) for name in ("退款", "查询", "prüfen")]
    assert len(set(names)) == 3 and all(name.isascii() for name in names) and names[2] == "prufen"
