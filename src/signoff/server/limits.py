"""How large a request may be, and how many a user may send.

`say` is given for a visitor who cannot change a limit. Any other is told which option does.
"""

import math
import time
from collections import OrderedDict

from starlette.requests import Request

from signoff.prompts.phrases import Phrases
from signoff.server.refusals import Refused


async def read_body(request: Request, most: int, say: Phrases | None = None) -> bytes:
    """Counts what arrives, because a chunked request declares no length."""
    reason = f"The request is larger than {most:,} bytes. Send less, or raise --max-body."
    too_large = Refused(413, say("long_message") if say else reason)
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > most:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > most:
            raise too_large
    return bytes(body)


class Rate:
    """A bucket for each user, which holds a minute's requests and refills evenly."""

    def __init__(self, a_minute: int) -> None:
        self._most = a_minute
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def take(self, user: str, say: Phrases | None = None) -> None:
        now = time.monotonic()
        # A bucket left alone for a minute is full, and so as good as none.
        while self._buckets and next(iter(self._buckets.values()))[1] < now - 60:
            self._buckets.popitem(last=False)
        left, then = self._buckets.pop(user, (self._most, now))
        left = min(self._most, left + (now - then) * self._most / 60)
        self._buckets[user] = (left - 1 if left >= 1 else left, now)
        if left < 1:
            wait = math.ceil((1 - left) * 60 / self._most)
            reason = f"More than {self._most:,} requests a minute. Try again in {wait} s, or raise --rate."
            raise Refused(429, say("busy") if say else reason, headers={"Retry-After": str(wait)})
