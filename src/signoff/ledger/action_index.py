"""Finds actions across threads: by their user, for totals and duplicates, and by what an approver searches for.

A row follows from an action's entries alone, so the migration fills the table and `audit --verify` checks it.
"""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from signoff.domain.contracts import Json, digest
from signoff.domain.records import FOR_A_PERSON, TRIAL, Action
from signoff.ledger.database import UNSTORABLE, Store, containing
from signoff.policies.review import likeness

Standing = Literal["waiting", "approved", "denied", "lapsed"]
"""Of an action that went to a person. One that `lapsed` expired, or was overtaken by a rule or by its run's end."""
DAY = 24 * 3600
SEARCHED = 2000
"""Characters of an approval's call, and again of its evidence."""
_FROM = "FROM action_index i JOIN actions a ON a.id = i.id"
_RUN = "SELECT team, thread, requester, context FROM runs WHERE id = :run"


class Search(NamedTuple):
    """What is empty stands for any."""

    status: Standing | Literal[""] = "waiting"
    customer: str = ""
    text: str = ""
    worker: str = ""
    finding: str = ""
    since: float = 0
    until: float = 0
    blind_to: str = ""
    """A requester whose own approvals are not found by text or finding, which would let them guess a held draft."""


def whose(run: Mapping[str, Any]) -> str:
    """One team's user. A trial's thread is a user of its own, so that it neither feels nor leaves any totals."""
    return digest([run["team"], [run["thread"]] if run["requester"].startswith(TRIAL) else _user(run)])[:24]


def _user(run: Mapping[str, Any]) -> str:
    return str(run["context"].get("user", run["requester"]))


def indexed(before: Json | None, run: Mapping[str, Any], action: Action, entry: int, at: float) -> Json:
    """An action's row after one more of its entries. `run` has the team, thread, requester and context."""
    user = whose(run)
    row = before or {
        "id": action.id,
        "run": action.run,
        "entry": entry,
        "team": "" if run["requester"].startswith(TRIAL) else run["team"],
        "whose": user,
        "customer": UNSTORABLE.sub("\ufffd", _user(run).casefold()),
        "requester": run["requester"],
        "worker": action.worker,
        "asked": at,
        # As it was proposed, so that a request which was paid with an edit is known when it comes again.
        "alike": digest([user, likeness.of(action.call)])[:24],
        **dict.fromkeys(("status", "owners", "findings", "words"), ""),
    }
    row = row | {"moved": at, "same": digest([user, action.digest])[:24], "status": _standing(row["status"], action)}
    if row["status"]:
        said = [action.id, action.run, _user(run), action.text, str(action.call)[:SEARCHED], action.reason[:SEARCHED]]
        said += [action.decided_by, action.evidence[:SEARCHED]]
        lines = UNSTORABLE.sub("\ufffd", "\n".join([row["words"], *said]).casefold()).split("\n")
        row["words"] = "\n".join(dict.fromkeys(lines))
        row["owners"], row["findings"] = json.dumps(action.owners), "\n".join(["", *action.findings, ""]).casefold()
    return row


def _standing(was: str, action: Action) -> str:
    if action.status in FOR_A_PERSON:
        return "waiting"
    if was and action.status == "denied":
        return "denied" if action.decided_by else "lapsed"
    if was == "waiting":
        return "denied" if action.status == "failed" else "approved"  # "it did not happen" is a denial
    return was


class ActionIndex(Store):
    def note(self, action: Action, entry: int) -> None:
        """Inside the transaction that writes the entry."""
        [run] = self._db.rows(_RUN, run=action.run)
        old = self._db.row("DELETE FROM action_index WHERE id = :id RETURNING *", id=action.id)
        about = run._asdict() | {"context": json.loads(run.context)}
        self._db.insert("action_index", **indexed(old and old._asdict(), about, action, entry, time.time()))

    def of_user(self, user: str, team: str) -> list[Action]:
        """In the order of their review: all that wait, and those that anything became of in the last 24 hours."""
        rows = self._db.rows(
            f"SELECT a.body, i.entry {_FROM} WHERE i.whose = :user AND i.moved > :since UNION ALL"
            f" SELECT a.body, i.entry {_FROM} WHERE i.team = :team AND i.status = 'waiting' AND i.whose = :user"
            " AND i.moved <= :since ORDER BY 2",
            user=user,
            team=team,
            since=time.time() - DAY,
        )
        return [Action.model_validate_json(row.body) for row in rows]

    def duplicates(self, action: Action, most: int = 3) -> list[tuple[Action, str, float]]:
        """The same user's like actions in other threads, which wait or stand. Each with its thread's name and time."""
        if action.kind != "call" or action.effect == "read":
            return []
        rows = self._db.rows(
            "SELECT a.body, r.thread_name, i.moved FROM action_index own JOIN actions mine ON mine.id = own.id"
            " JOIN action_index i ON i.same = own.same OR i.alike = own.alike JOIN actions a ON a.id = i.id"
            " JOIN runs r ON r.id = i.run WHERE own.id = :id AND a.thread <> mine.thread"
            " AND a.status NOT IN ('denied', 'failed', 'undone')"
            " ORDER BY CASE a.status WHEN 'waiting' THEN 1 ELSE 0 END, i.entry DESC LIMIT :most",
            id=action.id,
            most=most,
        )
        return [(Action.model_validate_json(row.body), row.thread_name, row.moved) for row in rows]

    def search(self, team: str, search: Search, most: int, skip: int = 0) -> list[str]:
        """The ids of approvals: what waits oldest first, and otherwise newest first. A trial's are never found."""
        tests, values = ["team = :team", "status = :status" if search.status else "status <> ''"], search._asdict()
        for name, test in (("worker", "worker ="), ("since", "asked >="), ("until", "asked <")):
            tests += [f"{test} :{name}"] if values[name] else []
        for place, (column, part) in enumerate(_parts(search)):
            tests.append(f"{column} LIKE :part{place} ESCAPE '!'")
            values[f"part{place}"] = containing(part.casefold())
        if search.blind_to and (search.text or search.finding):
            tests.append("requester <> :blind_to")
        rows = self._db.rows(
            f"SELECT id FROM action_index WHERE {' AND '.join(tests)}"
            f" ORDER BY entry {'ASC' if search.status == 'waiting' else 'DESC'} LIMIT :most OFFSET :skip",
            **values,
            team=team,
            most=most,
            skip=skip,
        )
        return [row.id for row in rows]

    def waiting(self, team: str, name: str) -> list[tuple[bool, Sequence[str], int]]:
        """How many wait, by whether `name` is their requester and by their owners."""
        rows = self._db.rows(
            "SELECT requester = :name AS own, owners, COUNT(*) AS many FROM action_index"
            " WHERE team = :team AND status = 'waiting' GROUP BY 1, 2",
            team=team,
            name=name,
        )
        return [(bool(row.own), json.loads(row.owners), row.many) for row in rows]

    def findings(self, team: str) -> list[str]:
        """The names that the latest approvals can be filtered by."""
        latest = "SELECT findings FROM action_index WHERE team = :team ORDER BY entry DESC LIMIT 2000"
        rows = self._db.rows(f"SELECT DISTINCT findings FROM ({latest}) AS latest", team=team)
        return sorted({name for row in rows for name in row.findings.split("\n") if name})

    def standing(self, action: str) -> tuple[str, float, int]:
        """Where it stands, which is empty if no person was ever asked, and the time and the entry of its proposal."""
        row = self._db.row("SELECT status, asked, entry FROM action_index WHERE id = :id", id=action)
        return (row.status, row.asked, row.entry) if row else ("", 0, 0)


def _parts(search: Search) -> Iterator[tuple[str, str]]:
    """Each column with what it has to contain."""
    yield from (("words", word) for word in search.text.split()[:10])
    if search.customer.strip():
        yield "customer", search.customer.strip()
    if search.finding:
        yield "findings", f"\n{search.finding}\n"
