"""A whole cluster on this machine."""

import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import NoReturn, Self

import httpx
from filelock import FileLock, Timeout

from signoff.domain.errors import SignoffError
from signoff.server.cluster.programs import LOOPBACK, Postgres, Program, Redis, free_port


class Cluster:
    """PostgreSQL, Redis and `signoff serve` processes, with their data and logs in `folder`.

    Servers are numbered from 0. They listen from `port` upwards, or on any free ports, and inherit the environment.
    """

    def __init__(self, team: Path, folder: Path, servers: int = 2, port: int = 0) -> None:
        self._team, self._folder = team.absolute(), folder.absolute()
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._ports = [free_port(port and port + n) for n in range(servers)]
        self._postgres, self._redis = Postgres(self._folder), Redis(self._folder)
        self._servers = [Program(f"Server {n}", self._folder / f"server-{n}.log") for n in range(servers)]
        self.urls = [f"http://{LOOPBACK}:{port}" for port in self._ports]
        self.database_url, self.redis_url = self._postgres.url, self._redis.url

    def __enter__(self) -> Self:
        with ExitStack() as started:
            try:
                started.enter_context(FileLock(self._folder / "lock").acquire(blocking=False))
            except Timeout:
                raise SignoffError(
                    f"A cluster is running in {self._folder} already: stop it, or set another SIGNOFF_HOME."
                ) from None
            for store in (self._postgres, self._redis):
                started.callback(store.stop)
                store.start()
            started.callback(self._drain)
            for n in range(len(self._servers)):
                self._spawn(n)
            for n in range(len(self._servers)):
                self._await(n)
            self._started = started.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._started.close()

    def start(self, n: int) -> None:
        """Starts server `n` again on its port, and returns when it is ready."""
        self._spawn(n)
        self._await(n)

    def watch(self, tell: Callable[[str], None]) -> NoReturn:
        """Starts again whatever stops, and raises if it will not start."""
        starts: dict[Program, Callable[[], None]] = {store: store.start for store in (self._postgres, self._redis)}
        starts |= {server: partial(self.start, n) for n, server in enumerate(self._servers)}
        while True:
            time.sleep(0.5)
            for program, start in starts.items():
                if not program.running:
                    tell(f"{program.name} has stopped, and is started again. Its log is {program.log}.")
                    start()

    def _spawn(self, n: int) -> None:
        command = [sys.executable, "-m", "signoff", "serve", "--team", str(self._team), "--port", str(self._ports[n])]
        shared = {"SIGNOFF_DATABASE_URL": self.database_url, "SIGNOFF_REDIS_URL": self.redis_url}
        self._servers[n].spawn(command, env=os.environ | shared)

    def _await(self, n: int) -> None:
        with httpx.Client(base_url=self.urls[n], trust_env=False) as client:
            self._servers[n].wait_until(partial(_answers, client))

    def _drain(self) -> None:
        for server in self._servers:
            server.send(signal.SIGTERM)
        for server in self._servers:
            server.wait()


def _answers(client: httpx.Client) -> bool:
    with suppress(httpx.TransportError):
        return client.get("/ok").is_success
    return False
