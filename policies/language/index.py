"""What a source's text holds, read once and kept, so that checking an answer against it is a few look-ups."""

import re
from bisect import bisect_left
from collections import defaultdict
from functools import cached_property, lru_cache
from itertools import islice, pairwise

from signoff.policies.language.arithmetic import among
from signoff.policies.language.figures import SECONDS, WEEKDAYS, Figure, Number, figures, short_times
from signoff.policies.language.sentences import is_english, spaced, stem, words
from signoff.policies.language.tables import Entry, Tables, entries, tables

_ESCAPE = re.compile(r'\\(?:u(?![dD][89a-fA-F])([0-9a-fA-F]{4})|u[0-9a-fA-F]{4}|[nrt\\"])')
_KEY = re.compile(r'"(\w{1,60})":')


def _unescaped(match: re.Match[str]) -> str:
    return chr(int(match[1], 16)) if match[1] else " "


class Index:
    """The words and figures of one text. Many answers have no figure, so those are read only when asked for."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._plain = _ESCAPE.sub(_unescaped, text) if text.startswith(("{", "[")) else text
        found = words(self._plain)
        self.letters = "".join(found)
        parts = words(spaced(" ".join(set(_KEY.findall(text)))))
        self.stems = frozenset(map(stem, {*found, *parts}))
        self.english = is_english(found)

    @cached_property
    def _figures(self) -> "_Figures":
        return _Figures(self._plain)

    @property
    def numbers(self) -> list[Number]:
        return self._figures.numbers

    @property
    def dates(self) -> list[str]:
        return self._figures.dates

    @cached_property
    def tables(self) -> Tables:
        return tables(self.text)

    @cached_property
    def entries(self) -> list[Entry]:
        return list(islice(entries(self.text), 500))

    @cached_property
    def prices(self) -> dict[str, list[float]]:
        """For each thing that a record names, the values of its fields that count in fractions."""
        fractional = {entry.field for entry in self.entries if isinstance(entry.value, float)}
        found = defaultdict(list)
        for name, field, value in self.entries:
            if name and field in fractional:
                found[name].append(value)
        return found

    @property
    def is_data(self) -> bool:
        """Whether this is a record or a table rather than prose."""
        return self.text.startswith(("{", "[", "|")) or bool(self.tables.counts)

    def states(self, figure: Figure) -> bool:
        """Whether the text has this figure, in any spelling."""
        return self._figures.states(figure)

    def ends_a_code(self, digits: str) -> bool:
        """Whether a longer number of the text ends in these digits."""
        return re.search(rf"{re.escape(digits)}(?!\d)", self.text) is not None

    def tabulates(self, figure: Figure) -> bool:
        """Whether the figure is a row count, a column's total or mean, or a cell of one of the text's tables."""
        if not figure.numbers:
            return False
        number, (counts, totals, means, cells, _) = figure.numbers[0], self.tables
        return (not number.unit and number.value in counts) or number.value in cells or among(number, totals + means)


class _Figures:
    def __init__(self, text: str) -> None:
        self._text = text
        self.keys: set[str] = set()
        numbers: dict[Number, None] = {}
        self._units: defaultdict[float, set[str]] = defaultdict(set)
        for figure in figures(text):
            self.keys.update(figure.keys)
            if figure.kind == "number" or (figure.kind == "word" and figure.numbers[0].value > 1):
                numbers[figure.numbers[0]] = None
            for number in figure.numbers:
                self._units[number.value].add(number.unit)
        self.keys.update(key for time in short_times(text) for key in time.keys)
        if days := sum(f'"{day}":' in text or f'"{day.title()}":' in text for day in WEEKDAYS):
            self._units[days].add("day")  # a timetable's "six days a week"
        self.numbers = list(numbers)
        self.dates = [key for key in self.keys if "/" in key]
        for key in self.keys:
            for part in re.findall(r"\d{1,15}", key):
                self._units[float(part)].add("part")  # "the 20th", "the card ending in 7447", but never $20
        for year, month, day in (key.split("/") for key in self.dates):
            self.keys |= {f"/{month}/{day}", f"{year}/{month}/"}
        self._values = sorted(self._units)

    @cached_property
    def _codes(self) -> set[str]:
        """HAT069 may be written HAT-069, or be the end of a longer name."""
        return {code for a, b in pairwise(["", *words(self._text)]) if not b.isalpha() for code in (b, a + b)}

    def states(self, figure: Figure) -> bool:
        if figure.kind == "identifier" and figure.keys[0] not in self.keys:
            return "".join(words(figure.text)) in self._codes
        return not self.keys.isdisjoint(figure.keys) or any(map(self._has_number, figure.numbers))

    def _has_number(self, number: Number) -> bool:
        value, step, unit = number
        if self._has(value, step / 2, (unit, "") if unit else ()):
            return True
        if unit == "%":
            return self._has(value / 100, step / 200, ("",)) and value < 100
        if unit in SECONDS:
            # 2% lets thirty days be a month, and 52 weeks a year.
            scaled = ((value * SECONDS[unit] / seconds, other) for other, seconds in SECONDS.items() if other != unit)
            return any(self._has(converted, converted * 0.02, (other,)) for converted, other in scaled)
        return value < 1 and self._has(value * 100, step * 50, ("%",))

    def _has(self, value: float, tolerance: float, units: tuple[str, ...]) -> bool:
        """The units keep $45 from supporting 45 days."""
        tolerance *= 1.000001
        index = bisect_left(self._values, value - tolerance)
        while index < len(self._values) and self._values[index] <= value + tolerance:
            if not units or not self._units[self._values[index]].isdisjoint(units):
                return True
            index += 1
        return False


@lru_cache(maxsize=256)
def indexed(text: str) -> Index:
    return Index(text)
