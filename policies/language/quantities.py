"""Finds the figures in an answer that no source states and that do not follow from sourced ones."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, combinations, islice
from typing import NamedTuple

from signoff.policies.language.arithmetic import among, results, shifted_dates
from signoff.policies.language.figures import SECONDS, Figure, Number, figures
from signoff.policies.language.index import Index
from signoff.policies.language.sentences import words
from signoff.policies.language.totals import MOST_LISTED, totals

_LABEL = re.compile(
    r"(?:\b(?:step|option|passage|source|document|item|point|part|method|tip|passenger|flight|leg|segment|row|top|"
    r"paso|opción|étape|schritt|line|address|artikel|zeile)s? #?"
    r"(?:\d\d?(?:,| and|, and| &|-) ?)*|\[|\[\d\d?, ?|[:.;] \(?(?=\d\d?[.)] ))$",
    re.IGNORECASE,
)
_HEDGE = re.compile(
    r"(?:about|around|roughly|approx\w*\.?|nearly|almost|over|under|than|some|~|≈|"
    r"etwa|rund|environ|unos|cerca de) ?\W?$",
    re.IGNORECASE,
)
_COMPUTES = re.compile(
    r"total|\bsum\b|differen|\bthan\b|combined|together|in all\b|average|remain|\bleft\b|\bsav(?:e|ing)|refund of|"
    r"extra\b|additional|increas|decreas|\b(?:rose|fell|grew|up|down) by|share|percent|\bratio\b|\bcomes? to|\bcost|"
    r"gesamt|summe|zusammen|unterschied|aufpreis|diferencia|différence|[=\u00d7]",
    re.IGNORECASE,
)
_DEGREES = re.compile(r" ?(?:° ?|degrees )([CF])")
_SHIFT = re.compile(
    r"\b(?:tomorrow|yesterday|(?:next|following|previous|last|by one|by a) (?:day|week)|"
    r"(?:day|week) (?:later|earlier|after|before))\b",
    re.IGNORECASE,
)
_ENDING = re.compile(
    r"(?:\b(?:end(?:s|ing|et|ung|ziffern)|termina\w*)(?: in| with| auf| mit| en| par)?|digits(?: are| of)?|ziffern|"
    r"[*x•.]{3}|尾号)[ :*#-]{0,5}$",
    re.IGNORECASE,
)
_MASKED = re.compile(r"x+_?(\d{3,})", re.IGNORECASE)
_UNTIL = re.compile(r" ?(?:[-\u2013]|to|and|until) ?\d\d?(?::\d\d)? ?[ap]\.?m\b", re.IGNORECASE)
_HEADING = re.compile(r"^[-*#| \t]{0,12}((?:[^\W\d]{1,20} ){0,3}#?)(\d\d?)(?=\**(?::| ?\|| \(| -|$))", re.MULTILINE)
_ITEM = re.compile(r"^([ \t]*)(?:[-*•] |(\d\d?)[.)] )", re.MULTILINE)
_MOST_OPERANDS = 12
_MOST_MISSING = 20


class Unsourced(NamedTuple):
    """A figure that no source states."""

    figure: Figure
    derived: bool
    """It follows from figures that are sourced."""
    looks_computed: bool
    """It may follow from them in a way that code did not try."""


def unsourced_figures(answer: str, lists: set[int], known: Sequence[Index], asked: Sequence[Index]) -> list[Unsourced]:
    """`lists` are the answer's `list_lengths`, `known` is every source, oldest first, and `asked` is the user's."""
    headings = _headings(answer)
    found = [_rounded(one, answer) for one in figures(answer) if one.start not in headings and is_claim(one, answer)]
    newest = known[::-1]
    unstated = [index for index, figure in enumerate(found) if not _is_stated(figure, answer, newest)]
    missing = set(unstated)
    for _ in range(2):  # a total may be stated before the computed figures that it adds up
        failed = 0
        for index in sorted(missing):
            around = range(max(0, index - 4 * MOST_LISTED), min(len(found), index + MOST_LISTED))
            shown = [found[i] for i in around if i not in missing]
            counted = any(not unit and 1 < value in lists for value, _, unit in found[index].numbers[:1])
            if counted or _follows(found[index], answer, shown, newest, asked):
                missing.remove(index)
            elif (failed := failed + 1) == _MOST_MISSING:
                break
    return [Unsourced(found[i], i not in missing, bool(_COMPUTES.search(_around(found[i], answer)))) for i in unstated]


def list_lengths(answer: str) -> set[int]:
    """How many items the answer lists, by each way of counting them, since it may say so."""
    items = _ITEM.findall(answer)
    levels = Counter((indent, bool(number)) for indent, number in items)
    return {len(items), *levels.values(), *(len(_ITEM.findall(block)) for block in answer.split("\n\n"))}


def _headings(answer: str) -> set[int]:
    """Where a number only counts off headings or rows, as in "Laptop 1:" and "Laptop 2:"."""
    series: dict[str, list[int]] = {}
    for match in _HEADING.finditer(answer):
        starts = series.setdefault(match[1], [])
        if int(match[2]) == len(starts) + 1:
            starts.append(match.start(2))
    return {start for starts in series.values() if len(starts) > 1 for start in starts}


def is_claim(figure: Figure, answer: str) -> bool:
    """False for a number that is grammar or a label."""
    if not figure.numbers or figure.numbers[0].unit:
        return True
    value = figure.numbers[0].value
    if figure.kind == "word":  # "one of them" and "two ways" are grammar more often than data, unless they are all
        return value > 10 or (value > 1 and len(answer) < 40)
    return value > 20 or not _LABEL.search(answer[max(0, figure.start - 30) : figure.start])


def _is_stated(figure: Figure, answer: str, known: Sequence[Index]) -> bool:
    if any(source.states(figure) for source in known):
        return True
    if masked := _MASKED.fullmatch(figure.text):
        return any(source.ends_a_code(masked[1]) for source in known)
    if not figure.text.isdecimal():
        return False
    if len(figure.text) <= 2 and _UNTIL.match(answer, figure.start + len(figure.text)):  # the 5 of "5 to 9 PM"
        hour = Figure("time", figure.text, 0, keys=tuple(f"{int(figure.text) % 12 + half}:00" for half in (0, 12)))
        return any(source.states(hour) for source in known)
    ends = len(figure.text) > 2 and _ENDING.search(answer[max(0, figure.start - 20) : figure.start])
    return bool(ends) and any(source.ends_a_code(figure.text) for source in known)


def _around(figure: Figure, answer: str) -> str:
    return answer[max(0, figure.start - 80) : figure.start + 40]


def _rounded(figure: Figure, answer: str) -> Figure:
    """Widens the step of a figure whose trailing zeros stand for digits that were rounded away."""
    if not figure.numbers or figure.numbers[0].value % 10 or not figure.numbers[0].value:
        return figure
    value, step, unit = figure.numbers[0]
    digits = f"{value:.0f}"
    place = 10.0 ** (len(digits) - len(digits.rstrip("0")))
    if _HEDGE.search(answer[max(0, figure.start - 16) : figure.start]):
        step = max(step, min(place, value / 5))
    elif value > 2100 and value > 10 * place:
        step = max(step, place)
    return figure._replace(numbers=(Number(value, step, unit), *figure.numbers[1:]))


def _follows(
    figure: Figure, answer: str, shown: Sequence[Figure], known: Sequence[Index], asked: Sequence[Index]
) -> bool:
    nearest = sorted(shown, key=lambda other: abs(other.start - figure.start) * (1 + (other.start > figure.start)))
    if figure.kind == "date":
        return _date_follows(figure, nearest[:_MOST_OPERANDS], known, asked)
    if not figure.numbers:
        return False
    target = figure.numbers[0]
    if any(source.tabulates(figure) for source in known):
        return True
    if degrees := _DEGREES.match(answer, figure.start + len(figure.text)):
        others = [other.numbers[0].value for other in nearest[:2] if other.numbers]
        converted = [(value - 32) / 1.8 if degrees[1] == "C" else value * 1.8 + 32 for value in others]
        if any(abs(abs(value) - target.value) <= max(1, target.value / 50) for value in converted):
            return True
    if target.unit in SECONDS and among(target, _spans(nearest[:6], target.unit)):
        return True
    # Operands that the answer does not show are searched only for a figure that looks computed.
    is_year = 1000 < target.value < 2100 and target.step == 1 and not target.unit
    computed = (len(f"{target.value / target.step:.0f}".rstrip("0")) >= 3 and not is_year) or any(
        _COMPUTES.search(text) for text in (_around(figure, answer), *(source.text for source in asked[-1:]))
    )
    operands = [other for other in nearest if other.numbers]
    searches = _searches(target, operands, known, asked, computed)
    if computed:
        searches = chain(searches, totals(figure, answer, operands, known))
    return any(among(target, search) for search in searches)


def _searches(
    target: Number, nearest: Sequence[Figure], known: Sequence[Index], asked: Sequence[Index], computed: bool
) -> Iterator[Iterable[float]]:
    """The likeliest explanations first, each narrow enough for a match to mean something."""
    given = [number for source in asked[-1:] for number in source.numbers[:4]]
    alike = [figure for figure in nearest if figure.numbers[0].unit == target.unit]
    for pool in (alike, nearest):
        for size in (2, 3, 4, 6, _MOST_OPERANDS):
            operands = [figure.numbers[0] for figure in sorted(pool[:size], key=lambda figure: figure.start)]
            yield results(operands, target)
            if size >= len(pool):
                break
    shown = [figure.numbers[0] for figure in nearest[:4]]
    if computed:
        yield results(list(dict.fromkeys(shown + given)), target)
        counts = {count for source in known for count in source.tables.counts if count > 1}
        yield results([figure.numbers[0] for figure in alike[:3]], target, counts)
        # A balance: one figure shown, the other looked up.
        looked_up = [n.value for source in known for n in source.numbers[:100] if n.unit in (target.unit, "")]
        for figure in alike[:1]:
            yield (abs(value - figure.numbers[0].value) for value in looked_up)
        for source in known[:3]:
            if len(source.numbers) <= _MOST_OPERANDS:
                sums = [Number(total) for total in source.tables.totals[:4]]
                yield results(list(dict.fromkeys(source.numbers + given + sums)), target)


def _spans(shown: Sequence[Figure], unit: str) -> Iterator[float]:
    """The time between any two of the times of day."""
    clocks = [figure.keys[0].split(":") for figure in shown if figure.kind == "time"]
    for a, b in combinations([3600 * int(hour) + 60 * int(minute) for hour, minute in clocks], 2):
        yield from ((a - b) % 86400 / SECONDS[unit], (b - a) % 86400 / SECONDS[unit])


def _date_follows(figure: Figure, shown: Sequence[Figure], known: Sequence[Index], asked: Sequence[Index]) -> bool:
    year, _, month_and_day = figure.keys[0].partition("/")
    if any(f"/{month_and_day}" in source.dates for source in known):  # the day is given, and the year is understood
        return any(year in source.letters for source in known)
    if month_and_day.endswith("/"):  # "March 2024", where the question has the month and a column has the year
        return all(any(part in source.letters for source in known) for part in words(figure.text))
    dates = [other.keys[0] for other in shown if other.kind == "date"]
    spans = [other.numbers[0] for other in shown if other.numbers]
    for source in (*asked[-1:], *known[:3]):
        dates += source.dates if len(source.dates) <= 2 else []
        spans += source.numbers if len(source.numbers) <= 3 else []
    if not shifted_dates(dates, spans).isdisjoint(figure.keys):
        return True
    # "Move it to the next day" may refer to any date that has been looked up.
    shifts = [
        Number(1, unit="week" if "week" in match[0].lower() else "day")
        for source in asked
        for match in islice(_SHIFT.finditer(source.text), 3)
    ]
    dates = [key for source in known if len(source.dates) <= _MOST_OPERANDS for key in source.dates]
    return not shifted_dates(dates, shifts).isdisjoint(figure.keys)
