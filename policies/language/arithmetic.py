"""Decides whether a figure was computed from sourced ones.

Among enough numbers, some sum or product equals anything. So a match counts only where the other results of the same
search lie so thinly around the figure that an invented one would seldom have hit any.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from itertools import accumulate, combinations, islice

from signoff.policies.language.figures import SECONDS, Number

COINCIDENCE = 0.1
"""The highest accepted chance that one search matches an invented figure."""


def among(target: Number, results: Iterable[float]) -> bool:
    """Whether the target is one of the results, and not by luck."""
    value, step, unit = target
    near = {round(result / step) for result in results if value / 2 <= result <= value * 1.5}
    if round(value / step) not in near:
        return False
    if unit == "%" and len(near) == 2:  # any change is two percentages, one of each end
        return True
    # Invented figures tend to be round, and so do the results of round operands: compare like with like.
    grain = next(grain for grain in (100, 10, 5, 1) if round(value / step) % grain == 0)
    rivals = sum(result % grain == 0 for result in near) - 1
    return rivals * grain * step <= COINCIDENCE * value


def results(operands: Sequence[Number], target: Number, counts: Iterable[int] = ()) -> Iterator[float]:
    """What one step of arithmetic that makes sense for the target's unit gives. `counts` may multiply the outcome."""
    alike = [value for value, _, unit in operands if unit == target.unit or not unit or not target.unit]
    sums = [x for a, b in combinations(alike, 2) for x in (a + b, abs(a - b))]
    sums += [sum(alike[start:end]) for start in range(len(alike)) for end in range(start + 3, len(alike) + 1)]
    yield from sums
    yield from (value * count for count in counts for value in alike + sums)
    for first, second in combinations(operands, 2):
        for a, b in ((first, second), (second, first)):
            if a.value and b.value:
                yield from _scaled(a, b, target)


def subtotals(amounts: Sequence[float], signs: Sequence[int] = (1,)) -> set[float]:
    """What any choice of the amounts adds up to. With the sign -1, some may be taken away, as in an exchange."""
    totals = {0.0}
    for amount in amounts:
        totals |= {round(total + sign * amount, 6) for total in totals for sign in signs}
    return set(map(abs, totals))


def runs(amounts: Sequence[float]) -> Iterator[float]:
    """The totals of a list's last two items, its last three, and so on."""
    return islice(accumulate(reversed(amounts)), 1, None)


def _scaled(a: Number, b: Number, target: Number) -> Iterator[float]:
    keeps_unit = a.unit in (target.unit, "") or not target.unit
    if b.unit == "%" != a.unit:
        if keeps_unit:
            share = a.value * b.value / 100
            yield from (share, a.value + share, a.value - share)
    elif target.unit == "%":
        if a.unit == b.unit or not (a.unit and b.unit):
            yield from (100 * a.value / b.value, 100 * abs(a.value - b.value) / b.value)
    elif keeps_unit:
        if not b.unit or (b.unit != a.unit and b.unit != target.unit != "" and target.unit not in SECONDS):
            yield a.value * b.value
        # A quotient cut to a small whole number fits too much.
        if (b.unit != target.unit or not b.unit) and (target.value >= 50 * target.step or a.value % b.value == 0):
            yield a.value / b.value


def shifted_dates(dates: Iterable[str], spans: Iterable[Number]) -> set[str]:
    """The dates that lie a stated number of days or weeks before or after one of these."""
    days = {span.value * SECONDS[span.unit] / SECONDS["day"] for span in spans if span.unit in ("day", "week")}
    shifted = set()
    for year, month, day in (key.split("/") for key in dates):
        for delta in (sign * count for count in days for sign in (1, -1)):
            with suppress(ValueError, OverflowError):  # a month without a day, or no real date
                moved = date(int(year or 2001), int(month), int(day)) + timedelta(delta)
                shifted |= {f"{moved.year}/{moved.month}/{moved.day}", f"/{moved.month}/{moved.day}"}
    return shifted
