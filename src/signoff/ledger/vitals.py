"""The queries behind readiness and metrics. Neither grows with the ledger."""

import secrets

from signoff.ledger.database import Database

ROOM = 256_000
"""Bytes that a ledger must take before it counts as writable again. A full one may still have room for a small row."""


def ping(db: Database) -> None:
    """Writes a row and takes it back. Raises Unwritable."""
    doubted = db.unwritable
    filler = secrets.token_hex(ROOM // 2) if doubted else ""  # random, because PostgreSQL compresses
    with db.atomic("ping"):
        db.rows("INSERT INTO repeats VALUES ('ping', :filler, '')", filler=filler)
        db.rows("DELETE FROM repeats WHERE name = 'ping'")
    if doubted:
        db.unwritable = False


def open_work(db: Database, team: str) -> dict[str, int]:
    """How many of the team's runs are `running`, and how many of its actions are `waiting` or `unknown`."""
    rows = db.rows(
        "SELECT a.status, COUNT(*) FROM actions a JOIN runs r ON r.id = a.run"
        " WHERE a.status IN ('waiting', 'unknown') AND r.team = :team GROUP BY a.status"
        " UNION ALL SELECT 'running', COUNT(*) FROM runs WHERE status = 'running' AND team = :team",
        team=team,
    )
    return {"waiting": 0, "unknown": 0} | dict(rows)
