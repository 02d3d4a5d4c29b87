"""What a model is told of the tables, and how its spelling of their columns is put right."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from signoff.tools.tables.table_columns import literal, quoted
from signoff.tools.tables.table_files import Table, connect

SAMPLE_ROWS = 5000
FEW_VALUES = 8
EXAMPLE_CHARS = 40
SCHEMA_CHARS = 1500
"""A longer schema is shown without types and examples, apart from dates."""
_QUOTED = r"'[^']*'" + r'|"[^"]*"'


@dataclass(frozen=True)
class Schema:
    text: str
    """One line a table, with the example values that a model needs in order to write a filter that matches."""
    tables: list[str]
    columns: list[str]
    topics: list[str]
    """A phrase for each column: its table, its name and its example values."""

    def requoted(self, sql: str) -> str:
        """A header such as `Weight (kg)` needs double quotes. Models leave them out, or use another dialect's."""
        spellings = {
            form.casefold(): name
            for name in self.columns
            if not name.isidentifier() and re.search(r"[^\W\d]", name)
            for form in (name, f"`{name}`", f"[{name}]", "_".join(re.findall(r"\w+", name)))
            if not form.isalnum()  # `Order #` must not claim the word ORDER
        }
        for name in (*self.tables, *filter(str.isidentifier, self.columns)):
            spellings.pop(name.casefold(), None)
        if not spellings:
            return sql
        forms = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))

        def mended(found: re.Match[str]) -> str:
            name = spellings.get((found[1] or "").casefold())
            return quoted(name) if name else found[0]

        return re.sub(rf"{_QUOTED}|(?<!\w)({forms})(?!\w)", mended, sql, flags=re.IGNORECASE)


def describe(tables: Sequence[Table]) -> Schema:
    readable = [table for table in tables if table.part.parquet]
    with connect(readable) as connection:
        reserved = connection.sql(
            "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category IN ('reserved', 'type_function')"
        )
        keywords = {word for (word,) in reserved.fetchall()}

        def spelt(name: str) -> str:
            return name if name.isidentifier() and name.lower() not in keywords else quoted(name)

        full, short, names, topics = [], [], [], []
        for table in tables:
            columns, brief = [], []
            if table.part.parquet:
                table.attach(connection)
                sample = connection.sql(f"FROM {quoted(table.name)} LIMIT {SAMPLE_ROWS}")
                rows = sample.select("COLUMNS(*)::VARCHAR").fetchall()
                for position, (name, kind) in enumerate(zip(sample.columns, map(str, sample.types), strict=True)):
                    values = _examples(kind, [row[position] for row in rows])
                    shown = f" e.g. {'|'.join(map(literal, values))}" if values else ""
                    columns.append(f"{spelt(name)} {kind}{shown}")
                    brief.append(f"{spelt(name)} {kind}" if kind.startswith(("DATE", "TIME")) else spelt(name))
                    names.append(name)
                    topics.append(f"{table.name} {name} ".replace("_", " ") + ", ".join(values))
            notes = f" -- {' '.join(said)}" if (said := [*table.part.joins, *table.part.notes]) else ""
            full.append(f"{spelt(table.name)}({', '.join(columns)}){notes}")
            short.append(f"{spelt(table.name)}({', '.join(brief)}){notes}")
        text = "\n".join(full if sum(map(len, full)) <= SCHEMA_CHARS else short)
        return Schema(text, [table.name for table in tables], names, topics)


def _examples(kind: str, values: list[object]) -> list[str]:
    distinct = sorted({str(value) for value in values if value is not None})
    if kind.startswith(("DATE", "TIME")):
        return sorted({*distinct[:1], *distinct[-1:]})
    if kind == "VARCHAR" and len(distinct) <= FEW_VALUES:
        return [value for value in distinct if len(value) <= EXAMPLE_CHARS and value.isprintable()]
    return []
