"""What each agent has cost over time."""

import time

from pydantic import Field

from signoff.domain.contracts import Json
from signoff.ledger import history, spending, summaries
from signoff.policies.lifecycle import labels
from signoff.server.console.endpoints import ConsoleRequest, Form


class Span(Form):
    """The browser chooses the bars, since only it knows when its reader's day begins."""

    since: int = Field(ge=0, le=2**40)
    step: int = Field(ge=60, le=366 * 86_400)
    periods: int = Field(ge=1, le=400)
    days: int | None = Field(None, ge=1, le=366)
    """Only so many times 24 hours count, as on the scorecard and in `signoff costs --since`."""


def start_of(days: int) -> float:
    return time.time() - days * 86_400


def over_time(console: ConsoleRequest) -> Json:
    span, ledger = console.read(Span), console.ledger
    since = start_of(span.days) if span.days else span.since
    until = spending.FOR_EVER if span.days else span.since + span.step * span.periods
    summaries.catch_up(ledger.db)
    lines = spending.lines(ledger.db, spending.Which(since, until, console.team), origin=span.since, step=span.step)
    # A browser's clock may be off, and no call is lost for that.
    bars: dict[tuple[int, str, bool], list[spending.Spent]] = {}
    for period, supervises, spent in lines:
        bars.setdefault((min(max(period, 0), span.periods - 1), spent["agent"], supervises), []).append(spent)
    return {
        "spent": [
            {"period": period, "agent": agent, "supervises": supervises, **_amounts(spending.added(rows))}
            for (period, agent, supervises), rows in sorted(bars.items())
        ],
        "alerts": [
            alert
            for alert in history.alerts(ledger.db, console.team, since=since, most=50)
            if alert["text"] not in console.withheld(alert["run"])
            and not labels.outdated(alert["text"], ledger.actions.of_run(alert["run"]))
        ],
    }


def total(console: ConsoleRequest, since: float, until: float) -> Json:
    lines = spending.lines(console.ledger.db, spending.Which(since, until, console.team))
    return _amounts(spending.added([line.spent for line in lines]))


def _amounts(spent: spending.Spent) -> Json:
    """`usd` is of the calls whose price is known."""
    counts = {"calls": spent["calls"], "tokens": spent["input_tokens"] + spent["output_tokens"]}
    return counts | {"usd": spent["priced_usd"], "unpriced": spent["unpriced"], "estimated": spent["estimated"]}
