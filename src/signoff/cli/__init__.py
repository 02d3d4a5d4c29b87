"""The `signoff` command. Commands import what is slow when they run, so that `--help` answers at once."""

from typing import Annotated

import typer

from signoff.cli import (
    approvals,
    audit,
    cluster,
    costs,
    handover,
    intervene,
    keys,
    ledger,
    replay,
    review,
    reviewer,
    router,
    rules,
    run,
    scorecard,
    serve,
    team,
    tool,
    trial,
)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(run.run)
app.command()(team.init)
app.command()(team.check)
app.command()(tool.tool)
app.command()(costs.costs)
app.command()(audit.audit)
app.command()(replay.replay)
app.command()(trial.trial)
app.command()(scorecard.scorecard)
app.command()(serve.serve)
app.command()(cluster.cluster)
for command in (intervene.pause, intervene.resume, intervene.terminate, intervene.rollback):
    app.command()(command)
app.add_typer(approvals.app, name="approvals")
app.add_typer(handover.app, name="handover")
app.add_typer(keys.app, name="keys")
app.add_typer(ledger.app, name="ledger")
app.add_typer(review.app, name="review")
app.add_typer(reviewer.app, name="reviewer")
app.add_typer(router.app, name="router")
app.add_typer(rules.app, name="rules")


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"signoff {version('signoff')}")
        raise typer.Exit


@app.callback()
def _signoff(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """A team of AI workers under cheap supervision that signs off every answer and effect.

    The ledger is kept under SIGNOFF_HOME.
    """


def main() -> None:
    app(prog_name="signoff")
