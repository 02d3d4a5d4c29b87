"""Signoff's guard and routes with Aegra's behind them: how such a server starts beside others, and how it drains."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import psycopg
import uvicorn
from aegra_api.core.auth_middleware import get_auth_instance
from aegra_api.main import app as aegra
from aegra_api.services.executor import executor
from aegra_api.settings import settings
from psycopg import sql
from starlette.applications import Starlette

from signoff.compat import aegra_jobs
from signoff.domain.errors import SignoffError
from signoff.ledger.postgres import SCHEMA
from signoff.server.cluster import routes
from signoff.server.entry import app
from signoff.server.launch import GRACE
from signoff.server.stopping import DrainingServer

STARTING = 0x5167_0FF0
"""The advisory lock of the server that is starting."""


def run(host: str, port: int) -> None:
    if get_auth_instance() is not routes.auth:  # Aegra would go on, with all threads open to everybody.
        raise SignoffError("Aegra did not load Signoff's access rules. Install the `cluster` extra again.")
    aegra_jobs.mend()
    app.router.default = routes.vouching(aegra)
    _Server(host, port).run()


class _Server(DrainingServer):
    def __init__(self, host: str, port: int) -> None:
        self._own_lifespan, app.router.lifespan_context = app.router.lifespan_context, self._lifespan
        self._draining: asyncio.Task[None] | None = None
        super().__init__(
            uvicorn.Config(app, host, port, log_config=None, access_log=False, timeout_graceful_shutdown=GRACE)
        )
        self.patience = settings.worker.WORKER_DRAIN_TIMEOUT

    @asynccontextmanager
    async def _lifespan(self, _: Starlette) -> AsyncIterator[None]:
        async with AsyncExitStack() as started:
            async with _alone():
                await started.enter_async_context(aegra.router.lifespan_context(aegra))
            await started.enter_async_context(self._own_lifespan(app))
            yield
            if self._draining:
                await self._draining

    def has_jobs(self) -> bool:
        """Left alone, Aegra takes new jobs until the last request has ended, and only then begins its own wait."""
        self._draining = self._draining or asyncio.create_task(executor.stop())
        return not self._draining.done()


@asynccontextmanager
async def _alone() -> AsyncIterator[None]:
    """Aegra makes its tables and its assistant with no lock."""
    async with await psycopg.AsyncConnection.connect(settings.db.database_url_sync, autocommit=True) as connection:

        async def holds(question: str, value: object) -> bool:
            return await (await connection.execute(question, (value,))).fetchone() == (True,)

        # Polled: an index that is built concurrently would wait for a blocked statement, which waits for it.
        while not await holds("SELECT pg_try_advisory_lock(%s)", STARTING):
            await asyncio.sleep(0.1)
        # A role with the name of the ledger's schema looks there first, and Aegra too has a table `runs`.
        if await holds("SELECT current_schema() = %s", SCHEMA):
            alter = sql.SQL("ALTER ROLE CURRENT_USER IN DATABASE {} SET search_path = public")
            await connection.execute(alter.format(sql.Identifier(connection.info.dbname)))
        yield
