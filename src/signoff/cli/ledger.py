"""`signoff ledger`: erasure, retention, and the move to PostgreSQL."""

import re
import sys
import time
from typing import TYPE_CHECKING, Annotated

import typer

from signoff.cli.options import SECONDS, AsJson, pairs
from signoff.cli.screen import Screen, opened
from signoff.domain.errors import SignoffError
from signoff.domain.home import database_url, home

if TYPE_CHECKING:
    from signoff.ledger import Ledger
    from signoff.ledger.erasure import Thread

app = typer.Typer(no_args_is_help=True, help="Erase threads' content, or move the ledger to PostgreSQL.")
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask. This cannot be undone.")]


@app.command()
def erase(
    thread: Annotated[str | None, typer.Option(metavar="ID", help="One thread.")] = None,
    context: Annotated[
        list[str] | None, typer.Option(metavar="K=V", help="The context that the thread ran with. Repeatable.")
    ] = None,
    user: Annotated[str | None, typer.Option(metavar="NAME", help="Every thread of this user.")] = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Erase all content of a thread, or of a user's threads.

    Costs stay, and the ledger still verifies. Exits with 1 if a thread is in use.
    """
    from signoff.ledger import erasure

    if bool(thread) == bool(user):
        raise typer.BadParameter("give either --thread ID or --user NAME.")
    if context and not thread:
        raise typer.BadParameter("it goes with --thread.", param_hint="--context")
    vouched = pairs(context, "--context")
    with opened(as_json) as screen:
        require_ledger()
        ledger = recovered()
        threads = erasure.named(ledger.db, thread, vouched) if thread else erasure.of_user(ledger.db, user or "")
        erasure.require_ended(threads)
        if _erase(screen, ledger, threads, yes):
            raise typer.Exit(1)


@app.command()
def prune(
    older_than: Annotated[str, typer.Option(metavar="AGE", help="Such as 36h, 90d or 52w.")],
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Erase the threads that have been idle for long. One in which a run still waits is kept."""
    from signoff.ledger import erasure

    # No `m`: whoever meant six months would lose all but the last six minutes.
    if not (age := re.fullmatch(r"([1-9]\d{0,5})([hdw])", older_than)):
        raise typer.BadParameter("give an age such as 36h, 90d or 52w.", param_hint="--older-than")
    since = time.time() - int(age[1]) * SECONDS[age[2]]
    with opened(as_json) as screen:
        require_ledger()
        ledger = recovered()
        _erase(screen, ledger, erasure.idle(ledger.db, since), yes, since)


@app.command()
def move(
    url: Annotated[
        str, typer.Argument(metavar="URL", help="Such as `postgresql://user@host/name`. PGPASSWORD is read.")
    ],
    as_json: AsJson = False,
) -> None:
    """Copy the SQLite ledger into PostgreSQL, and verify the copy. The database must be empty."""
    from signoff.ledger import Ledger
    from signoff.ledger import move as moving
    from signoff.ledger.database import Database
    from signoff.routing.classifier.store import carry

    with opened(as_json) as screen:
        if not (path := home() / "ledger.sqlite").exists():
            raise SignoffError(f"There is no ledger in {home()} to move. Check SIGNOFF_HOME.")
        copied, found = moving.move(Database(path), url)
        if as_json:
            screen.json({"rows": copied, "head": found.head})
        else:
            screen.say(f"Copied and verified (runs: {found.runs:,}, entries: {found.entries:,}).", "green")
            screen.say(f"Head, as in SQLite: {found.head or 'none yet'}")
        screen.note(f"Set SIGNOFF_DATABASE_URL to use it. {path} is as it was: delete it when you no longer need it.")
        if teams := carry(Ledger(url)):  # beside SQLite, that is in files
            screen.note(f"What the router has learned was copied too (teams: {teams}).")


def require_ledger() -> None:
    """Opening would create an empty one, which is intact and has nothing to erase."""
    if not database_url() and not (home() / "ledger.sqlite").exists():
        raise SignoffError(f"There is no ledger in {home()}. Check SIGNOFF_HOME.")


def open_ledger() -> "Ledger":
    from signoff import ledger  # slow to import

    return ledger.open_ledger()


def recovered() -> "Ledger":
    """The ledger, in which no killed run still counts as running."""
    from signoff.runs import lifecycle

    lifecycle.recover(ledger := open_ledger())
    return ledger


def _erase(screen: Screen, ledger: "Ledger", threads: "list[Thread]", yes: bool, before: float = 0) -> list[str]:
    """Returns the threads that were left as they are."""
    from signoff.graphs.boundary import local_caller
    from signoff.ledger import erasure

    threads = [thread for thread in threads if thread.runs]
    ready = [thread for thread in threads if not thread.open]
    if ready and not yes:
        counts = f"threads: {len(ready):,}, runs: {sum(len(thread.runs) for thread in ready):,}"
        if not _at_a_terminal():
            raise SignoffError(f"This would erase content for good ({counts}). Add --yes to do it.")
        typer.confirm(f"Erase their content for good ({counts})?", abort=True, err=True)
    by, erased, left = local_caller().name, list["Thread"](), list["Thread"]()
    for thread in threads:
        (erased if erasure.erase(ledger, thread, by) else left).append(thread)
    if before and (yes or ready):
        erasure.forget_turns(ledger.db, before)
    erasure.overwrite(ledger.db)
    runs, skipped = sum(len(thread.runs) for thread in erased), [thread.name for thread in left]
    said = f"Erased (threads: {len(erased):,}, runs: {runs:,})." if erased else "Nothing was erased."
    screen.answer({"threads": [thread.name for thread in erased], "runs": runs, "skipped": skipped}, said)
    for name in skipped:
        screen.note(f"The thread {name!r} is in use or waits for a person, and was not erased.", "yellow")
    if erased:
        screen.note("Not reached: a server's own copy of a chat, Langfuse, backups, and what the router has learned.")
    return skipped


def _at_a_terminal() -> bool:
    return sys.stdin.isatty()
