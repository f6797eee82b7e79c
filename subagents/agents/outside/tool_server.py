"""Gofer's reading tools for an outside agent, over MCP, with its caller's scope and permissions."""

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
from subagents.engine import Context
from subagents.tools.catalog import builtin_tools, useless_tools
from subagents.tools.execution import execute
from subagents.tools.served import ServedTools, text_result
from subagents.tools.tool import Tool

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
    served = ServedTools(tools, context.permissions, partial(_run_tool, context), context.redact)
    server = served.server(_INSTRUCTIONS)
    manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
    async with aclosing(served), manager.run():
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


async def _run_tool(
    context: Context, tool: Tool[Any], arguments: Mapping[str, Any]
) -> mcp_types.CallToolResult:
    result = await execute(context, tool, arguments)
    return text_result(result.text, is_error=result.status != "ok")
