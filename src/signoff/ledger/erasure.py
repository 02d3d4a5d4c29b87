"""Takes a thread's content out of the ledger. Costs and hashes stay, and each run's chain records the erasure."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from signoff.domain.contracts import Json
from signoff.domain.errors import Busy, SignoffError
from signoff.domain.records import Ending
from signoff.ledger import Ledger, summaries
from signoff.ledger.database import Database
from signoff.ledger.repeats import IN_THREAD
from signoff.ledger.runs import thread_key
from signoff.ledger.verify import check_run

ERASED = "erased:"
"""Goes before the thread's key in an erased run, so that the thread starts afresh when it is used again."""
_KEY = f"REPLACE(r.thread, '{ERASED}', '')"
# A call that outlives its stopped run may write after the erasure. Such a run has content again.
_FULL = "NOT EXISTS (SELECT 1 FROM entries e WHERE e.run = r.id AND e.seq = r.seq AND e.kind = 'erasure')"
_OPEN = (
    "r.status IN ('running', 'waiting') OR EXISTS (SELECT 1 FROM actions a WHERE a.run = r.id"
    " AND a.status IN ('waiting', 'begun', 'unknown', 'to_undo', 'undoing'))"
)
_ACTIONS = "SELECT body FROM actions WHERE run = :run AND kind = 'call' ORDER BY entry"
_CALL = "id, agent, handoff, model, status, input_tokens, cached_tokens, output_tokens, usd, estimated, at"


@dataclass(frozen=True)
class Thread:
    key: str
    name: str
    runs: tuple[str, ...]
    """Those that still have content."""
    open: tuple[str, ...]
    """Those that run or wait, or have an effect that is not settled."""
    last: float
    """When a run last began or ended in it."""


def named(db: Database, name: str, context: Json) -> list[Thread]:
    if (thread := _thread(db, thread_key(name, context))) is not None:
        return [thread]
    if db.row("SELECT 1 FROM runs WHERE thread_name = :name", name=name):
        raise SignoffError(
            f"The thread {name!r} has another context. Give the one that it ran with, such as --context user=NAME. "
            "`signoff audit RUN` shows it."
        )
    raise SignoffError(f"There is no thread {name!r} in this ledger. `signoff audit --json` lists runs with theirs.")


def of_user(db: Database, user: str) -> list[Thread]:
    """The user is `context.user`, or else whoever asked."""
    keys = set()
    for row in db.rows(f"SELECT DISTINCT {_KEY} AS key, thread_name, requester, context FROM runs r"):
        theirs = row.key == thread_key(row.thread_name, {"user": user})  # which still holds once the context is gone
        known = json.loads(row.context)
        if theirs or str(known.get("user", row.requester)) == user:
            keys.add(row.key)
    if not keys:
        raise SignoffError(f"No thread in this ledger is of the user {user!r}. Check the name, and SIGNOFF_HOME.")
    return [thread for key in sorted(keys) if (thread := _thread(db, key))]


def idle(db: Database, since: float) -> list[Thread]:
    """Threads with content, in which nothing has begun or ended since then."""
    old = db.rows(f"SELECT DISTINCT {_KEY} AS key FROM runs r WHERE r.started < :since AND {_FULL}", since=since)
    return [thread for row in old if (thread := _thread(db, row.key)) and thread.last < since]


def _thread(db: Database, key: str) -> Thread | None:
    rows = db.rows(
        f"SELECT id, thread_name, COALESCE(ended, started) AS last, {_FULL} AS filled, {_OPEN} AS open FROM runs r"
        " WHERE thread IN (:key, :erased) ORDER BY entry",
        key=key,
        erased=ERASED + key,
    )
    if not rows:
        return None
    full, busy = tuple(row.id for row in rows if row.filled), tuple(row.id for row in rows if row.open)
    return Thread(key, rows[0].thread_name, full, busy, max(row.last for row in rows))


def require_ended(threads: Sequence[Thread]) -> None:
    for thread in threads:
        for run in thread.open:
            raise Busy(
                f"Run {run} of the thread {thread.name!r} is running, or waits for a person. Let it end, decide what "
                f"`signoff approvals list` shows, or run `signoff terminate {run}`. Nothing was erased."
            )


def erase(ledger: Ledger, thread: Thread, by: str) -> bool:
    """All of the thread or nothing. False if it is open, or no longer as it was when it was chosen."""
    db = ledger.db
    with ExitStack() as held:
        # The thread's scope keeps new runs out.
        for scope in (thread.key, *thread.runs, f"news of {thread.key}"):
            held.enter_context(db.atomic(scope, durable=True))
        if thread.open or _thread(db, thread.key) != thread:
            return False
        for run in thread.runs:
            _erase_run(ledger, run, thread.key, by)
        db.rows("DELETE FROM turns WHERE thread = :name", name=thread.name)
        db.rows("DELETE FROM repeats WHERE run = :name", name=IN_THREAD + thread.name)
        for run in thread.runs:  # last, because every run that ends waits for the root chain
            ledger.entries.seal(run)
    return True


def _erase_run(ledger: Ledger, run: str, key: str, by: str) -> None:
    db = ledger.db
    # Erasing must not launder a forgery, and a forgery must not stand in the way of erasing.
    _, _, problems = check_run(db, run)
    [(status,)] = db.rows("SELECT status FROM runs WHERE id = :run", run=run)
    actions = [json.loads(row.body) for row in db.rows(_ACTIONS, run=run)] if not problems else []
    ending = {"status": status, "reason": "Its content was erased."}
    [left] = db.rows(
        "UPDATE runs SET thread = :thread, request = '', context = '{}', ending = :ending, untold = 0 WHERE id = :run"
        " RETURNING thread, thread_name, team, requester, worker, limits, status, started, ended, entry",
        run=run,
        thread=ERASED + key,
        ending=Ending.model_validate(ending).model_dump_json(exclude_defaults=True),
    )
    db.rows("UPDATE entries SET thread = :thread WHERE run = :run AND kind = 'erasure'", run=run, thread=left.thread)
    db.rows(
        "UPDATE entries SET body = NULL, salt = NULL, thread = :thread WHERE run = :run AND kind <> 'erasure'",
        run=run,
        thread=left.thread,
    )
    for table in ("actions", "action_index", "handoffs", "handovers", "repeats", "outbox", *summaries.TABLES):
        db.rows(f"DELETE FROM {table} WHERE run = :run", run=run)
    # The entries that vouched for these rows are blank now, so this one does.
    row = left._asdict() | {"request": "", "context": {}, "ending": ending, "limits": json.loads(left.limits)}
    calls = [call._asdict() for call in db.rows(f"SELECT {_CALL} FROM calls WHERE run = :run ORDER BY id", run=run)]
    effects = [f"{action['call']['tool']}: {action['status']}" for action in actions]
    record = {"by": by, "effects": effects, "problems": len(problems), "run": row, "calls": calls}
    ledger.entries.add(run, "erasure", "ledger", record)


def forget_turns(db: Database, before: float) -> None:
    """Digests of chats in which no run ever began."""
    with db.atomic("turns"):
        db.rows(
            "DELETE FROM turns WHERE began < :before AND NOT EXISTS"
            " (SELECT 1 FROM runs WHERE thread_name = turns.thread)",
            before=before,
        )


def overwrite(db: Database) -> None:
    """SQLite keeps old versions of rows in free pages and in its log, until the file is written anew."""
    if db.driver.dialect != "sqlite":
        return
    try:
        db.rows("VACUUM")
        [(blocked, _, _)] = db.rows("PRAGMA wal_checkpoint(TRUNCATE)")
        cause = "another process is reading it" if blocked else ""
    except db.driver.broken as error:
        cause = str(error)
    if cause:
        raise SignoffError(f"The content is erased, but its old bytes are still in the file: {cause}. Run this again.")
