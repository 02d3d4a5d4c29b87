"""What the rules judge, what the card shows and what the tool receives are one value."""

import json
import random
import subprocess
import sys
from typing import Any, NamedTuple

import pytest

import signoff
from signoff.domain.contracts import ToolCall
from signoff.domain.errors import SignoffError, ToolError
from signoff.runs import effects
from signoff.team.schema import Python
from signoff.testing import Script, call
from signoff.tools.base import Invocation
from signoff.tools.python.tool import build

HEAD = '''
import collections, datetime, enum, itertools, pathlib, threading, uuid, zoneinfo
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple
import pydantic
from pydantic import *
import dataclasses
from pydantic.alias_generators import to_camel
from typing_extensions import NotRequired, TypedDict
from langchain_core.tools import BaseTool, tool

Cents = Annotated[int, Field(gt=0), AfterValidator(lambda dollars: dollars * 100)]

class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"

def seen(value):
    """What a tool has in its hands, by no code of Signoff's."""
    if isinstance(value, BaseModel):
        fields = {name: seen(getattr(value, name)) for name in type(value).model_fields}
        return [type(value).__name__, fields | (value.model_extra or {}), sorted(value.model_fields_set)]
    if dataclasses.is_dataclass(value):
        return [type(value).__name__, {one.name: seen(getattr(value, one.name)) for one in dataclasses.fields(value)}]
    return [seen(item) for item in value] if type(value) is list else repr(value)
'''


class Value(NamedTuple):
    annotation: str
    sent: Any
    card: Any
    got: Any
    edit: Any
    """Another value, in the card's terms."""
    got_after_edit: Any


class Drawing:
    """Draws classes as source code, each with a value and with what the card and the tool must make of it."""

    def __init__(self, seed):
        self.random, self.code, self.count = random.Random(seed), HEAD, 0

    def leaf(self):
        n, m = self.random.sample(range(1, 28), 2)
        cents = (n, n * 100, repr(n * 100), m * 100, repr(m * 100))
        days = [(f"2026-03-{day:02}", f"datetime.date(2026, 3, {day})") for day in (n, m)]
        leaves = [
            ("int", str(n), n, repr(n), m, repr(m)),
            ("Cents", *cents),
            ("Annotated[int, Field(le=30), AfterValidator(lambda v: v * 100)]", *cents),
            ("Annotated[int, BeforeValidator(lambda v: int(v.lstrip('$')) * 100)]", f"${n}", *cents[1:]),
            ("Annotated[int, WrapValidator(lambda v, inner: inner(v) * 100)]", *cents),
            ("Annotated[int, PlainValidator(lambda v: v * 100)]", *cents),
            ("Annotated[Decimal, AfterValidator(lambda v: int(v * 100))]", *cents),
            ("Annotated[int, PlainSerializer(lambda v: v * 7)]", n, n, repr(n), m, repr(m)),
            ("Annotated[str, AfterValidator(lambda v: v + '!')]", "a", "a!", "'a!'", "b", "'b'"),
            ("Decimal", f"{n}.50", n + 0.5, f"Decimal('{n}.50')", m + 0.25, f"Decimal('{m}.25')"),
            ("Size", "s", "s", "<Size.SMALL: 's'>", "l", "<Size.LARGE: 'l'>"),
            ("datetime.date | None", days[0][0], *days[0], *days[1]),
            ("Annotated[str, AfterValidator(datetime.date.fromisoformat)]", days[0][0], *days[0], *days[1]),
            ("dict[int, Cents]", {"1": n}, {"1": n * 100}, repr({1: n * 100}), {"2": m}, repr({2: m})),
            ("tuple[str, Cents]", ["a", n], ["a", n * 100], repr(("a", n * 100)), ["b", m], repr(("b", m))),
        ]
        return Value(*self.random.choice(leaves))

    def value(self, depth):
        one = self.record(depth - 1) if depth and self.random.random() < 0.4 else self.leaf()
        if self.random.random() < 0.2:
            return Value(f"list[{one.annotation}]", *([part, part] for part in one[1:]))
        return one

    def record(self, depth):
        pick = self.random.choice
        kind, lines = pick(["model", "model", "dataclasses.dataclass", "pydantic.dataclasses.dataclass"]), []
        model = kind == "model"
        sent, card, got, edit, edited, given = {}, {}, {}, {}, {}, []
        for name in ("a", "b", "c")[: self.random.randint(1, 3)]:
            one, key, field = self.value(depth), name, ""
            if kind != "dataclasses.dataclass":
                key, field = pick(
                    [
                        (name, ""),
                        (name, " = Field(exclude=True)"),
                        (name, f" = Field(serialization_alias='out_{name}')"),
                        (name.upper(), f" = Field(alias='{name.upper()}')"),
                        (f"in_{name}", f" = Field(validation_alias=AliasChoices('in_{name}', 'or_{name}'))"),
                    ]
                )
            lines.append(f"{name}: {one.annotation}{field}")
            sent[key], card[key], got[name], given = one.sent, one.card, one.got, [*given, name]
            edit[key], edited[name] = pick([(one.card, one.got), (one.edit, one.got_after_edit)])
        factory = "dataclasses.field" if kind == "dataclasses.dataclass" else "Field"
        defaults = [
            ("phone", "str | None = None", None),
            ("fee", "Cents = 5", 5),
            ("tags", f"list[str] = {factory}(default_factory=list)", []),
        ]
        for name, line, default in self.random.sample(defaults, self.random.randint(0, 3)):
            lines.append(f"{name}: {line}")
            got[name] = edited[name] = default if default == [] else repr(default)
            if default is not None or not model:
                card[name] = edit[name] = default
        if self.random.random() < 0.5:
            hooks = ["def model_post_init(self, _):", "@model_validator(mode='after')\n    def late(self):"]
            hook = pick(hooks) if model else "def __post_init__(self):"
            lines += ["n: int", f"{hook}\n        self.n += 1" + ("\n        return self" if "late" in hook else "")]
            sent["n"], card["n"], got["n"], edit["n"], edited["n"], given = 1, 2, "2", 9, "9", [*given, "n"]
        if model and self.random.random() < 0.3:
            lines.append("@computed_field\n    def total(self) -> int:\n        return 1")
        if model and self.random.random() < 0.3:
            lines.append("@model_serializer\n    def dumped(self):\n        return 'something else'")
        self.count += 1
        name = f"Drawn{self.count}"
        head = f"class {name}(BaseModel):" if model else f"@{kind}(kw_only=True)\nclass {name}:"
        self.code += "\n    ".join([f"\n{head}", *lines]) + "\n"
        tail = [sorted(given)] if model else []
        return Value(name, sent, card, [name, got, *tail], edit, [name, edited, *tail])

    def tool(self, name):
        one = self.record(2)
        self.code += f"\n{self.random.choice(['', '', '@tool'])}\ndef {name}(value: {one.annotation}, tip: Cents):\n"
        self.code += f'    "Pays."\n    _did("{name}", got=seen(value), tip=tip)\n'
        return one


APPROVER = """
import json, sys
from signoff.graphs.api import Runner
from signoff.domain.records import Caller
from signoff.runs.services import Services

runner = Runner(Services.open(sys.argv[1]))
for approval, args in json.load(sys.stdin):
    runner.decide(approval, Caller(name="approver"), True, args=args)
"""


def team_of(shop, code, *tools, url=None, **sections):
    specs = [{"python": f"shop:{one}"} if isinstance(one, str) else one for one in tools]
    return shop.team(url, code, workers={"billing": {"does": "Pays", "tools": specs, "stakes": "low"}}, **sections)


@pytest.mark.parametrize("seed", range(4))
def test_the_tool_receives_the_approved_value_also_after_an_edit_and_in_another_process(shop, seed):
    drawing = Drawing(seed)
    drawn = {name: drawing.tool(name) for name in (f"pay{number}" for number in range(12))}
    calls = [call(name, value=one.sent, tip=1) for name, one in drawn.items()]
    with Script(billing=[sum(calls[1:], calls[0]), "Finished."]) as script:
        team = team_of(shop, drawing.code, *drawn, url=script.url)
        cards = signoff.run("Pay", team, worker="billing")["approvals"]
        assert {card["tool"]: card["args"] for card in cards} == {
            name: {"value": one.card, "tip": 100} for name, one in drawn.items()
        }
        decisions, expected = [], []
        for place, card in enumerate(cards):
            one = drawn[card["tool"]]
            edit, got, tip = [
                (None, one.got, 100),
                ({"value": one.edit}, one.got_after_edit, 100),
                ({"value": one.card, "tip": 250}, one.got, 250),
            ][place % 3]
            decisions.append([card["id"], edit])
            expected.append({"tool": card["tool"], "got": got, "tip": tip})
        subprocess.run([sys.executable, "-c", APPROVER, team], input=json.dumps(decisions), text=True, check=True)
    assert shop.effects == expected


def stored(made):
    return ToolCall.model_validate_json(made.model_dump_json(exclude_defaults=True))


def received(tool, made):
    return tool.call(effects.arguments(stored(made)), Invocation()).data


def proposed(tool, **args):
    return stored(effects.complete(tool, ToolCall(tool=tool.name, args=args), {}))


@pytest.mark.parametrize("seed", range(100, 160))
def test_many_more_drawn_classes_reach_the_tool_as_approved(tmp_path, seed):
    drawing = Drawing(seed)
    one = drawing.tool("pay")
    (tmp_path / "shop.py").write_text(drawing.code.replace('_did("pay", ', "return dict("))
    tool = build(Python(python="shop:pay"), tmp_path)
    made = proposed(tool, value=one.sent, tip=1)
    assert (made.args["value"], received(tool, made)) == (one.card, {"got": one.got, "tip": 100})
    edited = effects.edited(tool, made, {"value": one.edit})
    assert (edited.args["value"], received(tool, edited)) == (one.edit, {"got": one.got_after_edit, "tip": 100})


KIT = """
runs = []

class Payment(BaseModel):
    amount: int = Field(gt=0)
    currency: str = "EUR"
    id: uuid.UUID = Field(default_factory=uuid.uuid4)

    @field_validator("amount")
    @classmethod
    def in_cents(cls, amount):
        runs.append(amount)
        return amount * 100

    @field_validator("currency")
    @classmethod
    def known(cls, currency):
        assert currency in ("EUR", "USD"), "no such currency"
        return currency

def pay(payment: Payment):
    _did("pay", amount=payment.amount, id=str(payment.id), validated=len(runs))

def unpay(payment):
    _did("unpay", amount=payment.amount)

def words(payment):
    return f"Pay {payment.amount} cents"

class Patch(BaseModel):
    city: str | None = None
    phone: str | None = None
    country: str = "AT"

def update(patch: Patch):
    _did("update", **patch.model_dump(exclude_unset=True))
"""


def test_dollars_become_cents_once_for_the_rules_the_card_the_tool_and_its_undo(shop):
    spec = {"python": "shop:pay", "effect": "reversible", "undo": "shop:unpay", "describe": {"python": "shop:words"}}
    rules = [
        {"name": "large", "tool": "pay", "when": "args.payment.amount == 700", "then": "pause"},
        {"name": "back", "at": "answer", "when": "true", "then": "rollback"},
    ]
    with Script(billing=[call("pay", payment={"amount": 7}), "Finished."]) as script:
        [card] = script.run("Pay 7", team_of(shop, HEAD + KIT, spec, rules=rules), worker="billing")["approvals"]
        assert (card["args"]["payment"]["amount"], card["text"]) == (700, "Pay 700 cents")
        script.approve(card["id"])
    paid = {"tool": "pay", "amount": 700, "id": card["args"]["payment"]["id"], "validated": 1}
    assert shop.effects == [paid, {"tool": "unpay", "amount": 700}]


def test_an_edit_is_in_the_cards_terms_and_a_bad_one_is_refused(shop):
    with Script(billing=[call("pay", payment={"amount": 7}), "Finished."]) as script:
        [card] = script.run("Pay 7", team_of(shop, HEAD + KIT, "pay"), worker="billing")["approvals"]
        payment = card["args"]["payment"]
        for bad in ({"amount": -1}, {"amount": "lots"}, {"amount": 8.5}, {"currency": "XXX"}, {"id": "x"}, {"tip": 1}):
            with pytest.raises(SignoffError, match=f"still waits.*{next(iter(bad))}"):
                script.approve(card["id"], {"payment": payment | bad})
        script.approve(card["id"], {"payment": payment | {"amount": 800}})
    assert [(one["amount"], one["id"]) for one in shop.effects] == [(800, payment["id"])]


@pytest.mark.parametrize(
    ("patch", "edit"),
    [
        ({"city": "Linz"}, {}),
        ({"city": "Linz", "phone": None}, {}),
        ({"city": "Linz"}, {"city": "Graz"}),
        ({"city": "Linz"}, {"phone": None}),
        ({"city": "Linz"}, {"country": "DE"}),
    ],
)
def test_a_patch_sets_only_what_was_given_and_rules_still_see_the_defaults(shop, patch, edit):
    when = "args.patch.country != 'AT' || args.patch.phone == null"
    team = team_of(shop, HEAD + KIT, "update", rules=[{"name": "seen", "when": when, "then": "pause"}])
    with Script(billing=[call("update", patch=patch), "Finished."]) as script:
        [card] = script.run("Move me", team, worker="billing")["approvals"]
        assert (card["reason"], card["args"]) == (f"seen: {when}", {"patch": patch | {"country": "AT"}})
        script.approve(card["id"], {"patch": card["args"]["patch"] | edit} if edit else None)
    assert shop.effects == [{"tool": "update"} | patch | edit]


CLASSES = """
Fresh = Annotated[uuid.UUID, Field(default_factory=uuid.uuid4)]
class Cat(BaseModel):
    lives: Annotated[int, AfterValidator(lambda n: n if n < 10 else int("too many"))]
class Dog(BaseModel):
    lives: int
class Open(BaseModel, extra="allow", alias_generator=to_camel, frozen=True):
    net_amount: Cents
class Deep(BaseModel):
    amount: Cents = Field(validation_alias=AliasPath("money", 0))
class Row(TypedDict):
    amount: Cents
    note: NotRequired[str]
class Pair(NamedTuple):
    size: Size
    amount: Cents
class Tree(BaseModel):
    amount: Cents
    below: list["Tree"] = []
class Private(BaseModel):
    amount: Cents
    _label: str = ""
    _lock: Any = PrivateAttr(default_factory=threading.Lock)
    def model_post_init(self, _):
        self._label = f"{self.amount} cents"
    def __repr__(self):
        return self._label
class Late(BaseModel):
    amount: int
    _twice: int = 0
    @model_validator(mode="after")
    def late(self):
        self._twice = self.amount * 2
        return self
    def __repr__(self):
        return str(self._twice)
class Lost(Late):
    amount: Annotated[int, AfterValidator(lambda v: v + 1)]
@dataclasses.dataclass(frozen=True, slots=True)
class Scaled:
    amount: int
    scale: dataclasses.InitVar[int]
    total: int = dataclasses.field(init=False)
    def __post_init__(self, scale):
        object.__setattr__(self, "total", self.amount * scale)
"""


@pytest.fixture
def tool_of(tmp_path):
    def make(code, name="use"):
        (tmp_path / "shop.py").write_text(HEAD + CLASSES + code)
        return build(Python(python=f"shop:{name}"), tmp_path)

    return make


@pytest.mark.parametrize(
    ("annotation", "sent", "card", "got"),
    [
        ("Cat | Dog", {"lives": 12}, {"lives": 12}, "Dog(lives=12)"),
        ("Open", {"netAmount": 7, "more": 1}, {"netAmount": 700, "more": 1}, "Open(net_amount=700, more=1)"),
        ("Deep", {"money": [7]}, {"amount": 700}, "Deep(amount=700)"),
        ("RootModel[list[Cents]]", [7], [700], "(root=[700])"),
        ("Row", {"amount": 7}, {"amount": 700}, "{'amount': 700}"),
        ("Pair", ["s", 7], ["s", 700], "Pair(size=<Size.SMALL: 's'>, amount=700)"),
        ("Tree", {"amount": 7}, {"amount": 700, "below": []}, "Tree(amount=700, below=[])"),
        ("Private", {"amount": 7}, {"amount": 700}, "700 cents"),
        ("Late", {"amount": 7}, {"amount": 7}, "14"),
        ("Scaled", {"amount": 7, "scale": 3}, {"amount": 7, "total": 21}, "Scaled(amount=7, total=21)"),
        ("frozenset[Cents]", [7], [700], "frozenset({700})"),
        ("dict[Size, Decimal]", {"s": "1.10"}, {"s": 1.1}, "{<Size.SMALL: 's'>: Decimal('1.10')}"),
        ("collections.defaultdict[str, int]", {"a": 1}, {"a": 1}, "defaultdict(<class 'int'>, {'a': 1})"),
        ("Json[list[int]]", "[1]", [1], "[1]"),
        ("Base64Bytes", "/w==", "/w==", "b'\\xff'"),
        ("SecretStr", "pin", "pin", "SecretStr('**********')"),
        ("HttpUrl", "https://example.com", "https://example.com/", "HttpUrl('https://example.com/')"),
        ("pathlib.Path", "a//b", "a/b", "Path('a/b')"),
        ("ByteSize", "1kb", 1000, "1000"),
        ("datetime.timedelta", 60, "PT1M", "timedelta(seconds=60)"),
        ("Annotated[str, AfterValidator(Size)]", "l", "l", "<Size.LARGE: 'l'>"),
    ],
)
def test_every_kind_of_value_is_made_again_as_it_was_validated(tool_of, annotation, sent, card, got):
    tool = tool_of(f"def use(value: {annotation}): return [repr(value)]")
    made = proposed(tool, value=sent)
    assert made.args == {"value": card}
    assert received(tool, made)[0].endswith(got)


@pytest.mark.parametrize(
    ("annotation", "sent"), [("Lost", {"amount": 7}), ("Annotated[int, AfterValidator(lambda v: object())]", 1)]
)
def test_what_could_not_be_made_again_is_refused_when_it_is_proposed(tool_of, annotation, sent):
    with pytest.raises(ToolError, match="cannot be used"):
        proposed(tool_of(f"def use(value: {annotation}): ..."), value=sent)


def test_private_state_follows_an_edit(tool_of):
    tool = tool_of("def use(value: Private): return repr(value)")
    edited = effects.edited(tool, proposed(tool, value={"amount": 7}), {"value": {"amount": 800}})
    assert received(tool, edited) == "800 cents"


@pytest.mark.parametrize(
    "code",
    [
        "@validate_call\ndef use(amount: Cents, id: Fresh):\n    return [amount, id]",
        "import functools\n@validate_call\ndef pay(amount: Cents, id: Fresh):\n    return [amount, id]\n"
        "use = functools.partial(pay)",
        "class Bank:\n    @validate_call\n    def pay(self, amount: Cents, id: Fresh):\n        return [amount, id]\n"
        "use = Bank().pay",
        "@tool(description='Pays')\n@validate_call\ndef use(amount: Cents, id: Fresh):\n    return [amount, id]",
        "class In(BaseModel):\n    amount: Cents = Field(alias='sum')\n    id: Fresh\n"
        "class Use(BaseTool):\n    name: str = 'use'\n    description: str = ''\n    args_schema: Any = In\n"
        "    def _run(self, amount, id):\n        return [amount, id]\nuse = Use()",
    ],
)
def test_a_tool_that_would_validate_its_own_arguments_does_not(tool_of, code):
    tool = tool_of(code)
    made = proposed(tool, amount=7)
    assert received(tool, made) == [700, made.args["id"]] != [700, proposed(tool, amount=7).args["id"]]
    assert received(tool, effects.edited(tool, made, {"amount": 800})) == [800, made.args["id"]]


@pytest.mark.parametrize("outer", ["", "@tool(description='Pays')"])
def test_validation_that_cannot_be_taken_off_may_not_change_a_value(tool_of, outer):
    logged = "import functools\ndef logged(f):\n    return functools.wraps(f)(lambda *a, **k: f(*a, **k))\n"
    tool = tool_of(
        f"{logged}{outer}\n@logged\n@validate_call\ndef use(n: int, amount: Cents | None = None):\n    return [n]"
    )
    assert received(tool, proposed(tool, n=1)) == [1]
    with pytest.raises(ToolError, match="would change `amount` again"):
        proposed(tool, n=1, amount=7)


def test_a_default_that_json_cannot_carry_is_the_very_object(tool_of):
    tool = tool_of("UNSET = object()\ndef use(n: int, phone=UNSET):\n    return [phone is UNSET]")
    assert received(tool, proposed(tool, n=1)) == [True]


def test_text_with_attributes_of_its_own_and_an_iterable_arrive_whole(tool_of):
    tool = tool_of(
        "from collections.abc import Iterable\n"
        "class Sku(str):\n    def __init__(self, text):\n        self.family = text[0]\n"
        "    @classmethod\n    def __get_pydantic_core_schema__(cls, source, handler):\n"
        "        return handler(Annotated[str, AfterValidator(cls)])\n"
        "def use(sku: Sku, sizes: Iterable[int], tags: set[int | str]):\n    return [sku.family, *sizes, len(tags)]"
    )
    made = proposed(tool, sku="K1", sizes=["2"], tags=[1])
    assert received(tool, effects.edited(tool, made, {"tags": [1, 2, "a"]})) == ["K", 2, 3]


def test_a_pydantic_1_schema_may_not_change_a_value_after_its_approval(tool_of):
    code = "from pydantic import v1\nclass In(v1.BaseModel):\n    code: str\n"
    code += "    up = v1.validator('code', allow_reuse=True)(lambda v: v.upper())\n"
    tool = tool_of(code + "@tool(args_schema=In)\ndef use(code):\n    'Uses.'\n    return code")
    assert received(tool, proposed(tool, code="A")) == "A"
    with pytest.raises(ToolError, match="changes `code` to 'A'"):
        proposed(tool, code="a")


def test_a_call_that_an_earlier_release_stored_gets_the_value_on_its_card(tool_of):
    tool = tool_of("def use(value: Tree): return repr(value)")
    old = ToolCall(tool="use", args={"value": {"amount": 700, "below": []}})
    assert received(tool, old) == "Tree(amount=700, below=[])"
    assert received(tool, effects.edited(tool, old, {"value": {"amount": 8}})) == "Tree(amount=8, below=[])"


def test_nothing_runs_if_the_value_would_not_read_back_as_approved(tool_of):
    tool = tool_of("def use(value: datetime.timedelta): raise SystemExit")
    with pytest.raises(ToolError, match="another `value`"):
        received(tool, proposed(tool, value=60).model_copy(update={"args": {"value": 60}}))
