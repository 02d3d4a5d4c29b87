"""`signoff cluster`."""

import shlex
import signal
from contextlib import suppress
from typing import Annotated

import typer

from signoff.cli.options import TeamFile
from signoff.cli.screen import inert, plain_errors
from signoff.domain.home import home


def cluster(
    team: TeamFile = None,
    servers: Annotated[int, typer.Option(min=1, max=8, metavar="N", help="How many server processes.")] = 2,
    port: Annotated[
        int,
        typer.Option(
            min=0, max=65535, metavar="N", help="The first server's port. The others follow it. 0 is any free ones."
        ),
    ] = 2024,
) -> None:
    """Start PostgreSQL, Redis and several servers on this machine. Their data is under SIGNOFF_HOME."""
    from signoff.server.cluster.serve import require_aegra
    from signoff.team import loader

    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    with plain_errors(), suppress(KeyboardInterrupt):
        require_aegra()
        from signoff.server.cluster.local import Cluster  # It needs the `cluster` extra.
        from signoff.server.cluster.programs import write_secret

        path, folder = loader.find(team), home() / "cluster"
        with Cluster(path, folder, servers, port) as running:
            write_secret(folder / "env", f"export SIGNOFF_DATABASE_URL={running.database_url}\n")
            typer.echo(f"Serving {path} as the graph `signoff` at {', '.join(running.urls)}. Ctrl-C stops it.")
            typer.echo(f"Data and logs are in {folder}. To use this ledger from the CLI, run in your shell:")
            typer.echo(f"  . {shlex.quote(str(folder / 'env'))}")
            running.watch(lambda news: typer.echo(inert(news), err=True))
