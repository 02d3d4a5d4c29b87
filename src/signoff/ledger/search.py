"""Finds a team's runs, newest first. Those of trials are never among them."""

import json
from typing import Literal, NamedTuple

from signoff.domain.contracts import Json
from signoff.ledger import spending, summaries
from signoff.ledger.database import Database, containing
from signoff.policies.measures.attempts import FATES

Figure = Literal[
    "tasks", "completed", "tried", "passed", "missed", "declined", "asked", "decided", "overruled", "shadowed"
]
"""What a scorecard counts."""
NONE = "-"
"""Stands for a model or a prompt version that is not known, since an empty filter stands for any."""
SHOWN = 300
"""Characters of a request or an answer."""
_FIGURES = {name: f"t.fate IN {fates}".replace(",)", ")") for name, fates in FATES.items()} | {
    "tasks": "t.fate <> ''",
    **{name: f"t.fate <> '' AND t.{name} > 0" for name in ("decided", "overruled", "shadowed")},
}
_OF_THREAD = "SELECT id FROM runs WHERE thread = :thread OR thread_name = :thread"
_BROUGHT_IN = "EXISTS (SELECT 1 FROM runs h JOIN runs o ON o.thread = h.thread WHERE h.id = l.run AND o.team = :team)"
"""History that was brought into one of the team's threads has no team of its own."""


class Filter(NamedTuple):
    """What is empty stands for any. `worker`, `model`, `prompt`, `finding` and `figure` are all about the same task."""

    q: str = ""
    """Words, each of which is somewhere in the request, the reply, the customer's name or the run's id."""
    customer: str = ""
    status: str = ""
    thread: str = ""
    """Its key or its name."""
    since: float = 0
    until: float = 2**40
    worker: str = ""
    model: str = ""
    prompt: str = ""
    figure: str = ""
    finding: str = ""
    said: str = ""
    """The gist of the finding's message."""


def runs(db: Database, team: str, wanted: Filter, *, skip: int, most: int, reader: str = "") -> list[Json]:
    """What a finding said is not searched in the runs that `reader` asked for."""
    summaries.catch_up(db)
    values = wanted._asdict() | {"team": team, "reader": reader, "customer": summaries.folded(wanted.customer)}
    values |= {name: "" for name in ("model", "prompt") if values[name] == NONE}
    of_run = ["l.label = :status"] if wanted.status else []
    of_run += [":customer IN (l.customer, l.requester)"] if wanted.customer else []
    for place, word in enumerate(summaries.folded(wanted.q).split()):
        values[f"word{place}"] = containing(word)
        of_run.append(f"l.words LIKE :word{place} ESCAPE '!'")
    of_task = [f"t.{name} = :{name}" for name in ("worker", "model", "prompt") if getattr(wanted, name)]
    of_task += [_FIGURES[wanted.figure]] if wanted.figure else []

    # The narrowest table leads, in the order of its index, so that the search ends with the page.
    tables, lead = "listing l", "l"
    if wanted.finding:
        tables, lead = "findings f" + (" JOIN tasks t ON t.entry = f.entry" if of_task else ""), "f"
        of_task += ["f.rule = :finding", f"f.shadow = {int(wanted.figure == 'shadowed')}"]
        of_task += ["f.gist = :said AND f.requester <> :reader"] if wanted.said else []
    elif of_task:
        tables, lead = "tasks t", "t"
    tables += f" JOIN listing l ON l.run = {lead}.run" if of_run and of_task else ""
    where = [f"{lead}.started >= :since AND {lead}.started < :until", *of_task, *of_run]
    if wanted.thread:
        history = f"l.team = '' AND {_BROUGHT_IN}" if lead == "l" else "1 = 0"
        where += [f"{lead}.run IN ({_OF_THREAD})", f"({lead}.team || '' = :team OR {history})"]
    else:
        where.append(f"{lead}.team = :team")
    found = db.rows(
        "SELECT r.id, r.started, r.team, r.thread_name, r.requester, r.context, r.ending, l.label,"
        f" SUBSTR(r.request, 1, {SHOWN}) AS request FROM (SELECT DISTINCT {lead}.started, {lead}.run FROM {tables}"
        f" WHERE {' AND '.join(where)} ORDER BY 1 DESC, 2 DESC LIMIT :most OFFSET :skip) page"
        " JOIN runs r ON r.id = page.run JOIN listing l ON l.run = page.run ORDER BY r.started DESC, r.id DESC",
        **values,
        most=most,
        skip=skip,
    )
    prices = spending.of_runs(db, [row.id for row in found])
    return [
        {
            "run": row.id,
            "started": row.started,
            "thread": row.thread_name,
            "requester": row.requester,
            "customer": summaries.customer(row.requester, json.loads(row.context))[:SHOWN],
            "status": row.label if row.team else "history",
            "request": row.request,
            "answer": json.loads(row.ending or "{}").get("answer", "")[:SHOWN] if wanted.thread else "",
            "usd": prices.get(row.id, 0),
        }
        for row in found
    ]


def rules(db: Database, team: str) -> list[str]:
    """The checks and rules that have ever found something. It hops from one to the next along an index."""
    after = "SELECT MIN(rule) FROM findings WHERE team = :team AND rule >"
    rows = db.rows(
        f"WITH RECURSIVE found(name) AS (SELECT ({after} '') UNION ALL SELECT ({after} name) FROM found"
        " WHERE name IS NOT NULL) SELECT name FROM found WHERE name IS NOT NULL LIMIT 200",
        team=team,
    )
    return [name for (name,) in rows]
