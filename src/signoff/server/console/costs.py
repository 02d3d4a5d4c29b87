"""What each agent has cost over time."""

from pydantic import Field

from signoff.domain.contracts import Json
from signoff.ledger import overview
from signoff.server.console.endpoints import Desk, Form
from signoff.team.schema import SUPERVISORS


class Span(Form):
    """The browser chooses it, since only it knows when its reader's day begins."""

    since: int = Field(ge=0, le=2**40)
    step: int = Field(ge=60, le=366 * 86_400)
    periods: int = Field(ge=1, le=400)


def over_time(desk: Desk) -> Json:
    span = desk.read(Span)
    rows = overview.spending(desk.ledger.db, desk.team, **span.model_dump())
    alerts = overview.alerts(desk.ledger.db, desk.team, since=span.since, most=50)
    supervisors = (*SUPERVISORS, desk.runner.services.team.reader)
    return {
        "spent": [{**row, "supervises": row["agent"] in supervisors} for row in rows],
        "alerts": [alert for alert in alerts if alert["text"] not in desk.withheld(alert["run"])],
    }
