"""What a run's chained entries imply about its rows in other tables, which have no chain."""

import json
import math
from collections.abc import Iterator
from typing import Any

from signoff.domain.contracts import Json
from signoff.domain.records import Action
from signoff.ledger.action_index import indexed
from signoff.ledger.database import Database, Row
from signoff.ledger.runs import thread_key

Expected = dict[str, tuple[int | None, Any]]
"""By column: the entry that says so, and the value."""
_JSON = ("context", "limits", "ending")
_TIMES = ("at", "started", "ended", "asked", "moved", "since")
_INDEXED = ("entry", "team", "status", "whose", "same", "requester", "owners", "asked", "moved")
"""Those that a rule's totals and the list of what waits depend on."""
_CLOCK_SLACK = 120
"""Seconds between the time in a row and that of its entry, which is taken after a wait for the write lock."""


class Implied:
    def __init__(self) -> None:
        self._run: Expected = {"status": (1, "running"), "ending": (None, None)}
        self._calls: dict[int, Expected] = {}
        self._actions: dict[str, Expected] = {}
        self._index: dict[str, tuple[int, Json]] = {}
        self._handovers: dict[str, Expected] = {}
        self._result = 0

    def read(self, entry: Row, body: Json) -> None:
        def says(row: Expected, **values: Any) -> None:
            row.update({column: (entry.seq, value) for column, value in values.items()})

        match entry.kind:
            case "request":
                says(self._run, **body, entry=entry.id, started=entry.at)
            case "status" if entry.agent == "reply":
                says(self._run, status=body["status"], ending=body, ended=entry.at)
            case "status" if "status" in body:
                says(self._run, status=body["status"])
            case "call":
                call = self._calls[entry.id] = {}
                says(call, agent=entry.agent, handoff=entry.handoff, model=body["model"], at=entry.at, status="open")
                says(call, **body["reserved"] | {"cached_tokens": 0, "estimated": True})
            case "usage":
                says(self._calls[body["call"]], **body, status="failed" if "error" in body else "done")
            case "action":
                action = Action.model_validate(body)
                if action.id not in self._actions:
                    says(self._actions.setdefault(action.id, {}), entry=entry.id, thread=entry.thread, result=0)
                row = self._actions[action.id]
                says(row, kind=action.kind, status=action.status, digest=action.digest, deadline=action.deadline)
                says(row, **{f"body.{name}": value for name, value in action})
                self._note(entry, action)
                if self._result:
                    says(row, result=self._result)
            case "handover" if body["step"] in ("queued", "taken"):
                if not (row := self._handovers.setdefault(entry.thread, {})):
                    says(row, reason=body.get("reason", ""), since=entry.at)
                says(row, status=body["step"], holder=body.get("by", ""), deadline=body.get("deadline", 0))
            case "handover" if body["step"] != "wanted":
                self._handovers = {}
            case "erasure":  # It stands for the entries before it, which are blank.
                self._run, self._calls, self._actions, self._index = {}, {}, {}, {}
                self._handovers = {}
                says(self._run, **body["run"])
                for kept in body["calls"]:
                    status = "open" if kept["status"] == "lost" else kept["status"]
                    says(self._calls.setdefault(kept["id"], {}), **kept | {"status": status})
        # A result is written with its action's move to `done`, just before it.
        self._result = entry.id if entry.kind == "result" else 0

    def _note(self, entry: Row, action: Action) -> None:
        if "team" in self._run:  # or else the run's first entry is damaged, which is reported
            run = {name: value for name, (_, value) in self._run.items()} | {"thread": entry.thread}
            _, before = self._index.get(action.id, (0, None))
            self._index[action.id] = entry.seq, indexed(before, run, action, entry.id, entry.at)

    def differences(self, db: Database, run: Row) -> Iterator[tuple[int | None, str]]:
        """Each with the entry that the row contradicts."""
        stored = run._asdict() | {column: _parsed(getattr(run, column)) for column in _JSON}
        calls = [{column: value for column, (_, value) in call.items()} for call in self._calls.values()]
        totals: Expected = {
            "usd": (None, sum(call["usd"] or 0 for call in calls)),
            "tokens": (None, sum(call["input_tokens"] + call["output_tokens"] for call in calls)),
        }
        if "thread" not in self._run and isinstance(stored["context"], dict) and isinstance(run.thread_name, str):
            totals["thread"] = (None, thread_key(run.thread_name, stored["context"]))
        yield from _compared("its row in `runs`", stored, self._run | totals)
        yield from _table(db, "calls", run.id, self._calls)
        yield from _table(db, "actions", run.id, self._actions)
        index: dict[str, Expected] = {
            key: {name: (seq, row[name]) for name in _INDEXED} for key, (seq, row) in self._index.items()
        }
        yield from _table(db, "action_index", run.id, index)
        yield from _table(db, "handovers", run.id, self._handovers, "thread")


def _table(
    db: Database, table: str, run: str, expected: dict[Any, Expected], name: str = "id"
) -> Iterator[tuple[int | None, str]]:
    rows = {getattr(row, name): row._asdict() for row in db.rows(f"SELECT * FROM {table} WHERE run = :run", run=run)}
    for key in rows.keys() - expected.keys():
        yield None, f"row {key} of `{table}` has no entry, so it was inserted"
    for key, columns in expected.items():
        if (row := rows.get(key)) is None:
            yield columns["status"][0], f"row {key} of `{table}` was removed"
            continue
        if row.get("status") == "lost":  # A call that was open when its process died. No entry says so.
            row["status"] = "open"
        if table == "actions":
            try:
                row |= {f"body.{name}": value for name, value in Action.model_validate_json(row["body"])}
            except ValueError:
                yield columns["status"][0], f"row {key} of `actions` was edited, and cannot be read"
        yield from _compared(f"row {key} of `{table}`", row, columns)


def _compared(what: str, row: Json, expected: Expected) -> Iterator[tuple[int | None, str]]:
    for column, (entry, value) in expected.items():
        if column in row and not _same(column, row[column], value):
            yield entry, f"`{column}` in {what} is not what the entries say"


def _same(column: str, stored: Any, value: Any) -> bool:
    if isinstance(stored, float) and isinstance(value, int | float) and column in ("usd", *_TIMES):
        return math.isclose(stored, value, abs_tol=1e-9 if column == "usd" else _CLOCK_SLACK)
    return bool(stored == value) or repr(stored) == repr(value)  # NaN in a context is not equal to itself.


def _parsed(text: Any) -> Any:
    try:
        return json.loads(text)
    except (TypeError, ValueError):
        return text
