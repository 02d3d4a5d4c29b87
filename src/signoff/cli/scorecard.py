"""`signoff scorecard`: how each worker has done, and what to repair."""

import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from signoff.cli.options import SECONDS, AsJson, Since, moment
from signoff.cli.screen import Screen, opened
from signoff.domain.errors import SignoffError

if TYPE_CHECKING:
    from signoff.policies.measures.past_tasks import Past

_SPANS = {"day": SECONDS["d"], "week": SECONDS["w"]}
UNVERIFIED = "Each `expect` is unverified: it is what was signed off then, right or wrong. Read them before a trial."


def scorecard(
    since: Since = None,
    by: Annotated[
        Literal["worker", "model", "prompt"] | None,
        typer.Option(help="What a row is. The default is prompt: one worker, on one model, with one prompt version."),
    ] = None,
    digest: Annotated[
        Literal["day", "week"] | None, typer.Option(help="The last day or week, beside the one before it.")
    ] = None,
    export: Annotated[Path | None, typer.Option(metavar="FILE", help="Write past runs as trial tasks instead.")] = None,
    team: Annotated[Path | None, typer.Option(metavar="FILE", help="Only this team. The default is all.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show how each worker has done, and what to repair."""
    from signoff.cli import scorecard_text
    from signoff.ledger import open_ledger, performance, scores
    from signoff.team import loader

    if digest and since:
        raise typer.BadParameter("a digest has its own period. Leave out --since.", param_hint="--digest")
    if export and (digest or by):
        raise typer.BadParameter("it shows no scorecard. Leave out --digest and --by.", param_hint="--export")
    start = time.time() - _SPANS[digest] if digest else moment(since) if since else 0
    with opened(as_json) as screen:
        period = performance.Period(start, team=loader.identity(loader.find(team)) if team else "")
        db = open_ledger().db
        if export:
            return _export(screen, performance.first_turns(db, period), export)
        card = scores.scorecard(db, period, by or ("worker" if digest else "prompt"))
        before = None
        if digest:
            earlier = period._replace(since=start - _SPANS[digest], until=start)
            before = scores.scorecard(db, earlier, by or "worker")
        if as_json:
            return screen.json({"since": start, **card} | ({"before": before} if before else {}))
        if digest and before:
            scorecard_text.show_digest(screen, digest, card["total"], before["total"])
        if card["rows"]:
            return scorecard_text.show(screen, card)
        return screen.say("No finished tasks match." if start or team else "No worker has finished a task yet.")


def _export(screen: Screen, runs: "list[Past]", path: Path) -> None:
    from signoff.policies.measures import past_tasks

    tasks = past_tasks.tasks(runs)
    if not tasks:
        raise SignoffError(
            "There is nothing to export. A task needs a thread's first turn that ended `done`, "
            "with an effect that ran or an answer that holds a figure or an identifier."
        )
    try:
        # Somebody may have corrected an earlier export by hand.
        with path.open("x", encoding="utf-8") as file:
            file.writelines(json.dumps(task, ensure_ascii=False) + "\n" for task in tasks)
    except OSError as error:
        raise SignoffError(f"Cannot write {path}: {error.strerror}. Name a new file in a folder that exists.") from None
    left_out = len(runs) - len(tasks)
    if screen.as_json:
        return screen.json({"file": str(path), "tasks": len(tasks), "left_out": left_out, "note": UNVERIFIED})
    screen.say(f"Tasks written to {path}: {len(tasks):,}. Left out as repeats or with nothing to expect: {left_out:,}.")
    return screen.say(UNVERIFIED, "yellow")
