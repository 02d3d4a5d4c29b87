"""`signoff serve`."""

import os
from typing import Annotated

import typer

from signoff.cli.options import Port, TeamFile
from signoff.cli.screen import plain_errors
from signoff.domain.settings import DEFAULTS, DRAIN, MAX_BODY, MAX_QUEUE, MAX_RUNS, ORIGINS, RATE


def serve(
    team: TeamFile = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="The address to listen on. Any but loopback needs an access key.")
    ] = "127.0.0.1",
    port: Port = 2024,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="With no access keys, admit pages from this origin. Repeatable."),
    ] = None,
    max_body: Annotated[
        int, typer.Option(min=1, envvar=MAX_BODY, metavar="BYTES", help="The largest request.")
    ] = DEFAULTS[MAX_BODY],
    rate: Annotated[
        int, typer.Option(min=1, envvar=RATE, metavar="N", help="Requests a minute for each user.")
    ] = DEFAULTS[RATE],
    drain: Annotated[
        int, typer.Option(min=1, envvar=DRAIN, metavar="SECONDS", help="How long runs may go on after SIGTERM.")
    ] = DEFAULTS[DRAIN],
    max_runs: Annotated[
        int, typer.Option(min=1, envvar=MAX_RUNS, metavar="N", help="Runs at work at once.")
    ] = DEFAULTS[MAX_RUNS],
    max_queue: Annotated[
        int, typer.Option(min=1, envvar=MAX_QUEUE, metavar="N", help="Requests that wait for those. More get 429.")
    ] = DEFAULTS[MAX_QUEUE],
) -> None:
    """Serve the team as a LangGraph server, with the graph `signoff`.

    With SIGNOFF_DATABASE_URL and SIGNOFF_REDIS_URL it runs on Aegra, and several can run side by side.
    """
    from signoff.server import launch
    from signoff.server.cluster import serve as clustered

    limits = {MAX_BODY: max_body, RATE: rate, DRAIN: drain, MAX_RUNS: max_runs, MAX_QUEUE: max_queue}
    os.environ.update({name: str(value) for name, value in limits.items()})
    if allow_origin:
        os.environ[ORIGINS] = " ".join(allow_origin)
    with plain_errors():
        (clustered if clustered.redis_url() else launch).serve(team, host, port)
