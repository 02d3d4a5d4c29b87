"""Finds the stretches of a large text file that can be copied as they stand, which is many times as fast as by cell.

A row is usual if reading it would change nothing: no cell needs tidying or bears on its column's type, and it is no
header, title or total. Every other row is still read by cell, and so are the rows on both sides of a stretch.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress

from pydantic_core import SchemaError, SchemaValidator, core_schema

from signoff.tools.tables.table_columns import Column
from signoff.tools.tables.table_layout import FOOTER_ROWS, MAYBE_TOTAL, UNTIDY, Layout
from signoff.tools.tables.table_sheet import TOTAL

MARGIN = FOOTER_ROWS + 6
"""So many usual rows follow each stretch, which is therefore no footer."""
FEWEST_CHARS, MOST_CHARS = 2**9, 2**18
"""Of a piece that is matched at once. Twice the most is still less than a cell may hold."""


def _searcher(pattern: str) -> Callable[[str], bool]:
    """By Rust's engine, which never backtracks and is ten times as fast here as `re`. It has no lookahead."""
    return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")).isinstance_python


class Stretches:
    def __init__(self, delimiter: str, quotes: bool) -> None:
        self.delimiter, self._quotes = delimiter, quotes
        self._fitting: list[Callable[[str], bool]] = []
        self._notable: Callable[[str], bool] = bool
        self._lessons = 0

    def learn(self, layout: Layout, columns: Sequence[Column]) -> None:
        """A row that was usual stays so. The patterns are slow to compile, so they are renewed ever more seldom."""
        self._lessons += layout.large
        if self._lessons.bit_count() != 1:
            return
        cells, gap = [self._cells(column) for column in columns], re.escape(self.delimiter)
        rows = [gap.join(forms[at % len(forms)] for forms in cells) for at in range(max(map(len, cells)))]
        with suppress(SchemaError):  # too wide for the engine
            self._notable = _searcher(f"(?m)^(?:{self._beginnings(layout)})")
            self._fitting = [_searcher(rf"^(?:{row}\n)+$") for row in rows]

    def find(self, text: str, start: int) -> tuple[int, int]:
        """Where the stretch that begins at a row's start ends, and how many rows it has."""
        ends, size = [(start, 0)], FEWEST_CHARS
        while self._fitting and size >= FEWEST_CHARS:
            at, rows = ends[-1]
            parts = (piece := text[at : text.find("\n", at + size, at + 2 * MOST_CHARS) + 1]).split('"')
            if len(parts) % 2 == 0:  # It ends within a cell of several lines.
                parts = (piece := _whole_rows(text, at, at + len(piece))).split('"')
            if all(fits(piece) for fits in self._fitting) and not self._notable(piece):
                ends.append((at + len(piece), rows + "".join(parts[::2]).count("\n")))
                size = min(size * 2, MOST_CHARS)
            else:
                size //= 8
        return next((one for one in reversed(ends) if one[1] <= ends[-1][1] - MARGIN), ends[0])

    def _cells(self, column: Column) -> list[str]:
        """A usual cell fits all of these."""
        if column.readings:
            forms = zip(column.usual(commas=self.delimiter != ","), column.usual(commas=True), strict=True)
            return [f'(?:{bare}|"(?:{inside})")' if self._quotes else f"(?:{bare})" for bare, inside in forms]

        def trimmed(without: str, other: str = "") -> str:
            edge = rf'(?:[^"\s\x1c-\x1f{without}{UNTIDY}]{other})'
            return f'(?:{edge}(?:(?:[^"{without}{UNTIDY}]{other})*{edge})?)?'

        bare, inside = trimmed(rf"\n{re.escape(self.delimiter)}"), trimmed("", '|""')
        return [f'(?:{bare}|"{inside}")' if self._quotes else bare]

    def _beginnings(self, layout: Layout) -> str:
        """Of the rows that the layout may leave out or remark on."""
        gap = re.escape(self.delimiter)

        def cell(pattern: str) -> str:
            bare, inside = pattern.replace(".*", rf"[^\n{gap}]*"), pattern.replace(".*", r'(?:[^"\n]|"")*')
            return rf'(?i:"(?:{inside})"|{bare})[\n{gap}]'

        empty = f'(?:(?:"")?{gap})*'
        starts = [rf'{empty}(?:"")?\n', *(cell(re.escape(one.replace('"', '""'))) for one in layout.repeated)]
        if layout.spec.drop_totals:
            first = rf'(?:(?:"[^"]*")+|[^"\n{gap}]*){gap}'
            starts += [empty + cell(MAYBE_TOTAL.pattern[4:]), first + cell(TOTAL.pattern[4:])]
        return "|".join(starts)


def _whole_rows(text: str, start: int, end: int) -> str:
    """On to the first line's end outside quotes. Empty if that is far."""
    limit, quotes = start + 2 * MOST_CHARS, 1
    while quotes % 2:
        if (quote := text.find('"', end, limit)) < 0 or not (end := text.find("\n", quote, limit) + 1):
            return ""
        quotes += text.count('"', quote, end)
    return text[start:end]
