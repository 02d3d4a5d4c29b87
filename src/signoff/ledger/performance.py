"""What came of past work, read from its record. The number of queries does not grow with the runs."""

import json
from collections import defaultdict
from typing import NamedTuple

from signoff.domain.contracts import Json, ToolCall
from signoff.domain.records import Action
from signoff.ledger.database import Database
from signoff.ledger.days import DAY_FULL
from signoff.ledger.handoffs import status_of
from signoff.ledger.runs import REAL
from signoff.ledger.spending import PRICE
from signoff.policies.measures.attempts import Attempt
from signoff.policies.measures.past_tasks import Past
from signoff.team.schema.review import CHECK_KINDS

_WITHIN = f"r.started >= :since AND r.started < :until AND :team IN ('', r.team) AND {REAL}"
# LIKE only spares reading the many entries that say nothing. Python decides what the others mean.
_SILENT = '{"decision": "allow", "findings": [],%'
_DECIDED = '%"decided_by":%'
_DENIED = '%"status":"denied"%'


class Period(NamedTuple):
    """The runs that began in it."""

    since: float = 0
    until: float = 2**40
    team: str = ""
    """The team file's path. Empty stands for any."""


def attempts(db: Database, which: str, values: Json) -> list[Attempt]:
    """Of the runs `r` for which the condition holds, oldest first."""
    found: dict[str, Attempt] = {}
    for row in db.rows(
        "SELECT h.id, h.run, h.entry, r.team, h.worker, h.status, h.reason, h.deadline, e.body FROM runs r"
        " JOIN handoffs h ON h.run = r.id JOIN entries e ON e.id = h.entry"
        f" WHERE {which} AND e.body IS NOT NULL ORDER BY h.entry",
        **values,
    ):
        handoff = json.loads(row.body)
        if handoff.get("fork", {}).get("adopts"):
            continue  # its branches did the work, and each counts for its own worker
        known = (row.id, row.run, row.entry, row.team, row.worker, handoff.get("prompt", ""), row.status)
        found[row.id] = Attempt(*known, status_of(row) == "gave_up", _own_checks(handoff))
        found[row.id].thwarted = row.status == "stopped" and DAY_FULL in row.reason
    _price(db, which, values, found)
    interrupted = set()
    for row in db.rows(
        f"SELECT e.run, e.handoff, e.kind, e.body FROM runs r JOIN entries e ON e.run = r.id WHERE {which} AND"
        " (e.kind = 'verdict' AND e.body NOT LIKE :silent OR e.kind = 'handover' AND e.body LIKE :wanted"
        " OR e.kind = 'action' AND (e.body LIKE :decided OR e.body LIKE :denied)) ORDER BY e.id",
        **values,
        silent=_SILENT,
        wanted='{"step":"wanted"%',
        decided=_DECIDED,
        denied=_DENIED,
    ):
        attempt, body = found.get(row.handoff), json.loads(row.body)
        ends_a_pause = row.kind == "action" and (body.get("kind"), body["status"]) == ("hold", "denied")
        if ends_a_pause or (row.kind != "action" and not row.handoff):
            interrupted.add(row.run)
        elif attempt and row.kind == "verdict":
            attempt.hear_verdict(body)
        elif attempt:
            attempt.hear_decision(body)
    for attempt in found.values():
        attempt.interrupted = attempt.run in interrupted
    return list(found.values())


def _own_checks(handoff: Json) -> frozenset[str]:
    own = (check for check in handoff["checks"].get("answer", ()) if isinstance(check, dict))
    return frozenset(check.get("name") or kind for check in own for kind in CHECK_KINDS if kind in check)


def _price(db: Database, which: str, values: Json, found: dict[str, Attempt]) -> None:
    """The reviewer's calls are under the handoff too."""
    own = "FROM calls o WHERE o.run = c.run AND o.handoff = c.handoff AND o.agent <> 'reviewer'"
    for row in db.rows(
        f"SELECT c.handoff, {PRICE}, (SELECT o.status {own} ORDER BY o.id DESC LIMIT 1) AS last,"
        f" (SELECT o.model {own} ORDER BY CASE o.status WHEN 'done' THEN 0 ELSE 1 END, o.id LIMIT 1) AS model"
        f" FROM runs r JOIN calls c ON c.run = r.id WHERE {which} AND c.handoff <> '' GROUP BY c.run, c.handoff",
        **values,
    ):
        if attempt := found.get(row.handoff):
            attempt.model, attempt.estimated = row.model or "", bool(row.estimated)
            attempt.usd = row.usd if row.priced == row.calls else None
            attempt.thwarted |= row.last == "failed"


def decided_answers(db: Database, period: Period) -> list[tuple[Action, int]]:
    """The held answers that an approver released or withheld, oldest first, each with the entry that held it."""
    rows = db.rows(
        f"SELECT a.body, a.entry FROM runs r JOIN actions a ON a.run = r.id WHERE {_WITHIN} AND a.kind = 'answer'"
        " AND a.body LIKE :decided ORDER BY a.entry",
        **period._asdict(),
        decided=_DECIDED,
    )
    return [
        (action, row.entry)
        for row in rows
        if (action := Action.model_validate_json(row.body)).decided_by and action.status in ("done", "denied")
        # A requester who withdraws leaves the level `confirm`. A choice among branches has more arguments.
        if action.level == "pause" and action.call.tool == "release_answer" and action.call.args.keys() == {"worker"}
    ]


def first_turns(db: Database, period: Period) -> list[Past]:
    """The runs that opened a thread and ended `done`, oldest first. A later turn means little by itself."""
    doubted = {one.run for one in attempts(db, _WITHIN, period._asdict()) if one.shadowed or one.interrupted}
    effects = defaultdict(list)
    # With a status in the SQL, SQLite would go by that index and read all time.
    for row in db.rows(
        f"SELECT a.run, a.body FROM runs r JOIN actions a ON a.run = r.id WHERE {_WITHIN}"
        " AND a.kind = 'call' ORDER BY a.entry",
        **period._asdict(),
    ):
        if (action := json.loads(row.body))["status"] == "done" and action["effect"] != "read":
            effects[row.run].append(ToolCall(**action["call"]))
    rows = db.rows(
        f"SELECT r.id, r.status, r.request, r.worker, r.context, r.ending FROM runs r WHERE {_WITHIN}"
        " AND NOT EXISTS (SELECT 1 FROM runs o WHERE o.thread = r.thread AND o.entry < r.entry) ORDER BY r.entry",
        **period._asdict(),
    )
    return [
        Past(row.id, row.request, row.worker, json.loads(row.context), ending.get("answer", ""), effects[row.id])
        for row in rows
        if row.status == "done" and row.id not in doubted and (ending := json.loads(row.ending)).get("workers")
    ]
