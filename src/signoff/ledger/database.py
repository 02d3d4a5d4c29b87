"""Statements, transactions and migrations, on SQLite or on PostgreSQL."""

import re
import threading
from collections import namedtuple
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from signoff.domain.errors import SignoffError, Unwritable
from signoff.domain.extras import install_command
from signoff.ledger.pool import Pool

if TYPE_CHECKING:
    import sqlalchemy as sa

MIGRATIONS = Path(__file__).parent / "migrations"
Row = Any
"""A named tuple of a statement's columns."""
UNSTORABLE = re.compile("[\0\ud800-\udfff]")
"""PostgreSQL takes neither, and SQLite no surrogate. JSON escapes both, so no entry's content holds one."""


class Driver(Protocol):
    """What differs between the two. A `connection` is the driver's own."""

    name: str
    """For messages, so with no password."""
    dialect: str
    pool: Pool
    conflict: type[Exception]
    """Raised by a row that breaks a unique index."""
    broken: type[Exception]
    unlocked_among: str
    """Ends a query for the rows that the JSON list `:ids` names, but for those that another transaction is writing."""
    has_table: str
    """A query with a row if the table `:name` exists."""

    @property
    def engine(self) -> "sa.Engine":
        """For migrating and moving, with no pool. SQLAlchemy is slow to import, and nothing else needs it."""

    def statement(self, sql: str) -> str: ...
    def alone(self, work: Callable[[Any], list[Row]]) -> list[Row]: ...
    def transaction(self, scope: str, durable: bool, on: Any = None) -> AbstractContextManager[Any]: ...
    def lock(self, connection: Any, scope: str) -> None: ...
    def opening(self) -> AbstractContextManager[None]: ...


@cache
def _row_type(names: tuple[str, ...]) -> Any:
    return namedtuple("Row", names, rename=True)


def among(names: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """`IN (...)`, and its values."""
    values = {f"among{place}": name for place, name in enumerate(names)}
    return f"IN ({', '.join(f':{name}' for name in values) or 'NULL'})", values


def containing(part: str) -> str:
    """The pattern for `LIKE ... ESCAPE '!'`, in which `%` and `_` are text."""
    return "%" + re.sub("[%_!]", r"!\g<0>", part) + "%"


class Database:
    """Every method blocks. Nodes run on threads of their own, so no event loop waits for one."""

    def __init__(self, where: Path | str) -> None:
        """`where` is a SQLite file, or the URL of a PostgreSQL database."""
        self._open = threading.local()
        self._row_types: dict[str, Any] = {}
        self.unwritable = False
        """From a write that was refused, until `vitals.ping` finds room."""
        self.migrated = False
        """Opening it changed its format."""
        self.driver: Driver
        if isinstance(where, Path):
            from signoff.ledger.sqlite import SQLite

            self.driver = SQLite(where)
        else:
            try:
                from signoff.ledger.postgres import Postgres
            except ImportError:
                raise SignoffError(f"PostgreSQL needs the `cluster` extra: run {install_command('cluster')}.") from None
            self.driver = Postgres(where)
        try:
            with self.driver.opening():
                self._migrate()
        except SignoffError:
            self.close()
            raise

    def rows(self, sql: str, /, **values: Any) -> Sequence[Row]:
        """Runs a statement, in this thread's transaction if one is open. One that writes belongs in a transaction."""
        sql = self.driver.statement(sql)
        for name, value in values.items():
            if isinstance(value, str) and ("\0" in value or not value.isascii()):
                values[name] = UNSTORABLE.sub("\ufffd", value)
        if connection := getattr(self._open, "connection", None):
            return self._execute(connection, sql, values)
        return self.driver.alone(lambda pooled: self._execute(pooled, sql, values))

    def _execute(self, connection: Any, sql: str, values: dict[str, Any]) -> list[Row]:
        """On the driver's own cursor. A statement's columns are asked for once: psycopg is slow to describe them."""
        cursor = connection.execute(sql, values)
        if sql not in self._row_types:
            columns = cursor.description
            self._row_types[sql] = columns and _row_type(tuple(one[0] for one in columns))
        return list(map(row._make, cursor.fetchall())) if (row := self._row_types[sql]) else []

    def row(self, sql: str, /, **values: Any) -> Row | None:
        return next(iter(self.rows(sql, **values)), None)

    def insert(self, table: str, returning: str = "1", /, **values: Any) -> Row:
        names, places = ", ".join(values), ", ".join(f":{name}" for name in values)
        return self.row(f"INSERT INTO {table} ({names}) VALUES ({places}) RETURNING {returning}", **values)

    @contextmanager
    def atomic(self, scope: str, *, durable: bool = False) -> Iterator[None]:
        """One transaction, which inner ones join. It survives a power cut if the outermost is `durable`.

        Transactions of one `scope`, mostly a run's id, take turns. SQLite makes them all take turns. To rule out
        deadlocks, take a run's scope before any that many runs share. Raises Unwritable.
        """
        if connection := getattr(self._open, "connection", None):
            if scope not in self._open.scopes:
                self.driver.lock(connection, scope)
                self._open.scopes.add(scope)
            yield
            return
        self._open.after = after = list[Callable[[], None]]()
        try:
            with self.driver.transaction(scope, durable) as self._open.connection:
                self._open.scopes = {scope}
                yield
        except Unwritable:
            self.unwritable = True
            raise
        finally:
            self._open.connection = None
        for callback in after:
            callback()

    def unique(self, sql: str, /, **values: Any) -> Sequence[Row]:
        """Inside a transaction: no rows, and no harm to the transaction, if the statement breaks a unique index."""
        self.rows("SAVEPOINT attempt")
        try:
            return self.rows(sql, **values)
        except self.driver.conflict:
            self.rows("ROLLBACK TO attempt")
            return []

    def after_commit(self, callback: Callable[[], None]) -> None:
        """Calls it once this thread's open transaction is committed, and not if that is rolled back."""
        self._open.after.append(callback)

    def close(self) -> None:
        self.driver.pool.clear()

    def _migrate(self) -> None:
        known = sorted(script.name[:4] for script in (MIGRATIONS / "versions").glob("[0-9]*.py"))
        has_version = self.row(self.driver.has_table, name="alembic_version")
        current = self.row("SELECT version_num FROM alembic_version") if has_version else None
        if current and current.version_num == known[-1]:
            return
        if current and current.version_num not in known:
            raise SignoffError(
                f"A newer Signoff wrote the ledger {self.driver.name}: its format is {current.version_num}, and this "
                f"one knows up to {known[-1]}. Nothing was changed. Upgrade Signoff, or use another ledger."
            )
        from alembic import command, config  # slow to import, and seldom needed

        # Whoever comes second finds nothing left to do.
        with (
            self.driver.engine.begin() as connection,  # or on SQLite, Alembic would commit after the first script
            self.driver.transaction("migrations", False, on=connection.connection.driver_connection),
        ):
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(settings, "head")
        self.migrated = True


class Store:
    """The statements about one of the ledger's tables."""

    def __init__(self, db: Database) -> None:
        self._db = db
