"""Runs, and the lease by which one of them holds a thread."""

import json
import time
from collections.abc import Sequence
from functools import lru_cache

from signoff.domain.contracts import Json, digest, new_id
from signoff.domain.errors import SignoffError
from signoff.domain.records import LIVE, TRIAL, Caller, Ending, Run
from signoff.ledger.database import UNSTORABLE, Row
from signoff.ledger.entries import RecordingStore
from signoff.policies.lifecycle.moves import RUN
from signoff.prompts.phrases import ENGLISH, Phrases
from signoff.team.schema import Limits

LEASE = 15.0
"""Seconds after the last sign of life at which a run counts as killed."""
LONGEST_NAME = 500
"""Of a thread. PostgreSQL cannot index over 2,704 bytes."""
REAL = f"SUBSTR(r.requester, 1, {len(TRIAL)}) <> '{TRIAL}'"
"""The run `r` is no trial's. LIKE would ignore case, in SQLite only."""
_EXPIRED = (
    "status IN ('running', 'waiting') AND lease < :now AND (status = 'running' OR NOT EXISTS"
    " (SELECT 1 FROM actions a WHERE a.run = runs.id AND a.status IN ('waiting', 'unknown')))"
)
OVERDUE = "status IN ('waiting', 'begun', 'to_undo', 'undoing') AND deadline > 0 AND deadline < :now"
"""Of an action."""
ENDING, CHANGES = 1, 2
"""The bits of `untold`: the requester has yet to hear how the run ended, or what became of its actions after that."""


def thread_key(name: str, context: Json) -> str:
    """One name means different threads to different users. With no `user`, the whole context tells them apart."""
    return digest([name, {"user": context["user"]} if "user" in context else context])[:24]


def _run(row: Row) -> Run:
    parsed = {"context": json.loads(row.context), "limits": _limits(row.limits), "ending": _ending(row.ending)}
    return Run(**row._asdict() | parsed)


_limits = lru_cache(maxsize=16)(Limits.model_validate_json)


@lru_cache(maxsize=256)
def _ending(stored: str | None) -> Ending | None:
    """Kept by its text, because each of the next turns reads it again."""
    return Ending(**ending) if (ending := json.loads(stored or "null")) else None


class Runs(RecordingStore):
    def start(
        self,
        thread: str,
        caller: Caller,
        request: str,
        team: str,
        limits: Limits,
        worker: str,
        say: Phrases | None = None,
    ) -> Run | None:
        """None while another run holds the thread."""
        if len(thread) > LONGEST_NAME:
            raise SignoffError(f"A thread's name has at most {LONGEST_NAME} characters. Choose a shorter one.")
        for name in filter(UNSTORABLE.search, (thread, caller.name, team)):
            raise SignoffError(f"The name {name!r} holds a NUL or is not valid Unicode. Choose another.")
        run, key, now = new_id(), thread_key(thread, caller.context), time.time()
        asked = {"request": request, "requester": caller.name, "team": team, "worker": worker}
        with self._db.atomic(key):
            if not self._db.rows(
                "INSERT INTO runs (id, thread, thread_name, team, requester, context, request, worker, limits,"
                " status, started, lease) VALUES (:id, :thread, :name, :team, :requester, :context, :request,"
                " :worker, :limits, 'running', :now, :lease) ON CONFLICT DO NOTHING RETURNING id",
                **asked | {"id": run, "thread": key, "name": thread},
                context=json.dumps(caller.context),
                limits=limits.model_dump_json(),
                now=now,
                lease=now + LEASE,
            ):
                return None
            given: Json = {"context": caller.context, "limits": limits.model_dump(mode="json")}
            if say and say != Phrases():
                given |= {"language": say.language, "phrases": dict(say.own)}
            entry = self._entries.add(run, "request", "intake", asked | given)
            return _run(self._db.row("UPDATE runs SET entry = :entry WHERE id = :id RETURNING *", entry=entry, id=run))

    def phrases(self, run: str) -> Phrases:
        """As they were when the run began, for a process that has no team to ask."""
        request = self._entries.latest(run, "request")
        return Phrases(request.get("language", ENGLISH), request.get("phrases", {}))

    def resume(self, run: str, by: str) -> bool:
        """Takes the thread for a waiting run. False if it is not waiting, or another run holds the thread."""
        RUN.require("waiting", "running")
        with self._db.atomic(run):
            won = self._db.unique(
                "UPDATE runs SET status = 'running', lease = :lease WHERE id = :id AND status = 'waiting' RETURNING id",
                id=run,
                lease=time.time() + LEASE,
            )
            if won:
                self._entries.add(run, "status", "intake", {"status": "running", "by": by})
            return bool(won)

    def release(self, run: str, ending: Ending, *, told: bool) -> bool:
        """Ends the run or sets it waiting. An ending that the requester is not `told` opens their next reply."""
        for status in LIVE:
            RUN.require(status, ending.status)
        with self._db.atomic(run):
            won = self._db.row(
                "UPDATE runs SET status = :status, ending = :ending, ended = :now, untold = :untold"
                " WHERE id = :id AND status IN ('running', 'waiting') RETURNING id",
                id=run,
                status=ending.status,
                ending=ending.model_dump_json(exclude_defaults=True),
                now=time.time(),
                untold=0 if told else ENDING,
            )
            if won:
                self._entries.add(run, "status", "reply", ending)
                self._entries.seal(run)
            return won is not None

    def tell(self, thread: str, only: str = "", what: int = ENDING | CHANGES) -> list[tuple[Run, bool]]:
        """The runs with news for the requester, each with whether its ending is part of that. Each is given once."""
        told = "UPDATE runs SET untold = untold - :bit WHERE thread = :thread AND untold & :bit > 0"
        if not self._db.row("SELECT 1 FROM runs WHERE thread = :thread AND untold > 0", thread=thread):
            return []
        # Not the thread's own scope: a new run holds that while it waits for this one to let go of the thread.
        with self._db.atomic(f"news of {thread}"):
            found = {
                row.id: (_run(row), bit == ENDING)
                for bit in (what & CHANGES, what & ENDING)
                for row in self._db.rows(f"{told} AND :only IN ('', id) RETURNING *", thread=thread, only=only, bit=bit)
            }
        return sorted(found.values(), key=lambda news: news[0].entry)

    def renew(self, run: str) -> None:
        with self._db.atomic(run):
            self._db.rows("UPDATE runs SET lease = :lease WHERE id = :id", lease=time.time() + LEASE, id=run)

    def renew_all(self, runs: Sequence[str], extra: float = 0) -> None:
        """It waits for no row, which could end in a deadlock. One that is being written is left to the next beat."""
        with self._db.atomic("leases"):
            among = self._db.driver.unlocked_among
            self._db.rows(
                f"UPDATE runs SET lease = :lease WHERE id IN (SELECT id FROM runs WHERE id {among})",
                lease=time.time() + LEASE + extra,
                ids=json.dumps(runs),
            )

    def expired(self, only: str = "") -> dict[str, float]:
        """Runs that nobody holds and nobody is asked about, each with when its lease lapsed.

        A waiting one lost its process just after a decision.
        """
        query = f"SELECT id, lease FROM runs WHERE {_EXPIRED} AND :only IN ('', id)"
        return dict(self._db.rows(query, only=only, now=time.time()))

    def anything_overdue(self) -> bool:
        """False unless a lease, an action's deadline or a handover's has passed. Every new run asks."""
        return bool(
            self._db.row(
                f"SELECT 1 WHERE EXISTS (SELECT 1 FROM runs WHERE {_EXPIRED}) OR EXISTS (SELECT 1 FROM actions"
                f" WHERE {OVERDUE}) OR EXISTS (SELECT 1 FROM handovers WHERE deadline > 0 AND deadline < :now)",
                now=time.time(),
            )
        )

    def unannounced(self, team: str, since: float) -> list[Run]:
        """Runs, alive after `since`, that came to nothing while the webhook last heard that they wait."""
        rows = self._db.rows(
            "SELECT * FROM runs WHERE status IN ('refused', 'failed') AND lease > :since AND team = :team AND"
            " (SELECT body FROM entries WHERE run = runs.id AND kind = 'notice' ORDER BY seq DESC LIMIT 1) LIKE :event",
            team=team,
            since=since,
            event='%"event": "waiting"%',
        )
        return [_run(row) for row in rows]

    def running(self, run: str) -> bool:
        return bool(self._db.row("SELECT 1 FROM runs WHERE id = :id AND status = 'running'", id=run))

    def get(self, run: str) -> Run:
        if row := self._db.row("SELECT * FROM runs WHERE id = :id", id=run):
            return _run(row)
        raise SignoffError(f"There is no run {run!r} in this ledger. Check the id, and SIGNOFF_HOME.")

    def of_thread(self, thread: str, *, after: int = 0, before: int = 2**62, most: int = 200) -> list[Run]:
        """The newest `most` runs that began between two entries, oldest first."""
        rows = self._db.rows(
            "SELECT * FROM runs WHERE thread = :thread AND entry > :after AND entry < :before"
            " ORDER BY entry DESC LIMIT :most",
            thread=thread,
            after=after,
            before=before,
            most=most,
        )
        return [_run(row) for row in reversed(rows)]
