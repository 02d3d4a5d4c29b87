"""`signoff pause`, `resume`, `terminate` and `rollback`: a person steps into a run."""

from pathlib import Path
from typing import Annotated

import typer

from signoff.cli.approvals import decide, runner_of
from signoff.cli.ledger import recovered
from signoff.cli.options import AsJson, MovedTeam
from signoff.cli.screen import opened

RunId = Annotated[str, typer.Argument(metavar="RUN", help="As `signoff audit` lists it.")]
Note = Annotated[str, typer.Option(metavar="TEXT", help="Why, for the ledger.")]
Worker = Annotated[str, typer.Option(metavar="NAME", help="Only this worker.")]


def pause(run: RunId, note: Note = "", as_json: AsJson = False) -> None:
    """Hold a run at its next model call or effect. `signoff resume` lets it go on."""
    from signoff.cli.results import team_option
    from signoff.graphs.boundary import local_caller
    from signoff.runs import interventions

    with opened(as_json) as screen:
        hold = interventions.hold(ledger := recovered(), run, local_caller().name, note)
        team = team_option(ledger.runs.get(run).team, None)
        command = f"signoff resume {run}{f' --team {team}' if team else ''}"
        screen.answer({"run": run, "approval": hold.id}, f"Run {run} is paused. To let it go on: {command}")


def resume(run: RunId, team: MovedTeam = None, as_json: AsJson = False) -> None:
    """Let a paused run go on. Its actions still need their approvals."""
    from signoff.cli.results import opened_for_a_run
    from signoff.runs import interventions

    with opened_for_a_run(as_json) as screen:
        decide(screen, interventions.require_held(recovered(), run).id, True, team)


def terminate(
    run: RunId, worker: Worker = "", note: Note = "", team: MovedTeam = None, as_json: AsJson = False
) -> None:
    """Stop a run, or one of its workers. What it has done stands, and what waits is refused."""
    _stop(run, worker, note, team, as_json, undo=False)


def rollback(run: RunId, worker: Worker = "", note: Note = "", team: MovedTeam = None, as_json: AsJson = False) -> None:
    """Stop a run or one of its workers, and undo what can be undone.

    Reversible actions are undone newest first, even if the run has ended. Exits with 1 if an undo fails.
    """
    _stop(run, worker, note, team, as_json, undo=True)


def _stop(run: str, worker: str, note: str, team: Path | None, as_json: bool, *, undo: bool) -> None:
    from signoff.cli import results
    from signoff.graphs.boundary import local_caller

    with results.opened_for_a_run(as_json) as screen:
        ledger = recovered()
        runner = runner_of(ledger.runs.get(run), team)
        results.show(screen, runner.services, runner.stop(run, local_caller(), worker, note, undo=undo), team)
        if undo and any(action.status == "undo_failed" for action in ledger.actions.of_run(run)):
            raise typer.Exit(1)
