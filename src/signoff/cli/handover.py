"""`signoff handover`: the conversations that wait for staff, and taking, answering and returning one."""

import shlex
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from signoff.cli.approvals import may_be, runner_of
from signoff.cli.ledger import recovered
from signoff.cli.options import AsJson, Context, MovedTeam, pairs
from signoff.cli.screen import Screen, opened
from signoff.domain.errors import SignoffError

if TYPE_CHECKING:
    from signoff.domain.records import Caller, Conversation, Handover, Run
    from signoff.runs.services import Services

app = typer.Typer(no_args_is_help=True, help="Take a conversation over, reply in it, and return it.")
Thread = Annotated[str, typer.Argument(metavar="THREAD", help="Its name, with its --context, or its id in the list.")]


@app.command("list")
def listed(
    team: Annotated[Path | None, typer.Option(metavar="FILE", help="Only this team. The default is all.")] = None,
    context: Annotated[
        list[str] | None, typer.Option(metavar="K=V", help="Only conversations with this, such as user=ann.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show the conversations that wait for staff, and then those that staff hold."""
    wanted = pairs(context, "--context")
    with opened(as_json) as screen:
        ledger, chosen = recovered(), _identity(team)
        rows = [
            row
            for row in ledger.handovers.listed()
            if wanted.items() <= {key: str(value) for key, value in row["context"].items()}.items()
            if not chosen or may_be(Path(ledger.runs.get(row["run"]).team), chosen)
        ]
        if as_json:
            screen.json(rows)
            return
        for row in rows:
            _show(screen, row, team)
        waiting = sum(row["status"] == "waiting" for row in rows)
        screen.say(f"{waiting} waiting, {len(rows) - waiting} held." if rows else "No conversation is with staff.")


@app.command()
def take(
    thread: Thread,
    force: Annotated[bool, typer.Option("--force", help="Take it from the colleague who holds it.")] = False,
    team: MovedTeam = None,
    context: Context = None,
    as_json: AsJson = False,
) -> None:
    """Take a conversation, and show all of it. Until it is returned, no worker reads the user's messages.

    Run it again to read what the user has said since.
    """
    from signoff.runs import handover

    given = pairs(context, "--context")
    with opened(as_json) as screen:
        held = _do(thread, team, given, partial(handover.take, force=force))
        if as_json:
            screen.json(held)
            return
        for said in held["messages"]:
            who = f"{said['role']} ({_line(said['by'])})" if said["by"] else said["role"]
            screen.say(f"{_when(said['at'])}  {who}", "bold")
            screen.say("\n".join(f"    {line}" for line in said["text"].splitlines()))
        screen.say(f'\nYou hold it.\n  To answer:    {_command("reply", held, team)} "..."')
        screen.say(f"  To return it: {_command('return', held, team)}")


@app.command()
def reply(
    thread: Thread,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What the user reads. Nobody reviews it.")],
    team: MovedTeam = None,
    context: Context = None,
    as_json: AsJson = False,
) -> None:
    """Answer in a conversation that you hold, or take one from the queue by answering."""
    from signoff.runs import handover

    given = pairs(context, "--context")
    with opened(as_json) as screen:
        held = _do(thread, team, given, partial(handover.reply, text=text))
        screen.answer(held, "Sent. An open console chat shows it now, and any other frontend with its next reply.")


@app.command("return")
def give_back(thread: Thread, team: MovedTeam = None, context: Context = None, as_json: AsJson = False) -> None:
    """Give a conversation back to the workers, who are told what was said meanwhile."""
    from signoff.runs import handover

    given = pairs(context, "--context")
    with opened(as_json) as screen:
        screen.answer(_do(thread, team, given, handover.give_back), "Returned. The workers answer the next message.")


def _do(
    thread: str, team: Path | None, context: dict[str, str], step: Callable[["Services", "Run", "Caller"], None]
) -> "Conversation":
    from signoff.graphs.boundary import local_caller
    from signoff.runs import handover

    ledger = recovered()
    run = handover.find(ledger, thread, context)
    if (chosen := _identity(team)) and not may_be(Path(run.team), chosen):
        raise SignoffError(f"That conversation is with the team {run.team}, so nothing was done. Leave out --team.")
    step(runner_of(run, team).services, run, local_caller())
    return handover.conversation(ledger, run)


def _identity(team: Path | None) -> Path | None:
    from signoff.team import loader

    return Path(loader.identity(loader.find(team))) if team else None


def _show(screen: Screen, row: "Handover", team: Path | None) -> None:
    state = f"Held by {row['by']}" if row["by"] else "Waiting"
    screen.say(_line(f"{state}: {row['requester']}, in thread {row['thread']}"), "bold" if row["by"] else "bold yellow")
    screen.say(f"  Since {_when(row['since'])}, with {row['unanswered']} unanswered. Last: {_line(row['last'])}")
    if row["reason"]:
        screen.say(f"  Why: {_line(row['reason'])}")
    if row["expires"]:
        screen.say(f"  Goes back to the workers at: {_when(row['expires'])}")
    screen.say(f"  To {'read' if row['by'] else 'take'} it: {_command('take', row, team)}\n")


def _command(verb: str, row: "Handover", team: Path | None) -> str:
    return shlex.join(["signoff", "handover", verb, row["id"], *(("--team", str(team)) if team else ())])


def _line(text: str) -> str:
    """So that nothing in it can pass for a line of Signoff's."""
    return " ".join(text.split())


def _when(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(at))
