"""Copies the tables of a text file, a workbook or a SQLite database into Parquet, with their types settled."""

import csv
import sqlite3
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

import duckdb

from signoff.domain.errors import SignoffError
from signoff.team import schema
from signoff.tools.tables import table_text
from signoff.tools.tables.table_columns import Column, literal, quoted, settle
from signoff.tools.tables.table_layout import Layout, Leader, distinct_names
from signoff.tools.tables.table_sheet import Sheet
from signoff.tools.tables.table_stretches import Stretches

WORKBOOK_BYTES = 100 * 2**20
WORKBOOK_CELLS = 20_000_000
VIEW_SECONDS = 30
PROGRESS_SECONDS = 5
_BATCH_CELLS = 50_000
_NULL = "\x01NULL"
"""SQLite tells NULL from empty text."""
OFFLINE: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "memory_limit": "600MB",
    "temp_directory": "",
}


class Part(NamedTuple):
    """One table of a file."""

    name: str
    """The sheet or the database's table. Empty if the file is the table."""
    parquet: str
    """Empty if the part could not be read, and then the notes say why."""
    notes: list[str]
    """What a reader of results should know about how it was read."""
    joins: Sequence[str] = ()


EMPTY = Part("", "", ["The file is empty."], [])


def _stage(
    where: str,
    target: Path,
    columns: list[Column],
    rows: Iterator[Sequence[str]],
    delimiter: str = ",",
    observed: Callable[[], None] | None = None,
) -> None:
    started = told = time.monotonic()
    done, doing = 0, f"Copying {''.join(filter(str.isprintable, where))}"
    with target.with_suffix(".csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter, quoting=csv.QUOTE_ALL, lineterminator="\n")
        writer.writerow(range(len(columns)))

        def written(row: Sequence[str]) -> Sequence[str]:
            nonlocal done, told
            writer.writerow(row)
            done += 1
            if isinstance(row, Leader):
                file.write(row.text)
                done, row.text = done + row.more, ""
            if time.monotonic() - told >= PROGRESS_SECONDS:
                print(f"{doing}: {done:,} rows so far", file=sys.stderr, flush=True)
                told = time.monotonic()
            return row

        while batch := list(map(written, islice(rows, _BATCH_CELLS // len(columns)))):
            for column, cells in zip(columns, zip(*batch, strict=True), strict=True):
                column.observe([cell for cell in cells if cell != _NULL] if _NULL in cells else cells)
            if observed:
                observed()
    if told > started:
        print(f"{doing}: saving all {done:,} rows, for use until the file changes", file=sys.stderr, flush=True)


def _convert(where: str, target: Path, selected: Iterable[str], width: int, null: str, delimiter: str = ",") -> None:
    staged = target.with_suffix(".csv")
    types = ", ".join(f"c{position}: 'VARCHAR'" for position in range(width))
    with duckdb.connect(config=OFFLINE | {"threads": 2}) as connection:
        try:
            connection.execute(
                "SET enable_progress_bar = false; SET TimeZone = 'UTC';"
                f"COPY (SELECT {', '.join(selected)} FROM read_csv({literal(str(staged))}, columns = {{{types}}},"
                f" auto_detect = false, header = true, quote = '\"', escape = '\"', nullstr = {literal(null)},"
                f" delim = {literal(delimiter)}, hive_partitioning = false)) TO {literal(str(target))} (FORMAT parquet)"
            )
        except duckdb.Error as error:
            raise SignoffError(
                f"{where}: {str(error).splitlines()[0][:200]}. Correct the cell, or name its column under `text`"
                " beside `tables` in the team file."
            ) from error
    staged.unlink()


def _copied(layout: Layout, target: Path, stretches: Stretches | None = None) -> list[str] | None:
    """Writes the table, if there is one, and returns the notes on it. A workbook has no `stretches`."""
    if not layout.names:
        return None
    where, spec = layout.where, layout.spec
    text = {name.lower() for name in spec.text}
    columns = [Column(name, ()) if name.lower() in text else Column(name) for name in distinct_names(layout.names)]
    delimiter = stretches.delimiter if stretches else ","
    observed = partial(stretches.learn, layout, columns) if stretches else None
    _stage(where, target, columns, layout.body(), delimiter, observed)
    settle(where, columns, spec, point=delimiter not in ";\t", workbook=not stretches)
    selected = [
        f"{column.sql(f'c{position}', '')} AS {quoted(column.name)}"
        for position, column in enumerate(columns)
        if column.seen or layout.names[position] or not column.readings
    ]
    _convert(where, target, selected, len(columns), "", delimiter)
    return layout.notes + [f"{column.name} {column.note}." for column in columns if column.note]


def _text(path: Path, spec: schema.Tables, targets: Iterator[Path]) -> list[Part]:
    fix = "Save it as UTF-8, or set `encoding` (such as cp1251 or shift_jis) beside `tables` in the team file."
    encoding, target = spec.encoding or table_text.encoding_of(path, fix), next(targets)
    try:
        delimiter, quotes = table_text.dialect_of(path, encoding)
        rows = table_text.rows(path, encoding, delimiter, quotes, stretches := Stretches(delimiter, quotes))
        notes = _copied(Layout(str(path), rows, spec), target, stretches)
    except (UnicodeError, LookupError) as error:
        if isinstance(error, IndexError | KeyError):
            raise
        raise SignoffError(f"{path} cannot be read as {encoding}. {fix}") from error
    guessed = ["Read as Windows-1252."] * (encoding == "cp1252" and not spec.encoding)
    return [] if notes is None else [Part("", str(target), guessed + notes)]


def _workbook(path: Path, spec: schema.Tables, targets: Iterator[Path]) -> list[Part]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    too_large = SignoffError(f"{path} is too large for a workbook, which is held in memory: save its sheets as CSV.")
    if path.stat().st_size > WORKBOOK_BYTES:
        raise too_large
    parts = []
    try:
        with CalamineWorkbook.from_path(path) as book:
            for name in (one.name for one in book.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet):
                cells, target = book.get_sheet_by_name(name), next(targets)
                if cells.height * cells.width > WORKBOOK_CELLS:
                    raise too_large
                sheet = Sheet(cells, spec.decimal or ".")
                layout = Layout(f"{path}, sheet {name!r}", sheet.rows(), spec, sheet.spans)
                if (notes := _copied(layout, target)) is not None:
                    parts.append(Part(name, str(target), notes + sheet.notes))
    except CalamineError as error:
        raise SignoffError(f"{path} cannot be read ({error}): save it again as .xlsx, with no password.") from error
    return parts


def _database(path: Path, spec: schema.Tables, targets: Iterator[Path]) -> list[Part]:
    parts = []
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
            database.text_factory = lambda raw: raw.decode(errors="backslashreplace")
            database.execute("BEGIN")  # Every table is copied as of one moment.
            listed = "SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
            for name, kind in database.execute(listed).fetchall():
                end = time.monotonic() + VIEW_SECONDS if kind == "view" else float("inf")
                database.set_progress_handler(lambda end=end: time.monotonic() > end, 100_000)  # type: ignore[misc]
                try:
                    parts.append(_stored(f"{path}, table {name!r}", database, name, spec, next(targets)))
                except sqlite3.OperationalError as error:  # It needs an extension, or is a view that is too slow.
                    parts.append(Part(name, "", [f"Cannot be read: {error}."]))
    except sqlite3.Error as error:
        raise SignoffError(f"{path} cannot be read as SQLite ({error}): repair it, or move it away.") from error
    return parts


def _cell(value: object) -> str:
    return _NULL if value is None else f"<{len(value)} bytes>" if isinstance(value, bytes) else str(value)


def _stored(where: str, database: sqlite3.Connection, table: str, spec: schema.Tables, target: Path) -> Part:
    """SQLite does not enforce declared types, so the values decide. Text stays text unless it is all ISO dates."""
    names = [one[0] for one in database.execute(f"SELECT * FROM {quoted(table)} LIMIT 0").description]
    kinds = ", ".join(f"group_concat(DISTINCT typeof({quoted(name)}))" for name in names)
    found = database.execute(f"SELECT {kinds} FROM {quoted(table)}").fetchone()
    stored = [{*(one or "null").split(",")} - {"null"} for one in found]
    text = {name.lower() for name in spec.text}
    columns = [
        Column(name, () if name.lower() in text else ("whole", ".") if kind & {"integer", "real"} else ("iso",))
        for name, kind in zip(distinct_names(names), stored, strict=True)
    ]
    rows = (list(map(_cell, row)) for row in database.execute(f"SELECT * FROM {quoted(table)}"))
    _stage(where, target, columns, rows)
    selected = []
    for position, (column, kind) in enumerate(zip(columns, stored, strict=True)):
        if kind and kind <= {"integer", "real"} and column.name.lower() not in text:
            column.note, value = "", f"c{position}::{'DOUBLE' if 'real' in kind else 'BIGINT'}"
        else:
            value = column.sql(f"c{position}", _NULL)
        selected.append(f"{value} AS {quoted(column.name)}")
    _convert(where, target, selected, len(columns), _NULL)
    keys = database.execute('SELECT "from", "table", "to" FROM pragma_foreign_key_list(?)', [table]).fetchall()
    # A key that has the name of its target needs no explaining.
    joins = [f"{own} joins {other}{f'.{to}' if to else ''}." for own, other, to in keys if own != to]
    return Part(table, str(target), [f"{column.name} {column.note}." for column in columns if column.note], joins)


_Reader = Callable[[Path, schema.Tables, Iterator[Path]], list[Part]]
READERS: dict[str, _Reader] = {
    **dict.fromkeys((".csv", ".tsv"), _text),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), _workbook),
    **dict.fromkeys((".sqlite", ".sqlite3", ".db"), _database),
    ".parquet": lambda path, spec, targets: [Part("", str(path), [])],
}


def read(path: Path, spec: schema.Tables, folder: Path) -> list[Part]:
    targets = (folder / f"{number}.parquet" for number in count())
    return READERS[path.suffix.lower()](path, spec, targets) or [EMPTY]
