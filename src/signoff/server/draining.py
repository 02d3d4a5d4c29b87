"""How a server stops: it takes no new work, gives live runs time to end, and then ends what is left."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from signoff.domain.errors import Unwritable
from signoff.domain.records import Result
from signoff.graphs.api import Runner
from signoff.graphs.boundary import Order
from signoff.runs.services import Services


class _Runner(Runner):
    """Knows its live runs. The console's go on when their page is closed, so no open request stands for them."""

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self.live: dict[int, Order] = {}

    def run(self, request: str, order: Order, *args: Any, **kwargs: Any) -> Result:
        self.live[id(order)] = order
        try:
            return super().run(request, order, *args, **kwargs)
        finally:
            self.live.pop(id(order), None)


class Drain:
    """The work that a server has in hand, apart from the jobs of the LangGraph server behind it."""

    def __init__(self, services: Services) -> None:
        self.begun = False
        self.runner = _Runner(services)
        self._requests: set[asyncio.Timeout] = set()

    @property
    def busy(self) -> bool:
        return bool(self._requests or self.runner.live)

    @contextmanager
    def awaiting(self, request: asyncio.Timeout) -> Iterator[None]:
        """A request whose timeout is made to expire when the time is up."""
        self._requests.add(request)
        try:
            yield
        finally:
            self._requests.remove(request)

    async def cut_short(self) -> None:
        for request in self._requests:
            request.reschedule(0)
        await asyncio.to_thread(self._cancel)

    def _cancel(self) -> None:
        for order in list(self.runner.live.values()):
            with suppress(Unwritable):  # its lease lapses
                self.runner.cancel(order)
