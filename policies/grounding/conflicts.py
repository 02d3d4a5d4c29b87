"""Cheap signs that a sentence made of its sources' own words says something else than they do.

Each is wrong too often to send an answer back by, so they only raise doubt.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice, pairwise
from operator import ne
from typing import NamedTuple

from signoff.policies.grounding.facts import (
    NEGATION,
    Fact,
    Facts,
    Placed,
    flag,
    is_code,
    is_negated,
    placed,
    value_figures,
)
from signoff.policies.language.figures import SECONDS, WEEKDAYS, Figure
from signoff.policies.language.sentences import content, stem, words

FAINT, PLAIN = 0.5, 1.0
"""How clearly a sign shows."""

_NOT = stem("not")
_AGAINST = re.compile(r"\b(?:avoid\w*|rather than|instead of|prevent\w*|unable|non)\b", re.IGNORECASE)
_EMPTY = frozenset(
    words(
        "a an the to be been is are was were do does did can ca will wo may must should "
        "have has any yet longer in on of for currently always also even every each all"
    )
)
_CLAUSE = re.compile(r"[;()]|\b(?:but|however|while|although|though|whereas|(?<=, )so|and (?=it|they|is|does|has))\b")
_DAY = "|".join(WEEKDAYS)
_DAYS = re.compile(rf"({_DAY})s? ?(?:[-\u2013]|to|through) ?({_DAY})")
_SPANS = {
    "weekdays": range(5),
    "weekends": range(5, 7),
    "every day": range(7),
    "daily": range(7),
    "seven days": range(7),
}
_UN = ("un", "in", "im", "il", "ir", "dis", "non")
_OPPOSITES = [
    (set(first.split()), set(second.split()))
    for first, second in [
        ("allowed permitted accepted approved", "prohibited forbidden banned rejected denied refused"),
        ("required mandatory must", "optional"),
        ("rose rises increased increases grew raises", "fell falls decreased decreases dropped declined reduces"),
        ("over above more higher", "under below less fewer lower"),
        ("before earlier", "after later"),
        ("maximum most highest", "minimum least lowest"),
        ("include includes included", "exclude excludes excluded"),
    ]
]
_CLOSE = 0.7
"""The share of a sentence's words that a fact must hold for the two to be about the same thing."""


def flipped(sentence: str, stems: set[str], near: Sequence[Fact]) -> float:
    """Whether the sentence repeats a fact, and only one of the two denies a word that both have."""
    theirs = [clause for fact in near if not fact.fields for clause in _clauses(fact.text)]
    if any(_is_reversed(clause, theirs) for clause in _clauses(sentence)):
        return PLAIN
    if all(any(_repeats(clause, other) for other in theirs) for clause in _clauses(sentence)):
        return 0
    best = max((len(stems & fact.terms) for fact in near), default=0)
    if best < max(min(2, len(stems)), _CLOSE * len(stems), 1):
        return 0
    same = [fact for fact in near if len(stems & fact.terms) == best]
    return min(0 if fact.fields else max(_denies(sentence, fact.text), _denies(fact.text, sentence)) for fact in same)


class _Clause(NamedTuple):
    stems: set[str]
    words: set[str]
    denies: bool


@lru_cache(maxsize=2048)
def _clauses(text: str) -> list[_Clause]:
    found = []
    for clause in _CLAUSE.split(text[:1000].lower())[:8]:
        plain, denials = NEGATION.subn(" ", _AGAINST.sub(" not ", clause))
        found.append(_Clause(content(words(plain)), set(words(plain)), denials > 0))
    return found


def _repeats(mine: _Clause, other: _Clause) -> bool:
    return mine.words <= other.words and not (mine.denies or other.denies)


def _is_reversed(mine: _Clause, clauses: Sequence[_Clause]) -> bool:
    """Whether the clauses that come closest to it say nearly all that it says, and each says it the other way round."""
    best = max((len(mine.stems & other.stems) for other in clauses), default=0)
    closest = [other for other in clauses if len(mine.stems & other.stems) == best]
    for other in closest:
        opposed = _are_opposed(mine.words - other.words, other.words - mine.words)
        shared, sizes = best + opposed, (len(mine.stems), len(other.stems))
        alike = shared >= max(2, min(sizes), 0.6 * max(sizes))
        if not alike or (mine.denies != other.denies) == opposed:
            return False
    return bool(closest)


def _are_opposed(mine: set[str], theirs: set[str]) -> bool:
    for one, other in ((mine, theirs), (theirs, mine)):
        if any(one & first and other & second for first, second in _OPPOSITES):
            return True
        if any(prefix + word in other for word in one if len(word) > 3 for prefix in _UN):
            return True
    return False


def replaced(found: Sequence[str], near: Sequence[Fact]) -> bool:
    """Whether the sentence is a stretch of a fact with one word changed, which may be for its opposite."""
    mine = [stem(word) for word in found if word.isalpha() and word not in _EMPTY]
    changes = set()
    for fact in (fact for fact in near if len(mine) > 2 and not fact.fields):
        theirs = [stem(word) for word in fact.words[:200] if word.isalpha() and word not in _EMPTY]
        changes |= {sum(map(ne, mine, theirs[start:])) for start in range(len(theirs) - len(mine) + 1)}
    return min(changes, default=0) == 1


def _denies(text: str, other: str) -> float:
    if not is_negated(text):
        return 0
    mine, theirs = _skeleton(text), _skeleton(other)
    found = 0.0
    for place in (place for place, word in enumerate(mine[:200]) if word == _NOT):
        before, after = mine[max(0, place - 1) : place], mine[place + 1 : place + 2]
        spots = [spot for spot, word in enumerate(theirs) if [word] == (after or before)]
        if spots and not any(_NOT in theirs[max(0, spot - 4) : spot + 2] for spot in spots):
            in_place = not (before and after) or any(theirs[spot - 1 : spot] == before for spot in spots)
            found = max(found, PLAIN if in_place else FAINT)
    return found


def _skeleton(text: str) -> list[str]:
    """The stems that say something, with one mark for every way of saying no."""
    return [stem(word) for word in words(_AGAINST.sub(" not ", NEGATION.sub(" not ", text))) if word not in _EMPTY]


def swapped(sentence: str, near: Sequence[Fact]) -> float:
    """Whether the facts have another figure of the same kind that fits the sentence's words better than its own."""
    found = 0.0
    for figure, about, after, _ in placed(sentence):
        theirs = [(fact, other) for fact in near for other in fact.placed]
        own = [other for _, other in theirs if _same(figure, other.figure)]
        rivals = [other for fact, other in theirs if _alike(figure, other.figure, is_field=bool(fact.fields))]
        if (
            own
            and figure.kind in ("number", "time")
            and _is_measure(figure, near[0])
            and _belongs_elsewhere(about | after, own, rivals)
        ):
            return PLAIN
        fit = _fit(about, rivals)
        if fit > _fit(about, own) and 2 * fit >= len(about) and _fit(about | after, rivals) > _fit(about | after, own):
            # Plainly so if the closest fact has all of the figure's words, about another figure.
            closest = [other for other in near[0].placed if other in rivals and _is_measure(other.figure, near[0])]
            plain = _fit(about, closest) == len(about) and len(about) > (not own) and _is_measure(figure, near[0])
            found = max(found, PLAIN if plain else FAINT)
    return found


def _belongs_elsewhere(said: set[str], own: Sequence[Placed], rivals: Sequence[Placed]) -> bool:
    """Whether the words around a figure are those of another one, and lack what is said of its own."""
    mine = [one.about | one.after for one in own]
    for rival in rivals:
        theirs = rival.about | rival.after
        if not (said & theirs).difference(*mine):
            continue
        if rival.field:
            if rival.field in {one.field for one in own} and all(said & its < said & theirs for its in mine):
                return True
        elif (share := len(said & theirs) / len(theirs)) >= 2 / 3:
            fits_worse = all(len(said & its) < share * len(its) for its in mine)
            if fits_worse and len(said - theirs.union(*mine)) <= 1:
                return True
    return False


def _is_measure(figure: Figure, fact: Fact) -> bool:
    """In prose, a small number with no unit is as often a step's or a note's."""
    return bool(fact.fields or not figure.numbers or figure.numbers[0].unit or figure.numbers[0].value > 9)


def _fit(about: set[str], others: Sequence[Placed]) -> int:
    return max((len(about & (other.about | other.after)) for other in others), default=0)


def _alike(a: Figure, b: Figure, *, is_field: bool = True) -> bool:
    """A field's unit is in its name, if anywhere."""
    if a.numbers and b.numbers:
        mine, theirs = a.numbers[0].unit, b.numbers[0].unit
        return mine == theirs or (mine in SECONDS and theirs in SECONDS) or (is_field and not theirs)
    return a.kind == b.kind


def _same(a: Figure, b: Figure) -> bool:
    if any(theirs.endswith(key) for key in a.keys for theirs in b.keys):
        return True
    if a.numbers and b.numbers and a.numbers[0].unit in SECONDS and b.numbers[0].unit in SECONDS:
        first, second = (one.numbers[0].value * SECONDS[one.numbers[0].unit] for one in (a, b))
        return abs(first - second) <= 0.02 * first
    return any(abs(mine.value - theirs.value) <= mine.step / 2 for mine in a.numbers for theirs in b.numbers)


def flags(sentence: str, sources: Sequence[Facts], near: Sequence[Fact]) -> Iterator[str]:
    """For each yes-or-no field that the sentence names, whether it is `denied` or `left empty` by the record."""
    known = {name: value for source in sources for name, value in source.flags.items()}
    for fact in near[:1]:
        known |= {name: said for name, value in fact.fields if (said := flag(value)) is not None}
    for clause in _CLAUSE.split(sentence.lower()) if known else ():
        found = words(clause)
        joined = {*found, *(a + b for a, b in pairwise(found))}
        stems = {stem(word) for word in found}
        for name, value in known.items():
            parts = name.split()
            if "".join(parts) in joined or (parts and content(parts[-1:]) and content(parts) <= stems):
                if value is None:
                    yield "left empty"
                elif value == (is_negated(clause) or "false" in found):
                    yield "denied"


def mistaken(sentence: str, sources: Sequence[Facts]) -> bool:
    """Whether it names one row by its code, and denies a value of that row or gives another row's instead."""
    for clause in _CLAUSE.split(sentence.lower()):
        found = words(clause)
        codes = list(filter(is_code, found))
        rows = [row for one in sources for code in codes[:1] for row in one.holders.get(code, ()) if row.fields]
        if len(codes) != 1 or not rows:
            continue
        for name, value in rows[-1].fields:
            if len(value) < 4 or not value.isalpha() or flag(value) is not None:
                continue
            if value.lower() in found:
                if re.search(rf"(?:\bnot|n't)(?: yet| been)* {re.escape(value.lower())}\b", clause):
                    return True
            elif any(other.lower() in found for one in sources for other in islice(one.fields.get(name, ()), 50)):
                return True
    return False


def misread(sentence: str, sources: Sequence[Facts]) -> bool:
    """Whether the sentence names a field and gives figures of its kind, but not the field's own."""
    own = [one.figure for one in placed(sentence)]
    if not own:
        return False
    low = sentence.lower()
    stems = content([*words(low), *_days(low)])
    for source in sources:
        for name, values in source.fields.items():
            if len(values) == 1 and (named := content(name.split())) and named <= stems:
                for figure in value_figures(min(values)):
                    rivals = [mine for mine in own if _alike(mine, figure)]
                    if rivals and not any(_same(mine, figure) for mine in rivals):
                        return True
    return False


def _days(sentence: str) -> Iterator[str]:
    """The days that "Monday to Friday" and the like stand for."""
    for first, last in _DAYS.findall(sentence):
        start = WEEKDAYS.index(first)
        yield from (WEEKDAYS[(start + n) % 7] for n in range((WEEKDAYS.index(last) - start) % 7))
    yield from (WEEKDAYS[day] for span, days in _SPANS.items() if span in sentence for day in days)
