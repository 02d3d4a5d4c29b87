"""The runs that a team's router may learn from and, where several machines share a ledger, what it has learned."""

import json
from collections.abc import Collection

from signoff.domain.contracts import digest
from signoff.ledger.database import Database, Store
from signoff.ledger.runs import REAL

# Only a thread's first request is sure to mean the same without the turns before it.
_ACCEPTED = f"""
SELECT r.request, h.worker, r.worker AS chosen, route.body AS routing,
  (SELECT model FROM calls c WHERE c.run = r.id AND c.agent = 'router' AND c.id < h.plan ORDER BY c.id DESC LIMIT 1)
  AS model
FROM runs r JOIN handoffs h ON h.run = r.id JOIN entries route ON route.id = h.plan
WHERE r.team = :team AND {REAL}
  AND r.status = 'done' AND h.status = 'accepted' AND route.body IS NOT NULL
  AND NOT EXISTS (SELECT 1 FROM handoffs o WHERE o.run = r.id AND o.id <> h.id AND o.status <> 'declined')
  AND NOT EXISTS (SELECT 1 FROM runs earlier WHERE earlier.thread = r.thread AND earlier.entry < r.entry)
ORDER BY r.entry
"""


class Learning(Store):
    def stamp(self, team: str) -> str:
        """Changes with the content, and is cheap to ask for. Empty if nothing was learned."""
        row = self._db.row("SELECT stamp FROM learned WHERE team = :team", team=team)
        return row.stamp if row else ""

    def get(self, team: str) -> str:
        row = self._db.row("SELECT body FROM learned WHERE team = :team", team=team)
        return row.body if row else ""

    def put(self, team: str, body: str) -> None:
        """An empty `body` forgets."""
        with self._db.atomic(team):
            self._db.rows("DELETE FROM learned WHERE team = :team", team=team)
            if body:
                self._db.insert("learned", team=team, stamp=digest(body), body=body)


def lessons(db: Database, team: str, small: Collection[str]) -> list[tuple[str, str]]:
    """Requests with the one worker that answered each, where the caller or a model that is not `small` chose it."""
    return [
        (row.request, row.worker)
        for row in db.rows(_ACCEPTED, team=team)
        if row.chosen or (json.loads(row.routing)["tier"] in (2, 3) and row.model and row.model not in small)
    ]
