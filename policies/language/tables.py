"""Finds the tables in a tool's result, whether JSON, Markdown or delimited text, for their counts and totals."""

import csv
import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby, zip_longest
from typing import NamedTuple

Rows = Sequence[Sequence[object]]
_NAMES = ("name", "title", "product", "item")
_ID = re.compile(r"(?:^|_)id$|I[dD]$")


class Tables(NamedTuple):
    """What can be read off a text's tables. `cells` tells the row `7,250` from the number."""

    counts: set[int]
    totals: list[float]
    means: list[float]
    cells: set[float]
    columns: list[list[float]]


class Entry(NamedTuple):
    """A number in a JSON record, with the name of the thing that it belongs to, if that has one."""

    name: str
    field: str
    value: float


def entries(text: str) -> Iterator[Entry]:
    stack = [("", parsed(text))]
    while stack:
        name, value = stack.pop()
        if isinstance(value, list):
            stack += [(name, item) for item in reversed(value)]
        elif isinstance(value, dict):
            name = next((value[key] for key in _NAMES if isinstance(value.get(key), str)), name)
            for field, item in value.items():
                if isinstance(item, dict | list):
                    stack.append((name, item))
                elif type(item) in (int, float) and abs(item) < 1e9 and not _ID.search(field):
                    yield Entry(name, field, item)


def tables(text: str) -> Tables:
    """The row counts of the text's tables, and what their numeric columns hold."""
    counts, columns = set(), []
    for rows in _tables(text):
        if len(rows) != 1 or not _numeric([str(cell) for cell in rows[0][-1:]]):
            counts.add(len(rows))  # a lone row that ends in a number is an aggregate, and no count of one
        for cells in zip_longest(*rows):
            filled = [str(cell).strip() for cell in cells if cell not in (None, "", "NULL")]
            if column := _numeric(filled):
                columns.append(column)
            elif len(rows) > 1 and len(groups := Counter(filled)) <= 5:
                # "3 are shipped". Many groups would cover every small number.
                counts |= {len(groups), *groups.values()} - {0}
    sums = [(abs(sum(column)), len(column)) for column in columns if len(column) > 1]
    values = {cell for column in columns for cell in column}
    return Tables(counts, [total for total, _ in sums], [total / size for total, size in sums], values, columns)


def _numeric(cells: list[str]) -> list[float]:
    with suppress(ValueError):
        column = [float(cell.strip("$€£% ").replace(",", "")) for cell in cells]
        if math.isfinite(sum(column)):
            return column
    return []


def parsed(text: str) -> object:
    """The object or array that the text is, or None."""
    if text.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(text, strict=False)
    return None


def _tables(text: str) -> list[Rows]:
    if (data := parsed(text)) is not None:
        with suppress(RecursionError):
            return list(_in_json(data))
    return [rows[1:] for rows in delimited(text)]


def delimited(text: str) -> list[list[list[str]]]:
    """The Markdown or delimited tables of a text, each with its header first."""
    lines = [line.strip(" |") for line in text.splitlines() if line.strip("|-:+ ")]
    for delimiter in "|\t,;":
        with suppress(csv.Error):
            blocks = [list(rows) for width, rows in groupby(csv.reader(lines, delimiter=delimiter), len) if width > 1]
            if found := [rows for rows in blocks if len(rows) > 1 and _is_header(rows[0])]:
                return found
    return [[[line] for line in lines]] if len(lines) > 2 and _is_header(lines[:1]) else []


def _is_header(cells: Sequence[str]) -> bool:
    """Lines of prose have commas too, but not between short labels."""
    return all(len(cell.split()) <= 3 for cell in cells)


def _in_json(value: object) -> Iterator[Rows]:
    if isinstance(value, dict):
        if value and all(isinstance(item, dict) for item in value.values()):  # rows that are keyed by their ids
            yield [_cells(item) for item in value.values()]
        for item in value.values():
            yield from _in_json(item)
    elif isinstance(value, list):
        yield [_cells(item) for item in value]
        for item in value[:50]:
            if isinstance(item, dict) or (isinstance(item, list) and any(isinstance(cell, dict) for cell in item)):
                yield from _in_json(item)


def _cells(item: object) -> list[object]:
    if isinstance(item, dict):
        return [cell for value in item.values() for cell in (_cells(value) if isinstance(value, dict) else [value])]
    return item if isinstance(item, list) else [item]
