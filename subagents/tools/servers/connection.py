"""One connection to a server, through the `mcp` package, which is slow to import."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, TextIO

import anyio
import httpx2
import mcp_types as types
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic import ValidationError

from subagents.base.errors import GoferError
from subagents.base.proxies import proxy_for
from subagents.settings.servers import McpSettings

# With no handler, Python would print a traceback for each stray line of a server's output.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())

# The package leaves a server's children running if the server itself exits. They are in the
# process group that it makes for this shell.
_WITH_ITS_CHILDREN = ("-c", '(exec "$@"); kill -s KILL 0', "gofer")
_KEPT_STDERR_BYTES = 16_000
_MOST_PAGES = 100


class Connection:
    """A task of its own holds it open: it outlives runs, and must end in the task that began it."""

    def __init__(self, settings: McpSettings) -> None:
        self._settings = settings
        self._scope = anyio.CancelScope()
        self._stderr = b""
        self._status = 0
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._holding = asyncio.create_task(self._hold())

    async def list_tools(self) -> list[types.Tool]:
        client = await self._opened()
        tools = []
        cursor = None
        for _ in range(_MOST_PAGES):
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            cursor = page.next_cursor
            if not cursor:
                break
        return tools

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> types.CallToolResult:
        """An error that the server answers with is a result too."""
        try:
            return await (await self._opened()).call_tool(tool, dict(arguments))
        except (ConnectionClosedError, SessionNotFoundError):
            raise
        except MCPError as error:
            said = self._refusal() or error.message
            return types.CallToolResult(content=[types.TextContent(text=said)], is_error=True)

    async def close(self) -> None:
        # Unlike a task's cancellation, this does not cut short the ending of the process.
        self._scope.cancel()
        await asyncio.wait([self._holding])

    def cause_of(self, error: BaseException) -> str:
        """In words that are fit for a channel: none is the server's, and none is its address."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, GoferError):
            return f"cannot be reached ({error})"
        if isinstance(error, TimeoutError):
            return "did not answer in time"
        if isinstance(error, ConnectionClosedError | OSError):
            return "cannot be reached" if self._settings.url else "has stopped"
        if isinstance(error, ValidationError):
            return "gave an answer that is not valid MCP"
        return self._refusal() or "did not answer as an MCP server does"

    @property
    def last_words(self) -> str:
        """The end of its standard error, in whole lines, since half a secret is not recognised."""
        text = self._stderr.decode(errors="replace")
        return text.partition("\n")[2] if len(self._stderr) == _KEPT_STDERR_BYTES else text

    def _refusal(self) -> str:
        is_about_the_way = self._status >= 500 or self._status in (401, 403, 404, 405, 429)
        return f"answered with HTTP {self._status}" if is_about_the_way else ""

    async def _opened(self) -> Client:
        either: list[asyncio.Future[Any]] = [self._client, self._holding]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if self._holding.done():
            raise self._holding.result() or ConnectionResetError()
        return self._client.result()

    async def _hold(self) -> Exception | None:
        transport = self._over_http() if self._settings.url else self._over_pipes()
        try:
            with self._scope:
                async with Client(transport, cache=None, validate_tool_results=False) as client:
                    self._client.set_result(client)
                    await anyio.sleep_forever()
        except Exception as error:
            return error
        return None

    @asynccontextmanager
    async def _over_pipes(self) -> AsyncIterator[Any]:
        # The package adds only such variables as HOME and PATH. In the workspace a repository
        # could plant modules for the server to load, and in Gofer's home it would find `.env`.
        words = [*_WITH_ITS_CHILDREN, *map(os.path.expanduser, self._settings.command)]
        server = StdioServerParameters(
            command="/bin/sh", args=words, env=self._settings.env, cwd="/"
        )
        with self._overheard() as stderr:
            async with stdio_client(server, stderr) as streams:
                yield streams

    @contextmanager
    def _overheard(self) -> Iterator[TextIO]:
        loop = asyncio.get_running_loop()
        (reading, writing) = os.pipe()

        def keep() -> None:
            with suppress(BlockingIOError):
                self._stderr = (self._stderr + os.read(reading, 2**16))[-_KEPT_STDERR_BYTES:]

        os.set_blocking(reading, False)
        with open(reading, "rb"), open(writing, "w") as stderr:
            loop.add_reader(reading, keep)
            try:
                yield stderr
            finally:
                loop.remove_reader(reading)
                keep()

    @asynccontextmanager
    async def _over_http(self) -> AsyncIterator[Any]:
        async def note(response: httpx2.Response) -> None:
            # The package does not pass the status on.
            if response.request.method == "POST":
                self._status = response.status_code

        url = self._settings.url or ""
        proxy = proxy_for(url)
        async with (
            httpx2.AsyncClient(
                transport=httpx2.AsyncHTTPTransport(proxy=proxy.url if proxy else None),
                headers=self._settings.headers,
                timeout=None,
                event_hooks={"response": [note]},
            ) as http,
            streamable_http_client(url, http_client=http, keep_open_on_network_error=True) as both,
        ):
            yield both
