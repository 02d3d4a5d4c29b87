"""Copies a SQLite ledger into an empty PostgreSQL one, in one transaction."""

import json
import time

import sqlalchemy as sa

from signoff.domain.errors import Busy, SignoffError
from signoff.ledger.database import Database
from signoff.ledger.verify import Verification, verify

PAGE = 1000


def move(source: Database, url: str) -> tuple[dict[str, int], Verification]:
    """The rows copied, by table, and the copy's verification. The source is only read, and its writers wait."""
    with source.atomic("move"):
        # A run whose lease has lapsed was killed, and whoever opens the copy settles it.
        if live := source.row("SELECT id FROM runs WHERE status = 'running' AND lease > :now", now=time.time()):
            raise Busy(f"Run {live.id} is running. Stop the servers, let the runs end, and try again.")
        if (before := verify(source)).problems:
            raise SignoffError(f"The ledger does not verify ({before.problems[0]}). See `signoff audit --verify`.")
        target = Database(url)
        try:
            return _fill(source, target, before)
        except target.driver.broken as error:
            cause = str(error).partition("\n")[0]  # the lines that follow quote the row
            raise SignoffError(f"PostgreSQL refused the copy, and keeps none of it: {cause}.") from None
        finally:
            target.close()


def tables(db: Database) -> list[sa.Table]:
    found = sa.MetaData()
    found.reflect(db.driver.engine)
    return [table for table in found.sorted_tables if table.name != "alembic_version"]


def _fill(source: Database, target: Database, before: Verification) -> tuple[dict[str, int], Verification]:
    ours, theirs = tables(source), tables(target)
    with target.atomic("move"):
        for table in theirs:
            target.rows(f'LOCK TABLE "{table.name}" IN EXCLUSIVE MODE')
            if target.row(f'SELECT 1 FROM "{table.name}" LIMIT 1'):
                raise SignoffError(f"That database holds a ledger already (`{table.name}` has rows). Use an empty one.")
        copied = {table.name: _copy(source, target, table) for table in ours}
        for table in theirs:
            if (serial := table.autoincrement_column) is not None:
                target.rows(
                    f'SELECT setval(pg_get_serial_sequence(:table, :column), MAX("{serial.name}")) FROM "{table.name}"',
                    table=table.name,
                    column=serial.name,
                )
            target.rows(f'ANALYZE "{table.name}"')
        if (after := verify(target)) != before:
            cause = after.problems[0] if after.problems else "its head or its counts differ"
            raise SignoffError(f"The copy does not verify ({cause}), so PostgreSQL keeps none of it.")
    return copied, after


def _copy(source: Database, target: Database, table: sa.Table) -> int:
    names = [column.name for column in table.columns]
    columns = ", ".join(f'"{name}"' for name in names)
    select = f'SELECT rowid, {columns} FROM "{table.name}" WHERE rowid > :after ORDER BY rowid LIMIT {PAGE}'
    insert = (
        f'INSERT INTO "{table.name}" ({columns}) SELECT {columns}'
        f' FROM json_populate_recordset(NULL::"{table.name}", CAST(:rows AS json))'
    )
    count, after = 0, -(2**63)
    while rows := source.rows(select, after=after):
        page = [dict(zip(names, row[1:], strict=True)) for row in rows]
        target.rows(insert, rows=json.dumps(page, default=lambda blob: f"\\x{blob.hex()}"))
        count, after = count + len(rows), rows[-1][0]
    return count
