"""Knows a row of totals by its sums, whatever it is called."""

from collections.abc import Sequence
from decimal import Decimal
from itertools import accumulate, zip_longest
from typing import NamedTuple

from signoff.tools.tables.table_columns import number

FEWEST_ROWS = 3
"""One value is often the sum of two others by chance."""
_MANY_VALUES = 5
_MANY_DIGITS = 3


class Totals(NamedTuple):
    sure: bool
    """Chance is no likely reason for the sums."""
    subtotals: bool


class _Sum(NamedTuple):
    values: int
    digits: int
    subtotals: bool


def totals(row: list[str], above: Sequence[list[str]]) -> Totals | None:
    """None for a record: a row that sums nothing, or says more than a label, sums and averages."""
    columns = [(cell, cells) for cell, *cells in zip_longest(row, *above, fillvalue="")]
    label = next((at for at, cell in enumerate(row) if cell), 0)
    sums: list[_Sum] = []
    averages, unlike_a_record = 0, False
    for at, (cell, cells) in enumerate(columns):
        if not cell.strip("-\u2013\u2014"):
            unlike_a_record |= all(cells) and cell not in cells
        elif number(cell, ".") is None and number(cell, ",") is None:
            if at == label and cell not in cells:
                unlike_a_record |= not any(map(str.isalpha, "".join(cells)))  # Such as a word under years or dates.
            elif at == label or set(cells) != {cell}:
                return None
        elif at and (found := _sum(cell, cells, ".") or _sum(cell, cells, ",")):
            sums.append(found)
        elif at and (_among(cell, cells, ".") or _among(cell, cells, ",")):
            averages += 1
        else:
            return None
    if not sums or averages > len(sums):
        return None
    many = not averages and sum(one.values for one in sums) >= _MANY_VALUES
    telling = unlike_a_record or many or sum(one.digits for one in sums) >= _MANY_DIGITS
    return Totals(telling and max(one.values for one in sums) >= FEWEST_ROWS, any(one.subtotals for one in sums))


def _values(cells: list[str], mark: str) -> list[Decimal]:
    return [value for cell in cells if (value := number(cell, mark))]


def _sum(cell: str, cells: list[str], mark: str) -> _Sum | None:
    if not (total := number(cell, mark)) or len(values := _values(cells, mark)) < 2 or total in values:
        return None
    _, digits, exponent = total.as_tuple()
    shown = len("".join(map(str, digits)).rstrip("0"))
    # Fractions are shown rounded, so their sum may be off in its last place.
    rounded = int(exponent) < 0 and shown > _MANY_DIGITS
    slack = max(Decimal(10) ** int(exponent) * rounded, abs(total) / 10**13)
    if abs(sum(values) - total) <= slack:
        return _Sum(len(values), shown, subtotals=False)
    # Where each group ends in its subtotal, every value is in the column twice.
    if abs(sum(values) - 2 * total) <= slack and values[-1] in list(accumulate(reversed(values[:-1])))[1:]:
        return _Sum(len(values) // 2, shown, subtotals=True)
    return None


def _among(cell: str, cells: list[str], mark: str) -> bool:
    value, values = number(cell, mark), _values(cells, mark)
    return value is not None and (not value or (bool(values) and min(values) <= value <= max(values)))
