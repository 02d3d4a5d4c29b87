"""The ledger in one file, for one machine."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from signoff.domain.errors import SignoffError, Unwritable
from signoff.ledger.pool import Pool

if TYPE_CHECKING:
    import sqlalchemy as sa

_NO_ROOM = "Free some space on its disk, or raise the limit on its size"
_FIXES = {
    "SQLITE_FULL": _NO_ROOM,
    # A quota or a limit on a file's size is reported as one of these.
    **{f"SQLITE_IOERR_{step}": _NO_ROOM for step in ("WRITE", "FSYNC", "TRUNCATE", "SHMOPEN", "SHMSIZE")},
    "SQLITE_READONLY": "Let this user write to the file and its folder",
    "SQLITE_BUSY": "Stop the program that holds its write lock",
}
"""By how the name of SQLite's error begins."""


class SQLite:
    dialect = "sqlite"
    conflict: type[Exception] = sqlite3.IntegrityError
    broken: type[Exception] = sqlite3.DatabaseError
    unlocked_among = "IN (SELECT value FROM json_each(:ids))"
    has_table = "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = :name"

    def __init__(self, path: Path) -> None:
        self._path, self.name = path, str(path)
        # SQLite makes a second writer poll, so the threads of one process queue here instead.
        self._writing = threading.Lock()
        self.pool = Pool(lambda: _connect(path), 8, more=True)

    @property
    def engine(self) -> "sa.Engine":
        import sqlalchemy as sa

        return sa.create_engine(
            "sqlite://", creator=lambda: _connect(self._path), poolclass=sa.NullPool, isolation_level="AUTOCOMMIT"
        )

    def statement(self, sql: str) -> str:
        return sql

    def alone(self, work: Callable[[Any], list[Any]]) -> list[Any]:
        connection = self.pool.take()
        try:
            return work(connection)
        finally:
            self.pool.give(connection)

    @contextmanager
    def transaction(self, scope: str, durable: bool, on: Any = None) -> Iterator[Any]:
        with self._writing:
            connection, sound = on, True
            try:
                connection = on or self.pool.take()
                if durable:
                    connection.execute("PRAGMA synchronous = FULL")
                try:
                    connection.execute("BEGIN IMMEDIATE")
                    yield connection
                    connection.commit()
                finally:
                    connection.rollback()
                    if durable:
                        connection.execute("PRAGMA synchronous = NORMAL")
            except Exception as error:
                sound = not isinstance(getattr(error, "orig", error), sqlite3.OperationalError)
                self._explain(error)
                raise
            finally:
                if connection and not on:
                    self.pool.give(connection, sound=sound)

    def lock(self, connection: Any, scope: str) -> None:
        """An open transaction holds the whole file already."""

    @contextmanager
    def opening(self) -> Iterator[None]:
        from filelock import FileLock

        path = self._path
        try:
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with FileLock(f"{path}.lock"):
                if not path.exists():  # The folder may be open to all. SQLite gives its log the same mode.
                    path.touch(0o600)
                self.alone(lambda connection: connection.execute("PRAGMA journal_mode = WAL").fetchall())
                yield
        except Exception as error:
            if not isinstance(cause := getattr(error, "orig", error), OSError | sqlite3.DatabaseError):
                raise
            self._explain(cause)
            raise SignoffError(f"Cannot open the ledger {path}: {cause}. Set SIGNOFF_HOME to another folder.") from None

    def _explain(self, error: Exception) -> None:
        """Raises Unwritable if that is what it means. SQLAlchemy, which migrates, has SQLite's error as `orig`."""
        cause = getattr(error, "orig", error)
        for name, fix in _FIXES.items():
            if getattr(cause, "sqlite_errorname", "").startswith(name):
                if name == "SQLITE_READONLY":
                    self.pool.clear()  # A connection stays read-only when its file no longer is.
                raise Unwritable(f"The ledger {self.name} cannot be written: {cause}. {fix}.") from None


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False, cached_statements=256)
    connection.execute("PRAGMA synchronous = NORMAL")
    connection.execute("PRAGMA cache_size = -16000")  # kB. The default holds less than a long thread's latest turns.
    return connection
