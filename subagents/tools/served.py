"""Gofer's tools as an MCP server offers them, to someone's own client or to an outside agent."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping
from importlib.metadata import version
from typing import Any

import mcp_types as types
from mcp import MCPError
from mcp.server import Server, ServerRequestContext
from mcp.server.session import ServerSession

from subagents.base.errors import describe_failure
from subagents.base.text import shorten
from subagents.permissions import Permissions
from subagents.secrets.redaction import Redactor
from subagents.tools.tool import Tool

log = logging.getLogger(__name__)

# This runs a tool with a call's arguments, as whoever the server acts for. The session is that of
# the call, and takes reports of its progress.
RunTool = Callable[[Tool[Any], Mapping[str, Any], ServerSession], Awaitable[types.CallToolResult]]


class ServedTools:
    """An MCP server's handlers, which list the `tools` that `permissions` offer, and `run` them."""

    def __init__(
        self, tools: Iterable[Tool[Any]], permissions: Permissions, run: RunTool, redact: Redactor
    ) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self._permissions = permissions
        self._run = run
        self._redact = redact
        self._running: set[asyncio.Task[types.CallToolResult]] = set()

    def server(self, instructions: str) -> Server[Any]:
        return Server(
            "gofer",
            version=version("goferbot"),
            instructions=instructions,
            on_list_tools=self.list_tools,
            on_call_tool=self.call_tool,
        )

    async def aclose(self) -> None:
        """Wait for the calls that are still ending."""
        await asyncio.gather(*self._running, return_exceptions=True)

    async def list_tools(self, *_: object) -> types.ListToolsResult:
        offered = [
            types.Tool(
                name=tool.name,
                description=tool.description,
                input_schema=tool.schema,
                annotations=types.ToolAnnotations(read_only_hint=tool.effect == "reads"),
            )
            for tool in self._tools.values()
            if tool.is_offered(self._permissions)
        ]
        return types.ListToolsResult(tools=offered)

    async def call_tool(
        self, request: ServerRequestContext[Any], call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        """Run a tool in a task of its own, which is cancelled once if the client cancels."""
        if call.name not in self._tools:
            unknown = f"There is no tool {shorten(call.name, 64)}. See tools/list."
            raise MCPError(types.INVALID_PARAMS, unknown)
        # The SDK cancels a handler again at every await, which would keep the tool from recording
        # its costs. So the tool's task is shielded, and the `finally` cancels it a single time.
        tool = self._tools[call.name]
        task = asyncio.create_task(self._run_tool(tool, call.arguments or {}, request.session))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        try:
            return await asyncio.shield(task)
        finally:
            task.cancel()

    async def _run_tool(
        self, tool: Tool[Any], arguments: Mapping[str, Any], session: ServerSession
    ) -> types.CallToolResult:
        """Run a tool. Any failure becomes an error result."""
        try:
            return await self._run(tool, arguments, session)
        except Exception as error:
            reason = describe_failure(error)
            if reason:
                return text_result(self._redact(reason), is_error=True)
            log.exception("%s failed unexpectedly.", tool.name)
            return text_result("That failed inside Gofer. Its log has the cause.", is_error=True)


def text_result(text: str, **fields: Any) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], **fields)
