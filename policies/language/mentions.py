"""Finds the identifiers that a text names, and what it calls them."""

import re
import unicodedata
from typing import NamedTuple

from signoff.policies.language.figures import figures

_LABELS = (
    "order|reservation|booking|ticket|invoice|account|customer|user|case|claim|shipment|subscription|transaction|"
    "payment|flight|employee|contract|issue|product|item|sku|patient|incident"
)
# A sum, a date or a quantity is none: "order 100 units".
_VALUE = (
    r"(?!\d{4}-\d\d-\d\d)(?=[\w-]{0,40}\d)\w[\w-]{2,40}"
    r"(?![\w%-]|[.,:/]\d| (?:more|new|units|items|pieces|copies|dollars|euros|days|hours|minutes|times)\b)"
)
_LABELLED = re.compile(
    rf"\b({_LABELS})s?(?: with)?(?: (?:id|number|no\.|code))?(?: is)?[ :#*`(]{{1,6}}({_VALUE})"
    rf"((?:[*`]*(?:,|,? and|,? or) [#*`]*{_VALUE}){{0,20}})",
    re.IGNORECASE,
)
_EACH = re.compile(_VALUE)
SHORT = 2
"""An identifier of so few characters turns up in most texts by chance, as a part of a sum or a date."""
_AMOUNT = re.compile(
    r"[$€£¥₹]\d[\d.]*|\d+(?:%| ?[$€£¥₹](?!\d)| (?:dollars?|euros?|usd|eur|gbp|percent)\b)"
    r"|\d+\.(?!0(?!\d))\d+|\d+/\d+"
    r"|(?<![\d,\[])\d+(?:,\d\d|(?:,\d{3})+)(?![\d,\]])"  # but not the cells of a row, or the items of a list
)
_OTHER_FORMS = re.compile(r"[^\D0-9]|[\uff01-\uff5e]")
_AROUND = 30
_SPELT_IN = 2000
"""Numbers in words are looked for in texts of a message's length."""


class Mention(NamedTuple):
    label: str
    value: str


def mentions(text: str) -> list[Mention]:
    """Only those with a label, as in "orders 1042 and 1043": a bare number is as often a quantity or a year."""
    return [
        Mention(match[1].lower(), value)
        for match in _LABELLED.finditer(in_ascii(text))
        for value in (match[2], *_EACH.findall(match[3]))
        if shape(value) == shape(match[2])
    ]


def in_ascii(text: str) -> str:
    """With the digits of any script, and full-width letters and signs, as ASCII. NFKC would make 25 of 2 to the 5th."""

    def plain(found: re.Match[str]) -> str:
        return str(int(found[0])) if found[0].isdecimal() else unicodedata.normalize("NFKC", found[0])

    return text if text.isascii() else _OTHER_FORMS.sub(plain, text)


def shape(value: str) -> tuple[int, bool]:
    return len(value), value.isdecimal()


def names(text: str, value: str) -> bool:
    """Whether the text has the value, and not merely as a part of a longer one."""
    text, value = in_ascii(text).lower(), in_ascii(value).lower()
    if len(value) <= SHORT:
        return _stands_alone(text.replace("\\n", " "), value) or _spelt(text, value)
    at = text.find(value)
    while at >= 0:
        before, after = text[at - 1 : at], text[at + len(value) : at + len(value) + 1]
        if not (_joins(before, value[:1]) and text[at - 2 : at] != "\\n") and not _joins(after, value[-1:]):
            return True
        at = text.find(value, at + 1)
    return False


def _stands_alone(text: str, value: str) -> bool:
    spelling = rf"0*{value}(?:\.0)?" if value.isdecimal() else re.escape(value)
    for found in re.finditer(rf"(?<![a-z0-9]){spelling}(?![a-z0-9])", text):
        at = min(found.start(), _AROUND)
        near = text[found.start() - at : found.end() + _AROUND]
        taken = [amount.span() for amount in _AMOUNT.finditer(near)]
        taken += [(one.start, one.start + len(one.text)) for one in figures(near) if one.kind in ("date", "time")]
        if not value.isdecimal() or not any(start <= at < end for start, end in taken):
            return True
    return False


def _spelt(text: str, value: str) -> bool:
    """As in "order seven". Without a label, "one" is seldom a number."""
    if not value.isdecimal() or len(text) > _SPELT_IN:
        return False
    return any(
        one.text != "one" or re.search(rf"\b(?:{_LABELS}|number) $", text[: one.start])
        for one in figures(text)
        if one.kind == "word" and one.numbers[0].value == int(value) and not one.numbers[0].unit
    )


def _joins(neighbour: str, edge: str) -> bool:
    return neighbour.isascii() and (neighbour.isdecimal() if edge.isdecimal() else neighbour.isalpha())
