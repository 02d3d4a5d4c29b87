"""Proposed actions: the approvals that people see, the permits, and how each effect ended."""

import time
from typing import Any

from signoff.domain.contracts import ToolResult
from signoff.domain.errors import SignoffError
from signoff.domain.records import UNDO, Action, ActionStatus, Approval
from signoff.ledger.action_index import ActionIndex
from signoff.ledger.database import Database
from signoff.ledger.entries import Entries
from signoff.ledger.runs import CHANGES, OVERDUE, Runs
from signoff.policies.language import describing
from signoff.policies.lifecycle.moves import ACTION, LATE
from signoff.policies.review import grounds

HELD = "EXISTS (SELECT 1 FROM actions WHERE run = :run AND kind = 'hold' AND status = 'waiting')"
_WAITING = (
    "SELECT a.body, r.thread_name, r.requester FROM actions a JOIN runs r ON r.id = a.run"
    " WHERE a.status IN ('waiting', 'unknown')"
)


class Actions:
    def __init__(self, db: Database, entries: Entries, runs: Runs) -> None:
        self._db, self._runs = db, runs
        self._entries = entries
        self.index = ActionIndex(db)

    def add(self, action: Action) -> None:
        with self._db.atomic(action.run):
            entry = self._entries.add(action.run, "action", action.worker, action, action.handoff)
            self._db.rows(
                "INSERT INTO actions (id, run, thread, kind, status, digest, body, deadline, entry)"
                " SELECT :id, id, thread, :kind, :status, :digest, :body, :deadline, :entry FROM runs WHERE id = :run",
                **self._columns(action),
                run=action.run,
                kind=action.kind,
                entry=entry,
            )
            self.index.note(action, entry)

    def move(self, action: Action, to: ActionStatus, **changes: Any) -> Action | None:
        """None if the action's status or arguments are no longer those of `action`."""
        ACTION.require(action.status, to)
        moved = action.model_copy(update={"status": to, "deadline": 0, **changes})
        with self._db.atomic(action.run):
            won = self._db.row(
                "UPDATE actions SET status = :status, digest = :digest, body = :body, deadline = :deadline"
                " WHERE id = :id AND status = :was AND digest = :was_digest RETURNING id",
                **self._columns(moved) | {"was": action.status, "was_digest": action.digest},
            )
            if won:
                self.index.note(moved, self._entries.add(action.run, "action", action.worker, moved, action.handoff))
            if won and to in LATE.get(action.status, ()):
                self._db.rows(
                    f"UPDATE runs SET untold = untold | {CHANGES} WHERE id = :run"
                    " AND status NOT IN ('running', 'waiting')",
                    run=action.run,
                )
        return moved if won else None

    def claim(self, action: Action, seconds: float) -> Action | None:
        """Uses up the permit and records that the effect has begun. Whoever gets the action back may run it."""
        permit = action.permit
        if action.status != "permitted" or not permit or permit.digest != action.digest or permit.expires < time.time():
            return None
        with self._db.atomic(action.run, durable=True):
            if not self._db.row(
                "SELECT 1 FROM runs WHERE id = :run AND status = 'running' AND NOT " + HELD, run=action.run
            ):
                return None
            return self.move(action, "begun", deadline=time.time() + seconds)

    def finish(self, action: Action, result: ToolResult | str) -> None:
        """Records the result, or why it failed. That counts if it was taken for lost, but cancels no rollback."""
        with self._db.atomic(action.run, durable=True):
            if isinstance(result, ToolResult):
                entry = self._entries.add(action.run, "result", action.worker, result, action.handoff)
                self._db.rows("UPDATE actions SET result = :entry WHERE id = :id", entry=entry, id=action.id)
            if (now := self.get(action.id)).status in UNDO:
                return
            if isinstance(result, str):
                self.move(now, "failed", reason=result)
            else:
                self.move(now, "done")

    def result(self, action: Action) -> ToolResult | None:
        return self._entries.result(self.result_entry(action))

    def result_entry(self, action: Action) -> int:
        row = self._db.row("SELECT result FROM actions WHERE id = :id", id=action.id)
        return int(row.result or 0) if row else 0

    def get(self, action: str) -> Action:
        for found in self._where("id = :id", id=action):
            return found
        raise SignoffError(f"There is no approval {action!r}. `signoff approvals list` shows those that wait.")

    def of_run(self, run: str) -> list[Action]:
        return self._where("run = :run ORDER BY entry", run=run)

    def unsettled(self, run: str) -> list[Action]:
        """Without the calls and answers that have come to an end."""
        ended = "status IN ('done', 'failed', 'denied', 'undone') AND kind <> 'hold'"
        return self._where(f"run = :run AND NOT ({ended}) ORDER BY entry", run=run)

    def for_a_person(self, thread: str) -> list[Action]:
        return self._where("thread = :thread AND status IN ('waiting', 'unknown') ORDER BY entry", thread=thread)

    def of_thread(self, thread: str) -> list[Action]:
        return self._where("thread = :thread ORDER BY entry", thread=thread)

    def overdue(self, run: str = "") -> list[Action]:
        return self._where(f"{OVERDUE} AND :run IN ('', run)", run=run, now=time.time())

    def _where(self, which: str, **values: Any) -> list[Action]:
        rows = self._db.rows(f"SELECT body FROM actions WHERE {which}", **values)
        return [Action.model_validate_json(row.body) for row in rows]

    def approvals(self, run: str | None = None, *, team: str = "") -> list[Approval]:
        """What waits for a person, oldest first."""
        which = f"{'AND a.run = :run' if run else ''} {'AND r.team = :team' if team else ''}"
        rows = self._db.rows(f"{_WAITING} {which} ORDER BY a.entry", run=run, team=team)
        return [
            Approval(
                id=action.id,
                run=action.run,
                thread=row.thread_name,
                worker=action.worker,
                requester=row.requester,
                tool=action.call.tool,
                args=action.call.args,
                text=describing.whole(action, self._runs.phrases(action.run)) if action.kind == "call" else "",
                reason=action.reason,
                level=action.level,
                status=action.status,
                digest=action.question,
                evidence=evidence,
                duplicates=duplicates,
                options=action.options,
                owners=list(action.owners),
                expires=action.deadline or None,
            )
            for row in rows
            for action in [Action.model_validate_json(row.body)]
            for evidence, duplicates in [self.grounds(action)]
        ]

    def grounds(self, action: Action) -> tuple[str, list[str]]:
        """For a card that has only text, with the ids of its duplicates. Those are looked up whenever it is shown."""
        found = self.index.duplicates(action)
        lines = [*(grounds.duplicate(action, *one) for one in found), action.grounds]
        return "\n".join(filter(None, lines)), [other.id for other, _, _ in found]

    @staticmethod
    def _columns(action: Action) -> dict[str, Any]:
        fields = {"id": action.id, "status": action.status, "digest": action.digest, "deadline": action.deadline}
        return fields | {"body": action.model_dump_json()}
