"""Handoffs and their statuses. A status changes by compare-and-set, so a node that runs twice acts once."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from signoff.domain.contracts import Handoff, Report, Routing
from signoff.domain.records import BROADLY, HandoffStatus, Part, Progress
from signoff.ledger.database import Row, among
from signoff.ledger.entries import RecordingStore
from signoff.policies.lifecycle.moves import HANDOFF

_PROGRESS = "h.id, h.worker, h.plan, h.inputs, h.writes, h.status, h.tries, h.reason, h.deadline, h.run"
_PARTS = (
    f"SELECT {_PROGRESS}, h.report, h.entry, given.body AS handoff, got.body AS reported FROM handoffs h"
    " JOIN entries given ON given.id = h.entry LEFT JOIN entries got ON got.id = h.report WHERE "
)
_UNSETTLED = "(h.status <> 'accepted' OR h.reason <> '' OR h.deadline <> 0)"
"""As the index `unsettled_handoffs` has it."""
_TAKEN_BACK, _GAVE_UP = "Review took back the answer of", "The worker said that it could not"
_MARKS: dict[HandoffStatus, str] = {"retracted": _TAKEN_BACK, "tainted": _TAKEN_BACK, "gave_up": _GAVE_UP}


def status_of(row: Row) -> HandoffStatus:
    """The stored format has only the broad statuses. A row's deadline, or how its reason begins, tells the rest."""
    if row.status == "accepted":
        return "posted" if row.deadline else "flagged" if row.reason else "accepted"
    marked = (one for one, mark in _MARKS.items() if BROADLY[one] == row.status and row.reason.startswith(mark))
    return next(marked, row.status)


def _progress(row: Row) -> Progress:
    inputs, writes = tuple(row.inputs.split()), tuple(row.writes.splitlines())
    return Progress(row.id, row.worker, row.plan, inputs, writes, status_of(row), *row[6:10])


def _part(row: Row) -> Part:
    report = _report(row.reported) if row.reported else None
    return Part(row.run, _progress(row), _handoff(row.handoff, row.inputs), report, row.report)


# The next hops read the same ones again. They are kept by their text, so none can be out of date.
_report = lru_cache(maxsize=128)(Report.model_validate_json)


@lru_cache(maxsize=128)
def _handoff(body: str, inputs: str) -> Handoff:
    return Handoff.model_validate(json.loads(body) | {"inputs": inputs.split()})


class Standing(NamedTuple):
    """A run's handoffs at one moment."""

    unsettled: list[Progress]
    handed_out: int
    has_actions: bool


class Handoffs(RecordingStore):
    def hand_out(self, run: str, routing: Routing, handoffs: Sequence[Handoff]) -> None:
        """Records a routing decision with its handoffs, which replace what an earlier plan left undone."""
        with self._db.atomic(run):
            plan = self._entries.add(run, "route", "router", routing)
            for undone in (one for one in self.unsettled(run) if one.status == "ready"):
                self.move(undone, "skipped", reason=undone.reason)
            for handoff in handoffs:
                self._db.insert(
                    "handoffs",
                    status="ready",
                    id=handoff.id,
                    run=run,
                    worker=handoff.worker,
                    inputs=" ".join(handoff.inputs),
                    writes="\n".join(handoff.writes),
                    plan=plan,
                    entry=self._entries.add(run, "handoff", handoff.worker, handoff, handoff.id),
                )

    def move(self, progress: Progress, to: HandoffStatus, *, reason: str = "", deadline: float = 0) -> bool:
        """False if the handoff no longer stands where `progress` says."""
        HANDOFF.require(progress.status, to)
        mark = _MARKS.get(to, "")
        with self._db.atomic(progress.run):
            won = self._db.row(
                "UPDATE handoffs SET status = :to, reason = :why, deadline = :due, tries = tries + :more WHERE id = :id"
                " AND status = :status AND tries = :tries AND reason = :reason AND deadline = :deadline RETURNING id",
                **progress._asdict() | {"status": progress.broadly},
                to=BROADLY.get(to, to),
                why=reason if reason.startswith(mark) else f"{mark}: {reason}",
                due=deadline,
                more=int(to == "revise"),
            )
            self._db.rows("UPDATE runs SET stale = 1 WHERE id = :run AND stale = 0", run=progress.run)  # it is no entry
        return won is not None

    def feed(self, progress: Progress, inputs: Sequence[str]) -> None:
        """Adds inputs that were not known when it was handed out: the branches that were chosen."""
        with self._db.atomic(progress.run):
            joined = " ".join((*progress.inputs, *inputs))
            self._db.rows("UPDATE handoffs SET inputs = :inputs WHERE id = :id", id=progress.id, inputs=joined)

    def report(self, run: str, handoff: Handoff, report: Report) -> None:
        HANDOFF.require("working", "reported")
        with self._db.atomic(run):
            self._db.rows(
                "UPDATE handoffs SET status = 'reported', report = :entry WHERE id = :id AND status = 'working'",
                id=handoff.id,
                entry=self._entries.add(run, "report", handoff.worker, report, handoff.id),
            )

    def amend(self, run: str, handoff: Handoff, report: Report) -> None:
        """The report as review completed it, with its data and the sources of its claims."""
        with self._db.atomic(run):
            entry = self._entries.add(run, "report", "review", report, handoff.id)
            self._db.rows("UPDATE handoffs SET report = :entry WHERE id = :id", id=handoff.id, entry=entry)

    def answers(self, run: str, most: int) -> list[tuple[str, str]]:
        """The worker and the answer of the latest accepted handoffs, but for branches."""
        accepted = self.newest_first(run, page=most, status="accepted")
        given = islice((part for part in accepted if not part.handoff.branch_of), most)
        return [(part.handoff.worker, part.answer) for part in given][::-1]

    def unsettled(self, run: str) -> list[Progress]:
        """All but those whose status is `accepted`, on which nothing that the run does next depends."""
        return self.standing(run).unsettled

    def standing(self, run: str) -> Standing:
        rows = self._db.rows(
            f"SELECT {_PROGRESS}, every.handoffs, every.acts FROM (SELECT COUNT(*) AS handoffs,"
            " EXISTS (SELECT 1 FROM actions WHERE run = :run) AS acts FROM handoffs WHERE run = :run) every"
            f" LEFT JOIN handoffs h ON h.run = :run AND {_UNSETTLED} ORDER BY h.entry",
            run=run,
        )
        return Standing([_progress(row) for row in rows if row.id], rows[0].handoffs, bool(rows[0].acts))

    def newest_first(self, run: str, *, page: int, status: HandoffStatus | None = None) -> Iterator[Part]:
        """Reads a `page` of them at a time, and only as far as they are taken. `status` is a broad one."""
        which, before = "h.run = :run AND h.status = :status" if status else "h.run = :run", 2**62
        query = f"{_PARTS}{which} AND h.entry < :before ORDER BY h.entry DESC LIMIT :page"
        while True:
            rows = self._db.rows(query, run=run, status=status, before=before, page=page)
            yield from map(_part, rows)
            if len(rows) < page:
                return
            before = rows[-1].entry

    def progress(self, run: str) -> list[Progress]:
        rows = self._db.rows(f"SELECT {_PROGRESS} FROM handoffs h WHERE run = :run ORDER BY entry", run=run)
        return [_progress(row) for row in rows]

    def part(self, handoff: str) -> Part:
        [row] = self._db.rows(_PARTS + "h.id = :id", id=handoff)
        return _part(row)

    def named(self, handoffs: Sequence[str]) -> list[Part]:
        """In this order."""
        found: dict[str, Row] = {}
        for start in range(0, len(handoffs), 100):
            listed, ids = among(handoffs[start : start + 100])
            found |= {row.id: row for row in self._db.rows(f"{_PARTS}h.id {listed}", **ids)}
        return [_part(found[handoff]) for handoff in handoffs]

    def parts(self, run: str) -> list[Part]:
        return [_part(row) for row in self._db.rows(f"{_PARTS}h.run = :run ORDER BY h.entry", run=run)]

    def for_review(self, run: str) -> list[Part]:
        """Those that are `reported` or `held`."""
        which = f"h.run = :run AND {_UNSETTLED} AND h.status IN ('reported', 'held') ORDER BY h.entry"
        return [_part(row) for row in self._db.rows(_PARTS + which, run=run)]
