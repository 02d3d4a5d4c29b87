"""How each worker has done, beside the period before."""

import time

from pydantic import Field

from signoff.domain.contracts import Json
from signoff.ledger import performance
from signoff.policies.measures.scorecard import By, scorecard
from signoff.server.console.endpoints import Desk, Form


class Asked(Form):
    days: int = Field(ge=1, le=366)
    by: By = "prompt"


def card(desk: Desk) -> Json:
    asked, db = desk.read(Asked), desk.ledger.db
    seconds = asked.days * 86_400
    period = performance.Period(time.time() - seconds, team=desk.team)
    now = performance.attempts(db, period, reader=desk.caller.name if desk.caller.keyed else "")
    before = performance.attempts(db, period._replace(since=period.since - seconds, until=period.since))
    return {**scorecard(now, asked.by), "before": scorecard(before)["total"]}
