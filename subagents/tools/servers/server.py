"""A server as one process knows it: started on first use, and tried again after a failure."""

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
    from subagents.tools.servers.listing import Offer

log = logging.getLogger(__name__)

PAUSE_SECONDS = 15.0
# How long a message waits for a server that failed the last time.
_RETRY_WAIT_SECONDS = 2.0


class Unavailable(GoferError):
    """A server cannot be used now. `last_words` are for the operator only."""

    def __init__(self, server: str, cause: str, last_words: str = "") -> None:
        super().__init__(f"The MCP server {server} {cause}.")
        self.last_words = last_words


class ToolServer:
    def __init__(self, engine: Engine, name: str) -> None:
        self.name = name
        self.settings = engine.settings.mcp[name]
        self._redact = engine.redact
        self._connection: Connection | None = None
        self._listed: list[Tool] | None = None
        self._offers: list[Offer] | None = None
        self._failure: Unavailable | None = None
        self._looking: asyncio.Task[None] | None = None
        self._wait_until = self._retry_at = 0.0

    async def offers(self, *, patiently: bool = False) -> list[Offer]:
        """Its tools as last listed; the next listing runs meanwhile. Raises Unavailable."""
        if not self._looking:
            modules = (f"{__package__}.{name}" for name in ("connection", "listing"))
            await asyncio.to_thread(import_heavy, *modules)
        looking = self._look_if_due()
        if self._offers is None:
            seconds = max(self._wait_until - time.monotonic(), 0)
            await asyncio.wait([looking], timeout=None if patiently else seconds)
        if self._offers is None:
            raise self._unavailable()
        return self._offers

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> CallToolResult:
        """Raises Unavailable. A call is never sent twice: it may have done its work."""
        seconds = self.settings.timeout
        # The listing finds, and replaces, a connection that was lost while nobody used it.
        await asyncio.wait([looking := self._look_if_due()], timeout=seconds)
        if not (looking.done() and (connection := self._connection)):
            raise self._unavailable()
        try:
            async with asyncio.timeout(seconds):
                return await connection.call(tool, arguments)
        except Exception as error:  # A server that is not what it claims can raise anything.
            cause = f"{connection.cause_of(error)}, so it is not known whether the call was done"
            raise Unavailable(self.name, cause) from None

    async def aclose(self) -> None:
        await cancel_all(filter(None, [self._looking]))
        await self._disconnect()

    def _unavailable(self) -> Unavailable:
        failure = self._failure or Unavailable(self.name, "has not answered yet")
        return failure.with_traceback(None)

    def _look_if_due(self) -> asyncio.Task[None]:
        now = time.monotonic()
        if not self._looking or (self._looking.done() and now >= self._retry_at):
            wait = self.settings.start_timeout
            self._wait_until = now + (min(wait, _RETRY_WAIT_SECONDS) if self._failure else wait)
            self._looking = asyncio.create_task(self._look())
        return self._looking

    async def _look(self) -> None:
        was_connected = bool(self._connection)
        failure = await self._list()
        if failure and was_connected:
            failure = await self._list()
        if failure:
            log.info("%s %s", failure, failure.last_words)
            self._listed = self._offers = None
            self._retry_at = time.monotonic() + PAUSE_SECONDS
        self._failure = failure

    async def _list(self) -> Unavailable | None:
        from subagents.tools.servers.connection import Connection
        from subagents.tools.servers.listing import offers_in

        self._connection = connection = self._connection or Connection(self.settings)
        try:
            async with asyncio.timeout(max(self.settings.timeout, self.settings.start_timeout)):
                listed = await connection.list_tools()
            if listed != self._listed:
                self._offers = await asyncio.to_thread(offers_in, self.name, listed, self._redact)
                self._listed = listed
        except Exception as error:
            await self._disconnect()
            lines = self._redact(strip_colours(connection.last_words)).strip().splitlines()
            said = " ".join(shorten(one_line(line.strip()), 200) for line in lines[-3:])
            return Unavailable(self.name, connection.cause_of(error), said)
        return None

    async def _disconnect(self) -> None:
        connection = self._connection
        self._connection = None
        if connection:
            await finish_even_if_cancelled(connection.close())


class ToolServers(list[ToolServer]):
    async def aclose(self) -> None:
        await asyncio.gather(*(server.aclose() for server in self))


@per_engine
def tool_servers(engine: Engine) -> ToolServers:
    return ToolServers(ToolServer(engine, name) for name in engine.settings.mcp)
