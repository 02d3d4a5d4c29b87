"""The one query for what model calls cost. `signoff costs`, a run's result, the console and the scorecard all ask it.

`spending` holds the calls' sums for each quarter of an hour, which is as fine as time zones go. What it does not hold
yet, and the ragged ends of a period, are read from `calls`, so the answer is exact.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from signoff.domain.records import Cost, total
from signoff.ledger.database import Database, among
from signoff.team.schema import READERS, SUPERVISORS

QUARTER = 900
FOR_EVER = QUARTER * 2**30
_SUPERVISES = f"CASE WHEN agent IN {SUPERVISORS} OR (agent IN {READERS} AND handoff = '') THEN 1 ELSE 0 END"
"""A worker may have the reader's name, but its calls are for a handoff."""
_REAL = f"NOT (agent IN {READERS} AND c.status = 'done' AND input_tokens = 0)"
"""`signoff.testing.Script` stands in for a reader that a test has not scripted, and no model was called."""
PRICE = "COUNT(*) AS calls, COUNT(c.usd) AS priced, SUM(c.usd) AS usd, MAX(c.estimated) AS estimated"
"""Of a group of calls `c`."""
_COLUMNS = "quarter, team, agent, model, supervises, calls, priced, usd, estimated, input, cached, output, first"


class Spent(Cost):
    unpriced: int
    """The calls whose price is unknown."""
    priced_usd: float
    """What the other calls cost."""


class Line(NamedTuple):
    period: int
    """Counted from 0."""
    supervises: bool
    spent: Spent


class Which(NamedTuple):
    """The calls that began in a period. What is empty stands for any."""

    since: float = 0
    until: float = FOR_EVER
    team: str = ""
    run: str = ""
    thread: str = ""
    """A thread's name."""


def _second(db: Database) -> str:
    # SQLite's cast cuts the fraction off. PostgreSQL's rounds, which would count a call in the period after its own.
    return "CAST(c.at AS BIGINT)" if db.driver.dialect == "sqlite" else "CAST(FLOOR(c.at) AS BIGINT)"


def _summed(time: str, where: str) -> str:
    """With the columns of `spending`."""
    return (
        f"SELECT {time} AS quarter, r.team, agent, model, {_SUPERVISES} AS supervises, {PRICE},"
        " SUM(input_tokens) AS input, SUM(cached_tokens) AS cached, SUM(output_tokens) AS output, MIN(c.id) AS first"
        f" FROM calls c JOIN runs r ON r.id = c.run WHERE {where} AND {_REAL} GROUP BY 1, 2, 3, 4, 5"
    )


def _by_quarter(db: Database) -> str:
    return _summed(f"{_second(db)} / {QUARTER} * {QUARTER}", "c.at >= :since AND c.at < :until")


def sum_up(db: Database, times: Iterable[float]) -> None:
    """Sums the quarters that hold these times afresh."""
    for since in sorted({int(at) // QUARTER * QUARTER for at in times}):
        db.rows("DELETE FROM spending WHERE quarter = :since", since=since)
        db.rows(f"INSERT INTO spending ({_COLUMNS}) {_by_quarter(db)}", since=since, until=since + QUARTER)


def _summed_until(db: Database) -> int:
    [(at,)] = db.rows("SELECT MIN((SELECT MIN(at + 0) FROM calls WHERE run = r.id)) FROM runs r WHERE stale = 1")
    return FOR_EVER if at is None else int(at) // QUARTER * QUARTER


def contradicted(db: Database) -> list[int]:
    """The quarters whose sums are not those of their calls."""
    span = {"since": 0, "until": _summed_until(db)}
    kept = db.rows(f"SELECT {_COLUMNS} FROM spending WHERE quarter >= :since AND quarter < :until", **span)
    ours, theirs = ({row[:5]: row for row in rows} for rows in (kept, db.rows(_by_quarter(db), **span)))
    wrong = {key[0] for key in ours.keys() ^ theirs.keys()}
    for key in ours.keys() & theirs.keys():
        for one, other in zip(ours[key], theirs[key], strict=True):
            if one != other and not (type(one) is type(other) is float and math.isclose(one, other)):
                wrong.add(key[0])
    return sorted(wrong, key=str)


def lines(db: Database, which: Which, *, origin: int = 0, step: int = FOR_EVER) -> list[Line]:
    """By agent and model, in the order of their first calls, in periods of `step` seconds from `origin`."""
    named = {"team": "r.team", "run": "c.run", "thread": "r.thread_name"}
    whose = "".join(f" AND {column} = :{name}" for name, column in named.items() if getattr(which, name))
    start = end = 0
    if not (which.run or which.thread or origin % QUARTER or step % QUARTER):
        start = math.ceil(which.since / QUARTER) * QUARTER
        end = min(int(which.until) // QUARTER * QUARTER, _summed_until(db))
    time = f"({_second(db)} - :origin) / :step * :step + :origin"
    spans = [("since", "start"), ("end", "until")] if start < end else [("since", "until")]
    parts = [_summed(time, f"c.at >= :{first} AND c.at < :{last}{whose}") for first, last in spans]
    if start < end:
        parts.append(f"SELECT {_COLUMNS} FROM spending r WHERE quarter >= :start AND quarter < :end{whose}")
    rows = db.rows(
        "SELECT (quarter - :origin) / :step AS period, supervises, agent, model, SUM(calls) AS calls,"
        " SUM(priced) AS priced, SUM(usd) AS usd, MAX(estimated) AS estimated, SUM(input) AS input,"
        f" SUM(cached) AS cached, SUM(output) AS output FROM ({' UNION ALL '.join(parts)}) parts"
        " GROUP BY 1, 2, 3, 4 ORDER BY MIN(first)",
        **which._asdict(),
        start=start,
        end=end,
        origin=origin,
        step=step,
    )
    return [
        Line(
            int(row.period),
            bool(row.supervises),
            Spent(
                agent=row.agent,
                model=row.model,
                calls=int(row.calls),
                input_tokens=int(row.input),
                cached_tokens=int(row.cached),
                output_tokens=int(row.output),
                usd=round(row.usd, 12) if row.priced == row.calls else None,
                estimated=bool(row.estimated),
                unpriced=int(row.calls - row.priced),
                priced_usd=round(row.usd or 0, 12),
            ),
        )
        for row in rows
    ]


def of_runs(db: Database, runs: Sequence[str]) -> dict[str, float | None]:
    """None where some call's price is unknown."""
    listed, ids = among(runs)
    rows = db.rows(f"SELECT run, {PRICE} FROM calls c WHERE run {listed} AND {_REAL} GROUP BY run", **ids)
    return {row.run: round(row.usd, 12) if row.priced == row.calls else None for row in rows}


def added(rows: Sequence[Spent], agent: str = "total", model: str = "") -> Spent:
    whole = total(list(rows))
    whole["agent"], whole["model"] = agent, model
    priced = round(sum(row["priced_usd"] for row in rows), 12)
    return Spent(**whole, unpriced=sum(row["unpriced"] for row in rows), priced_usd=priced)


def by_agent(found: Sequence[Line], *, and_model: bool = False) -> list[Spent]:
    groups: dict[tuple[str, str], list[Spent]] = {}
    for line in found:
        groups.setdefault((line.spent["agent"], line.spent["model"] if and_model else ""), []).append(line.spent)
    return [added(rows, *key) for key, rows in groups.items()]
