"""Notices that have yet to be delivered. A row is written with what it tells of, and deleted once it has arrived."""

import json
import time
from typing import NamedTuple

from signoff.domain.contracts import Json
from signoff.ledger.database import Store

_FIRST = "NOT EXISTS (SELECT 1 FROM outbox b WHERE b.run = o.run AND b.target = o.target AND b.made < o.made)"
"""A run's notices reach each target in their order."""


class Notice(NamedTuple):
    id: str
    run: str
    target: str
    """A digest of its address, which is a secret."""
    body: Json
    made: float
    attempts: int


class Outbox(Store):
    def add(self, team: str, run: str, target: str, body: Json) -> None:
        row = {"id": f"{body['id']} {target}", "team": team, "run": run, "target": target, "body": json.dumps(body)}
        with self._db.atomic(run):
            self._db.insert("outbox", **row, made=time.time(), due=0, attempts=0)

    def next_due(self, team: str, target: str) -> float | None:
        [(due,)] = self._db.rows(
            f"SELECT MIN(due) FROM outbox o WHERE team = :team AND target = :target AND {_FIRST}",
            team=team,
            target=target,
        )
        return None if due is None else float(due)

    def targets_due(self, team: str) -> list[str]:
        due = "SELECT DISTINCT target FROM outbox WHERE team = :team AND due <= :now"
        return [row.target for row in self._db.rows(due, team=team, now=time.time())]

    def claim(self, team: str, target: str, lease: float) -> Notice | None:
        """One that is due. If this process dies with it, it is due again after `lease` seconds."""
        with self._db.atomic(f"outbox of {target}"):
            row = self._db.row(
                "UPDATE outbox SET due = :now + :lease, attempts = attempts + 1 WHERE id = (SELECT id FROM outbox o"
                f" WHERE team = :team AND target = :target AND due <= :now AND {_FIRST} ORDER BY made LIMIT 1)"
                " RETURNING id, run, target, body, made, attempts",
                team=team,
                target=target,
                now=time.time(),
                lease=lease,
            )
        return Notice(row.id, row.run, row.target, json.loads(row.body), row.made, row.attempts) if row else None

    def put_off(self, notice: Notice, until: float, *, whole_target: bool) -> None:
        which = "target = :target AND due < :due OR id = :id" if whole_target else "id = :id"
        with self._db.atomic(f"outbox of {notice.target}"):
            self._db.rows(f"UPDATE outbox SET due = :due WHERE {which}", id=notice.id, target=notice.target, due=until)

    def remove(self, notice: Notice) -> None:
        with self._db.atomic(f"outbox of {notice.target}"):
            self._db.rows("DELETE FROM outbox WHERE id = :id", id=notice.id)
