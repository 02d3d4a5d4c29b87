"""How each worker has done, beside the period before."""

import time

from pydantic import Field

from signoff.domain.contracts import Json
from signoff.ledger import performance
from signoff.policies.measures.scorecard import By, scorecard
from signoff.server.console.endpoints import ConsoleRequest, Form


class Asked(Form):
    days: int = Field(ge=1, le=366)
    by: By = "prompt"


def card(console: ConsoleRequest) -> Json:
    asked, db = console.read(Asked), console.ledger.db
    seconds = asked.days * 86_400
    period = performance.Period(time.time() - seconds, team=console.team)
    now = performance.attempts(db, period, reader=console.caller.name if console.caller.keyed else "")
    before = performance.attempts(db, period._replace(since=period.since - seconds, until=period.since))
    return {**scorecard(now, asked.by), "before": scorecard(before)["total"]}
