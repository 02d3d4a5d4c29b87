"""Whether a text holds a value, across case, spacing and number formats, and whether as a field of its own."""

import ast
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any

import yaml

from signoff.policies.language.addresses import Address, addresses
from signoff.policies.language.figures import NUMBER_WORD, figures
from signoff.policies.language.mentions import in_ascii

_TOKEN = re.compile(r"[a-z]+|[0-9]+|[^\W_]")
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2064\ufeff]")
_NUMERAL = re.compile(r"[-+]?[$€£¥₹#]? ?\d[\d.,' \u2019]{0,40}[$€£¥₹]?")
_DUMPED = re.compile(r"- |[a-z_]\w*:\s")
_LONG_NUMBER, _LONG_VALUE = 7, 8
"""Characters from which a match is no accident: of digits in other groups, and of a value inside a longer word."""
_FIELD = 500
_PASSAGE, _NEAR = 120, 60
_CACHED = 50_000


def _plain(text: str) -> str:
    """In such a form that its lower case has the same length."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFKC", in_ascii(_INVISIBLE.sub("", text))).replace("İ", "I").replace("ß", "ss")


def _letters(text: str) -> str:
    return "".join(_TOKEN.findall(text.lower()))


@dataclass(frozen=True)
class Value:
    text: str
    letters: str
    number: float | None = None
    address: Address | None = None

    @classmethod
    def of(cls, value: str | float) -> "Value":
        if not isinstance(value, str):
            written = str(int(value) if isinstance(value, float) and value.is_integer() else value)
            return cls(written, _letters(written), abs(value))
        text = _plain(value).strip()
        if _NUMERAL.fullmatch(text) and len(read := list(figures(text))) == 1 and read[0].kind == "number":
            digits = re.sub(r"^\W+", "", text)  # as a float, a long account number would equal its neighbours
            return cls(text, _letters(text), int(digits) if digits.isdecimal() else read[0].numbers[0].value)
        first = next(addresses(text), None) if "." in text or "//" in text else None
        return cls.at(first) if first and first.text == text else cls(text, _letters(text))

    @classmethod
    def at(cls, address: Address) -> "Value":
        return cls(address.text, _letters(address.key), address=None if address.kind == "account" else address)

    @property
    def key(self) -> str | float:
        """Punctuation counts in an address: ann.lee@a.example is not annlee@a.example."""
        if self.address:
            return self.address.key
        return self.letters if self.number is None or len(self.letters) > 15 else self.number

    def inside(self) -> list[Address]:
        """The addresses in it, and those that a web address passes on in its query."""
        found = list(addresses(self.text))
        return found + [inner for one in found if one.kind == "web" for inner in addresses(one.key.partition("?")[2])]


class Text:
    """A text, and the plain values of a result that has a structure. Each reading is made when it is first needed."""

    def __init__(self, text: str, fields: Sequence[str | float] = ()) -> None:
        self._written, self._fields = text, fields
        # The fields have no escapes, and the text has what is in no field, such as a comment.
        self._text = _plain("\n".join(map(str, [*(one for one in fields if one is not text), text])))
        self._low = self._text.lower()
        self._tokens = _TOKEN.findall(self._low)
        self._letters = "".join(self._tokens)

    def gives(self, value: Value) -> bool:
        """Beyond doubt, so that the value can be trusted for it."""
        if value.address:
            return value.letters in self._letters and value.key in self._addresses
        if value.number is None:
            return self._spells(value.letters)
        return bool(self._figure(value)) or (len(value.letters) >= _LONG_NUMBER and self._spells(value.letters))

    def mentions(self, value: Value) -> bool:
        """In any form that a worker could have copied it from."""
        if len(value.letters) >= _LONG_VALUE and value.letters in self._letters:
            return True
        return self.gives(value) or (
            not value.text.isdecimal() and value.number is None and self._spells(value.letters)
        )

    def has_field(self, value: Value) -> bool:
        """A field is only read if it could match, since most of a large table cannot."""
        if value.number is not None:
            near = (one for one in self._fields if not isinstance(one, str) or _NUMERAL.fullmatch(_plain(one).strip()))
        else:
            most = max(_FIELD, 2 * len(value.text))
            near = (
                one for one in self._fields if len(str(one)) <= most and value.letters in _letters(_plain(str(one)))
            )
        return any(Value.of(one).key == value.key for one in near)

    def passage(self, value: Value) -> str:
        """The words around the value: those of its field if that has any, and else the fields beside it."""
        longer = (one for one in self._fields if isinstance(one, str) and len(one) > len(value.text) + 8)
        return next((one for one in map(Text, [*longer, self._written]) if one.mentions(value)), self).around(value)

    def around(self, value: Value) -> str:
        if figure := self._figure(value):
            start, end = figure
        else:
            at = self._find(value.letters)
            at = self._letters.find(value.letters) if at < 0 else at
            places = (place for token in _TOKEN.finditer(self._low) for place in range(*token.span()))
            start = next((place for count, place in enumerate(places) if count == at), 0)
            end = start + min(len(value.text), _PASSAGE)
        before, after = max(start - _PASSAGE, 0), end + _PASSAGE
        return "…" * bool(before) + " ".join(self._text[before:after].split()) + "…" * (after < len(self._text))

    def _figure(self, value: Value) -> tuple[int, int] | None:
        """Where the text has the number. Only the places with its leading digits, or a number in words, are read."""
        if value.number is None or value.number > 1e15:
            return None
        digits = r"[.,' \u2019]?".join(f"{value.number:f}".replace(".", "").strip("0")[:12] or "0")
        for found in (one for lead in (digits, NUMBER_WORD) for one in re.finditer(lead, self._low)):
            start = max(found.start() - _NEAR, 0)
            for figure in figures(self._text[start : found.end() + _NEAR]):
                first, end = start + figure.start, start + figure.start + len(figure.text)
                if first <= found.start() < end and any(abs(one.value) == value.number for one in figure.numbers):
                    return first, end
        return None

    def _spells(self, letters: str) -> bool:
        return self._find(letters) >= 0

    def _find(self, letters: str) -> int:
        at = self._letters.find(letters) if letters else -1
        while at >= 0 and not (at in self._edges and at + len(letters) in self._edges):
            at = self._letters.find(letters, at + 1)
        return at

    @cached_property
    def _edges(self) -> set[int]:
        return set(accumulate(map(len, self._tokens), initial=0))

    @cached_property
    def _addresses(self) -> set[str]:
        return {address.key for address in addresses(self._text)}


def leaves(value: Any, *, keys: bool = False) -> Iterator[str | float]:
    """The texts and numbers in a JSON value."""
    pending = [value]
    while pending:
        one = pending.pop()
        if isinstance(one, dict):
            pending += [*reversed(one.values()), *(one if keys else ())]
        elif isinstance(one, list):
            pending += reversed(one)
        elif isinstance(one, str | int | float) and not isinstance(one, bool):
            yield one


def said(text: str) -> Text:
    return _said(text) if len(text) <= _CACHED else Text(text)


def result(text: str, data: Any = None) -> Text:
    """A tool's result. Without `data`, its structure is read from the text."""
    if data is not None and not isinstance(data, str):
        return Text(text, list(leaves(data, keys=True)))
    return _result(text) if len(text) <= _CACHED else _result.__wrapped__(text)


_said = lru_cache(maxsize=256)(Text)


@lru_cache(maxsize=256)
def _result(text: str) -> Text:
    """A text with no structure is one field."""
    text = text.strip()
    with suppress(ValueError, SyntaxError, RecursionError, MemoryError, yaml.YAMLError):
        if text[:1] in '{[("' or _DUMPED.match(text):
            return Text(text, _literal(text) if text[:1] in '{[("' else _yaml(text))
    return Text(text, [text])


def _literal(text: str) -> list[str | float]:
    """JSON, several objects in a row as MCP servers write a list, or Python's `str()` of one. Nothing is evaluated."""
    with suppress(ValueError):
        return list(leaves(json.loads("[" + text.replace("}\n{", "},{") + "]"), keys=True))
    nodes = ast.walk(ast.parse(text, mode="eval"))
    return list(leaves([node.value for node in nodes if isinstance(node, ast.Constant)]))


def _yaml(text: str) -> list[str | float]:
    """Events, so that no object is built and no alias is expanded."""
    events = yaml.parse(text, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    return [event.value for event in events if isinstance(event, yaml.ScalarEvent)]


def forget() -> None:
    _said.cache_clear()
    _result.cache_clear()
