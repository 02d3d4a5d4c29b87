"""Runs one read-only query, written by a model, within limits."""

import json
import math
import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import duckdb

from signoff.domain.contracts import Json
from signoff.domain.errors import SignoffError, ToolError
from signoff.tools.tables.table_files import Table, connect

ERROR_CHARS = 400

# A SELECT can call table functions that read files or switch on logging to one. These only make rows.
_GENERATORS = frozenset({"generate_series", "json_each", "json_tree", "range", "unnest"})
_DATES = re.compile(r"\b(DATE|TIMESTAMP|date field)\b")
_DATE_HINT = "Dates are not text: use year(column), month(column) or a whole date as 'YYYY-MM-DD'."


@dataclass(frozen=True)
class Rows:
    columns: list[str]
    rows: list[list[Any]]
    cut: bool
    """The query had more rows than these."""
    files: list[str]
    notes: list[str]


def run(sql: str, tables: Sequence[Table], *, max_rows: int, seconds: float) -> Rows:
    """Each query has a database of its own, so it sees the files as they are now and shares nothing with another."""
    try:
        with connect(()) as parser:
            used = [table.current() for table in _admit(parser, sql, tables)]
    except (duckdb.Error, SignoffError) as error:
        raise ToolError(_brief(error)) from error
    with connect(used) as connection:
        finished = threading.Event()
        watchdog = threading.Thread(target=_interrupt, args=(connection, finished, seconds), daemon=True)
        watchdog.start()
        try:
            for table in used:
                table.attach(connection)
            result = connection.execute(sql)
            columns = [column[0] for column in result.description]
            rows = result.fetchmany(max_rows + 1)
        except duckdb.InterruptException as error:
            raise ToolError(f"The query was stopped after {seconds:g} seconds. Write a simpler one.") from error
        except (duckdb.Error, SignoffError) as error:
            raise ToolError(_brief(error)) from error
        finally:
            finished.set()
            watchdog.join()
    cited = list(dict.fromkeys(table.file for table in used))
    notes = [f"Note on {table.name}: {note}" for table in used for note in table.part.notes]
    return Rows(columns, _plain(rows[:max_rows]), len(rows) > max_rows, cited, notes)


def misspelt(error: ToolError) -> bool:
    """The query did not run, because of its syntax or of a name in it."""
    return isinstance(error.__cause__, duckdb.ParserException | duckdb.BinderException | duckdb.CatalogException)


def _interrupt(connection: duckdb.DuckDBPyConnection, finished: threading.Event, seconds: float) -> None:
    # An interrupt that falls between two statements is lost, so it is repeated.
    while not finished.wait(seconds):
        connection.interrupt()
        seconds = 0.05


def _admit(connection: duckdb.DuckDBPyConnection, sql: str, tables: Sequence[Table]) -> list[Table]:
    """The tables that the query reads, if it is a single SELECT that reads nothing else."""
    if [statement.type for statement in connection.extract_statements(sql)] != [duckdb.StatementType.SELECT]:
        raise ToolError("The tables are read-only. Send exactly one SELECT statement.")
    [(serialized,)] = connection.execute("SELECT json_serialize_sql(?::VARCHAR)", [sql]).fetchall()
    try:
        tree = json.loads(serialized)
    except RecursionError as error:
        raise ToolError("The query is nested too deeply. Write a simpler one.") from error
    if tree["error"]:
        raise ToolError(f"Send a plain SELECT statement: {tree['error_message']}")
    named = set()
    for node in _nodes(tree):
        if node.get("type") == "TABLE_FUNCTION" and (name := node["function"]["function_name"]) not in _GENERATORS:
            raise ToolError(f"{name}() is not available. Select from the tables by name.")
        if node.get("type") == "BASE_TABLE":
            named.add(node["table_name"].lower())
        if node.get("type") == "SHOW_REF" and not node.get("query"):
            named.update(table.name for table in tables)
    declared = {entry["key"].lower() for node in _nodes(tree) for entry in node.get("cte_map", {}).get("map", ())}
    if unknown := named - declared - {table.name for table in tables}:
        raise ToolError(f"There is no table named {min(unknown)}.")
    return [table for table in tables if table.name in named]


def _nodes(tree: Json) -> Iterator[Json]:
    pending: list[Any] = [tree]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            yield item
            pending.extend(item.values())
        elif isinstance(item, list):
            pending.extend(item)


def _brief(error: Exception) -> str:
    """The cause and DuckDB's suggestion, without its copy of the query or its list of overloads."""
    lines = str(error).split("\n\n")[0].splitlines()
    cause = " ".join(line for line in lines if not line.startswith("\t"))[:ERROR_CHARS]
    # Models that learned SQL on SQLite treat dates as text, and DuckDB's message does not say what to do instead.
    about_dates = isinstance(error, duckdb.BinderException | duckdb.ConversionException) and _DATES.search(cause)
    return f"{cause} {_DATE_HINT}" if about_dates else cause


def _plain(value: Any) -> Any:
    """The nearest JSON value."""
    match value:
        case None | int() | str():
            return value
        case float() | Decimal():
            return float(value) if math.isfinite(value) else str(value)
        case list() | tuple():
            return [_plain(item) for item in value]
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
        case _:
            return str(value)
