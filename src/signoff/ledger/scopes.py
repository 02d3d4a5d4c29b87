"""The write scopes that a team named, across its runs. A handoff holds its own from its start to its end."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from signoff.domain.contracts import named_scopes
from signoff.domain.records import TRIAL, Progress, Run
from signoff.ledger.database import Database
from signoff.ledger.handoffs import Handoffs
from signoff.ledger.runs import REAL
from signoff.policies.routing.terrain import overlap


class Holder(NamedTuple):
    run: str
    thread: str
    waiting: bool
    """For a person."""


class Scopes:
    def __init__(self, db: Database, handoffs: Handoffs) -> None:
        self._db = db
        self._handoffs = handoffs

    def begin(self, run: Run, handoff: Progress, deadline: float) -> bool:
        """Sets it to work. It takes all its scopes or none, and never more later, so no two wait for each other."""
        if not _wanting(run, [handoff]):
            return self._handoffs.move(handoff, "working", deadline=deadline)
        with self._db.atomic(run.id), self._db.atomic(f"scopes of {run.team}"):
            return not self.holders(run, [handoff]) and self._handoffs.move(handoff, "working", deadline=deadline)

    def holders(self, run: Run, handoffs: Sequence[Progress]) -> dict[str, list[Holder]]:
        """By handoff that cannot begin, the other runs that are in its way. A dead run is, until it is recovered."""
        if not (wanting := _wanting(run, handoffs)):
            return {}
        rows = self._db.rows(
            "SELECT r.id, r.thread, r.status, h.writes FROM runs r JOIN handoffs h ON h.run = r.id"
            " WHERE r.status IN ('running', 'waiting') AND r.team = :team AND r.id <> :run"
            f" AND {REAL} AND h.status IN ('working', 'reported', 'revise', 'acting', 'held')",
            team=run.team,
            run=run.id,
        )
        found: dict[str, list[Holder]] = {}
        for handoff in wanting:
            for row in rows:
                if overlap(named_scopes(handoff.writes), named_scopes(row.writes.splitlines())):
                    found.setdefault(handoff.id, []).append(Holder(row.id, row.thread, row.status == "waiting"))
        return found

    def waited(self, run: str) -> float:
        """Seconds since the run last did anything. A race for a scope that it loses does not start them again."""
        [(at,)] = self._db.rows("SELECT at FROM entries WHERE run = :run ORDER BY seq DESC LIMIT 1", run=run)
        return time.time() - float(at)


def _wanting(run: Run, handoffs: Sequence[Progress]) -> list[Progress]:
    """A trial's effects are simulated, so it neither needs a scope nor holds one."""
    real = not run.requester.startswith(TRIAL)
    return [one for one in handoffs if real and one.status == "ready" and named_scopes(one.writes)]
