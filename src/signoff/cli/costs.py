"""`signoff costs`: what each agent has spent."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from signoff.cli.options import AsJson, Since, moment
from signoff.cli.screen import opened

if TYPE_CHECKING:
    from signoff.ledger.spending import Spent


def _identity(team: Path) -> str:
    from signoff.team import loader  # slow to import

    return loader.identity(loader.find(team))


def costs(
    run: Annotated[str | None, typer.Option(metavar="RUN", help="Only this run.")] = None,
    thread: Annotated[str | None, typer.Option(metavar="ID", help="Only this thread.")] = None,
    since: Since = None,
    team: Annotated[Path | None, typer.Option("--team", metavar="FILE", help="Only this team's runs.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show what each agent has cost, and supervision's share."""
    from signoff.cli import results
    from signoff.ledger import open_ledger, spending

    start = moment(since) if since else 0
    with opened(as_json) as screen:
        ledger, whose = open_ledger(), _identity(team) if team else ""
        which = spending.Which(start, team=whose, run=ledger.runs.get(run).id if run else "", thread=thread or "")
        lines = spending.lines(ledger.db, which)
        rows, agents = spending.by_agent(lines, and_model=True), spending.by_agent(lines)
        whole, part = spending.added(rows), spending.added([line.spent for line in lines if line.supervises])
        tokens = whole["input_tokens"] + whole["output_tokens"]
        share = {
            "tokens": (part["input_tokens"] + part["output_tokens"]) / tokens if tokens else None,
            "usd": (part["usd"] or 0) / whole["usd"] if whole["usd"] else None,
        }
        if as_json:
            screen.json({"costs": rows, "agents": agents, "total": whole, "supervision_share": share})
        elif not rows:
            screen.say("No model calls match." if run or thread or since or team else "No model has been called yet.")
        else:
            results.show_costs(screen, _with_totals(rows, agents), whole)
            named = (("tokens", share["tokens"]), ("cost", share["usd"]))
            if shares := [f"{value:.1%} of the {name}" for name, value in named if value is not None]:
                screen.say(f"\nSupervision took {' and '.join(shares)}.")


def _with_totals(rows: "list[Spent]", agents: "list[Spent]") -> "list[Spent]":
    """An agent's rows together, and their total where there are several."""
    listed = []
    for agent in agents:
        own = [row for row in rows if row["agent"] == agent["agent"]]
        listed += [*own, agent | {"model": "all models"}] if len(own) > 1 else own
    return listed
