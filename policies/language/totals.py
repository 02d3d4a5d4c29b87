"""The searches that may explain a total or a difference, over a list in the answer or over the sources' records."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, combinations, islice

from signoff.policies.language.arithmetic import runs, subtotals
from signoff.policies.language.figures import Figure
from signoff.policies.language.index import Index
from signoff.policies.language.sentences import stem, words

Searches = Iterator[Iterable[float]]

MOST_LISTED = 60
_MOST_COLUMNS = 12
_MOST_CHOICES = 10
"""Of amounts to choose from. Each one more doubles the sums."""
_MOST_SUMS = 2000
_TELLING = 1000
"""A total of fewer digits is too easily hit by chance."""
_QUANTITY = re.compile(
    r"(?<![\d.])(\d\d?) ?[x\u00d7] |(?:\bx|\u00d7|\bqty|\bquantity|\bmenge|\banzahl)[*: ]{0,4}(\d\d?)\b(?![.,]\d)",
    re.IGNORECASE,
)


def totals(figure: Figure, answer: str, nearest: Sequence[Figure], known: Sequence[Index]) -> Searches:
    """`nearest` are the answer's sourced numbers, the closest first. `known` are the sources, the newest first."""
    target = figure.numbers[0]
    alike = [other for other in nearest if other.numbers[0].unit == target.unit][:MOST_LISTED]
    listed = sorted(alike, key=lambda other: other.start)
    split = bisect_left([other.start for other in listed], figure.start)
    for part in (listed[:split], listed[split:][::-1]):
        yield runs(_values(part))
        if target.unit == "money":
            yield runs([other.numbers[0].value * _quantity(other, answer) for other in part])
    if target.unit not in ("money", ""):
        return
    by_field = _by_field(known)
    fields = [values for values in by_field if len(values) <= _MOST_CHOICES][:_MOST_COLUMNS]
    yield map(sum, fields)
    if target.value >= _TELLING * target.step:  # the payments of several orders, looked up one after another
        for values in [values for values in by_field if len(values) <= 2 * _MOST_CHOICES][:_MOST_COLUMNS]:
            yield chain.from_iterable(runs(values[:end]) for end in range(2, len(values) + 1))
    if target.step < 1:  # only cents tell one choice of items from the many others
        yield from _in_answer(_values(alike), _values(listed[:split]))
        shown = list(dict.fromkeys(_values(alike)))
        yield from _in_records(shown, fields, known)
        yield from _of_named(answer[max(0, figure.start - 2000) : figure.start + 500], shown, fields, known)


def _values(found: Sequence[Figure]) -> list[float]:
    return [figure.numbers[0].value for figure in found]


def _quantity(price: Figure, answer: str) -> int:
    """How many the price's line says there are."""
    line = answer[max(0, price.start - 120) : price.start].rpartition("\n")[2]
    match = _QUANTITY.search(line + answer[price.start : price.start + 60].partition("\n")[0])
    return int(match[1] or match[2]) if match else 1


def _by_field(known: Sequence[Index]) -> list[list[float]]:
    """The values that the records have under each field, such as balances and payments."""
    fields = defaultdict(list)
    for entry in chain.from_iterable(source.entries for source in known):
        fields[entry.field].append(entry.value)
    return list(fields.values())


def _in_answer(nearest: Sequence[float], above: Sequence[float]) -> Searches:
    yield subtotals(nearest[:_MOST_CHOICES])
    yield subtotals(list(dict.fromkeys(nearest))[:6], (1, -1))
    # A list of an old and a new price for each item, perhaps with their difference.
    for width in (2, 3):
        columns = [above[::-1][place::width][:_MOST_CHOICES] for place in range(width)]
        yield chain.from_iterable(map(runs, columns))
        for first, second in combinations(columns, 2):
            yield map(abs, runs([a - b for a, b in zip(first, second, strict=False)][::-1]))


def _in_records(shown: Sequence[float], fields: Sequence[Sequence[float]], known: Sequence[Index]) -> Searches:
    prices = [column for source in known for column in source.tables.columns if any(cell % 1 for cell in column)]
    orders = [subtotals(column) for column in prices[:_MOST_COLUMNS] if len(column) <= 7]
    yield from orders
    yield (a + b for a, b in combinations({round(sum(column), 6) for column in prices[:_MOST_COLUMNS]}, 2))
    yield _changed(chain.from_iterable(fields), set(chain.from_iterable(fields)))
    # A balance after a refund, or new items against old ones: one side is shown, and the other looked up.
    sides = {*shown[:2], *runs(shown[:4][::-1])}
    amounts = dict.fromkeys(n.value for source in known for n in source.numbers[:100] if n.step < 1)
    for looked_up in (chain.from_iterable(fields), amounts, set().union(*orders)):
        yield _changed(looked_up, sides)
    yield (abs(a - b) for a, b in combinations(islice(amounts, 2 * MOST_LISTED), 2))


def _of_named(text: str, shown: Sequence[float], fields: Sequence[Sequence[float]], known: Sequence[Index]) -> Searches:
    """Over the things that records name. One price under a name is an item's, and several are its alternatives'."""
    owned: dict[str, list[float]] = {}
    offered: dict[str, set[float]] = {}
    for source in known:
        for name, prices in source.prices.items():
            if len(set(prices)) > 1:
                offered.setdefault(name, set(prices))
            else:
                owned[name] = list(dict.fromkeys([*owned.get(name, ()), *prices]))
    said = set(map(stem, words(text)))
    named = {name for name in owned if not said.isdisjoint(map(stem, words(name)[-1:]))}
    yield subtotals([price for name in sorted(named) for price in owned[name]][:_MOST_CHOICES])

    exchanged = [name for name in offered if name in owned]
    changes, single = {0.0}, set()
    for name in ([name for name in exchanged if name in named] or exchanged)[:_MOST_CHOICES]:
        new = offered[name].intersection(shown) or offered[name]
        steps = {price - old for price in islice(new, MOST_LISTED) for old in owned[name][:3]}
        single |= steps
        if len(changes) * len(steps) <= _MOST_SUMS:
            changes |= {round(change + step, 6) for change in changes for step in steps}
    yield map(abs, changes)
    balances = list(chain.from_iterable(fields))
    yield _changed(balances, changes if len(changes) <= MOST_LISTED else single)


def _changed(amounts: Iterable[float], by: set[float]) -> Iterator[float]:
    return (abs(amount + sign * change) for amount in amounts for change in by for sign in (1, -1))
