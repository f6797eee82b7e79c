"""The errands, the radar and the proof as MCP tools, run as the person who started the client."""

import asyncio
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, cast

import mcp_types as types
from mcp.server.session import ServerSession
from mcp.server.stdio import stdio_server

from bot.logs import start_logging
from bot.progress_line import ProgressLine
from bot.terminal.console.session import terminal_caller
from subagents.admin.policy import operators_permissions
from subagents.base.serial import to_json
from subagents.engine import Engine
from subagents.settings import Settings
from subagents.tools.errands import errand_tools
from subagents.tools.execution import execute
from subagents.tools.served import ServedTools, text_result
from subagents.tools.team import RADAR
from subagents.tools.testing import PROVE
from subagents.tools.tool import Tool

_INSTRUCTIONS = (
    "Errands on the user's git repositories, done by git and a small model. Hand one over "
    "instead of reading a large diff, log or tree yourself. None of them changes a file."
)


async def serve(settings: Settings) -> None:
    """Serve MCP on standard input and output until the client leaves."""
    async with Engine(settings) as engine:
        start_logging(settings, engine.redact)
        tools = served_tools(engine)
        server = tools.server(_INSTRUCTIONS)
        try:
            async with stdio_server(cast(Any, _StdinLines())) as (reading, writing):
                await server.run(reading, writing, server.create_initialization_options())
        finally:
            await tools.aclose()


def served_tools(engine: Engine) -> ServedTools:
    """Return the tools that the operator's permissions offer."""
    tools = (*errand_tools(engine.settings), RADAR, PROVE)
    permissions = operators_permissions(engine.settings)
    return ServedTools(tools, permissions, partial(_run_tool, engine), engine.redact)


async def _run_tool(
    engine: Engine, tool: Tool[Any], arguments: Mapping[str, Any], session: ServerSession
) -> types.CallToolResult:
    """Run a tool as the person at the terminal, with its progress if the client asks for that."""
    report_numbers = count(1)

    async def report(line: str) -> None:
        await session.report_progress(next(report_numbers), message=engine.redact(line))

    context = await engine.context(terminal_caller())
    # The client asks its own user, so the call is as much a consent as `gofer prove` is.
    context = replace(context, permissions=context.permissions.granting([PROVE.name]))
    progress = ProgressLine(report)
    try:
        async with context.listening(progress).step(tool.name) as step:
            result = await execute(step, tool, arguments)
    finally:
        await progress.stop()
    meta = {"gofer/usage": to_json(step.span.usage)}
    return text_result(result.text, is_error=result.status != "ok", _meta=meta)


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
