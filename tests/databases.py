"""A real PostgreSQL server for tests, in a folder of its own and on a free loopback port."""

import secrets
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from signoff.server.cluster import programs


class Postgres(programs.Postgres):
    def stop(self):
        super().stop(crash=True)

    def new_database(self):
        """Returns its URL."""
        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{self.url.rpartition('/')[0]}/{name}"


@contextmanager
def postgres():
    if not programs.postgres_programs():
        pytest.skip("PostgreSQL is not installed")
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(folder), durable=False)
        try:
            server.start()
            yield server
        finally:
            server.stop()
