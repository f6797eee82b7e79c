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
from mcp.client import MCPMessage, SendNext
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

# The `mcp` package leaves a server's children running if the server itself exits. This shell
# script then kills them, since they are in the process group that `mcp` makes for the shell.
_RUN_THEN_KILL_CHILDREN = ("-c", '(exec "$@"); kill -s KILL 0', "gofer")
_KEPT_STDERR_BYTES = 16_000
_MOST_PAGES = 100
_PIPE_READ_BYTES = 2**16
# With one of these, as with a server error, no call gets through, whatever its arguments.
_BLOCKING_STATUSES = (401, 403, 404, 405, 429)


async def _add_content(message: MCPMessage[Any], send: SendNext) -> Any:
    """Give a result that has only structured content the `content` that `mcp` insists on."""
    result = await send(message)
    if message.method == "tools/call" and result and "structuredContent" in result:
        return {"content": [], **result}
    return result


class Connection:
    """An open connection to one MCP server, over HTTP or to a process that it starts.

    A separate task holds the connection open, because a connection outlives runs and must be
    closed by the task that opened it.
    """

    def __init__(self, settings: McpSettings) -> None:
        self._settings = settings
        self._scope = anyio.CancelScope()
        self._stderr = b""
        self._last_http_status = 0
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._holder = asyncio.create_task(self._hold_open())

    async def list_tools(self) -> list[types.Tool]:
        """Return the server's tools, from all the pages of its list."""
        client = await self._wait_for_client()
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
        """Call a tool. An error that the server answers with is returned as a failed result."""
        try:
            client = await self._wait_for_client()
            return await client.call_tool(tool, dict(arguments))
        except (ConnectionClosedError, SessionNotFoundError):
            raise
        except MCPError as error:
            message = self._http_failure() or error.message
            return types.CallToolResult(content=[types.TextContent(text=message)], is_error=True)

    async def close(self) -> None:
        # Unlike cancelling the task, cancelling its scope does not cut the server's shutdown short.
        self._scope.cancel()
        await asyncio.wait([self._holder])

    def cause_of(self, error: BaseException) -> str:
        """Return what went wrong, as words that follow "The MCP server NAME".

        The words are fit for a channel: none of them is the server's own, and none is its address.
        """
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
        return self._http_failure() or "did not answer as an MCP server does"

    @property
    def last_words(self) -> str:
        """Return the end of the server's standard error.

        Only whole lines are returned, since half a secret would not be recognised.
        """
        text = self._stderr.decode(errors="replace")
        is_cut = len(self._stderr) == _KEPT_STDERR_BYTES
        return text.partition("\n")[2] if is_cut else text

    def _http_failure(self) -> str:
        """Return words for the last HTTP status if it means that no call gets through, or ""."""
        status = self._last_http_status
        is_server_error = status >= 500
        if is_server_error or status in _BLOCKING_STATUSES:
            return f"answered with HTTP {status}"
        return ""

    async def _wait_for_client(self) -> Client:
        """Return the client once it is connected, or raise the error that ended the connection."""
        client_or_end: list[asyncio.Future[Any]] = [self._client, self._holder]
        await asyncio.wait(client_or_end, return_when=asyncio.FIRST_COMPLETED)
        if self._holder.done():
            raise self._holder.result() or ConnectionResetError()
        return self._client.result()

    async def _hold_open(self) -> Exception | None:
        """Connect, and stay connected. Return None after `close`, or else the error that came."""
        transport = self._over_http() if self._settings.url else self._over_pipes()
        try:
            with self._scope:
                async with Client(
                    transport, cache=None, validate_tool_results=False, middleware=[_add_content]
                ) as client:
                    self._client.set_result(client)
                    await anyio.sleep_forever()
        except Exception as error:
            return error
        return None

    @asynccontextmanager
    async def _over_pipes(self) -> AsyncIterator[Any]:
        """Start the server's command, and yield the streams to and from it."""
        # To `env`, the `mcp` package adds only such variables as HOME and PATH. The server starts
        # in `/`: in the workspace a repository could plant modules for the server to load, and in
        # Gofer's home the server would find `.env`.
        words = [*_RUN_THEN_KILL_CHILDREN, *map(os.path.expanduser, self._settings.command)]
        server = StdioServerParameters(
            command="/bin/sh", args=words, env=self._settings.env, cwd="/"
        )
        with self._capture_stderr() as stderr:
            async with stdio_client(server, stderr) as streams:
                yield streams

    @contextmanager
    def _capture_stderr(self) -> Iterator[TextIO]:
        """Yield a pipe for the server's standard error, whose end is kept for `last_words`."""
        loop = asyncio.get_running_loop()
        read_end, write_end = os.pipe()

        def read_available() -> None:
            with suppress(BlockingIOError):
                chunk = os.read(read_end, _PIPE_READ_BYTES)
                self._stderr = (self._stderr + chunk)[-_KEPT_STDERR_BYTES:]

        os.set_blocking(read_end, False)
        with open(read_end, "rb"), open(write_end, "w") as stderr:
            loop.add_reader(read_end, read_available)
            try:
                yield stderr
            finally:
                loop.remove_reader(read_end)
                read_available()

    @asynccontextmanager
    async def _over_http(self) -> AsyncIterator[Any]:
        """Yield the streams to and from the server's address, through a proxy if one is set."""

        async def note_status(response: httpx2.Response) -> None:
            # The status is noted here because the `mcp` package's errors do not include it.
            if response.request.method == "POST":
                self._last_http_status = response.status_code

        url = self._settings.url or ""
        proxy = proxy_for(url)
        async with (
            httpx2.AsyncClient(
                transport=httpx2.AsyncHTTPTransport(proxy=proxy.url if proxy else None),
                headers=self._settings.headers,
                timeout=None,
                event_hooks={"response": [note_status]},
            ) as http,
            streamable_http_client(
                url, http_client=http, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams
