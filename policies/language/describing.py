"""An action in words for people: from the tool's `describe`, or else from its name and its arguments."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from signoff.domain.contracts import Json, ToolCall
from signoff.domain.records import Action
from signoff.prompts.phrases import ENGLISH, Phrases

FIELD = re.compile(r"\{(?P<name>[^\W\d][\w-]*)(?P<path>(?:\.[\w-]+)*)(?::(?P<form>[^{}]*))?\}")
CURRENCY = re.compile(r"[A-Z]{3}")
LONGEST_VALUE = 120
"""Characters. A longer value is shown whole in a confirmation, and not in a receipt."""
GAP = "…"
_MARKUP = re.compile(r"[\[\]<>`*~\\]|://|www\.")
_ONE_WORD = re.compile(r"[\w#@.+-]{1,60}")
_HIDDEN = {"Cc", "Cf", "Cs", "Zl", "Zp"}


class Wording(NamedTuple):
    text: str
    unsaid: tuple[str, ...]
    """The arguments that the text does not show whole."""


def plain(call: ToolCall, say: Phrases, bound: Collection[str] = ()) -> Wording:
    """`bound` arguments come from the context, so they are not the requester's to check."""
    args = _given(call, bound)
    short = {name: value for name, value in args.items() if len(_value(value, say)) <= LONGEST_VALUE}
    name = _label(call.tool).capitalize()
    text = say("with_details", action=name, details=_pairs(short, say)) if short else name
    return Wording(text, tuple(name for name in args if name not in short))


def nameless(call: ToolCall, say: Phrases, bound: Collection[str] = ()) -> str:
    """With no name of a tool, and only the values that are one word or a number: never a query or a command."""
    simple = {
        name: value
        for name, value in _given(call, bound).items()
        if isinstance(value, int | float) or (isinstance(value, str) and _ONE_WORD.fullmatch(value))
    }
    return (
        say("more_details", action=say("your_request"), details=_pairs(simple, say)) if simple else say("your_request")
    )


def filled(template: str, call: ToolCall, say: Phrases, bound: Collection[str] = ()) -> Wording:
    shown = set[str]()

    def fill(field: re.Match[str]) -> str:
        if field["name"] not in call.args:
            return GAP
        value = call.args[field["name"]]
        for key in field["path"].split(".")[1:]:
            value = value.get(key) if isinstance(value, dict) else None
        if len(text := _formed(value, field["form"] or "", say)) > LONGEST_VALUE:
            return GAP
        shown.update(() if field["path"] else [field["name"]])
        return text

    return written(FIELD.sub(fill, template), call, {*shown, *bound})


def written(text: str, call: ToolCall, covered: Collection[str]) -> Wording:
    return Wording(_one_line(" ".join(text.split())), tuple(_given(call, covered)))


def of(action: Action, say: Phrases) -> Wording:
    """An action that an earlier release stored has no words of its own."""
    return Wording(action.text, action.unsaid) if action.text else plain(action.call, say)


def whole(action: Action, say: Phrases) -> str:
    """What a person agrees to: the description, and every argument that it leaves out."""
    text, unsaid = of(action, say)
    rest = {name: action.call.args[name] for name in unsaid}
    return say("more_details", action=text.removesuffix("."), details=_pairs(rest, say)) if rest else text


def _given(call: ToolCall, but: Collection[str]) -> Json:
    return {name: value for name, value in call.args.items() if name not in but and value is not None}


def _label(name: str) -> str:
    return _text(" ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]", " ", name).lower().split()))


def _pairs(args: Mapping[str, Any], say: Phrases) -> str:
    return ", ".join(f"{_label(name)} {_value(value, say)}" for name, value in args.items())


def _value(value: Any, say: Phrases, *, bare: bool = False) -> str:
    match value:
        case bool():
            return say("yes" if value else "no")
        case int() | float():
            return _number(value, say.language)
        case str() if value:
            # Quotation marks keep a value from passing for the next argument.
            return _text(value) if bare or not re.search(r"[\s,;()]", value) else say("quoted", text=_text(value))
        case dict() if value:
            return f"({_pairs(value, say)})"
        case list() if value:
            return _listed(_value(item, say) for item in value)
    return say("none")


def _listed(items: Iterable[str]) -> str:
    return " + ".join(items)


def _formed(value: Any, form: str, say: Phrases) -> str:
    """A form that would round the value is not used: what is shown is what runs."""
    if form and isinstance(value, int | float) and not isinstance(value, bool):
        if CURRENCY.fullmatch(form):
            from babel.numbers import format_currency

            return format_currency(Decimal(str(value)), form, locale=say.language, decimal_quantization=False)
        with suppress(ValueError):
            if float((text := format(value, form)).replace(",", "")) == value:
                return _marked(text, say.language)
    return _value(value, say, bare=True)


def _number(value: float, language: str) -> str:
    """With no groups of digits, since it may be an identifier."""
    if value == int(value):
        return str(int(value))
    whole_part, _, fraction = format(Decimal(str(value)), "f").partition(".")
    return _marked(f"{whole_part}.{fraction:0<2}", language)


def _marked(number: str, language: str) -> str:
    if language == ENGLISH:
        return number
    from babel.numbers import get_decimal_symbol, get_group_symbol

    return number.translate({ord("."): get_decimal_symbol(language), ord(","): get_group_symbol(language)})


def _text(value: str) -> str:
    """A model's text stays text: it starts no line of its own, hides nothing, and becomes no link or picture."""
    text = _one_line(value)
    if not _MARKUP.search(value):
        return text
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence}{text}{fence}" if len(fence) == 1 else f"{fence} {text} {fence}"


def _one_line(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(ascii(char)[1:-1] if unicodedata.category(char) in _HIDDEN else char for char in text)
