"""How each worker has done, beside the period before."""

from pydantic import Field

from signoff.domain.contracts import Json
from signoff.ledger import performance, scores
from signoff.policies.measures.scorecard import By
from signoff.server.console import costs
from signoff.server.console.endpoints import ConsoleRequest, Form


class Asked(Form):
    days: int = Field(ge=1, le=366)
    by: By = "prompt"


def card(console: ConsoleRequest) -> Json:
    asked, db = console.read(Asked), console.ledger.db
    since, seconds = costs.start_of(asked.days), asked.days * 86_400
    # With the periods in the answer, a figure's link opens the runs that were counted, however late it is followed.
    period, earlier = (performance.Period(at, at + seconds, console.team) for at in (since, since - seconds))
    now = scores.scorecard(db, period, asked.by, reader=console.caller.name if console.caller.keyed else "")
    return {
        **now,
        "total": {**now["total"], **_spent(console, period)},
        "before": {**scores.scorecard(db, earlier)["total"], **_spent(console, earlier)},
    }


def _spent(console: ConsoleRequest, period: performance.Period) -> Json:
    return {"since": period.since, "until": period.until, "spent": costs.total(console, period.since, period.until)}
