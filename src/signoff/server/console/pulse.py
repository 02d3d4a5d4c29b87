"""What an idle tab asks, in place of its whole view."""

from signoff.domain.contracts import Json
from signoff.server.console.endpoints import ConsoleRequest


def pulse(console: ConsoleRequest) -> Json:
    """Whatever happens to a run is an entry."""
    return {"stamp": console.ledger.entries.newest()}
