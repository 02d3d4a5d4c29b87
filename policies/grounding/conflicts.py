"""Cheap signs that a sentence made of its sources' own words says something else than they do.

Each is wrong too often to send an answer back by, so they only raise doubt.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from signoff.policies.grounding.facts import NEGATION, Fact, Facts, Placed, flag, is_negated, placed, value_figures
from signoff.policies.language.figures import SECONDS, WEEKDAYS, Figure
from signoff.policies.language.sentences import content, stem, words

FAINT, PLAIN = 0.5, 1.0
"""How clearly a sign shows."""

_NOT = stem("not")
_AGAINST = re.compile(r"\b(?:avoid\w*|rather than|instead of|prevent\w*|unable|non)\b", re.IGNORECASE)
_EMPTY = frozenset(
    words(
        "a an the to be been is are was were do does did can ca will wo may must should "
        "have has any yet longer in on of for currently always also even"
    )
)
_CLAUSE = re.compile(r"[;()]|\b(?:but|however|while|although|though|whereas|and (?=it|they|is|does|has))\b")
_DAY = "|".join(WEEKDAYS)
_DAYS = re.compile(rf"({_DAY})s? ?(?:[-\u2013]|to|through) ?({_DAY})")
_SPANS = {
    "weekdays": range(5),
    "weekends": range(5, 7),
    "every day": range(7),
    "daily": range(7),
    "seven days": range(7),
}
_CLOSE = 0.7
"""The share of a sentence's words that a fact must hold for the two to be about the same thing."""


def flipped(sentence: str, stems: set[str], near: Sequence[Fact]) -> float:
    """Whether the sentence repeats a fact, and only one of the two denies a word that both have."""
    best = max((len(stems & fact.terms) for fact in near), default=0)
    if best < max(min(2, len(stems)), _CLOSE * len(stems), 1):
        return 0
    same = [fact for fact in near if len(stems & fact.terms) == best]
    return min(0 if fact.fields else max(_denies(sentence, fact.text), _denies(fact.text, sentence)) for fact in same)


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
    for figure, about, after in placed(sentence):
        theirs = [(fact, other) for fact in near for other in fact.placed]
        own = [other for _, other in theirs if _same(figure, other.figure)]
        rivals = [other for fact, other in theirs if _alike(figure, other.figure, is_field=bool(fact.fields))]
        fit = _fit(about, rivals)
        if fit > _fit(about, own) and 2 * fit >= len(about) and _fit(about | after, rivals) > _fit(about | after, own):
            # Plainly so if the closest fact has all of the figure's words, about another figure.
            closest = [other for other in near[0].placed if other in rivals and _is_measure(other.figure, near[0])]
            plain = _fit(about, closest) == len(about) and len(about) > (not own) and _is_measure(figure, near[0])
            found = max(found, PLAIN if plain else FAINT)
    return found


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
