"""What each team's router has learned, where several machines share a ledger."""

from signoff.domain.contracts import digest
from signoff.ledger.database import Store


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
