"""A requester's own threads, for the console's chat."""

from typing import NamedTuple

from signoff.domain.contracts import digest
from signoff.ledger.database import Database
from signoff.ledger.erasure import ERASED


class Chat(NamedTuple):
    thread: str
    name: str
    opening: str
    """The beginning of its first request."""
    last: float
    waiting: int
    untold: int


def of_requester(db: Database, team: str, requester: str, prefix: str, *, before: float, most: int) -> list[Chat]:
    """Those whose name has the prefix, the latest to change first. An erased one is left out."""
    rows = db.rows(
        "SELECT t.thread, t.thread_name, (SELECT SUBSTR(request, 1, 200) FROM runs f WHERE f.thread = t.thread"
        " AND f.team = :team AND f.requester = :requester ORDER BY entry LIMIT 1), t.latest, t.waiting, t.untold FROM"
        " (SELECT thread, thread_name, MAX(COALESCE(ended, started)) AS latest, MAX(untold) AS untold,"
        " MAX(CASE WHEN status = 'waiting' THEN 1 ELSE 0 END) AS waiting"
        " FROM runs WHERE requester = :requester AND team = :team"
        f" AND SUBSTR(thread_name, 1, {len(prefix)}) = :prefix AND SUBSTR(thread, 1, {len(ERASED)}) <> :erased"
        " GROUP BY thread, thread_name HAVING MAX(COALESCE(ended, started)) < :before ORDER BY latest DESC LIMIT :most)"
        " t ORDER BY t.latest DESC",
        team=team,
        requester=requester,
        prefix=prefix,
        erased=ERASED,
        before=before,
        most=most,
    )
    return [Chat(*row) for row in rows]


def version(db: Database, thread: str) -> str:
    """It changes with each entry of the thread, whichever process wrote that and in whichever order they commit."""
    [(entries,)] = db.rows("SELECT SUM(seq) FROM runs WHERE thread = :thread", thread=thread)
    return digest([thread, int(entries or 0)])[:16]
