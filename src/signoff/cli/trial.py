"""`signoff trial`: whether a supervising part pays."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from signoff.cli.options import AsJson, Html, write_page
from signoff.cli.screen import Screen, opened
from signoff.domain.errors import SignoffError

if TYPE_CHECKING:
    from signoff.domain.contracts import Json

_STYLES = {"keep": "bold green", "remove": "bold red", "inconclusive": "bold yellow"}


def trial(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The trial file.")],
    html: Html = None,
    as_json: AsJson = False,
) -> None:
    """Find out whether a part of the supervision pays.

    Runs the same tasks with and without it, and judges by a rule that is recorded first. No effect is real. Run it
    again to go on after an interruption. Exits with 1 if it did not finish.
    """
    from signoff.evaluation.trials import running, spec
    from signoff.evaluation.trials.page import page
    from signoff.evaluation.trials.report import report
    from signoff.ledger import open_ledger

    with opened(as_json) as screen:
        planned, ledger, stopped = spec.load(file), open_ledger(), ""
        screen.note(f"Trial {planned.id}: {len(planned.tasks)} tasks on each of two arms.")
        for guessed in {arm.guessed for arm in planned.arms.values() if arm.guessed}:
            screen.note(guessed)
        for warning in dict.fromkeys(warning for arm in planned.arms.values() for warning in arm.warnings):
            screen.note(f"Warning: {warning}", "yellow")
        if planned.ignored:
            screen.note(f"These fields of the tasks are not used: {', '.join(planned.ignored[:20])}.", "yellow")
        if running.held(ledger, planned):
            screen.note("Waiting for the process that last ran this trial to let go of it.")
        try:
            with closing(running.play(ledger, planned)) as playing:
                for done in playing:
                    right = (f"{arm} {sum(one.success for one in done if one.arm == arm)}" for arm in planned.arms)
                    screen.note(f"{len(done) // 2}/{len(planned.tasks)}  right so far: {', '.join(right)}")
        except SignoffError as error:
            stopped = str(error)
        except KeyboardInterrupt:
            stopped = "Interrupted. The same command goes on from here."
        found = report(planned, running.scores(ledger, planned))
        if as_json:
            screen.json(found)
        elif found["tasks_run"]:
            _show(screen, found)
        if html and found["tasks_run"]:
            write_page(screen, html, page(found))
        if stopped:
            raise SignoffError(stopped)


def _show(screen: Screen, found: "Json") -> None:
    from signoff.evaluation.trials import wording

    screen.say(wording.verdict(found), _STYLES[found["verdict"]])
    screen.say(wording.reason(found))
    screen.say()
    for label, text in wording.facts(found):
        screen.say(f"{label:10}{text}")
    screen.say()
    columns = ["", *wording.names(found)]
    rows = [[row.label, *row.texts] for row in wording.rows(found)]
    screen.table(columns, rows, [""] * len(columns), 1)
    if found["limits"]:
        screen.say("Limits of this trial", "bold")
    for limit in found["limits"]:
        screen.say(f"- {limit}")
