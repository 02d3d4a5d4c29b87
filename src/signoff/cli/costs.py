"""`signoff costs`: what each agent has spent."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from signoff.cli.options import AsJson, Since, moment
from signoff.cli.screen import opened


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
    from signoff.domain.records import total
    from signoff.ledger import open_ledger

    start = moment(since) if since else 0
    with opened(as_json) as screen:
        ledger = open_ledger()
        which, whose = ledger.runs.get(run).id if run else None, _identity(team) if team else ""
        spent = partial(ledger.calls.costs, run=which, thread=thread, since=start, team=whose)
        rows = spent()
        whole, part = total(rows), total(spent(supervision=True))
        tokens = whole["input_tokens"] + whole["output_tokens"]
        share = {
            "tokens": (part["input_tokens"] + part["output_tokens"]) / tokens if tokens else None,
            "usd": (part["usd"] or 0) / whole["usd"] if whole["usd"] else None,
        }
        if as_json:
            screen.json({"costs": rows, "total": whole, "supervision_share": share})
        elif not rows:
            screen.say("No model calls match." if run or thread or since or team else "No model has been called yet.")
        else:
            results.show_costs(screen, rows)
            named = (("tokens", share["tokens"]), ("cost", share["usd"]))
            if shares := [f"{value:.1%} of the {name}" for name, value in named if value is not None]:
                screen.say(f"\nSupervision took {' and '.join(shares)}.")
