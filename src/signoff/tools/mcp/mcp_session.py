"""One kept session with each MCP server, however many workers use it and however often the team is loaded."""

import asyncio
import atexit
import logging
import os
from collections.abc import Coroutine
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast

import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client

from signoff.domain.contracts import Json
from signoff.domain.errors import ToolError
from signoff.tools import tail
from signoff.tools.python.tool import finished

T = TypeVar("T")
MAX_PAGES = 100
MAX_EVENT_BYTES = 64_000_000
"""Well over the limit for a result, so that one that is too large is known to have come."""

# Otherwise Python prints the SDK's tracebacks, for failures that are reported here in plain words.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class Invalid(ToolError):
    """The protocol's error for wrong arguments, which some servers also give for a wrong result."""


@dataclass(frozen=True)
class Address:
    folder: Path
    url: str = field(repr=False)
    command: tuple[str, ...] = field(repr=False)
    secrets: tuple[tuple[str, str], ...] = field(repr=False)
    """The headers for a URL, or the environment for a command."""

    def __str__(self) -> str:
        """Keys get written into URLs and arguments, so those are not shown."""
        return httpx2.URL(self.url).netloc.decode() if self.url else Path(self.command[0]).name

    def redacted(self, text: str) -> str:
        for secret in (self.url, *(part for _, value in self.secrets for part in (value, *value.split()))):
            text = text.replace(secret, "***") if len(secret) >= 8 else text
        return text


class Session:
    def __init__(self, address: Address) -> None:
        self.address = address
        self._lock, self._stop = asyncio.Lock(), asyncio.Event()
        self._client: Client | None = None
        self._keeper: asyncio.Task[None] | None = None
        self._calls = 0
        self._said = bytearray()

    def tools(self, seconds: float) -> list[types.Tool]:
        return _wait(self._ready(seconds))[1]

    def call(self, name: str, args: Json, *, read: bool, seconds: float, to_start: float) -> types.CallToolResult:
        """ToolError means that the tool did not run, unless it is `Invalid`. Only a read is ever sent twice."""
        if read and (client := self._client):
            with suppress(ConnectionError):
                return _wait(self._send(client, name, args, seconds))
        # Asking first tells a server that died earlier from one that dies during the effect, whose outcome is open.
        return _wait(self._send(_wait(self._ready(to_start))[0], name, args, seconds))

    async def _send(self, client: Client, name: str, args: Json, seconds: float) -> types.CallToolResult:
        self._calls += 1
        try:
            return await asyncio.wait_for(client.call_tool(name, args), seconds)
        except TimeoutError:
            raise TimeoutError(f"no answer in {seconds:g} s") from None
        except Exception as error:
            if isinstance(error, MCPError) and error.code == types.INVALID_PARAMS:
                raise Invalid(self._cause(error)) from None
            if isinstance(error, MCPError) and error.code == types.METHOD_NOT_FOUND:
                raise ToolError(self._cause(error)) from None
            raise ConnectionError(f"the MCP server `{self.address}` gave no result: {self._cause(error)}") from None
        finally:
            self._calls -= 1

    async def _ready(self, seconds: float) -> tuple[Client, list[types.Tool]]:
        """A client whose server has just answered, and its tools."""
        deadline = asyncio.get_running_loop().time() + seconds
        async with self._lock:
            try:
                async with asyncio.timeout_at(deadline):
                    if self._client:
                        try:
                            return self._client, await _listed(self._client)
                        except Exception as error:
                            if self._calls and isinstance(error, MCPError) and error.code != types.CONNECTION_CLOSED:
                                raise
                    await self.close()
                    self._client = await self._connect()
                    return self._client, await _listed(self._client)
            except Exception as error:
                if not self._calls:  # A server that is only busy must not be ended in the middle of an effect.
                    await self.close()
                slow = isinstance(error, TimeoutError)
                cause = f"no answer in {seconds:g} s (`start_timeout`)" if slow else self._cause(error)
                said = self.address.redacted(self._said.decode(errors="replace"))
                quoted = f" It said: {' '.join(said.split())[-400:]}" if said.strip() else ""
                raise ToolError(f"The MCP server `{self.address}` is not available: {cause}.{quoted}") from None

    async def _connect(self) -> Client:
        opened: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._stop, self._said = asyncio.Event(), bytearray()
        self._keeper = asyncio.create_task(self._keep(opened, self._stop))
        return await opened

    async def _keep(self, opened: asyncio.Future[Client], stop: asyncio.Event) -> None:
        """The SDK's contexts must be left by the task that entered them."""
        try:
            async with AsyncExitStack() as stack:
                client = Client(await self._transport(stack), cache=None, validate_tool_results=False)
                opened.set_result(await stack.enter_async_context(client))
                await stop.wait()
        except Exception as error:
            if not opened.done():
                opened.set_exception(error)

    async def _transport(self, stack: AsyncExitStack) -> Any:
        address, said = self.address, self._said
        if address.url:

            async def note(response: httpx2.Response) -> None:
                said[:] = f"HTTP {response.status_code} {response.reason_phrase}".encode() if response.is_error else b""

            http = httpx2.AsyncClient(headers=dict(address.secrets), timeout=None, event_hooks={"response": [note]})
            await stack.enter_async_context(http)
            return streamable_http_client(
                address.url, http_client=http, max_sse_event_size=MAX_EVENT_BYTES, keep_open_on_network_error=True
            )
        source, sink = os.pipe()
        stack.callback(tail.keep(os.fdopen(source, "rb", buffering=0), said, 8000).join, 0.2)
        program, *args = address.command
        server = StdioServerParameters(command=program, args=args, env=dict(address.secrets), cwd=address.folder)
        return stdio_client(server, stack.enter_context(os.fdopen(sink, "w")))

    def release(self) -> None:
        """Another team may share it, and opens it again when it needs it."""

        async def if_idle() -> None:
            async with self._lock:
                if not self._calls:
                    await self.close()

        _wait(if_idle())

    async def close(self) -> None:
        if keeper := self._keeper:
            if not self._client and not self._stop.is_set():  # It is still starting, and not yet waiting for `stop`.
                keeper.cancel()
            self._client = None
            self._stop.set()
            await asyncio.wait([keeper], timeout=10)
            keeper.cancel()

    def _cause(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        # HTTP libraries quote a header that they refuse, with escapes that hide it from `redacted`.
        text = error.strerror if isinstance(error, OSError) else str(error) if isinstance(error, MCPError) else ""
        return self.address.redacted(text or type(error).__name__).rstrip(".")


async def _listed(client: Client) -> list[types.Tool]:
    tools, cursor = [], None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise MCPError(types.INTERNAL_ERROR, f"its list of tools has over {MAX_PAGES} pages")


def _wait(work: Coroutine[Any, Any, T]) -> T:
    return cast(T, finished(work, shared=True))


_sessions: dict[Address, Session] = {}


def _shows_no_url(record: logging.LogRecord) -> bool:
    """httpx2 logs the URL of each request, and some servers take their key in it."""
    urls = {str(httpx2.URL(address.url)) for address in list(_sessions) if address.url}
    return not any(url in record.getMessage() for url in urls)


logging.getLogger("httpx2").addFilter(_shows_no_url)


def session(address: Address) -> Session:
    return _sessions.setdefault(address, Session(address))


@atexit.register
def close_all() -> None:
    """Ends every session, and every server that was started for one."""
    for one in list(_sessions.values()):
        _wait(one.close())
