"""The form of an edit, what is typed into it, and which calls are alike."""

from decimal import Decimal
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from signoff.domain.contracts import ToolCall
from signoff.policies.language import amounts
from signoff.policies.review import forms, likeness

READ = {
    "25": ["25", "$25", "25 $", "$ 25", " 25 ", "US$25", "25 usd", "EUR 25", "25€", "2.5e1", "\uff12\uff15", "٢٥"],
    "25.5": ["25,50", "25.50", "25,5", "25,50\u00a0€", "£25.5"],
    "1234.56": ["1.234,56", "1,234.56", "1 234,56", "1\u202f234,56", "1'234.56", "CHF 1\u2019234.56", "1234,56"],
    "1234567": ["1,234,567", "1.234.567", "12,34,567", "1 234 567"],
    "1234": ["1,234.00", "1.234,00", "1 234"],
    "0.125": ["0,125", "0.125", ".125"],
    "1.234": ["1.234", "1,2340"],
    "-5": ["-5", "-$5", "$-5", "\u22125"],
}


def test_an_amount_is_read_as_people_write_it():
    found = {text: amounts.read(text, "en").value for texts in READ.values() for text in texts}
    assert found == {text: Decimal(value) for value, texts in READ.items() for text in texts}


@pytest.mark.parametrize(("text", "language"), [("1,234", "en"), ("$1,234", "en"), ("€1.234", "en"), ("1.234", "de")])
def test_an_amount_with_two_readings_is_not_guessed(text, language):
    with pytest.raises(amounts.Ambiguous, match=r"Write 1234 or 1\.2340"):
        amounts.read(text, language)


def test_what_is_no_amount_is_refused():
    for text in ("", "NaN", "inf", "25k", "25 cents", "25¢", "25%", "(25)", "2 5", "1,2,3", "25-30", "$25€", "--5"):
        with pytest.raises(ValueError):
            amounts.read(text, "en")


class Money(BaseModel):
    value: Decimal
    currency: Literal["USD", "EUR"]


class Order(BaseModel):
    order: str
    money: Money
    count: int = Field(description="How many")
    fee_cents: int
    rush: bool
    tags: list[str]
    tip: float | None = None


SCHEMA = Order.model_json_schema()
ARGS = {"order": "007", "money": {"value": "9.50", "currency": "USD"}, "count": 1, "fee_cents": 5, "rush": False}
ARGS |= {"tags": ["a"], "user": "ann"}


def test_the_form_follows_the_schema():
    assert [(one.name, one.kind, one.text, one.choices, one.optional) for one in forms.fields(SCHEMA, ARGS)] == [
        ("order", "text", "007", [], False),
        ("money.value", "number", "9.50", [], False),
        ("money.currency", "text", "USD", ["USD", "EUR"], False),
        ("count", "integer", "1", [], False),
        ("fee_cents", "integer", "5", [], False),
        ("rush", "boolean", "false", ["true", "false"], False),
        ("tags", "json", '["a"]', [], False),
        ("tip", "number", "", [], True),
    ]


def test_what_is_typed_is_read_by_its_field():
    typed = {"order": "25,50", "money.value": "25,50 €", "money.currency": "EUR", "count": "2,0", "rush": "Yes"}
    assert forms.read(typed | {"tags": "[]", "tip": "1,5"}, SCHEMA, ARGS, "en") == {
        "order": "25,50",
        "money": {"value": "25.50", "currency": "EUR"},
        "count": 2,
        "rush": True,
        "tags": [],
        "tip": 1.5,
    }
    assert forms.read({"tip": ""}, SCHEMA, ARGS | {"tip": 2.0}, "en") == {"tip": None}
    assert forms.read({"tip": "1.234"}, SCHEMA, ARGS | {"tip": 1.234}, "de") == {"tip": 1.234}


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("money.value", "€25", "is in USD"),
        ("fee_cents", "$25", "cents"),
        ("count", "2,5", "whole number"),
        ("tags", "['a']", "not valid JSON"),
    ],
)
def test_what_would_be_misread_gets_a_message(name, text, said):
    with pytest.raises(forms.Unreadable, match=said):
        forms.read({name: text}, SCHEMA, ARGS, "en")


def test_calls_are_alike_by_their_figures_and_identifiers():
    def of(sent=None, **args):
        return likeness.of(ToolCall(tool="refund", args=args, sent=sent))

    first = of(order="A1", amount=250, reason="It arrived broken")
    assert first == of(order="a1", amount=250.0, reason="damaged")
    assert first == of({"order": "A1", "amount": "250"}, order="A1", amount=250.0, key="9f3a")
    assert len({first, of(order="A2", amount=250), of(order="A1", amount=25)}) == 3
    assert of(to="ann", amount=25) != of(to="bob", amount=25)
