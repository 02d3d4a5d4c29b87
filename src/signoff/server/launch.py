"""Starts LangGraph's in-memory server on one team."""

import hashlib
import ipaddress
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock, Timeout

from signoff.compat import in_memory
from signoff.domain import settings
from signoff.domain.errors import SignoffError
from signoff.domain.extras import install_command
from signoff.domain.home import cache, home
from signoff.ledger import open_ledger
from signoff.server import logs
from signoff.team import loader

GRAPHS = {"signoff": "signoff.graphs.entry:graph"}
AUTH = {"path": "signoff.server.auth:auth", "disable_studio_auth": True}
GRACE = 2
"""Seconds that a server which has drained gives to open requests, and then again to calls that are under way."""
NO_OUTSIDE_CALLS = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "1",
    # With either key the server reports its usage. The first defaults to LANGSMITH_API_KEY, and turns tracing on too.
    "LANGSMITH_CONTROL_PLANE_API_KEY": "",
    "LANGGRAPH_CLOUD_LICENSE_KEY": "",
}


def serve(team: Path | None, host: str, port: int) -> None:
    """Takes this process over until SIGTERM or Ctrl-C, after which it must exit. Port 0 is any free one."""
    if not (find_spec("langgraph_api") and find_spec("langgraph_runtime_inmem")):
        raise SignoffError(f"Serving needs the `server` extra: run {install_command('server')}.")
    path, port = prepare(team, host, port)
    with until_stopped(), _in_state_folder(path):
        announce(path, host, port)
        _run(host, port)


def prepare(team: Path | None, host: str, port: int) -> tuple[Path, int]:
    """Checks all that can be wrong before a server starts. Returns the team's path and the port."""
    if not open_ledger().keys.required():
        _require_loopback(host)
    settings.allowed_origins()  # These are read again later, where an error would be a traceback.
    logs.wanted()
    _allow_connections()
    port = _free_port(host, port)
    path = Path(os.path.abspath(loader.find(team)))  # noqa: PTH100 - as `Team.at` names it
    # Absolute, because the server runs in another folder.
    os.environ.update(SIGNOFF_TEAM=str(path), SIGNOFF_HOME=str(home()), SIGNOFF_CACHE=str(cache()), **NO_OUTSIDE_CALLS)

    # The server would bury a bad team in a traceback. Imported here first, it is still loaded only once.
    import_module("signoff.graphs.entry")
    return path, port


def announce(team: Path, host: str, port: int) -> None:
    from signoff.graphs.entry import loaded
    from signoff.runs import notices

    notices.served_at[:] = [f"http://{socket.gethostname() if host == '0.0.0.0' else host}:{port}"]
    for line in filter(None, (*loaded.warnings, loaded.guessed)):
        print(line, file=sys.stderr)
    print(f"Serving {team} at http://{host}:{port} as the graph `signoff`. Ctrl-C stops it.", file=sys.stderr)
    print(f"The console: http://{host}:{port}/console", file=sys.stderr)
    print(f"For OpenAI's clients: http://{host}:{port}/v1", file=sys.stderr)


@contextmanager
def until_stopped() -> Iterator[None]:
    # Uvicorn raises the signal again once the state is saved. SIGTERM's default would skip the flush of traces.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield
    # Python waits for every thread as it exits, and a stopped run's model call may take minutes to return.
    deadline = threading.Timer(GRACE, os._exit, (0,))
    deadline.daemon = True
    deadline.start()


def _run(host: str, port: int) -> None:
    logging.basicConfig(level=os.environ.setdefault("LOG_LEVEL", "ERROR").upper())
    os.environ.setdefault("LOG_COLOR", str(sys.stdout.isatty()))
    from langgraph_api.cli import run_server  # type: ignore[import-untyped]

    from signoff.server.stopping import InMemoryServer  # It needs the `server` extra.

    in_memory.mend()
    in_memory.serve_with(InMemoryServer)
    run_server(
        host,
        port,
        graphs=GRAPHS,
        auth=AUTH,
        http={"app": "signoff.server.entry:app"},
        n_jobs_per_worker=settings.limit(settings.MAX_RUNS),
        allow_blocking=True,  # Nodes run in threads, so the detector of blocking calls would only cost time.
        server_level="ERROR",
        timeout_graceful_shutdown=GRACE,
    )


def _allow_connections() -> None:
    """A queue of a thousand requests is a thousand sockets, and most shells start with a limit of 1,024 files."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 4 * (settings.limit(settings.MAX_RUNS) + settings.limit(settings.MAX_QUEUE))
        if 0 <= allowed < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(wanted, most) if most > 0 else wanted, most))


def _require_loopback(host: str) -> None:
    with suppress(ValueError):
        if host == "localhost" or ipaddress.IPv4Address(host).is_loopback:
            return
    raise SignoffError(
        f"Cannot serve on {host!r}: with no access keys, whoever reaches the server can approve actions, "
        "so it listens on IPv4 loopback only. Run `signoff keys add NAME` first, or use --host 127.0.0.1."
    )


def _free_port(host: str, port: int) -> int:
    """LangGraph's server would move to another port, where no client looks for it."""
    try:
        with socket.create_server((host, port)) as probe:
            return int(probe.getsockname()[1])
    except socket.gaierror:
        raise SignoffError(f"Cannot listen on {host!r}: give --host an IPv4 address, such as 0.0.0.0.") from None
    except (OSError, OverflowError) as error:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else "No such port"
        raise SignoffError(f"Cannot listen on {host}:{port} ({cause.lower()}): choose another with --port.") from None


@contextmanager
def _in_state_folder(team: Path) -> Iterator[None]:
    """The server saves its threads in the working folder, and two servers there would overwrite each other's."""
    folder = home() / "server" / hashlib.sha256(bytes(team.resolve())).hexdigest()[:16]
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        held = FileLock(folder / "lock").acquire(blocking=False)
    except Timeout:
        raise SignoffError(f"{team} is being served already: stop that server, or set another SIGNOFF_HOME.") from None
    with held, chdir(folder):
        yield
