"""Reads a source as small facts, a sentence of prose or a row of a record each, and finds those that bear on a text."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import islice, pairwise
from typing import NamedTuple

from signoff.policies.language.figures import SECONDS, Figure, figures, short_times
from signoff.policies.language.quantities import is_claim
from signoff.policies.language.sentences import content, is_question, sentences, spaced, stem, words
from signoff.policies.language.tables import delimited, parsed

NEGATION = re.compile(
    r"\b(?:not(?! only)|no|never|cannot|without|neither|nor|none|lacks?|lacking|unavailable|nicht|kein\w*|pas|nunca|"
    r"não)\b|n['\u2019]t\b|[不没]",
    re.IGNORECASE,
)
_UNITS = content(list(SECONDS))
_WHEN = re.compile(r"^ ?\S{0,10} (?:in|for) (\d{4})\b")
_FLAGS = {"true": True, "yes": True, "false": False, "no": False, "none": None, "null": None}
_LONGEST_VALUE = 80
"""A longer value is prose."""
_MOST_HOLDERS = 40
"""Of the facts that hold a word. One that more of them hold tells little about which is meant."""
_MOST_OPTIONS = 5
MOST_FIGURES = 24


class Placed(NamedTuple):
    """A figure, with the words that say what it is a figure of."""

    figure: Figure
    about: set[str]
    after: set[str]
    field: str = ""


class Fact:
    """`fields` are a row's names and values, and `within` the words of the rows that it lies in."""

    def __init__(self, text: str, fields: Sequence[tuple[str, str]] = (), within: str = "") -> None:
        self.text, self.fields = text, fields
        self.words = words(f"{within} {text}")
        self.terms = terms(self.words)

    @cached_property
    def placed(self) -> list[Placed]:
        if not self.fields:
            return placed(self.text)
        names = {name: content(words(name)) for name, _ in self.fields}
        row = {term for term in self.terms if term.isalpha() or is_code(term)}.difference(*names.values())
        found = (
            Placed(one, row | names[name], set(), name) for name, value in self.fields for one in value_figures(value)
        )
        return list(islice(found, MOST_FIGURES))


class Facts:
    """The facts of one text."""

    def __init__(self, text: str) -> None:
        data = parsed(text)
        self.all = list(_in_prose(text) if data is None else _in_json(data))
        self.is_record = data is not None or 2 * sum(bool(fact.fields) for fact in self.all) > len(self.all)
        self.holders: defaultdict[str, list[Fact]] = defaultdict(list)
        for fact in self.all:
            for term in fact.terms:
                if len(self.holders[term]) < _MOST_HOLDERS:
                    self.holders[term].append(fact)
        self.pairs = {pair for fact in self.all for pair in pairs(fact.words)}

    @cached_property
    def fields(self) -> dict[str, set[str]]:
        """The values under each name. A first word that several names of a row share is left out of them."""
        found = defaultdict(set)
        for fact in self.all:
            firsts = Counter(name.partition(" ")[0] for name, _ in fact.fields)
            for name, value in fact.fields:
                first, _, rest = name.partition(" ")
                found[rest if rest and (firsts[first] > 2 or first in ("is", "has")) else name].add(value)
        return dict(islice(found.items(), 200))

    @cached_property
    def said(self) -> set[tuple[str, ...]]:
        return {tuple(fact.words) for fact in self.all}

    @cached_property
    def codes(self) -> set[str]:
        """Values such as TX and USA."""
        return {value for values in self.fields.values() for value in values if re.fullmatch("[A-Z]{2,3}", value)}

    @cached_property
    def flags(self) -> dict[str, bool | None]:
        """The fields that say yes, no or nothing, and say the same in every row."""
        lone = {name: min(values).lower() for name, values in self.fields.items() if len(values) == 1}
        return {name: _FLAGS[value] for name, value in lone.items() if value in _FLAGS and len(name) > 3}


@lru_cache(maxsize=256)
def facts(text: str) -> Facts:
    return Facts(text)


def closest(wanted: set[str], sources: Sequence[Facts], most: int) -> list[Fact]:
    """The facts that hold most of the terms, the best first. Among equals, the newest source wins."""
    held: Counter[Fact] = Counter()
    ordered = sorted(wanted)
    for source in reversed(sources):
        for term in ordered:
            held.update(source.holders.get(term, ()))
    return [fact for fact, _ in held.most_common(most)]


def flag(value: str) -> bool | None:
    return _FLAGS.get(value.lower())


def terms(found: Sequence[str]) -> set[str]:
    return content(found) | {word for word in found if not word.isalpha()}


def is_code(term: str) -> bool:
    """Whether it is long enough to pick out one row."""
    return len(term) > 5 and not term.isalpha()


def pairs(found: Sequence[str]) -> set[tuple[str, str]]:
    """Neighbouring words, which show whether wording was kept."""
    return set(pairwise(map(stem, found)))


def is_negated(text: str) -> bool:
    return NEGATION.search(text) is not None


def placed(sentence: str) -> list[Placed]:
    """A figure is taken to be about the words since the last one, or about that one's if there are none."""
    found: list[Placed] = []
    start = 0
    for figure in islice(figures(sentence), MOST_FIGURES):
        end = figure.start + len(figure.text)
        if is_claim(figure, sentence):
            about = content(words(sentence[start : figure.start])[-8:]) - _UNITS
            after = content(words(re.split(r"[,;\d]| and | or ", sentence[end : end + 60])[0])[:4]) - _UNITS
            after |= set(_WHEN.findall(sentence[end : end + 20]))
            if found and found[-1].figure.kind == "identifier" != figure.kind:
                about |= set(filter(is_code, words(found[-1].figure.text)))
            found.append(Placed(figure, about or (found[-1].about if found else set()), after))
            start = end
    return found


def value_figures(value: str) -> list[Figure]:
    times = list(short_times(value))
    return [*times, *(figure for figure in figures(value) if not times or figure.kind == "time")]


def _in_prose(text: str) -> Iterator[Fact]:
    tables = [rows for rows in delimited(text) if len(rows[0]) > 1]
    for header, *rows in tables:
        yield from (_row(list(zip(header, row, strict=True))) for row in rows)
    if sum(map(len, tables)) + 1 < len(text.splitlines()) or not tables:
        yield from (Fact(one) for one in sentences(text) if not is_question(one))


def _in_json(data: object) -> Iterator[Fact]:
    stack = [("", "", data)]
    while stack:
        key, within, value = stack.pop()
        items = value.items() if isinstance(value, dict) else [(key, value)]
        fields, nested = [], []
        for name, item in items:
            for one in item if isinstance(item, list) else [item]:
                if isinstance(one, dict | list):
                    nested.append((name, one))
                elif len(str(one)) > _LONGEST_VALUE:
                    yield from map(Fact, sentences(str(one)))
                else:
                    fields.append((name, str(one)))
        if fields:
            # A row with a price or a flag is often told from its like only by its options.
            options = [one for _, one in nested if isinstance(one, dict) and len(one) <= _MOST_OPTIONS]
            told_by = " ".join(
                text[:_LONGEST_VALUE] for one in options for text in one.values() if isinstance(text, str)
            )
            yield _row(fields, f"{within} {spaced(key)} {told_by}")
        title = next((text for name, text in fields if name in ("name", "title")), within)
        stack += [(name, title, one) for name, one in reversed(nested)]


def _row(cells: Sequence[Sequence[str]], within: str = "") -> Fact:
    fields = [(spaced(name).strip().lower(), value.strip()) for name, value in cells]
    return Fact("; ".join(f"{name}: {value}" for name, value in fields), fields, within)
