import re
import runpy
from pathlib import Path

import pytest
from ruamel.yaml import YAML

import signoff
from signoff.team import schema
from signoff.tools.base import Invocation
from signoff.tools.documents import tool as documents
from signoff.tools.tables import tool as tables

SHOP = Path(signoff.__file__).parent / "examples" / "shop"
TEAM = schema.Team.model_validate(YAML(typ="safe").load(SHOP / "team.yaml"), context={"base": SHOP})


@pytest.fixture
def refund(tmp_path, monkeypatch):
    monkeypatch.setenv("SIGNOFF_HOME", str(tmp_path / "home"))
    return runpy.run_path(str(SHOP / "shop.py"))["refund"]


@pytest.mark.parametrize(
    "text", ["Refund 25 on order 1042", "Please issue a $25 refund for order 1042.", "Can you refund order 1042?"]
)
def test_an_instruction_to_refund_is_routed_to_billing(text):
    assert [route.to for route in TEAM.routes if route.matches(text)] == ["billing"]


@pytest.mark.parametrize(
    "text",
    [
        *TEAM.workers["handbook"].examples,
        *TEAM.workers["analyst"].examples,
        "Refund policy?",
        "Give me the refund policy",
        "How do I issue a refund?",
        "Refund 25 on order 1042 and tell me the opening hours",
    ],
)
def test_anything_else_is_left_to_the_router(text):
    assert not any(route.matches(text) for route in TEAM.routes)


@pytest.mark.parametrize(
    ("question", "fact"),
    [
        ("How long do I have to return an item?", "30 days"),
        ("What is the refund policy?", "30 days"),
        ("How many days of leave do I get?", "25 days"),
        ("What is the leave policy?", "25 days"),
        ("How much is express shipping?", "$15"),
        ("What time does the shop open on Saturday?", "10 am"),
        ("How long is the warranty?", "2 years"),
    ],
)
def test_the_best_passage_of_the_handbook_holds_the_answer(question, fact):
    tool = documents.build(TEAM.workers["handbook"].tools)
    assert fact in tool.call({"query": question}, Invocation(compact=True)).sources[0].text


def test_the_analyst_can_look_up_an_order():
    tool = tables.build(TEAM.workers["analyst"].tools)
    result = tool.call({"sql": "SELECT total, status FROM orders WHERE order_id = 1042"}, Invocation())
    assert result.data["rows"] == [[178, "delivered"]]


def test_refunds_are_recorded_and_never_exceed_the_order(refund, tmp_path):
    assert refund(1042, 25) == "Refunded $25.00 on order 1042."
    with pytest.raises(ValueError, match=r"only \$153\.00 left"):
        refund(1042, 153.01)
    refund(1042, 153)
    assert (tmp_path / "home/refunds.csv").read_text() == "order_id,amount\n1042,25.00\n1042,153.00\n"


@pytest.mark.parametrize(("order", "amount"), [(7, 5), (1006, 5), (1042, -25), (1042, 0.001), (1042, float("nan"))])
def test_a_wrong_order_or_amount_pays_nothing(refund, tmp_path, order, amount):
    with pytest.raises(ValueError):
        refund(order, amount)
    assert not (tmp_path / "home/refunds.csv").exists()


def test_the_code_that_init_hands_to_users_imports_nothing_private():
    for file in SHOP.parent.rglob("*.py"):
        assert not re.findall(r"(?:from|import) signoff\.(?!testing\b)\S+", file.read_text()), file


@pytest.mark.parametrize("module", ["signoff.home", "signoff.domain.home"])
def test_a_shop_that_an_earlier_init_wrote_still_finds_its_import(module, tmp_path, monkeypatch):
    monkeypatch.setenv("SIGNOFF_HOME", str(tmp_path))
    (tmp_path / "shop.py").write_text(f"from {module} import home")
    assert runpy.run_path(str(tmp_path / "shop.py"))["home"]() == tmp_path
