"""The queries behind `signoff audit` and the console. Teams may share a ledger, so the console's name a team file."""

import json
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


class Spent(TypedDict):
    period: int
    """Counted from 0."""
    agent: str
    calls: int
    tokens: int
    usd: float
    """Of the calls whose price is known."""
    unpriced: int
    estimated: bool


class Alert(TypedDict):
    run: str
    at: float
    text: str


def spending(db: Database, team: str, *, since: int, step: int, periods: int) -> list[Spent]:
    """By agent, in periods of `step` seconds."""
    # SQLite's cast cuts the fraction off. PostgreSQL's rounds, which would count a call in the period after its own.
    second = "CAST(c.at AS BIGINT)" if db.driver.engine.dialect.name == "sqlite" else "CAST(FLOOR(c.at) AS BIGINT)"
    rows = db.rows(
        f"SELECT ({second} - :since) / :step AS period, c.agent, COUNT(*) AS calls, COUNT(c.usd) AS priced,"
        " SUM(c.input_tokens + c.output_tokens) AS tokens, SUM(c.usd) AS usd, MAX(c.estimated) AS estimated"
        " FROM calls c JOIN runs r ON r.id = c.run WHERE r.team = :team AND c.at >= :since AND c.at < :until"
        " GROUP BY 1, 2 ORDER BY 1, 2",
        team=team,
        since=since,
        step=step,
        until=since + step * periods,
    )
    return [
        Spent(
            period=row.period,
            agent=row.agent,
            calls=row.calls,
            tokens=int(row.tokens),
            usd=round(row.usd or 0, 12),
            unpriced=row.calls - row.priced,
            estimated=bool(row.estimated),
        )
        for row in rows
    ]


def alerts(db: Database, team: str, *, since: int, most: int) -> list[Alert]:
    """Of the runs that began since then, newest first."""
    rows = db.rows(
        "SELECT e.run, e.at, e.body FROM runs r JOIN entries e ON e.run = r.id WHERE r.team = :team"
        " AND r.started >= :since AND e.kind = 'alert' AND e.body IS NOT NULL ORDER BY e.id DESC LIMIT :most",
        team=team,
        since=since,
        most=most,
    )
    return [Alert(run=row.run, at=row.at, text=json.loads(row.body)["text"]) for row in rows]
