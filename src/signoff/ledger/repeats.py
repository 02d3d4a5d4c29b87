"""Idempotency keys, by which a request that is sent again gets its first run's result."""

from contextlib import suppress
from typing import NamedTuple

from signoff.domain.errors import SignoffError, Unwritable
from signoff.ledger.database import Store

IN_THREAD = "thread:"
"""With a thread's name, it stands for the run of a message that has none yet."""


class Key(NamedTuple):
    name: str
    """A digest of the key, its team and its user."""
    request: str
    """A digest of what was asked."""


class Repeated(Exception):
    def __init__(self, run: str) -> None:
        self.run = run


class Repeats(Store):
    def check(self, key: Key | None) -> None:
        """Raises Repeated if the key has been used."""
        if key and (row := self._db.row("SELECT request, run FROM repeats WHERE name = :name", name=key.name)):
            if row.request != key.request:
                raise SignoffError("This idempotency key was used for another request. Give each request its own.")
            raise Repeated(row.run)

    def known(self, name: str) -> bool:
        return self._db.row("SELECT 1 FROM repeats WHERE name = :name", name=name) is not None

    def bind(self, key: Key | None, run: str) -> None:
        if key:
            with self._db.atomic(run):
                insert = "INSERT INTO repeats VALUES (:name, :request, :run) ON CONFLICT DO NOTHING RETURNING name"
                if not self._db.row(insert, **key._asdict(), run=run):
                    self.check(key)

    def claim(self, message: str, job: str, thread: str) -> bool:
        """Whether this job of a server is the first to bring the message with this digest. It may bring it again."""
        try:
            with suppress(Repeated):
                self.bind(Key(message, job), IN_THREAD + thread)
        except Unwritable:
            raise
        except SignoffError:
            return False
        return True
