"""Which thread a chat belongs to, when its client sends the history and no id. Only digests of the chat are kept."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from signoff.ledger.database import Store
from signoff.ledger.runs import ENDING


class Turn(NamedTuple):
    id: int
    owner: str
    """A digest of the team and the user."""
    chat: str
    """A digest of the frontend's id for the chat, if it sent one."""
    thread: str
    """The thread's name."""
    once: str
    """A digest of the idempotency key, if there is one."""
    asked: str
    """A digest of the history up to the user's message."""
    answered: str
    """A digest of the history up to the reply. Empty until there is one."""
    reply: str
    """A digest of the reply alone."""
    began: float
    ended: float


class Turns(Store):
    def begin(self, owner: str, chat: str, thread: str, once: str, asked: str) -> Turn:
        with self._db.atomic(owner):
            digests = {"owner": owner, "chat": chat, "once": once, "asked": asked}
            row = self._db.insert("turns", "*", **digests, thread=thread, began=time.time())
        return Turn(**row._asdict())

    def end(self, turn: Turn) -> None:
        with self._db.atomic(turn.owner):
            self._db.rows(
                "UPDATE turns SET once = :once, answered = :answered, reply = :reply, ended = :now WHERE id = :id",
                **turn._asdict(),
                now=time.time(),
            )

    def matching(self, column: str, value: str, owner: str) -> list[Turn]:
        """Those that nothing follows in their threads come first, and then the newest."""
        if column not in Turn._fields:
            raise ValueError(f"A turn has no {column}.")
        rows = self._db.rows(
            f"SELECT * FROM turns t WHERE {column} = :value AND owner = :owner"
            " ORDER BY EXISTS (SELECT 1 FROM turns WHERE thread = t.thread AND id > t.id), id DESC LIMIT 100",
            value=value,
            owner=owner,
        )
        return [Turn(**row._asdict()) for row in rows]

    def between(self, thread: str, after: int, before: int) -> list[Turn]:
        rows = self._db.rows(
            "SELECT * FROM turns WHERE thread = :thread AND id > :after AND id < :before ORDER BY id",
            thread=thread,
            after=after,
            before=before,
        )
        return [Turn(**row._asdict()) for row in rows]

    def moved_since(self, thread: str, since: float) -> Sequence[str]:
        """The runs in which an action has changed its status. Here and below, `thread` is a thread's key."""
        rows = self._db.rows(
            "SELECT DISTINCT run FROM entries WHERE thread = :thread AND kind = 'action' AND at >= :since",
            thread=thread,
            since=since,
        )
        return [row.run for row in rows]

    def retell(self, thread: str, heard: float, before: float) -> None:
        """Has the next reply open with what ended after the last one that the chat still shows.

        A run that was stopped before it proposed anything is no news. One with no request is what staff said.
        """
        with self._db.atomic(thread):
            self._db.rows(
                f"UPDATE runs SET untold = untold | {ENDING} WHERE thread = :thread AND ended > :heard"
                " AND started < :before AND status != 'running'"
                " AND (request = '' AND team <> '' OR EXISTS (SELECT 1 FROM actions WHERE run = runs.id))",
                thread=thread,
                heard=heard,
                before=before,
            )

    def done_elsewhere(self, owner: str, thread: str, action: str, since: float) -> bool:
        """Whether the action with this digest ran in another of the owner's chats."""
        row = self._db.row(
            "SELECT 1 FROM runs r JOIN actions a ON a.run = r.id WHERE r.started > :since AND r.thread != :thread"
            " AND a.digest = :action AND a.status = 'done'"
            " AND EXISTS (SELECT 1 FROM turns WHERE thread = r.thread_name AND owner = :owner)",
            owner=owner,
            thread=thread,
            action=action,
            since=since,
        )
        return row is not None
