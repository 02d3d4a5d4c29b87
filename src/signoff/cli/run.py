"""`signoff run`: one request, or a chat."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Annotated

import typer

from signoff.cli.options import AsJson, Context, TeamFile, pairs
from signoff.cli.screen import Screen
from signoff.domain.errors import SignoffError


def run(
    request: Annotated[
        str | None, typer.Argument(metavar="REQUEST", help="What to ask. `-` reads stdin. Leave it out to chat.")
    ] = None,
    team: TeamFile = None,
    thread: Annotated[str | None, typer.Option(metavar="ID", help="The thread to continue, or to start.")] = None,
    worker: Annotated[str | None, typer.Option(metavar="NAME", help="Skip the router and ask this worker.")] = None,
    context: Context = None,
    idempotency_key: Annotated[
        str | None,
        typer.Option(metavar="KEY", help="A repeat with this key starts nothing, and gets the first result."),
    ] = None,
    attach: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="A picture, a text file or a PDF to send with the request. Repeat for more."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Have the team answer a request.

    Exit codes: 0 done, 1 no run began, 2 bad usage, 3 waiting, 4 refused, 5 stopped, 6 failed, 130 interrupted.
    """
    vouched = pairs(context, "--context")
    if request is None and attach:
        request = ""  # a picture alone is a message
    if request is None and (as_json or idempotency_key):
        flag = "--json" if as_json else "--idempotency-key"
        raise typer.BadParameter("it needs a request, or `-` to read one from stdin.", param_hint=flag)

    from signoff.cli import foreground, results
    from signoff.cli.team import announce
    from signoff.domain.contracts import new_id
    from signoff.graphs.api import Runner, order_for
    from signoff.runs.services import Services

    name = thread or new_id()
    with results.opened_for_a_run(as_json, thread or "") as screen:
        runner = Runner(Services.open(team))
        loaded, say = runner.services.loaded, runner.services.phrases(vouched)
        if not say.foreign:
            announce(screen, loaded, team)
        elif loaded.warnings or loaded.guessed:
            results.point_to(screen, say, "check", team=team)

        def turn(text: str) -> int:
            nonlocal name
            order = order_for(worker, vouched, idempotency_key, attach or ())
            result = foreground.follow(screen, say, runner, order, lambda see: runner.run(text, order, name, see, see))
            name = result["thread"] or name
            results.show_to_requester(screen, runner.services, result, say, team)
            return results.EXIT_CODES[result["outcome"]]

        if request is None:
            screen.note(say("chatting", thread=name))
        code = _chat(screen, turn) if request is None else turn(_stdin() if request == "-" else request)
        results.show_continuation(screen, say, name, str(team or ""), worker or "", vouched)
    raise typer.Exit(code)


def _stdin() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise SignoffError("The request on stdin is not UTF-8 text. Convert it, or pass it as an argument.") from None


def _chat(screen: Screen, turn: Callable[[str], int]) -> int:
    """Returns the exit code of the last turn."""
    code = None
    for line in _lines(screen):
        try:
            code = turn(line)
        except SignoffError as error:
            screen.note(str(error), "red")
            code = 1
    if code is None and not sys.stdin.isatty():
        raise SignoffError('The request is empty. Say what you want the team to do: signoff run "..."')
    return code or 0


def _lines(screen: Screen) -> Iterator[str]:
    if not sys.stdin.isatty():
        yield from (text for line in sys.stdin.buffer if (text := line.decode(errors="replace").strip()))
        return
    with suppress(EOFError):
        while True:
            screen.note("\n> ", "bold", end="")
            if line := input().strip():
                yield line
