"""Gofer's reading tools for an outside agent, over MCP, with its caller's scope and permissions."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from functools import partial
from typing import Any

import httpx2
import mcp_types
from aiohttp import web
from aiohttp.typedefs import Handler
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from subagents.agents.outside.adapters import SERVED_TOOLS
from subagents.base.concurrency import cancel_all
from subagents.engine import Context
from subagents.tools.catalog import builtin_tools, useless_tools
from subagents.tools.execution import ToolResult, execute
from subagents.tools.served import ServedTools, text_result
from subagents.tools.tool import Tool

# The well-known agents give up on a call after five minutes.
LONGEST_WAIT_SECONDS = 240.0
_STILL_RUNNING = (
    "It is still running, and has no result yet. Change nothing, and make the same call again now "
    "to wait for it."
)
_INSTRUCTIONS = (
    "Facts about the team's repositories: their history, conflicts with other people's work, "
    "and their tests. Paths here start at the workspace."
)

# What is wrong with a request is for the agent to read, and not for the operator's log.
logging.getLogger("mcp.server").setLevel(logging.CRITICAL)


@asynccontextmanager
async def serve_tools(context: Context) -> AsyncIterator[Handler]:
    """Yield the handler of the agent's MCP requests. Calls under way at the end are stopped."""
    names = set(SERVED_TOOLS) - await useless_tools(context)
    tools = [tool for tool in builtin_tools(context.settings) if tool.name in names]
    calls = _ToolCalls(context)
    served = ServedTools(tools, context.permissions, calls.run, context.redact)
    server = served.server(_INSTRUCTIONS)
    manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
    async with aclosing(calls), aclosing(served), manager.run():
        # The SDK's server is an ASGI application, which this client calls within the process.
        client = httpx2.AsyncClient(transport=httpx2.ASGITransport(manager.handle_request))
        yield partial(_pass_request, client)


async def _pass_request(client: httpx2.AsyncClient, request: web.Request) -> web.Response:
    """Hand a request to the MCP server, and return its answer."""
    answer = await client.request(
        request.method, str(request.url), headers=request.raw_headers, content=await request.read()
    )
    headers = {"content-type": answer.headers.get("content-type", "application/json")}
    return web.Response(status=answer.status_code, body=answer.content, headers=headers)


class _ToolCalls:
    """One agent's calls of Gofer's tools. A long one goes on while the agent asks again."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._running: dict[str, asyncio.Task[ToolResult]] = {}

    async def run(
        self, tool: Tool[Any], arguments: Mapping[str, Any], _session: object
    ) -> mcp_types.CallToolResult:
        key = json.dumps([tool.name, arguments], sort_keys=True)
        if key not in self._running:  # A result stays there until it has been delivered.
            self._running[key] = asyncio.create_task(execute(self._context, tool, arguments))
        call = self._running[key]
        await asyncio.wait([call], timeout=LONGEST_WAIT_SECONDS)
        if not call.done():
            return text_result(_STILL_RUNNING)
        self._running.pop(key, None)
        return text_result(call.result().text, is_error=call.result().status != "ok")

    async def aclose(self) -> None:
        await cancel_all(self._running.values())
