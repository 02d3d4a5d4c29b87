"""`signoff approvals`: what waits for a person, and their decision."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from signoff.cli.ledger import recovered
from signoff.cli.options import AsJson, MovedTeam, pairs
from signoff.cli.screen import Screen, opened
from signoff.domain.errors import SignoffError

if TYPE_CHECKING:
    from signoff.domain.records import Action, Run
    from signoff.graphs.api import Runner
    from signoff.runs.services import Services

app = typer.Typer(no_args_is_help=True, help="List, approve and deny the actions that wait for a person.")
Id = Annotated[str, typer.Argument(metavar="ID", help="As `signoff approvals list` shows it.")]


@app.command("list")
def waiting(
    team: Annotated[Path | None, typer.Option(metavar="FILE", help="Only this team. The default is all.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show what waits for a person, oldest first."""
    from signoff.cli.results import show_approval, team_option
    from signoff.team import loader

    with opened(as_json) as screen:
        ledger = recovered()
        rows = [(row, Path(ledger.runs.get(row["run"]).team)) for row in ledger.actions.approvals()]
        if team:
            chosen = Path(loader.identity(loader.find(team)))
            rows = [(row, stored) for row, stored in rows if may_be(stored, chosen)]
        if as_json:
            screen.json([row for row, _ in rows])
            return
        for row, stored in rows:
            show_approval(screen, row, team_option(str(stored), team))
            screen.say()
        screen.say(f"{len(rows)} waiting." if rows else "Nothing waits for approval.")


@app.command()
def approve(
    approval: Id,
    edit: Annotated[
        list[str] | None, typer.Option(metavar="K=V", help="Change an argument, or a held `answer`. Repeatable.")
    ] = None,
    team: MovedTeam = None,
    as_json: AsJson = False,
) -> None:
    """Run the action once, and go on with its run.

    For an action whose outcome is unknown, this records that it happened, and does not run it again.
    """
    from signoff.cli.results import opened_for_a_run

    edits = pairs(edit, "--edit")
    with opened_for_a_run(as_json) as screen:
        decide(screen, approval, True, team, edits=edits)


@app.command()
def deny(
    approval: Id,
    note: Annotated[str, typer.Option(metavar="TEXT", help="Why, for the worker and the ledger.")] = "",
    tell: Annotated[str, typer.Option(metavar="TEXT", help="A message that the requester reads as it is.")] = "",
    again: Annotated[
        bool, typer.Option("--again", help="The requester may ask again. A withheld answer is written anew.")
    ] = False,
    team: MovedTeam = None,
    as_json: AsJson = False,
) -> None:
    """Refuse the action, and go on with its run.

    For an action whose outcome is unknown, this records that it did not happen.
    """
    from signoff.cli.results import opened_for_a_run

    with opened_for_a_run(as_json) as screen:
        decide(screen, approval, False, team, note=note, tell=tell, again=again)


def decide(
    screen: Screen,
    approval: str,
    yes: bool,
    team: Path | None,
    *,
    edits: dict[str, str] | None = None,
    **how: Any,
) -> None:
    from signoff.cli import foreground, results
    from signoff.graphs.boundary import Order, local_caller
    from signoff.prompts.phrases import Phrases

    ledger = recovered()
    action = ledger.actions.get(approval)
    run = ledger.runs.get(action.run)
    runner, order = runner_of(run, team), Order(local_caller())
    args = _edited(runner.services, action, edits) if edits else None
    if action.status == "unknown":
        found = "happened" if yes else "did not happen"
        screen.note(f"The outcome of {action.call} was unknown. This records that it {found}.", "yellow")
    say = Phrases()  # the operator's, whatever the run's language
    result = foreground.follow(
        screen, say, runner, order, lambda see: runner.decide(approval, order.caller, yes, see, args=args, **how)
    )
    results.show(screen, runner.services, result, team)
    results.show_continuation(screen, say, run.thread_name, str(team or run.team), run.worker, run.context)
    # The run may end well on its other work, and a script that approves must still see that this did not happen.
    refused = yes and ledger.actions.get(approval).status == "denied"
    raise typer.Exit(results.EXIT_CODES[result["outcome"]] or (results.EXIT_CODES["refused"] if refused else 0))


def may_be(stored: Path, chosen: Path) -> bool:
    """A file that is gone may be this one, moved."""
    from signoff.team import loader

    if loader.is_object(stored) or loader.is_object(chosen):
        return stored == chosen
    return not stored.exists() or stored.samefile(chosen)


def runner_of(run: "Run", team: Path | None) -> "Runner":
    from signoff.graphs.api import Runner
    from signoff.runs.services import Services
    from signoff.team import loader

    if not run.team:
        raise SignoffError(f"Run {run.id} belongs to no team, and has nothing to decide or undo.")
    # The ledger does not say what to import: a module may do anything as it loads.
    chosen = loader.identity(loader.find(team)) if team else ""
    if chosen != run.team and any(loader.is_object(Path(one)) for one in (chosen, run.team)):
        fix = f"{loader.who_decides(run.team)} Or name that team here with --team, as FILE or MODULE:OBJECT."
        raise SignoffError(f"This command does not have the team of run {run.id}, so nothing was changed. {fix}")
    if not team and not Path(run.team).exists():
        raise SignoffError(f"The run's team file is no longer at {run.team}. Say where it is with --team.")
    services = Services.open(team or run.team)
    if not all(services.loaded.may_have(handoff.worker) for handoff in services.ledger.handoffs.progress(run.id)):
        raise SignoffError(f"Run {run.id} is another team's than {team}, so nothing was changed. Name its own team.")
    return Runner(services)


def _edited(services: "Services", action: "Action", edits: dict[str, str]) -> dict[str, Any]:
    from signoff.policies.review import forms

    if action.status == "unknown":
        raise SignoffError("This action was started already, so it cannot be edited. Leave out --edit.")
    if tool := services.tools(action.worker).get(action.call.tool):
        inner = (field.name for field in forms.fields(tool.parameters, action.call.args))
        editable = dict.fromkeys((*tool.parameters.get("properties", ()), *inner))
        for name in (name for name in edits if name not in editable):
            choices = ", ".join(editable) or "none"
            raise SignoffError(f"{action.call.tool} has no argument {name!r} that can be edited. It has: {choices}.")
    return dict(edits)
