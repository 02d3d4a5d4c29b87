"""`query_tables`: answers SQL over a worker's tables."""

import json
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

from signoff.domain.contracts import Json, Rank, Source, ToolResult
from signoff.domain.errors import ToolError
from signoff.team import schema
from signoff.tools.base import Invocation, TextArgument, Tool, ToolKind

if TYPE_CHECKING:
    from signoff.models.encoder import Vectors
    from signoff.tools.tables.table_query import Rows

MAX_ROWS = 1000
SECONDS = 30.0
TEXT_CHARS = 20_000
MOST_TOPICS = 200
COMPACT_CHARS = 1400
"""About 350 tokens."""

_SQL = TextArgument("sql", "One SELECT statement.")


def build(specs: list[schema.Tables], *, max_rows: int = MAX_ROWS, seconds: float = SECONDS) -> Tool:
    """One tool over all of a worker's tables, so that a query can join them."""
    # A team without tables does not pay for importing DuckDB.
    from signoff.tools.tables import table_files, table_query, table_schema

    tables = table_files.find(specs)
    layout = table_schema.describe(tables)
    secondary = {table.file for table in tables if table.spec.rank == "secondary"}

    def run(sql: str) -> "Rows":
        try:
            return table_query.run(sql, tables, max_rows=max_rows, seconds=seconds)
        except ToolError as error:
            if table_query.misspelt(error) and (mended := layout.requoted(sql)) != sql:
                return run(mended)
            raise ToolError(f"{error}\nThe tables are:\n{layout.text}") from error

    def query(args: Json, invocation: Invocation) -> ToolResult:
        result = run(args["sql"])
        text = _render(result, COMPACT_CHARS if invocation.compact else TEXT_CHARS)
        data: Json = {"columns": result.columns, "rows": result.rows, **({"cut": True} if result.cut else {})}
        rank: Rank = "primary" if secondary.isdisjoint(result.files) else "secondary"
        # A query that reads no table only echoes the model, which is no evidence.
        sources = (Source(ref=", ".join(result.files), text=text, rank=rank),) if result.files else ()
        if result.notes:
            text, data = "\n".join([text, "", *result.notes]), data | {"notes": result.notes}
        return ToolResult(text=text, data=data, sources=sources)

    @cache
    def topics() -> "Vectors":
        from signoff.models import encoder  # slow to import

        return encoder.load(specs[0].encoder).encode(layout.topics[:MOST_TOPICS])

    return Tool(
        name="query_tables",
        description=f"Runs one read-only SQL query (DuckDB) on these tables:\n{layout.text}",
        parameters=_SQL.schema,
        validate=_SQL.validate,
        call=query,
        timeout=seconds + 10,
        topics=topics,
    )


def _render(result: "Rows", budget: int) -> str:
    """A Markdown table of as many whole rows as fit, which says so when there are more."""
    lines = [_line(result.columns), _line("---" for _ in result.columns)]
    room = budget - sum(map(len, lines))
    for row in result.rows:
        line = _line(row)
        if (room := room - len(line) - 1) < 0:
            break
        lines.append(line)
    shown = len(lines) - 2
    if result.cut or shown < len(result.rows):
        total = f"more than {len(result.rows)}" if result.cut else len(result.rows)
        lines.append(f"\nCut: showing {shown} of {total} rows. Aggregate, filter or select fewer columns.")
    elif not shown:
        lines.append("\nNo rows.")
    return "\n".join(lines)


def _line(cells: Iterable[object]) -> str:
    return "| " + " | ".join(" ".join(_cell(cell).splitlines()).replace("|", "\\|") for cell in cells) + " |"


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.14g}"  # Hides the noise of binary sums, such as 0.30000000000000004.
    if value is None:
        return "NULL"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


kind = ToolKind(schema.Tables, lambda specs, _: [build(specs)], together=True)
