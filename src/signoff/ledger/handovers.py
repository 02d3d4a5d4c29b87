"""The conversations that wait for staff, or that staff hold. Each step is an entry of the run at which it began."""

import json
import time
from typing import Literal, NamedTuple

from signoff.domain.contracts import Contract
from signoff.domain.records import Handover, Run
from signoff.ledger.entries import RecordingStore

LAST_CHARACTERS = 300
_SINCE_STAFF = (
    "FROM runs m WHERE m.thread = h.thread AND m.entry >= r.entry AND m.ending LIKE :for_staff AND NOT EXISTS"
    " (SELECT 1 FROM runs s WHERE s.thread = h.thread AND s.entry > m.entry AND s.request = '')"
)
"""The user's messages that staff have not answered. Only a run that staff wrote has no request."""
_FOR_STAFF = '%"for_staff":true%'
_SEEN = "FROM handovers h JOIN runs r ON r.id = h.run WHERE :team IN ('', r.team) AND r.requester <> :but"


class Step(Contract):
    """An entry of the kind `handover`."""

    step: Literal["wanted", "queued", "taken", "returned", "expired"]
    """What is `wanted` is queued as its run ends."""
    by: str = ""
    instead_of: str = ""
    reason: str = ""
    """For staff only: a worker may have written it, and it may quote a rule."""
    deadline: float = 0


class Hold(NamedTuple):
    run: str
    thread: str
    holder: str
    """Empty while it is in the queue."""
    reason: str
    since: float
    deadline: float
    """At which it leaves the queue. 0 once it is taken."""


class Handovers(RecordingStore):
    def of(self, thread: str) -> Hold | None:
        row = self._db.row("SELECT * FROM handovers WHERE thread = :thread", thread=thread)
        return Hold(**row._asdict()) if row else None

    def overdue(self) -> list[Hold]:
        rows = self._db.rows("SELECT * FROM handovers WHERE deadline > 0 AND deadline < :now", now=time.time())
        return [Hold(**row._asdict()) for row in rows]

    def note(self, run: str, step: Step) -> None:
        with self._db.atomic(run):
            self._entries.add(run, "handover", "handover", step)
            if not self._db.row("SELECT 1 FROM runs WHERE id = :run AND status = 'running'", run=run):
                self._entries.seal(run)

    def open(self, run: Run, step: Step) -> bool:
        """False if the thread is handed over already, or has been erased."""
        with self._db.atomic(run.id):
            won = self._db.unique(
                "INSERT INTO handovers (run, thread, holder, reason, since, deadline) SELECT id, thread, :holder,"
                " :reason, :now, :deadline FROM runs WHERE id = :run AND thread = :thread RETURNING run",
                run=run.id,
                thread=run.thread,
                holder=step.by,
                reason=step.reason,
                deadline=float(step.deadline),
                now=time.time(),
            )
            if won:
                self.note(run.id, step)
            return bool(won)

    def move(self, hold: Hold, step: Step) -> bool:
        """Gives it to somebody, or ends it. False if it is no longer as `hold` has it."""
        change = "UPDATE handovers SET holder = :by, deadline = 0" if step.step == "taken" else "DELETE FROM handovers"
        with self._db.atomic(hold.run):
            won = self._db.row(
                f"{change} WHERE run = :run AND holder = :was RETURNING run", run=hold.run, was=hold.holder, by=step.by
            )
            if won:
                self.note(hold.run, step)
            return won is not None

    def listed(
        self, *, team: str = "", but: str = "", thread: str = "", first: str = "", skip: int = 0, most: int = 10**9
    ) -> list[Handover]:
        """Those that `first` holds, the queue, and then the rest, each oldest first. `but` is a requester left out."""
        order = "CASE h.holder WHEN '' THEN 1 WHEN :first THEN 0 ELSE 2 END, h.since, h.run"
        rows = self._db.rows(
            f"SELECT h.*, r.thread_name, r.requester, r.context, (SELECT COUNT(*) {_SINCE_STAFF}) AS unanswered,"
            f" (SELECT SUBSTR(m.request, 1, {LAST_CHARACTERS}) FROM runs m WHERE m.thread = h.thread"
            " AND m.request <> '' ORDER BY m.entry DESC LIMIT 1) AS last"
            f" FROM (SELECT h.* {_SEEN} {'AND h.thread = :thread' if thread else ''} ORDER BY {order}"
            f" LIMIT :most OFFSET :skip) h JOIN runs r ON r.id = h.run ORDER BY {order}",
            team=team,
            but=but,
            thread=thread,
            first=first,
            skip=skip,
            most=most,
            for_staff=_FOR_STAFF,
        )
        return [
            Handover(
                id=row.thread,
                thread=row.thread_name,
                context=json.loads(row.context),
                requester=row.requester,
                run=row.run,
                status="held" if row.holder else "waiting",
                by=row.holder,
                reason=row.reason,
                since=row.since,
                expires=row.deadline or None,
                unanswered=row.unanswered,
                last=row.last or "",
            )
            for row in rows
        ]

    def due(self, team: str, staff: str, *, but: str = "") -> int:
        """How many wait in the queue, or for an answer from this member of staff."""
        [(count,)] = self._db.rows(
            f"SELECT COUNT(*) {_SEEN} AND (h.holder = '' OR h.holder = :staff AND EXISTS (SELECT 1 {_SINCE_STAFF}))",
            team=team,
            staff=staff,
            but=but,
            for_staff=_FOR_STAFF,
        )
        return int(count)
