"""`signoff router`: teach the classifier that routes for free, and measure it."""

from pathlib import Path
from typing import Annotated

import typer

from signoff.cli.options import AsJson, TeamFile
from signoff.cli.screen import opened
from signoff.domain.errors import SignoffError

app = typer.Typer(no_args_is_help=True, help="Train and measure the classifier that routes for free.")
_COLUMNS = "with the columns text and worker. An empty worker means out of scope."


@app.command()
def train(
    csv: Annotated[list[Path] | None, typer.Option(metavar="FILE", help=f"Requests, {_COLUMNS} Repeatable.")] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Forget the CSV files that were given before.")] = False,
    team: TeamFile = None,
    as_json: AsJson = False,
) -> None:
    """Learn from this team's accepted runs, and from CSV files.

    A run counts if it opened its thread, one worker answered it, and the caller or a model that is not small chose
    that worker. Giving a file again replaces what it taught before.
    """
    from signoff.cli.team import announce
    from signoff.models import encoder
    from signoff.routing import classifier
    from signoff.team import loader

    with opened(as_json) as screen:
        loaded = loader.load(loader.find(team))
        announce(screen, loaded, team)
        if len(loaded.team.workers) < 2 or not loaded.team.uses("classifier"):
            raise SignoffError("This team uses no classifier: that takes two workers, and none under `without`.")
        learned = classifier.train(loaded.team, csv or (), reset=reset)
        runs, rows = len(learned.runs), sum(map(len, learned.files.values()))
        if learned.examples:
            encoder.load(loaded.team.encoder_source)  # a run goes on without it, but here its absence is an error
            screen.note(f"Calibrating on {runs + rows:,} learned requests and the team's examples.")
            classifier.load(loaded.team)
        needs = classifier.needs(loaded.team)
        if as_json:
            screen.json({"from_runs": runs, "from_csv": rows, "settles": needs is None, "needs": needs})
            return
        screen.say(f"Requests learned: {runs:,} from accepted runs and {rows:,} from CSV files.")
        screen.say(needs or f"The classifier settles requests at {loaded.team.router.precision * 100:g}% precision.")


@app.command("eval")
def measure(
    train: Annotated[Path, typer.Option(metavar="FILE", help=f"A CSV to learn and calibrate from, {_COLUMNS}")],
    test: Annotated[Path, typer.Option(metavar="FILE", help="A CSV of other requests, in the same form.")],
    precision: Annotated[float, typer.Option(metavar="P", help="The target, between 0 and 1.")] = 0.95,
    language: Annotated[str, typer.Option(metavar="CODE", help="Chooses the encoder, as in a team file.")] = "en",
    named: Annotated[
        str | None, typer.Option("--encoder", metavar="NAME", help="A Hugging Face name, or a folder.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Learn from one CSV file, and measure on another. Needs no team, and keeps nothing."""
    if not 0 < precision < 1:
        raise typer.BadParameter("give a share above 0 and below 1, such as 0.95.", param_hint="--precision")
    from signoff.domain import encoders
    from signoff.models import encoder
    from signoff.prompts.phrases import primary
    from signoff.routing.classifier import calibration
    from signoff.routing.classifier.evaluation import evaluate
    from signoff.routing.classifier.examples import distinct, read_csv
    from signoff.routing.classifier.reader import Classifier

    with opened(as_json) as screen:
        examples, unseen = distinct(read_csv(train)), read_csv(test)
        if len(workers := {one.worker for one in examples} - {""}) < 2:
            raise SignoffError(f"{train} names fewer than two workers, so there is nothing to choose: add rows.")
        if unknown := sorted({one.worker for one in unseen} - workers - {""}):
            screen.note(f"{train} has no examples for {', '.join(unknown[:10])}, so no guess there is right.", "yellow")
        screen.note(f"Learning from {len(examples):,} distinct requests, then reading {len(unseen):,}.")
        model = encoder.load(encoders.chosen(named, primary(language), Path()))
        result = evaluate(Classifier.fit(examples, (), precision, model.encode), unseen)
        if result["coverage"] == 0:
            fewest = calibration.fewest(precision)
            screen.note(
                f"Nothing was settled. This precision takes at least {fewest:,} examples that are not confused."
            )
        if as_json:
            screen.json(result)
            return
        for name, value in result.items():
            share = isinstance(value, float) and name != "ms_per_request"
            shown = "n/a" if value is None else format(value, ".2%" if share else ",")
            screen.say(f"{name.replace('_', ' '):28}{shown:>8}")
