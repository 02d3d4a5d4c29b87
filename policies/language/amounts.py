"""A number as a person types it: `$25`, `25,50`, `1.234,56`. What could be read in two ways is not guessed."""

import re
import unicodedata
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

_CONVENTIONS = ("en", "de", "fr", "de_CH", "en_IN")
"""Between them: 1,234.5, 1.234,5, 1 234,5, 1'234.5 and 1,23,456.7."""
_TYPED = re.compile(
    r"(?P<sign>[-+]?)(?P<before>[^\d.,+-]*)(?P<inner>-?)(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?)(?P<after>[^\d,+-]*)"
)
_SCIENTIFIC = re.compile(r"-?\d{1,30}(?:\.\d{1,30})?[eE][-+]?\d{1,2}")


class Ambiguous(ValueError):
    """Its message gives each reading."""


class Amount(NamedTuple):
    value: Decimal
    currencies: frozenset[str] = frozenset()
    """The codes that its sign may stand for. Empty if it has none."""


def read(text: str, language: str) -> Amount:
    """Raises ValueError if it is no number. A bare `1.234` has decimals where `language` writes them with a point."""
    from babel.numbers import get_decimal_symbol, get_group_symbol, parse_decimal

    text = unicodedata.normalize("NFKC", text).strip().translate({0x2212: "-", 0x2019: "'"})
    if _SCIENTIFIC.fullmatch(text):
        return Amount(Decimal(text))
    if len(text) > 80 or not (typed := _TYPED.fullmatch(text)) or (typed["sign"] and typed["inner"]):
        raise ValueError(text)
    currencies = _currencies(typed["before"].strip(), typed["after"].strip())
    digits = re.sub(r"\d", lambda digit: str(int(digit[0])), typed["digits"])
    readings = set[Decimal]()
    for locale in _CONVENTIONS:
        group, point = get_group_symbol(locale), get_decimal_symbol(locale)
        local = re.sub("[' ]", group, digits) if group not in ".," else digits
        with suppress(ValueError):
            if set(local) <= {*"0123456789", group, point}:
                readings.add(parse_decimal(local, locale, strict=True))
    if len(readings) > 1 and "." in digits and not currencies and _writes_a_point(language):
        readings = {min(readings)}
    if len(readings) > 1:
        small, large = min(readings), max(readings)
        raise Ambiguous(f"{text} could be {large:f} or about {small:.2f}. Write {large:f} or {small:f}0")
    if not readings:
        raise ValueError(text)
    [value] = readings
    return Amount(value.copy_negate() if "-" in (typed["sign"], typed["inner"]) else value, currencies)


def is_currency(code: object) -> bool:
    from babel.numbers import is_currency

    return isinstance(code, str) and is_currency(code.upper())


def _writes_a_point(language: str) -> bool:
    from babel import UnknownLocaleError
    from babel.numbers import get_decimal_symbol

    try:
        return get_decimal_symbol(language) == "."
    except (UnknownLocaleError, ValueError):
        return False


def _currencies(*signs: str) -> frozenset[str]:
    """Any other word, such as `k` or `cents`, changes the number, and is refused."""
    from babel import Locale

    found = []
    for sign in filter(None, signs):
        known = (pair for locale in ("en", "en_001") for pair in Locale.parse(locale).currency_symbols.items())
        codes = {code for code, symbol in known if sign in (symbol, symbol[-1:]) and not sign.isalpha()}
        if is_currency(sign):
            codes = {sign.upper()}
        if not codes and not (len(sign) == 1 and unicodedata.category(sign) == "Sc" and sign != "¢"):
            raise ValueError(sign)
        found.append(frozenset(codes or [sign]))
    if found and not frozenset.intersection(*found):
        raise ValueError(signs)
    return frozenset.intersection(*found) if found else frozenset()
