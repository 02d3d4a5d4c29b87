"""Finds the table in rows that were laid out for people: under titles, and above totals and footnotes."""

import re
import unicodedata
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest

from signoff.domain.errors import SignoffError
from signoff.team import schema
from signoff.tools.tables.table_sheet import TOTAL, Spans
from signoff.tools.tables.table_totals import totals

HEADER_WITHIN = 100
MAX_COLUMNS = 2000
SUMMED_CELLS = 500_000
"""Rows are held to be added up, so in a larger table a total is known only by its label."""
FOOTER_ROWS = 10
_FIGURE = re.compile(r"\W*\d[\d\W]*([eE][-+]?\d+)?")
_YEAR_OR_DATE = re.compile(r"(19|20)\d\d([-/]\d\d?){0,2}|\d\d?[-/.]\d\d?[-/.]\d{2,4}")
MAYBE_TOTAL = re.compile(rf"(?i){TOTAL.pattern[4:]}( .*)?|.* (sub)?total")
_UNIT = re.compile(r"(?i)[(\[].*[)\]]|[-%$€£¥#]|usd|eur|gbp|pcs|units?|[kmc]?[gml]|m?s|min|h|°[cf]")
_PLAIN = {0xA0: " ", 0x200B: None}
_WIDE_FIGURE = re.compile(r"[\uff0b-\uff19]+")
UNTIDY = r"\xa0\u200b\uff0b-\uff19"
"""The characters that those two are about."""

Row = tuple[int, list[str]]
"""A row's number, from 1, and its cells."""


class Leader(list[str]):
    """A row's cells, and the text of the `more` rows after it, which need no reading."""

    more, text = 0, ""


def followers(cells: Sequence[str]) -> int:
    return cells.more if isinstance(cells, Leader) else 0


def _numbered(rows: Iterator[list[str]]) -> Iterator[Row]:
    """Those that are not empty."""
    number = 0
    for cells in rows:
        number += 1
        if isinstance(cells, Leader):
            yield number, cells
            number += cells.more
        elif any(tidy := _tidy(cells)):
            yield number, tidy


def _filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def _words(cells: list[str]) -> bool:
    return not any(map(_FIGURE.fullmatch, cells))


def _same(cells: list[str], other: list[str]) -> bool:
    return all(one.casefold() == two.casefold() for one, two in zip_longest(cells, other, fillvalue=""))


def _tidy(cells: list[str]) -> list[str]:
    if not "".join(cells).isascii():
        cells = [unicodedata.normalize("NFC", cell).translate(_PLAIN) for cell in cells]
        cells = [unicodedata.normalize("NFKC", cell) if _WIDE_FIGURE.fullmatch(cell) else cell for cell in cells]
    return list(map(str.strip, cells))


def _header(head: list[Row]) -> int:
    """The number of the row that names the columns. If there is none, that of the row before the data, negated."""
    counts = sorted(_filled(cells) for _, cells in head)
    width = max(counts[len(counts) * 3 // 4], min(2, counts[-1]))
    at = next(at for at, (_, cells) in enumerate(head) if _filled(cells) >= width)
    number, cells = head[at]
    if width == 2:  # Export details, such as `Account,1042`, are as wide as this table. An empty row ends them.
        for (before, _), (after, names), (_, data) in zip(head[at:10], head[at + 1 :], head[at + 2 :], strict=False):
            if after > before + 1 and _filled(names) == 2 and _words(names) and not _words(data):
                return next(number for number, earlier in head if _same(earlier, names))  # A header may be repeated.
    above = head[at - 1][1] if at else []
    below = head[at + 1][1] if at + 1 < len(head) else []
    if _filled(above) > 1 and head[at - 1][0] == number - 1 and len(below) <= len(above) < len(cells):
        return _header(head[:at])  # One long row among short ones is a fault in the data, and is reported as that.
    # A header may leave columns unnamed, such as the index that pandas writes.
    if above and not above[0] and _filled(above) == width - 1 and (width > 2 or not _words(cells)):
        units = at > 1 and _filled(head[at - 2][1]) == width - 1 and _units(above, cells)
        return head[at - 2 if units else at - 1][0]
    if _words(cells) or _periods(cells, below):
        return number
    named = [number for number, cells in head[:at] if _words(cells) and _filled(cells) >= max(2, width / 2)]
    wide = [number for number, cells in head[: at + 1] if _filled(cells) >= max(min(2, width), width / 2)]
    return max(named, key=lambda number: _filled(dict(head)[number]), default=1 - wide[0])


def _periods(cells: list[str], below: list[str]) -> bool:
    """Whether a row with figures is a header such as `Region, 2025, 2026`."""
    pairs = [pair for pair in zip_longest(cells, below, fillvalue="") if _FIGURE.fullmatch(pair[0])]
    dated = [all(map(_YEAR_OR_DATE.fullmatch, row)) for row in zip(*pairs, strict=True)]
    return dated == [True, False] and not _FIGURE.fullmatch(cells[0])


def _units(cells: list[str], below: list[str]) -> bool:
    over_figures = [cell for cell, value in zip(cells, below, strict=False) if _FIGURE.fullmatch(value)]
    units = [cell for cell in over_figures if cell.strip("-")]
    if not units:
        return not "".join(cells).strip("-=")
    return _words(cells) and all(map(_UNIT.fullmatch, units))


def _grouped(header: list[str], start: int, rows: dict[int, list[str]], spans: Spans) -> list[str]:
    """The columns' names, each after the merged cells above it, such as `2026 Units`."""
    names, top = list(header), start
    left = next((column for column, name in enumerate(header) if name), 0)

    def groups(number: int) -> bool:
        """Merged cells are captions, unless the header's first cell reaches up beside it or names repeat."""
        merged, named = spans.get(number, []), list(filter(None, names))
        beside = rows[number][left : left + 1] == header[left : left + 1]
        return any(one.start > left for one in merged) and (beside or len(set(named)) < len(named))

    while top - 1 in rows and groups(top - 1):
        top -= 1
        for columns in spans[top]:
            for column in (column for column in columns if column < len(names) and names[column]):
                names[column] = f"{rows[top][columns.start]} {names[column]}"
    return names


def distinct_names(cells: list[str]) -> list[str]:
    names: dict[str, str] = {}
    for position, cell in enumerate(cells, 1):
        name = " ".join(cell.split()) or f"column_{position}"
        while name.lower() in names:
            name += f"_{position}"
        names[name.lower()] = name
    return list(names.values())


class Layout:
    """`names` is empty if there is no table. `notes` says what was left out, once `body` has been read."""

    def __init__(self, where: str, rows: Iterator[list[str]], spec: schema.Tables, spans: Spans | None = None) -> None:
        self.where, self.spec = where, spec
        self.notes: list[str] = []
        filled = _numbered(rows)
        head = list(islice(filled, HEADER_WITHIN + (spec.header or 0)))
        self.header: list[str] = []
        self.names: list[str] = []
        self.large = False
        """So many rows have been read that they are no longer held to be added up."""
        if not head:
            return
        start = _header(head) if spec.header is None else spec.header
        if start > 0 and start not in dict(head):
            raise SignoffError(f"{where} has nothing in row {start}: correct `header` in the team file.")
        self.header = dict(head).get(start) or [""] * max(len(cells) for _, cells in head)
        if len(self.header) > MAX_COLUMNS:
            raise SignoffError(f"{where} has over {MAX_COLUMNS:,} columns: split it.")
        self.names = _grouped(self.header, start, dict(head), spans or {})
        if start <= 0 and spec.header is None:
            self.notes.append("No row names the columns. If one does, set `header` to its number.")
        if titles := [cells for number, cells in head if number < start or number <= -start]:
            self.notes.append(f"Above the table: {' '.join(filter(None, chain(*titles)))[:80]!r}.")
        self.repeated = [cells[0] for cells in (self.header, *titles) if any(cells) and len(cells) == len(self.header)]
        """The first cells of the header, and of the titles that are as wide."""
        head = list(self._without_repeats((row for row in head if row[0] > abs(start)), titles))
        if len(head) > 1 and _units(head[0][1], head[1][1]):
            units = ", ".join(filter(None, head.pop(0)[1]))
            self.notes.append(f"Units or a rule under the header, left out: {units[:80]}.")
        wordy = [(number, _filled(cells)) for number, cells in head if _words(cells)]
        if spec.header is None and len(head) > 2 and wordy == [(head[0][0], len(self.header))]:
            self.notes.append(f"Row {head[0][0]} has no figures. If it names the columns, set `header: {head[0][0]}`.")
        self._rows = self._without_repeats(chain(head, filled), titles)

    def body(self) -> Iterator[list[str]]:
        """The data rows, each as wide as the header."""
        width, inner = len(self.header), 0
        for number, cells in self._noting_a_second_table(self._without_footer()):
            if len(cells) != width:
                if any(cells[width:]):
                    raise SignoffError(
                        f"{self.where}, row {number} has more cells than the header: give every row as many fields,"
                        " and put quotes around a cell that holds the delimiter. If the header is on another row,"
                        " set `header` to its number beside `tables` in the team file."
                    )
                cells = (cells + [""] * width)[:width]
            if not inner and (self._total(cells, MAYBE_TOTAL) or (any(cells[1:2]) and self._total(cells[1:]))):
                inner = number
                self.notes.append(f"Row {number} may be a subtotal: keep such rows out of sums.")
            yield cells

    def _without_repeats(self, rows: Iterator[Row], titles: list[list[str]]) -> Iterator[Row]:
        """Files that were joined, and reports of several pages, repeat the header and the titles above it."""
        first = self.header[0].casefold()
        held: list[Row] = []
        for row in rows:
            if row[1][0].casefold() == first and _same(row[1], self.header):
                held.clear()
            elif row[1] in titles and len(held) < len(titles):
                held.append(row)
            else:
                if held:
                    yield from held
                    held.clear()
                yield row
        yield from held

    def _noting_a_second_table(self, rows: Iterator[Row]) -> Iterator[Row]:
        """One begins with a row of words after a gap, or after a gap and a title, where the first had figures."""
        last: Row | None = None
        for row in rows:
            yield row
            number, cells = row
            if last and number > last[0] + followers(last[1]) + 1 and _words(cells) and not _words(last[1]):
                if _filled(cells) == 1:
                    continue
                self.notes.append(f"Row {number} may begin a second table, whose rows are mixed in: move it out.")
                break
            last = row
        yield from rows

    def _total(self, cells: list[str], label: re.Pattern[str] = TOTAL) -> bool:
        if not self.spec.drop_totals or not label.fullmatch(cells[0] or next(filter(None, cells))):
            return False
        rest = list(filter(None, cells))[1:]
        return bool(rest) and all(_FIGURE.fullmatch(cell) or cell == "-" or cell[0] == "=" for cell in rest)

    def _sums(self, row: Row, above: list[list[str]]) -> bool:
        """Whether the last row with figures is to be left out, with the footnotes under it."""
        number, cells = row
        if not (found := totals(cells, above)):
            return False
        shown = repr(" | ".join(filter(None, cells))[:120])
        if not found.sure:
            self.notes.append(f"Row {number}, {shown}, equals the sum of those above: if a total, keep it out of sums.")
            return False
        self.notes.append(f"Row {number}, {shown}, sums those above, so the rows from it on are left out.")
        if found.subtotals:
            self.notes.append("Some rows are subtotals: keep them out of sums.")
        return True

    def _without_footer(self) -> Iterator[Row]:
        tail: deque[Row] = deque()
        above: list[list[str]] = []
        room = SUMMED_CELLS // len(self.header) if self.spec.drop_totals else 0
        for row in self._rows:
            tail.append(row)
            if (room := room - 1) >= 0:
                above.append(row[1])
            else:
                self.large = True
            if len(tail) > FOOTER_ROWS:
                yield tail.popleft()
        rows = list(tail)
        wide = _filled(self.header) > 1
        last = max((at for at, (_, cells) in enumerate(rows) if _filled(cells) > 1 or not _words(cells)), default=-1)
        for at, (number, cells) in enumerate(rows):
            if at == last and room >= 0 and not self._total(cells) and self._sums(rows[at], above[: at - len(rows)]):
                return
            apart = (at and number > rows[at - 1][0] + 1) or cells[0].startswith("```")
            if (apart or (at and self._total(cells))) and all(
                self._total(rest) or (wide and _filled(rest) == 1 and _words(rest)) for _, rest in rows[at:]
            ):
                self.notes.append(f"Totals or footnotes from row {number} on are left out.")
                return
            yield number, cells
