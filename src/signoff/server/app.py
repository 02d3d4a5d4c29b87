"""Signoff's own routes, and the guard that stands before them and before the graph's."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.middleware import Middleware

from signoff.domain.errors import Unwritable
from signoff.runs import lifecycle
from signoff.runs.services import Services
from signoff.server import console, health, logs
from signoff.server.admission import Admission
from signoff.server.draining import Drain
from signoff.server.guard import Guard
from signoff.server.metrics import Metrics
from signoff.server.openai import completions

log = logging.getLogger(__name__)
SWEEP = 3.0
"""Seconds between looks for approvals that have expired and runs that were killed."""


def build(services: Services) -> Starlette:
    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        sweeping = asyncio.create_task(_sweep(services))
        try:
            yield
        finally:
            sweeping.cancel()

    logs.watch(services.ledger)
    drain = Drain(services)
    app = Starlette(
        routes=[*completions.ROUTES, *console.ROUTES],
        middleware=[
            Middleware(health.Health, health.probes(services.ledger), drain),
            Middleware(Guard, services=services),
            Middleware(Admission, services, drain),
            Middleware(Metrics(services).before),
        ],
        lifespan=lifespan,
    )
    app.state.drain, app.state.runner = drain, drain.runner
    return app


async def _sweep(services: Services) -> None:
    while True:
        try:
            await asyncio.to_thread(lifecycle.sweep, services)
        except Unwritable as error:
            log.error("%s", error)
        except Exception:
            log.exception("Could not look for expired approvals and killed runs.")
        await asyncio.sleep(SWEEP)
