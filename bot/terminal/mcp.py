"""The errands, the radar and the proof as MCP tools, run as the person who started the client."""

import asyncio
import logging
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from typing import Any, cast

import mcp_types as types
from mcp import MCPError
from mcp.server import Server
from mcp.server.stdio import stdio_server

from bot.logs import start_logging
from bot.terminal.console.session import terminal_caller
from subagents.admin.policy import operators_permissions
from subagents.base.errors import describe_failure
from subagents.base.serial import to_json
from subagents.base.text import shorten
from subagents.engine import Engine
from subagents.settings import Settings
from subagents.tools.errands import errand_tools
from subagents.tools.execution import execute
from subagents.tools.team import RADAR
from subagents.tools.testing import PROVE
from subagents.tools.tool import Tool

log = logging.getLogger(__name__)

_INSTRUCTIONS = (
    "Errands on the user's git repositories, done by git and a small model. Hand one over "
    "instead of reading a large diff, log or tree yourself. None of them changes a file."
)


async def serve(settings: Settings) -> None:
    """Serve MCP on standard input and output until the client leaves."""
    async with Engine(settings) as engine:
        start_logging(settings, engine.redact)
        handlers = McpHandlers(engine)
        server: Server[Any] = Server(
            "gofer",
            version=version("goferbot"),
            instructions=_INSTRUCTIONS,
            on_list_tools=handlers.list_tools,
            on_call_tool=handlers.call_tool,
        )
        try:
            async with stdio_server(cast(Any, _StdinLines())) as (reading, writing):
                await server.run(reading, writing, server.create_initialization_options())
        finally:
            await asyncio.gather(*handlers.running, return_exceptions=True)


class McpHandlers:
    """The MCP server's handlers, which list and run its tools."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._tools = {tool.name: tool for tool in (*errand_tools(engine.settings), RADAR, PROVE)}
        self.running: set[asyncio.Task[types.CallToolResult]] = set()

    async def list_tools(self, *_: object) -> types.ListToolsResult:
        """List the tools that the operator's permissions offer."""
        permissions = operators_permissions(self._engine.settings)
        offered = [
            types.Tool(
                name=tool.name,
                description=tool.description,
                input_schema=tool.schema,
                annotations=types.ToolAnnotations(read_only_hint=tool.effect == "reads"),
            )
            for tool in self._tools.values()
            if tool.is_offered(permissions)
        ]
        return types.ListToolsResult(tools=offered)

    async def call_tool(self, _: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        """Run a tool in a task of its own, which is cancelled once if the client cancels."""
        if call.name not in self._tools:
            unknown = f"There is no tool {shorten(call.name, 64)}. See tools/list."
            raise MCPError(types.INVALID_PARAMS, unknown)
        # The SDK cancels a handler again at every await, which would keep the tool from recording
        # its costs. So the tool's task is shielded, and the `finally` cancels it a single time.
        task = asyncio.create_task(self._run_tool(self._tools[call.name], call.arguments or {}))
        self.running.add(task)
        task.add_done_callback(self.running.discard)
        try:
            return await asyncio.shield(task)
        finally:
            task.cancel()

    async def _run_tool(
        self, tool: Tool[Any], arguments: Mapping[str, Any]
    ) -> types.CallToolResult:
        """Run a tool as the person at the terminal. Any failure becomes an error result."""
        try:
            context = await self._engine.context(terminal_caller())
            # The client asks its own user, so the call is as much a consent as `gofer prove` is.
            context = replace(context, permissions=context.permissions.granting([PROVE.name]))
            async with context.step(tool.name) as step:
                result = await execute(step, tool, arguments)
        except Exception as error:
            reason = describe_failure(error)
            if reason:
                return _text_result(self._engine.redact(reason), is_error=True)
            log.exception("%s failed unexpectedly.", tool.name)
            return _text_result("That failed inside Gofer. Its log has the cause.", is_error=True)
        meta = {"gofer/usage": to_json(step.span.usage)}
        return _text_result(result.text, is_error=result.status != "ok", _meta=meta)


def _text_result(text: str, **fields: Any) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], **fields)


class _StdinLines:
    """The lines of standard input, read in a thread that does not hold up an exit.

    The SDK's own reader would keep a signal from ending the process.
    """

    def __init__(self) -> None:
        # An empty item marks the end of the input.
        self._lines: asyncio.Queue[bytes] = asyncio.Queue()
        loop = asyncio.get_running_loop()
        stream = open(os.dup(0), "rb")  # noqa: SIM115

        def read() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                for line in stream:
                    loop.call_soon_threadsafe(self._lines.put_nowait, line)
                loop.call_soon_threadsafe(self._lines.put_nowait, b"")

        threading.Thread(target=read, daemon=True).start()

    def __aiter__(self) -> "_StdinLines":
        return self

    async def __anext__(self) -> str:
        line = await self._lines.get()
        if line:
            return line.decode("utf-8-sig", "replace")
        raise StopAsyncIteration
