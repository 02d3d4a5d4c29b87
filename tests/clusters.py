"""A real cluster for tests, which are skipped where it cannot run."""

import os
import shutil
from contextlib import contextmanager
from importlib.util import find_spec

import pytest

from signoff.server.cluster.local import Cluster
from signoff.server.cluster.programs import postgres_programs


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
