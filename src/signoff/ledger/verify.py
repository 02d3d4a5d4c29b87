"""Checks the ledger against its hash chains, a page at a time and while runs are being written."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from signoff.domain.errors import SignoffError
from signoff.ledger import spending, summaries
from signoff.ledger.database import Database, Row
from signoff.ledger.entries import link, salted, seal_link
from signoff.ledger.implied import Implied

PAGE = 200
MOST_PROBLEMS = 100
_SALT_LENGTH = 32
_MISSING_RUNS = (
    "SELECT run FROM entries UNION SELECT run FROM seals UNION SELECT run FROM calls UNION SELECT run FROM actions"
    " EXCEPT SELECT id FROM runs"
)
_UNSEALED = (
    "SELECT run, seq FROM entries WHERE (kind = 'status' AND agent = 'reply' OR kind = 'erasure') {which}"
    " EXCEPT SELECT run, seq FROM seals WHERE 1 = 1 {which}"
)
_CONTRADICTED = (
    "SELECT s.id, s.run, s.seq, e.chain FROM seals s LEFT JOIN entries e ON e.run = s.run AND e.seq = s.seq"
    " WHERE (e.chain IS NULL OR e.chain <> s.head) {which} ORDER BY s.id"
)


@dataclass(frozen=True)
class Problem:
    run: str
    """Empty if it is about the root chain as a whole."""
    entry: int | None
    """The entry's place in its run, from 1."""
    message: str

    def __str__(self) -> str:
        where = f"run {self.run}" if self.run else "root chain"
        return f"{where}{'' if self.entry is None else f', entry {self.entry}'}: {self.message}"


@dataclass
class Verification:
    runs: int = 0
    entries: int = 0
    seals: int = 0
    erased: int = 0
    """Runs whose content was erased, as their own chains record."""
    head: str = ""
    """Of the root chain. Kept elsewhere, it later shows whether all that was sealed by now is still the same."""
    problems: list[Problem] = field(default_factory=list)
    more_problems: int = 0
    """Found, and left out of the list."""

    def add(self, *problems: Problem) -> None:
        room = MOST_PROBLEMS - len(self.problems)
        self.problems += problems[:room]
        self.more_problems += len(problems[room:])


def verify(db: Database, run: str | None = None, head: str | None = None) -> Verification:
    """Checks one run or all, and the root chain, which must pass through `head` if one was kept."""
    found = Verification()
    try:
        for row in _paged(db, f"SELECT id FROM runs WHERE {'id = :run' if run else '1 = 1'}", "id", run=run):
            count, erased, problems = _with_summaries(db, row.id)
            if problems:  # It may only have moved on between two reads. Writers wait while it is read again.
                with db.atomic(row.id):
                    count, erased, problems = _with_summaries(db, row.id)
            found.runs += 1
            found.entries += count
            found.erased += erased
            found.add(*problems)
        orphaned = () if run and found.runs else db.rows(_MISSING_RUNS)
        missing = {row.run for row in orphaned if run in (None, row.run)}
        found.add(*(Problem(str(name), None, "the run was removed") for name in sorted(missing, key=str)))
        if run and not found.runs and not missing:
            raise SignoffError(f"There is no run {run!r} in this ledger. Check the id, and SIGNOFF_HOME.")
        for row in db.rows(_UNSEALED.format(which="AND run = :run" if run else ""), run=run):
            found.add(_at(row.run, row.seq, "its seal was removed from the root chain"))
        for row in db.rows(_CONTRADICTED.format(which="AND s.run = :run" if run else ""), run=run):
            if row.run not in missing:
                what = "is gone" if row.chain is None else "or one before it was rewritten"
                found.add(_at(row.run, row.seq, f"this entry {what}, against seal {row.id}"))
        _root(db, found, head)
        if not (run or found.problems) and (wrong := spending.contradicted(db)):
            again = set(spending.contradicted(db))  # a call may only have ended between two reads
            found.add(
                *(Problem("", None, f"`spending` at {at} is not the sum of the calls") for at in wrong if at in again)
            )
    except db.driver.broken as error:
        raise SignoffError(f"The ledger cannot be read, so it is not verified: {error}. Restore a backup.") from None
    return found


def _paged(db: Database, select: str, key: str, pages: int = 1, **values: Any) -> Iterator[Row]:
    most = PAGE * pages
    rows = db.rows(f"{select} ORDER BY {key} LIMIT {most}", **values)
    while rows:
        yield from rows
        if len(rows) < most:
            return
        after = getattr(rows[-1], key)
        rows = db.rows(f"{select} AND {key} > :after ORDER BY {key} LIMIT {most}", after=after, **values)


def _with_summaries(db: Database, name: str) -> tuple[int, bool, list[Problem]]:
    count, erased, problems = check_run(db, name)
    if not problems and db.row("SELECT 1 FROM runs WHERE id = :id AND stale = 0", id=name):
        tables = summaries.contradicted(db, name)
        problems = [Problem(name, None, f"its rows in `{table}` do not follow from its record") for table in tables]
    return count, erased, problems


def check_run(db: Database, name: str) -> tuple[int, bool, list[Problem]]:
    """How many entries the run has, whether it was erased, and what is wrong with it."""
    [(erasure,)] = db.rows("SELECT MAX(seq) FROM entries WHERE run = :run AND kind = 'erasure'", run=name)
    # That entry accounts for the blank ones before it. Its kind and place are in the chain.
    erasure = erasure if isinstance(erasure, int) else 0
    [run] = db.rows("SELECT * FROM runs WHERE id = :id", id=name)
    problems: list[Problem] = []
    implied, last, count = Implied(), None, 0
    for entry in _paged(db, "SELECT * FROM entries WHERE run = :run", "seq", run=name):
        count += 1
        if not isinstance(entry.seq, int) or any(isinstance(value, bytes) for value in entry):
            problems.append(Problem(name, count, "it was edited, and holds a value of the wrong type"))
            return count, erasure > 0, problems
        seq = last.seq + 1 if last else 1
        erased = entry.seq < erasure and entry.kind != "erasure"
        if entry.seq > seq:
            problems.append(Problem(name, seq, _removed(seq, entry.seq - 1)))
        elif fault := _fault(entry, last, run, erased):
            problems.append(Problem(name, entry.seq, f"the {entry.kind} entry {fault}"))
        elif not problems and not erased:
            try:
                implied.read(entry, body := json.loads(entry.body))
                if entry.kind == "erasure" and body["problems"]:
                    problems.append(Problem(name, entry.seq, "the run had been changed before it was erased"))
            except (LookupError, TypeError, ValueError):
                problems.append(Problem(name, entry.seq, f"the {entry.kind} entry is not one that Signoff writes"))
        last = entry
    seq, chain = (last.seq, last.chain) if last else (0, None)
    if isinstance(run.seq, int) and run.seq > seq:
        problems.append(Problem(name, seq + 1, f"the end was cut off: {_removed(seq + 1, run.seq)}"))
    elif (run.seq, run.head) != (seq, chain):
        problems.append(Problem(name, seq, "the run does not end at this entry, so it was inserted or replaced"))
    # Rows are compared only with entries that can be trusted.
    return count, erasure > 0, problems or [Problem(name, *fault) for fault in implied.differences(db, run)]


def _removed(first: int, last: int) -> str:
    return "the entry was removed" if first == last else f"entries {first} to {last} were removed"


def _fault(entry: Row, last: Row | None, run: Row, erased: bool) -> str | None:
    if erased:
        if entry.body is not None or entry.salt is not None:
            return "was erased, and has been filled in again"
    elif not entry.body or not entry.salt:
        return "was blanked"
    elif len(entry.salt) != _SALT_LENGTH or salted(entry.salt, entry.body) != entry.digest:
        return "was edited"
    fields = (entry.run, entry.seq, entry.at, entry.kind, entry.agent, entry.handoff, entry.digest)
    if link(last.chain if last else "", *fields) != entry.chain:
        return "does not follow from the one before: it was edited, moved or inserted"
    if last and entry.id < last.id:
        return "was moved ahead of the one before"
    return "is in another thread than its run" if entry.thread != run.thread else None


def _root(db: Database, found: Verification, kept: str | None) -> None:
    expected, before, passed = 1, "", kept is None
    seals = "SELECT id, run, seq, head, chain FROM seals WHERE 1 = 1"
    for number, run, seq, head, chain in _paged(db, seals, "id", pages=10):  # seals are small
        if number != expected:
            found.add(Problem("", None, f"what came between seals {expected - 1} and {number} was removed"))
        elif seal_link(before, run, seq, head) != chain:
            found.add(_at(run, seq, f"seal {number} of the root chain was edited, moved or inserted"))
        expected, before = number + 1, chain
        found.seals += 1
        passed = passed or chain == kept
    found.head = str(before)
    if not passed:
        found.add(Problem("", None, "the head that you kept is not in it: it was cut, rewritten or is another's"))


def _at(run: object, seq: object, message: str) -> Problem:
    """SQLite lets an edit put a value of any type into any column."""
    return Problem(str(run), seq if isinstance(seq, int) else None, message)
