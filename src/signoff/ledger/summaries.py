"""Rows that follow from a run's record, and that searches and scorecards read in its place.

A new entry marks its run `stale`. `catch_up` then writes the run's rows afresh: before they are read, and now and then
as runs end. To change what the rows say, add a migration that marks every run stale.
"""

import json
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from signoff.domain.contracts import Json
from signoff.domain.errors import Unwritable
from signoff.domain.records import TRIAL, Action
from signoff.ledger import performance, spending
from signoff.ledger.database import UNSTORABLE, Database, Row, among
from signoff.policies.lifecycle.labels import Label, label
from signoff.policies.measures import repairs

TABLES = ("listing", "tasks", "findings")
DAY = 86_400
BATCH = 200
_DAMAGE = (LookupError, TypeError, ValueError, AttributeError)
"""What a record that was tampered with raises. `audit --verify` reports it, and it must not hold up the other runs."""


def folded(text: str) -> str:
    """For comparing without regard to case or width, in any script. Turkish has two of the letter i."""
    plain = unicodedata.normalize("NFKC", UNSTORABLE.sub("\ufffd", text)).casefold()
    return plain.replace("i\u0307", "i").replace("\u0131", "i")


def catch_up(db: Database) -> None:
    """Leaves out a run that is being written just now, and does nothing while the ledger takes no writes."""
    with suppress(Unwritable):
        while stale := [
            run for (run,) in db.rows(f"SELECT id FROM runs WHERE stale = 1 ORDER BY started LIMIT {BATCH}")
        ]:
            with db.atomic("summaries"):
                held = db.rows(f"SELECT id FROM runs WHERE id {db.driver.unlocked_among}", ids=json.dumps(stale))
                if held:
                    _rewrite(db, [run for (run,) in held])
            if len(stale) < BATCH or not held:
                return


def _rewrite(db: Database, runs: Sequence[str]) -> None:
    listed, ids = among(runs)
    try:
        rows = _derived(db, runs)
    except _DAMAGE:
        rows = []
        for run in runs:
            with suppress(*_DAMAGE):
                rows += _derived(db, [run])
    for table in TABLES:
        db.rows(f"DELETE FROM {table} WHERE run {listed}", **ids)
    for table, row in rows:
        db.insert(table, **row)
    times = db.rows(f"SELECT at FROM calls WHERE run {listed}", **ids)
    spending.sum_up(db, (at for (at,) in times if isinstance(at, float)))
    db.rows(f"UPDATE runs SET stale = 0 WHERE id {listed}", **ids)


def contradicted(db: Database, run: str) -> list[str]:
    """The tables whose rows of this run do not follow from its record."""
    try:
        derived = _derived(db, [run])
    except _DAMAGE:
        return list(TABLES)

    def comparable(rows: list[Json]) -> list[str]:
        # Sums of floats depend on the order of the rows.
        plain = ({name: round(it, 9) if isinstance(it, float) else it for name, it in row.items()} for row in rows)
        return sorted(repr(sorted(row.items())) for row in plain)

    return [
        table
        for table in TABLES
        if comparable([row._asdict() for row in db.rows(f"SELECT * FROM {table} WHERE run = :run", run=run)])
        != comparable([row for name, row in derived if name == table])
    ]


def labels(db: Database, runs: Sequence[str]) -> dict[str, Label]:
    listed, ids = among(runs)
    actions, alerts = defaultdict(list), defaultdict(list)
    for row in db.rows(f"SELECT run, body FROM actions WHERE run {listed}", **ids):
        actions[row.run].append(Action.model_validate_json(row.body))
    for row in db.rows(f"SELECT run, body FROM entries WHERE run {listed} AND kind = 'alert' AND body <> ''", **ids):
        alerts[row.run].append(json.loads(row.body)["text"])
    erased = "EXISTS (SELECT 1 FROM entries e WHERE e.run = r.id AND e.seq = r.seq AND e.kind = 'erasure') AS erased"
    rows = db.rows(f"SELECT id, status, ending, {erased} FROM runs r WHERE id {listed}", **ids)
    return {
        row.id: label(
            row.status, json.loads(row.ending or "{}"), actions[row.id], alerts[row.id], erased=bool(row.erased)
        )
        for row in rows
    }


def customer(requester: str, context: Json) -> str:
    return str(context.get("user", requester))


def _derived(db: Database, runs: Sequence[str]) -> list[tuple[str, Json]]:
    """Each row with its table. A trial's runs have none."""
    listed, ids = among(runs)
    stands, attempts = labels(db, runs), defaultdict(list)
    for attempt in performance.attempts(db, f"r.id {listed}", ids):
        attempts[attempt.run].append(attempt)
    rows: list[tuple[str, Json]] = []
    for run in db.rows(f"SELECT * FROM runs WHERE id {listed} ORDER BY started", **ids):
        if run.requester.startswith(TRIAL):
            continue
        whose = {"run": run.id, "team": run.team, "started": run.started}
        rows.append(("listing", whose | _listed(run) | {"label": stands[run.id]}))
        whose["day"] = int(run.started // DAY)
        rows += [("tasks", whose | attempt.task._asdict()) for attempt in attempts[run.id]]
        for case in repairs.cases(attempts[run.id]):
            said = {"message": UNSTORABLE.sub("\ufffd", case.message), "requester": run.requester}
            rows.append(("findings", case._asdict() | whose | said))
    return rows


def _listed(run: Row) -> Json:
    who, answer = customer(run.requester, json.loads(run.context)), json.loads(run.ending or "{}").get("answer", "")
    words = "\n".join((run.id, who, run.request, answer))
    return {"customer": folded(who), "requester": folded(run.requester), "words": folded(words)}
