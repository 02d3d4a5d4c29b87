"""Starts one server of a cluster on Aegra, which reads its settings as it is imported."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import parse_qsl

from signoff.domain.contracts import digest
from signoff.domain.errors import SignoffError
from signoff.domain.extras import install_command
from signoff.domain.home import database_url
from signoff.domain.settings import DRAIN, MAX_RUNS, limit
from signoff.server import launch

TUNING = {
    "ENV_MODE": "PRODUCTION",
    "LOG_LEVEL": "ERROR",
    "WORKER_COUNT": "1",
    # With Aegra's own values, a dead server's job waits up to 45 s, and one that Redis forgot over two minutes.
    "LEASE_DURATION_SECONDS": "15",
    "HEARTBEAT_INTERVAL_SECONDS": "3",
    "REAPER_INTERVAL_SECONDS": "3",
    "STUCK_PENDING_THRESHOLD_SECONDS": "5",
    "POSTGRES_POLL_INTERVAL_SECONDS": "1",
}
"""Aegra's settings, where the environment does not give them."""
URL_OPTIONS = ("sslmode", "host", "port", "user", "password")
"""Aegra connects through asyncpg too. That fails on libpq's other options, or is not given them, as `sslrootcert`."""


def redis_url() -> str:
    return os.environ.get("SIGNOFF_REDIS_URL", "").strip()


def require_aegra() -> None:
    install = f"run {install_command('cluster')}"
    if sys.version_info < (3, 12):
        raise SignoffError(f"A cluster runs on Aegra, which needs Python 3.12 or later. With such a Python, {install}.")
    if not find_spec("aegra_api"):
        raise SignoffError(f"A cluster needs the `cluster` extra: {install}.")


def serve(team: Path | None, host: str, port: int) -> None:
    """Takes this process over until SIGTERM or Ctrl-C, after which it must exit."""
    if not database_url():
        raise SignoffError(
            "SIGNOFF_REDIS_URL is set and SIGNOFF_DATABASE_URL is not. Set both for a cluster, or neither."
        )
    require_aegra()
    _require_plain_url()
    _require_redis()
    path, port = launch.prepare(team, host, port)
    _configure()
    from signoff.server.cluster import server

    with _database_for(path):
        launch.announce(path, host, port)
        with launch.until_stopped():
            server.run(host, port)


def _require_plain_url() -> None:
    for name, _ in parse_qsl(database_url().partition("?")[2]):
        if name not in URL_OPTIONS:
            raise SignoffError(
                f"Aegra cannot use `{name}` in SIGNOFF_DATABASE_URL. Leave it out, and set PostgreSQL's variable for "
                "it, such as PGSSLROOTCERT for `sslrootcert`."
            )


@contextmanager
def _database_for(team: Path) -> Iterator[None]:
    """Marks it as this team's: Aegra gives a job to any server on its database, which answers with its own team."""
    import psycopg
    from aegra_api.settings import settings

    from signoff.ledger.postgres import SCHEMA

    may_create = "SELECT has_schema_privilege(COALESCE(NULLIF(current_schema(), %s), 'public'), 'CREATE')"
    mine = f"signoff team {digest(str(team))[:16]}"
    others = (
        "SELECT 1 FROM pg_stat_activity WHERE datname = current_database()"
        " AND starts_with(application_name, 'signoff team ') AND application_name <> %s"
    )
    with psycopg.connect(settings.db.database_url_sync, application_name=mine, autocommit=True) as mark:
        if mark.execute(may_create, (SCHEMA,)).fetchone() != (True,):
            raise SignoffError(
                f"The role {mark.info.user} may not make Aegra's tables. Make it the database's owner, or run "
                f"`GRANT CREATE ON SCHEMA public TO {mark.info.user}` there."
            )
        if mark.execute(others, (mine,)).fetchone():
            raise SignoffError(
                f"A server on this database has another team file than {team}, and the two would take each other's "
                "requests. Serve it from the same path, or give this team a database and a Redis of its own."
            )
        yield


def _require_redis() -> None:
    """Aegra would log the URL, with its password."""
    import redis

    try:
        with redis.Redis.from_url(redis_url(), socket_connect_timeout=5, socket_timeout=5) as client:
            client.ping()
    except ValueError:
        raise SignoffError("SIGNOFF_REDIS_URL must look like redis://:password@host:port/0.") from None
    except redis.RedisError as error:
        raise SignoffError(f"Cannot reach Redis: {str(error).rstrip('.')}. Check SIGNOFF_REDIS_URL.") from None


def _configure() -> None:
    """The environment is put back, because a team's tools may have a DATABASE_URL of their own."""
    before = dict(os.environ)
    os.environ.update(
        TUNING | {"WORKER_DRAIN_TIMEOUT": str(limit(DRAIN)), "N_JOBS_PER_WORKER": str(limit(MAX_RUNS))} | before,
        AEGRA_CONFIG=str(Path(__file__).with_name("aegra.json")),
        DATABASE_URL=database_url(),
        REDIS_URL=redis_url(),
        REDIS_BROKER_ENABLED="true",
        RUN_MIGRATIONS_ON_STARTUP="true",
        CRON_ENABLED="false",
        OTEL_TARGETS="",  # A second tracer would count every call twice.
    )
    try:
        import_module("aegra_api.utils.setup_logging").setup_logging()
    except ValueError as error:
        # Pydantic's own text quotes the input, which holds the URLs.
        found = [f"{' '.join(map(str, one['loc']))} {one['msg']}" for one in getattr(error, "errors", list)()]
        raise SignoffError(f"Aegra refuses a setting in the environment: {'; '.join(found).strip()}.") from None
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)
