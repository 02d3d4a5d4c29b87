"""A period's scorecard, from the summaries. The number of queries does not grow with the runs."""

from signoff.ledger import summaries
from signoff.ledger.database import Database
from signoff.ledger.performance import Period
from signoff.policies.measures import scorecard as measure
from signoff.policies.measures.attempts import TRIED
from signoff.policies.measures.repairs import SUMS, Case

_WHO = "team, worker, model, prompt"
# A day leads both indexes, so that the rows of a period come already grouped.
_WITHIN = "day >= :first AND day <= :last AND started >= :since AND started < :until AND :team IN ('', team)"
_SAME = "{0}.rule = g.rule AND {0}.shadow = g.shadow AND {0}.gist = g.gist"
_CASES = (
    f"SELECT {', '.join(f'g.{name}' if name in SUMS else f'f.{name}' for name in Case._fields[:-1])},"
    " COALESCE(q.message, '') FROM (SELECT rule, shadow, gist, MAX(entry) AS entry,"
    " MAX(CASE WHEN requester <> :reader THEN entry END) AS quoted,"
    " SUM(CASE WHEN requester <> :reader THEN said ELSE 0 END) AS said,"
    f" {', '.join(f'SUM({name}) AS {name}' for name in SUMS if name != 'said')}"
    f" FROM findings WHERE {_WITHIN} AND fate <> '' GROUP BY day, {_WHO}, rule, shadow, gist) g"
    f" JOIN findings f ON f.entry = g.entry AND {_SAME.format('f')}"
    f" LEFT JOIN findings q ON q.entry = g.quoted AND {_SAME.format('q')} ORDER BY f.entry"
)


def scorecard(db: Database, period: Period, by: measure.By = "prompt", *, reader: str = "") -> measure.Scorecard:
    """The findings of the runs that `reader` asked for are not quoted."""
    summaries.catch_up(db)
    values = period._asdict() | {
        "first": int(period.since // summaries.DAY),
        "last": int(period.until // summaries.DAY),
    }
    tallies = [
        measure.Tally(*row)
        for row in db.rows(
            f"SELECT {_WHO}, fate, COUNT(*), COUNT(usd), SUM(usd), MAX(estimated), SUM(decided), SUM(overruled),"
            f" SUM(shadowed), MIN(entry), MAX(entry) FROM tasks WHERE {_WITHIN} AND fate <> ''"
            f" GROUP BY day, {_WHO}, fate",
            **values,
        )
    ]
    cases = [Case(*row) for row in db.rows(_CASES, **values, reader=reader)]
    flags = []
    for now in measure.current(tallies):
        latest = db.rows(
            "SELECT fate, started FROM tasks WHERE team = :team AND worker = :worker AND prompt = :prompt"
            f" AND started >= :since AND started < :until AND fate IN {TRIED} ORDER BY started DESC, entry DESC"
            f" LIMIT {measure.LATEST}",
            **values | now._asdict(),
        )
        flags += measure.flags(now, latest)
    return measure.scorecard(tallies, cases, flags, by)
