"""`signoff audit`: what happened in a run, and whether the record of it is intact."""

import re
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from signoff.cli.ledger import open_ledger, require_ledger
from signoff.cli.options import AsJson
from signoff.cli.screen import Screen, opened

if TYPE_CHECKING:
    from signoff.ledger import Ledger

_STYLES = {"plain": "bold", "good": "bold green", "warning": "bold yellow", "bad": "bold red"}
_LISTED = 20


def audit(
    run: Annotated[str | None, typer.Argument(metavar="RUN", help="A run's id. The default is a list.")] = None,
    full: Annotated[bool, typer.Option("--full", help="Include transcripts, and shorten nothing.")] = False,
    verify: Annotated[bool, typer.Option("--verify", help="Check the record. Exits with 1 if it was changed.")] = False,
    head: Annotated[
        str | None, typer.Option(metavar="HASH", help="Verify, also against a head that --verify printed earlier.")
    ] = None,
    last: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=10**9, help=f"Runs to list. The default is {_LISTED}.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List runs, show one's audit trail, or verify the ledger."""
    verify = verify or head is not None
    if head is not None and not re.fullmatch(r"[0-9a-f]{64}", head):
        raise typer.BadParameter("give the 64 characters that `signoff audit --verify` printed.", param_hint="--head")
    if full and (verify or not run):
        raise typer.BadParameter("it goes with a run's audit trail: `signoff audit RUN --full`.", param_hint="--full")
    if last and (verify or run):
        raise typer.BadParameter("it goes with the list: `signoff audit --last N`.", param_hint="--last")
    with opened(as_json) as screen:
        if verify:
            require_ledger()
            _verify(screen, open_ledger(), run, head)
        elif run:
            _story(screen, open_ledger(), run, full)
        else:
            _list(screen, open_ledger(), last or _LISTED)


def _list(screen: Screen, ledger: "Ledger", most: int) -> None:
    from signoff.cli.results import dollars
    from signoff.ledger.history import recent
    from signoff.ledger.summaries import labels

    runs = recent(ledger.db, most)
    if screen.as_json:
        screen.json(runs)
    elif not runs:
        screen.say("There are no runs yet. `signoff run` starts one.")
    else:
        stands = {run["run"]: labels(ledger.db, [run["run"]])[run["run"]] for run in runs}
        rows = [
            (
                run["run"],
                f"{_local(run['started']):%Y-%m-%d %H:%M}",
                stands[run["run"]].replace("_", " "),
                _line(run["requester"], 20),
                _line(run["request"], 50),
                "unknown" if run["usd"] is None else dollars(run["usd"]),
            )
            for run in runs
        ]
        screen.table(("run", "started", "outcome", "asked by", "request", "cost"), rows, [""] * 6, words=5)
        screen.note("`signoff audit RUN` shows a run's audit trail.")


def _story(screen: Screen, ledger: "Ledger", name: str, full: bool) -> None:
    from signoff.cli import results
    from signoff.observe.audit_trail import audit_trail

    run = ledger.runs.get(name)
    events, costs = audit_trail(ledger, run.id, full=full), ledger.calls.costs(run=run.id)
    if screen.as_json:
        about = {"run": run.id, "thread": run.thread_name, "status": run.status}
        screen.json(about | {"events": [asdict(event) for event in events], "costs": costs})
        return
    began = f"{_local(run.started):%Y-%m-%d %Z}"
    screen.say(f"Run {run.id} in thread {_line(run.thread_name, 80)}, {began}: {run.status}\n")
    width = max((len(event.agent) for event in events), default=0)
    # Every line of quoted text is behind a bar, so that none can pass for an event.
    margin = f"{'':{width + 17}}| "
    for event in events:
        line = f"{event.entry:>4} {_local(event.at):%H:%M:%S}  {event.agent:{width}}  {event.title}"
        screen.say(line, _STYLES[event.tone])
        for label, text in event.details.items():
            screen.say("\n".join(margin + line for line in f"{label}: {text}".splitlines()))
    if costs:
        screen.say()
        results.show_costs(screen, costs)


def _verify(screen: Screen, ledger: "Ledger", run: str | None, head: str | None) -> None:
    from signoff.ledger.verify import verify

    found = verify(ledger.db, run, head)
    counts = f"runs: {found.runs:,}, entries: {found.entries:,}, seals: {found.seals:,}"
    counts += f", erased runs: {found.erased:,}" if found.erased else ""
    if screen.as_json:
        screen.json({"intact": not found.problems} | asdict(found))
    elif found.problems:
        for problem in found.problems:
            screen.say(str(problem), "red")
        if found.more_problems:
            screen.say(f"and {found.more_problems:,} more", "red")
        screen.say(f"\nThe ledger was changed ({counts}). Compare it with a backup.", "bold red")
    else:
        screen.say(f"Intact ({counts}).{' The head that you kept is in the chain.' if head else ''}", "green")
        if found.head:
            screen.say(f"Head: {found.head}")
            screen.note("Keep it on another machine. `signoff audit --verify --head HASH` then detects a rewrite.")
    if found.problems:
        raise typer.Exit(1)


def _local(moment: float) -> datetime:
    return datetime.fromtimestamp(moment).astimezone()


def _line(text: str, most: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[: most - 3]}..."
