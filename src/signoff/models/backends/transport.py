"""One HTTP POST that ends by its deadline, however slowly the other side answers."""

import threading
import time
from collections.abc import Generator, Mapping
from contextlib import closing
from functools import cache
from queue import Empty, SimpleQueue

import httpx

from signoff.domain import forks
from signoff.models.backends import threads
from signoff.models.backends.failures import Failure

MOST_BYTES = 64 * 2**20


class TooLong(Exception):
    pass


@cache
def _client() -> httpx.Client:
    # It follows no redirect, which would take the team's headers to another host.
    try:
        return httpx.Client(limits=httpx.Limits(max_connections=None, max_keepalive_connections=64))
    except (ImportError, OSError, ValueError, httpx.InvalidURL) as error:  # its words could hold a proxy's password
        raise Failure(
            f"No connection can be made ({type(error).__name__}). Check SSL_CERT_FILE and the proxy variables, "
            "such as HTTPS_PROXY. A SOCKS proxy needs `pip install httpx[socks]`.",
            billed=False,
        ) from None


forks.in_child(_client.cache_clear)


def post(
    url: httpx.URL, headers: Mapping[str, str], content: bytes, seconds: float
) -> tuple[httpx.Response, Generator[bytes, None, None]]:
    """The response's status and headers, and its body as it comes. Closing the body hangs up.

    httpx's time-outs are for each read, so a trickle never meets them. Here a thread reads and the caller keeps time.
    """
    client, deadline, left = _client(), time.monotonic() + seconds, threading.Event()
    arrivals: SimpleQueue[httpx.Response | bytes | Exception | None] = SimpleQueue()
    # httpx logs each address, and would log a password in it too.
    login, bare = (
        (url.username, url.password) if url.userinfo else None,
        url.copy_with(userinfo=b"") if url.userinfo else url,
    )

    sent, patience = {**client.headers, **headers}, httpx.Timeout(seconds).as_dict()

    def read() -> None:
        try:
            # Not the client's own request, which would carry the cookies that another team's call was given.
            request = httpx.Request("POST", bare, headers=sent, content=content, extensions={"timeout": patience})
            with closing(client.send(request, auth=login, stream=True)) as response:
                arrivals.put(response)
                size = 0
                for piece in response.iter_bytes():
                    if left.is_set() or time.monotonic() > deadline:
                        return
                    if (size := size + len(piece)) > MOST_BYTES:
                        raise TooLong
                    arrivals.put(piece)
            arrivals.put(None)
        except Exception as error:
            arrivals.put(error)

    def take() -> httpx.Response | bytes | None:
        try:
            arrival = threads.take(arrivals, deadline)
        except Empty:
            raise httpx.ReadTimeout("The deadline passed.") from None
        if isinstance(arrival, Exception):
            raise arrival
        return arrival

    def body() -> Generator[bytes, None, None]:
        try:
            while isinstance(piece := take(), bytes):
                yield piece
        finally:
            left.set()

    threads.start(read)
    head = take()
    assert isinstance(head, httpx.Response)
    return head, body()
