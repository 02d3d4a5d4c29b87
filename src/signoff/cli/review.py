"""`signoff review eval`: how well `grounded` does on a team's own answers."""

import math
import random
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from signoff.cli.options import AsJson, Html, Since, TeamFile, moment, write_page
from signoff.cli.screen import Screen, opened
from signoff.domain.errors import SignoffError

if TYPE_CHECKING:
    from signoff.domain.contracts import Json
    from signoff.evaluation.grounding.labelled import Labelled
    from signoff.runs.services import Services

app = typer.Typer(no_args_is_help=True, help="Measure review on your own answers.")


@app.command("eval")
def evaluate(
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="JSON Lines of `request`, `answer`, `sources` and `label`.")
    ] = None,
    decisions: Annotated[
        bool, typer.Option("--decisions", help="In place of FILE, take what approvers released and withheld.")
    ] = False,
    since: Since = None,
    team: TeamFile = None,
    worker: Annotated[str | None, typer.Option(metavar="NAME", help="Whose answers they are.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Take a random sample of so many.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Decides the sample and its order.")] = 0,
    usd: Annotated[float, typer.Option(min=0, metavar="DOLLARS", help="The most that this command spends.")] = 2,
    tokens: Annotated[int, typer.Option(min=1, metavar="N", help="The most tokens that it uses.")] = 2_000_000,
    html: Html = None,
    as_json: AsJson = False,
) -> None:
    """Measure `grounded` on labelled answers, with its judge never, when doubtful and always.

    Shows recall, false alarms, the share sent to the judge and the dollars. Run it again to go on after an
    interruption. Exits with 1 if it did not finish.
    """
    from signoff.evaluation.grounding import labelled, report, running
    from signoff.ledger import open_ledger
    from signoff.team import loader

    if bool(file) == decisions:
        raise typer.BadParameter("give either a FILE of labelled answers or --decisions.")
    if since and file:
        raise typer.BadParameter("it goes with --decisions.", param_hint="--since")
    if not math.isfinite(usd):
        raise typer.BadParameter("give a number of dollars.", param_hint="--usd")
    with opened(as_json) as screen:
        services, start = running.services(loader.find(team), open_ledger(), usd, tokens), moment(since) if since else 0
        sample = labelled.read(file, services.team, worker) if file else labelled.decided(services, worker, start)
        random.Random(seed).shuffle(sample)
        found, stopped = _measure(screen, services, sample[:limit], [report.HELD_ONLY] if decisions else [])
        if as_json:
            screen.json(found)
        else:
            _show(screen, found)
        if html:
            write_page(screen, html, report.page(found))
        if stopped:
            raise SignoffError(stopped)


def _measure(screen: Screen, services: "Services", sample: "list[Labelled]", notes: list[str]) -> "tuple[Json, str]":
    from signoff.evaluation.grounding import report, running
    from signoff.models import prices
    from signoff.policies.review import opinions

    team, played, outages, stopped = services.team, [], [], ""
    roles = [team.model(role) for one in sample if (role := opinions.role(team, one.report.model))]
    judges = {model.model: model for model in roles}
    for name in (name for name, model in judges.items() if prices.usd(model, 1, 0, 1) is None):
        notes.append(f"The price of {name} is unknown, so only --tokens bounds it. Give the model a `price`.")
        screen.note(notes[-1], "yellow")
    with ExitStack() as stack:
        channel, asked = running.Kept(services, stack), 0
        try:
            for place, (answer, fates) in enumerate(running.play(channel, team, sample if judges else []), 1):
                if isinstance(fates, running.Outage):
                    outages.append({"id": answer.id, "error": str(fates)})
                    screen.note(f"{place}/{len(sample)}  no reply: {fates}", "yellow")
                    stopped = "The judge gave no reply on some answers. Run it again to ask about those."
                    continue
                played.append((answer, fates))
                if len(channel.fresh) > asked:
                    asked = len(channel.fresh)
                    screen.note(f"{place}/{len(sample)}  {answer.id}: {fates['always'].outcome.replace('_', ' ')}")
        except SignoffError as error:
            stopped = str(error)
        except KeyboardInterrupt:
            stopped = "Interrupted. The same command goes on from here."
    if not judges or (stopped and not channel.used):
        notes.append("No judge has replied, so only code was measured." if judges else report.NO_JUDGE)
        alone, judges = team.model_copy(update={"models": {}}), {}
        played = [(answer, running.fates(channel, alone, answer)) for answer in sample]
    elif len(played) < len(sample):
        notes.append(f"Left out of every setting: {len(sample) - len(played)}, of which {len(outages)} got no reply.")
    return report.report(played, list(judges), notes) | {"finished": not stopped, "outages": outages}, stopped


def _show(screen: Screen, found: "Json") -> None:
    from signoff.evaluation.grounding import report

    screen.say(report.heading(found))
    screen.say()
    settings = found["settings"]
    rows = [[title, *(report.cell(own[name]) for own in settings.values())] for name, title in report.MEASURES.items()]
    screen.table(["judge:", *settings], rows, [""] * (len(settings) + 1), 1)
    for note in found["notes"]:
        screen.say(note)
