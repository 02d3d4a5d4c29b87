"""A real cluster for tests, which are skipped where it cannot run."""

import os
import shutil
import signal
from contextlib import contextmanager
from importlib.util import find_spec

import pytest

from signoff.server.cluster import local
from signoff.server.cluster.programs import postgres_programs


class Cluster(local.Cluster):
    def kill(self, n, how=signal.SIGKILL):
        """Returns server `n`'s exit code when it has gone."""
        self._servers[n].send(how)
        return self._servers[n].wait()

    def restart_postgres(self):
        """As after a crash: connections are cut, and it recovers from its log."""
        self._postgres.stop(crash=True)
        self._postgres.start()

    def restart_redis(self):
        """As after a crash: it comes back empty."""
        self._redis.stop(crash=True)
        self._redis.start()


def require():
    if not find_spec("aegra_api"):
        pytest.skip("Aegra is not installed: `make test-cluster` runs this on Python 3.12")
    if not (postgres_programs() and shutil.which("redis-server")):
        pytest.skip("PostgreSQL or Redis is not installed")


@contextmanager
def clustered(team, home, servers, **env):
    require()
    with pytest.MonkeyPatch.context() as patch:
        # A fixture that outlives one test starts before conftest has taken the developer's keys away.
        for name in list(os.environ):
            if name.startswith(("OPENAI_", "LANGFUSE_", "LANGSMITH_", "LANGCHAIN_")):
                patch.delenv(name)
        for name, value in {"SIGNOFF_HOME": str(home), **env}.items():
            patch.setenv(name, value)
        try:
            with Cluster(team, home / "cluster", servers) as cluster:
                yield cluster
        finally:
            for log in sorted(home.glob("cluster/server-*.log")):
                print(log.read_text())  # pytest shows it when a test fails
