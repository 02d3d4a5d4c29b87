"""The queries behind `signoff audit` and the console. Teams may share a ledger, so the console's name a team file."""

import json
from collections.abc import Sequence

from typing_extensions import TypedDict

from signoff.ledger.database import Database, Row
from signoff.ledger.runs import REAL


class Listed(TypedDict):
    run: str
    started: float
    thread: str
    requester: str
    status: str
    request: str
    usd: float | None
    """None where some call's price is unknown."""


def recent(db: Database, most: int) -> list[Listed]:
    """Newest first."""
    rows = db.rows(
        "SELECT id AS run, started, thread_name AS thread, requester, status, request,"
        " (SELECT CASE WHEN COUNT(c.usd) = COUNT(*) THEN COALESCE(SUM(c.usd), 0) END FROM calls c"
        " WHERE c.run = runs.id) AS usd FROM runs ORDER BY started DESC LIMIT :most",
        most=most,
    )
    return [row._asdict() | {"usd": row.usd and round(row.usd, 12)} for row in rows]


def as_stored(db: Database, run: str) -> Sequence[Row]:
    """A run's entries with their bodies unparsed, so that a damaged or blanked one can still be shown."""
    return db.rows("SELECT seq, at, kind, agent, handoff, body FROM entries WHERE run = :run ORDER BY seq", run=run)


class Alert(TypedDict):
    run: str
    at: float
    text: str


def alerts(db: Database, team: str, *, since: float, most: int) -> list[Alert]:
    """Newest first, and none of a trial."""
    rows = db.rows(
        "SELECT e.run, e.at, e.body FROM entries e WHERE e.kind = 'alert' AND e.at >= :since AND e.body IS NOT NULL"
        f" AND (SELECT r.team FROM runs r WHERE r.id = e.run AND {REAL}) = :team ORDER BY e.at DESC LIMIT :most",
        team=team,
        since=since,
        most=most,
    )
    return [Alert(run=row.run, at=row.at, text=json.loads(row.body)["text"]) for row in rows]
