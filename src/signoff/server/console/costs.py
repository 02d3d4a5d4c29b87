"""What each agent has cost over time."""

from pydantic import Field

from signoff.domain.contracts import Json
from signoff.ledger import history
from signoff.server.console.endpoints import ConsoleRequest, Form
from signoff.team.schema import SUPERVISORS


class Span(Form):
    """The browser chooses it, since only it knows when its reader's day begins."""

    since: int = Field(ge=0, le=2**40)
    step: int = Field(ge=60, le=366 * 86_400)
    periods: int = Field(ge=1, le=400)


def over_time(console: ConsoleRequest) -> Json:
    span = console.read(Span)
    rows = history.spending(console.ledger.db, console.team, **span.model_dump())
    alerts = history.alerts(console.ledger.db, console.team, since=span.since, most=50)
    supervisors = (*SUPERVISORS, console.runner.services.team.reader)
    return {
        "spent": [{**row, "supervises": row["agent"] in supervisors} for row in rows],
        "alerts": [alert for alert in alerts if alert["text"] not in console.withheld(alert["run"])],
    }
