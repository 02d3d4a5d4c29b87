"""What a load balancer asks: is the process alive, and can it serve? Anybody may ask, so no cause is told."""

import asyncio
import logging
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from signoff.domain.errors import SignoffError, Unwritable
from signoff.domain.extras import install_command
from signoff.ledger import Ledger, vitals
from signoff.server.draining import Drain

log = logging.getLogger(__name__)
PATIENCE = 2.0
"""Seconds in which the ledger and Redis have to answer."""
_HEADERS = {"Cache-Control": "no-store"}


class _Probe:
    """One question at a time, however many ask: the ledger waits a long while for a database that is away."""

    def __init__(self, name: str, ask: Callable[[], object]) -> None:
        self.name, self._ask = name, ask
        self._thread = ThreadPoolExecutor(1, f"signoff-ready-{name}")
        self._asked: Future[bool] | None = None

    async def answers(self) -> bool:
        if self._asked is None or self._asked.done():
            self._asked = self._thread.submit(self._try)
        answer = asyncio.wrap_future(self._asked)
        await asyncio.wait([answer], timeout=PATIENCE)
        return answer.done() and answer.result()

    def _try(self) -> bool:
        try:
            self._ask()
            return True
        except Unwritable as error:
            log.error("Not ready: %s", error)
        except Exception as error:
            log.error("Not ready: %s does not answer (%s).", self.name, type(error).__name__)  # its text may hold a URL
        return False


def _redis(url: str) -> Callable[[], object]:
    try:
        from redis import Redis

        return Redis.from_url(url, socket_timeout=PATIENCE, socket_connect_timeout=PATIENCE).ping
    except ImportError:
        raise SignoffError(f"SIGNOFF_REDIS_URL needs the `cluster` extra: run {install_command('cluster')}.") from None
    except ValueError:
        raise SignoffError("SIGNOFF_REDIS_URL must look like redis://host:port/0.") from None


def probes(ledger: Ledger) -> list[_Probe]:
    found = [_Probe("ledger", partial(vitals.ping, ledger.db))]
    if url := os.environ.get("SIGNOFF_REDIS_URL", "").strip():
        found.append(_Probe("redis", _redis(url)))
    return found


class Health:
    """Stands before the guard, which asks the ledger about keys and so would wait for a database that is away."""

    def __init__(self, app: ASGIApp, probes: list[_Probe], drain: Drain) -> None:
        self._app, self._probes, self._drain = app, probes, drain

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"] if scope.get("method") in ("GET", "HEAD") else ""
        if path == "/healthz":
            return await JSONResponse({"alive": True}, headers=_HEADERS)(scope, receive, send)
        if path != "/readyz":
            return await self._app(scope, receive, send)
        if self._drain.begun:
            return await JSONResponse({"ready": False, "stopping": True}, 503, _HEADERS)(scope, receive, send)
        answers = await asyncio.gather(*(probe.answers() for probe in self._probes))
        body = {"ready": all(answers)} | {probe.name: ok for probe, ok in zip(self._probes, answers, strict=True)}
        return await JSONResponse(body, 200 if all(answers) else 503, _HEADERS)(scope, receive, send)
