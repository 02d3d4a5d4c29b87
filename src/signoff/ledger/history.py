"""The queries behind `signoff audit`, and the console's list of runs."""

from collections.abc import Sequence

from typing_extensions import TypedDict

from signoff.ledger.database import Database, Row


class Listed(TypedDict):
    run: str
    started: float
    thread: str
    requester: str
    status: str
    request: str
    usd: float | None
    """None where some call's price is unknown."""


def recent(db: Database, most: int, *, team: str = "", status: str = "", skip: int = 0, cut: int = 0) -> list[Listed]:
    """Newest first, with requests `cut` to a length if one is given. An empty `team` or `status` stands for any."""
    request = f"SUBSTR(request, 1, {cut})" if cut else "request"
    rows = db.rows(
        f"SELECT id AS run, started, thread_name AS thread, requester, status, {request} AS request,"
        " (SELECT CASE WHEN COUNT(c.usd) = COUNT(*)"
        " THEN COALESCE(SUM(c.usd), 0) END FROM calls c WHERE c.run = runs.id) AS usd FROM runs"
        " WHERE :team IN ('', team) AND :status IN ('', status) ORDER BY started DESC LIMIT :most OFFSET :skip",
        team=team,
        status=status,
        skip=skip,
        most=most,
    )
    return [row._asdict() | {"usd": row.usd and round(row.usd, 12)} for row in rows]


def as_stored(db: Database, run: str) -> Sequence[Row]:
    """A run's entries with their bodies unparsed, so that a damaged or blanked one can still be shown."""
    return db.rows("SELECT seq, at, kind, agent, handoff, body FROM entries WHERE run = :run ORDER BY seq", run=run)
