"""The state of each MCP server in this process."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from subagents.base.concurrency import cancel_all, finish_even_if_cancelled
from subagents.base.errors import GoferError
from subagents.base.imports import import_heavy
from subagents.base.text import one_line, shorten, strip_colours
from subagents.engine import Engine, per_engine

if TYPE_CHECKING:
    from mcp_types import CallToolResult, Tool

    from subagents.tools.servers.connection import Connection
    from subagents.tools.servers.listing import ListedTool

log = logging.getLogger(__name__)

# A server that failed is not tried again for this long.
PAUSE_SECONDS = 15.0
# How long a message waits for a server that failed the last time.
_RETRY_WAIT_SECONDS = 2.0
# The operator is shown this many lines from the end of a failed server's standard error.
_STDERR_LINES_SHOWN = 3


class Unavailable(GoferError):
    """A server cannot be used now. `last_words` are for the operator only."""

    def __init__(self, server: str, cause: str, last_words: str = "") -> None:
        super().__init__(f"The MCP server {server} {cause}.")
        self.last_words = last_words


class ToolServer:
    """One MCP server, which is started on first use and tried again after a failure."""

    def __init__(self, engine: Engine, name: str) -> None:
        self.name = name
        self.settings = engine.settings.mcp[name]
        self._redact = engine.redact
        self._connection: Connection | None = None
        self._raw_tools: list[Tool] | None = None
        self._offers: list[ListedTool] | None = None
        self._failure: Unavailable | None = None
        self._listing_task: asyncio.Task[None] | None = None
        # A message waits for the current listing until this time.
        self._wait_until = 0.0
        self._retry_at = 0.0

    async def offers(self, *, patiently: bool = False) -> list[ListedTool]:
        """Return the server's tools as they were last listed, and start listing them again.

        With no earlier list, this waits a limited time, or to the end if `patiently`. Raises
        Unavailable if there is still none.
        """
        if not self._listing_task:
            # On first use, the `mcp` package is imported in a thread, since that is slow.
            modules = (f"{__package__}.{name}" for name in ("connection", "listing"))
            await asyncio.to_thread(import_heavy, *modules)
        listing = self._start_listing_if_due()
        if self._offers is None:
            seconds = max(self._wait_until - time.monotonic(), 0)
            await asyncio.wait([listing], timeout=None if patiently else seconds)
        if self._offers is None:
            raise self._unavailable()
        return self._offers

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> CallToolResult:
        """Call one of the server's tools, or raise Unavailable.

        A call is never sent twice, since it may have done its work.
        """
        seconds = self.settings.timeout
        # The listing finds, and replaces, a connection that was lost while nobody used it.
        listing = self._start_listing_if_due()
        await asyncio.wait([listing], timeout=seconds)
        connection = self._connection
        if not listing.done() or connection is None:
            raise self._unavailable()
        try:
            async with asyncio.timeout(seconds):
                return await connection.call(tool, arguments)
        except Exception as error:  # A server that is not what it claims can raise anything.
            cause = f"{connection.cause_of(error)}, so it is not known whether the call was done"
            raise Unavailable(self.name, cause) from None

    async def aclose(self) -> None:
        await cancel_all(filter(None, [self._listing_task]))
        await self._disconnect()

    def _unavailable(self) -> Unavailable:
        """Return the last failure, ready to be raised again, or one for a slow start."""
        failure = self._failure or Unavailable(self.name, "has not answered yet")
        return failure.with_traceback(None)

    def _start_listing_if_due(self) -> asyncio.Task[None]:
        """Return the task that lists the tools.

        A new task is started, unless one is running or the pause after a failure has not ended.
        """
        now = time.monotonic()
        if not self._listing_task or (self._listing_task.done() and now >= self._retry_at):
            wait = self.settings.start_timeout
            if self._failure:
                wait = min(wait, _RETRY_WAIT_SECONDS)
            self._wait_until = now + wait
            self._listing_task = asyncio.create_task(self._refresh_listing())
        return self._listing_task

    async def _refresh_listing(self) -> None:
        """List the tools. After a failure, forget them and pause before the next try."""
        was_connected = bool(self._connection)
        failure = await self._list_once()
        if failure and was_connected:  # An idle connection may have been lost, so connect anew.
            failure = await self._list_once()
        if failure:
            log.info("%s %s", failure, failure.last_words)
            self._raw_tools = None
            self._offers = None
            self._retry_at = time.monotonic() + PAUSE_SECONDS
        self._failure = failure

    async def _list_once(self) -> Unavailable | None:
        """Connect if need be, list the tools, and return None.

        On a failure, disconnect and return the failure.
        """
        from subagents.tools.servers.connection import Connection
        from subagents.tools.servers.listing import prepare_listing

        if self._connection is None:
            self._connection = Connection(self.settings)
        connection = self._connection
        try:
            async with asyncio.timeout(max(self.settings.timeout, self.settings.start_timeout)):
                listed = await connection.list_tools()
            if listed != self._raw_tools:
                self._offers = await asyncio.to_thread(
                    prepare_listing, self.name, listed, self._redact
                )
                self._raw_tools = listed
        except Exception as error:
            await self._disconnect()
            lines = self._redact(strip_colours(connection.last_words)).strip().splitlines()
            last_lines = lines[-_STDERR_LINES_SHOWN:]
            last_words = " ".join(shorten(one_line(line.strip()), 200) for line in last_lines)
            return Unavailable(self.name, connection.cause_of(error), last_words)
        return None

    async def _disconnect(self) -> None:
        connection = self._connection
        self._connection = None
        if connection:
            await finish_even_if_cancelled(connection.close())


class ToolServers(list[ToolServer]):
    """All the MCP servers of one engine, which closes them when it ends."""

    async def aclose(self) -> None:
        await asyncio.gather(*(server.aclose() for server in self))


@per_engine
def tool_servers(engine: Engine) -> ToolServers:
    """Return the servers that the settings name. None of them is started yet."""
    return ToolServers(ToolServer(engine, name) for name in engine.settings.mcp)
