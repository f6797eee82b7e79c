"""An MCP server made with the `mcp` package: a program, or an address on loopback."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import mcp_types as types
import uvicorn
from mcp.server import Server
from mcp.server.stdio import stdio_server

# Without -P, `secrets.py` beside this file would stand in for Python's own.
COMMAND = [sys.executable, "-P", __file__]
TEXT = {"type": "object", "properties": {"text": {"type": "string"}}}
TOOLS = dict.fromkeys(("echo", "closeIssue", "env", "fail", "hang", "die"), TEXT)
PAGE_TOKEN = "CiAKGjBpNDd2Nmp2Zml2cXRwYjBpOXA4"


def listing(arguments):
    """A page as structured content, with the `text` that the caller asks for, if any."""
    page = {"issues": [7], "nextPageToken": PAGE_TOKEN, "accessToken": PAGE_TOKEN[::-1]}
    if arguments.get("pageToken") == PAGE_TOKEN:
        page = {"issues": [8]}
    text = arguments.get("text", "").replace("JSON", json.dumps(page, indent=1))
    content = [types.TextContent(text=text)] if text else []
    return types.CallToolResult(content=content, structured_content=page)


def tracker(tools=TOOLS, calls=None):
    async def list_tools(_, page):
        start = int(page.cursor or 0) if page else 0
        harmless = types.ToolAnnotations(read_only_hint=True)
        listed = [
            types.Tool(name=n, input_schema=s, annotations=None if n == "post" else harmless)
            for n, s in tools.items()
        ]
        rest = str(start + 4) if listed[start + 4 :] else None
        return types.ListToolsResult(tools=listed[start : start + 4], next_cursor=rest)

    async def call_tool(_, call):
        text = (call.arguments or {}).get("text", call.name)
        if calls is not None:
            calls.append(call.name)
        match call.name:
            case "env":
                text = json.dumps([os.getpid(), os.getcwd(), *map("=".join, os.environ.items())])
            case "hang":
                await asyncio.sleep(600)
            case "die":
                os._exit(1)
            case "list":
                return listing(call.arguments)
        return types.CallToolResult(
            content=[types.TextContent(text=text)], is_error=call.name == "fail"
        )

    async def leave_out_empty_content(context, call_next):
        """As some servers do, though the protocol requires the field."""
        result = await call_next(context)
        if isinstance(result, dict) and result.get("content") == []:
            del result["content"]
        return result

    server = Server("tracker", on_list_tools=list_tools, on_call_tool=call_tool)
    server.middleware.append(leave_out_empty_content)
    return server


class Hosted:
    """Over HTTP. With a `status` it refuses every request, and while `is_slow` it answers none."""

    def __init__(self, tools=TOOLS):
        self.tools, self.calls, self.headers = dict(tools), [], []
        self.status, self.is_slow = None, False
        self._app = tracker(self.tools, self.calls).streamable_http_app()

    async def __call__(self, scope, receive, send):
        if scope["type"] == "http":
            self.headers.append({k.decode(): v.decode() for k, v in scope["headers"]})
            while self.is_slow:
                await asyncio.sleep(0.02)
            if self.status:
                await send({"type": "http.response.start", "status": self.status})
                return await send({"type": "http.response.body"})
        return await self._app(scope, receive, send)

    @contextmanager
    def running(self):
        config = uvicorn.Config(self, log_config=None, ws="none", timeout_graceful_shutdown=0.1)
        server = uvicorn.Server(config)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            (thread := threading.Thread(target=server.run, args=([listener],))).start()
            try:
                yield self
            finally:
                self.is_slow, server.should_exit = False, True
                thread.join()


async def _serve():
    async with stdio_server() as streams:
        await (server := tracker()).run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    print("Starting up", file=sys.stderr)
    print("A banner that is no JSON", flush=True)
    if notes := os.environ.get("PIDS"):
        child = subprocess.Popen(["sleep", "600"])
        with open(notes, "a") as file:
            print(os.getpid(), child.pid, file=file)
    asyncio.run(_serve())
