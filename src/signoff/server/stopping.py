"""The uvicorn server of both `signoff serve` and a cluster. It goes on listening while it drains."""

import asyncio
import socket
from abc import ABC, abstractmethod

import uvicorn
from sse_starlette.sse import AppStatus

from signoff.compat import in_memory
from signoff.domain import settings
from signoff.graphs import boundary
from signoff.server.draining import Drain


class DrainingServer(uvicorn.Server, ABC):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.patience: float = settings.limit(settings.DRAIN)
        # That drain cuts every stream at the signal.
        AppStatus.disable_automatic_graceful_drain()  # type: ignore[no-untyped-call]

    @abstractmethod
    def has_jobs(self) -> bool:
        """Whether the LangGraph server has work left. It is first asked when the drain begins."""

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self.drain()
        AppStatus.should_exit = True  # Streams that wait for no run would stay open for ever.
        await super().shutdown(sockets)

    async def drain(self) -> None:
        from signoff.server.entry import app  # It loads the team.

        work: Drain = app.state.drain
        work.begun = True
        # On a timer of its own, so that it is set before any that the LangGraph server starts cancels a job.
        asyncio.get_running_loop().call_later(self.patience, boundary.out_of_time.set)
        while (self.has_jobs() or work.busy) and not (boundary.out_of_time.is_set() or self.force_exit):
            await asyncio.sleep(0.05)
        boundary.out_of_time.set()
        await work.cut_short()


class InMemoryServer(DrainingServer):
    def has_jobs(self) -> bool:
        return in_memory.has_jobs()

    async def drain(self) -> None:
        await super().drain()
        self.force_exit = False  # A second Ctrl-C ends the wait. It must not skip the saving of the threads.
