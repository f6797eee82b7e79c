"""A loopback server that speaks Anthropic's Messages and OpenAI's two formats."""

import asyncio
import inspect
import itertools
import json
import re
import threading
from collections import deque
from dataclasses import dataclass, field, replace

from aiohttp import web

from tests.support import model_formats, model_rules


@dataclass
class Say:
    """A reply. `output` is a typed answer, sent in whichever form the request asks for."""

    text: str = ""
    output: dict | None = None
    # A name and its arguments, which go as JSON. Bytes go as they are.
    calls: list[tuple[str, object]] = field(default_factory=list)
    call_id: str | None = None  # Every call gets this id.
    thinking: str = ""
    stop: str = ""  # "length" or "refusal"
    delay: float = 0
    tokens: tuple[int, int] | None = None
    cached_tokens: int = 0  # Anthropic's format reports these as read from its cache.
    breaks_off: bool = False  # The connection is closed half-way.
    pause: float = 0  # Seconds between the events of a stream.
    # Tokens spent on thinking, out of the request's limit, unless the request turns it off.
    thinks: int = 0
    thinks_anyway: bool = False


@dataclass
class Fail:
    """An HTTP error, or with no status a dropped connection."""

    status: int = 0
    message: str = "Something failed"
    kind: str = "api_error"
    headers: dict = field(default_factory=dict)
    delay: float = 0


@dataclass
class Request:
    provider: str
    body: dict
    headers: dict

    @property
    def model(self):
        return self.body["model"]

    @property
    def tools(self):
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", ())]

    @property
    def offered(self):
        """The tools that it describes, and those that `load_tools` lists."""
        functions = [tool.get("function", tool) for tool in self.body.get("tools", ())]
        menu = "".join(tool["description"] for tool in functions if tool["name"] == "load_tools")
        listed = re.findall(r"[:,] ([\w-]+)", re.sub(r"\(.*?\)", "", menu.partition("them")[2]))
        return list(dict.fromkeys(name for name in (*self.tools, *listed) if name != "load_tools"))

    @property
    def text(self):
        """Every string in the instructions and the messages."""
        parts = ("system", "instructions", "messages", "input")
        return "\n".join(_strings([self.body.get(part) for part in parts]))

    @property
    def max_tokens(self):
        names = ("max_tokens", "max_completion_tokens", "max_output_tokens")
        return next(self.body[name] for name in names if name in self.body)

    @property
    def may_think(self):
        effort = self.body.get("reasoning", {}).get("effort") or self.body.get("reasoning_effort")
        kind = self.body.get("thinking", {}).get("type")
        return effort != "none" and kind not in ("disabled", "between_tools")

    @property
    def tool_results(self):
        results = [item["output"] for item in self.body.get("input", ()) if "output" in item]
        for message in self.body.get("messages", ()):
            if message["role"] == "tool":
                results.append(message["content"])
            elif isinstance(message.get("content"), list):
                results += [b["content"] for b in message["content"] if b["type"] == "tool_result"]
        return ["\n".join(_strings(result)) for result in results]


class ModelServer:
    """Answers from a queue (`will`), else from `handler(request)`, which may be async.

    If it is strict, it refuses what the real provider would, and notes why in `refusals`.
    """

    def __init__(self, *, is_strict=False):
        self.requests: list[Request] = []
        self.refusals: list[str] = []
        self._is_strict = is_strict
        self.handler = lambda request: Fail(400, "The test scripted no reply for this request")
        # As Ollama does, it reads no more tokens than this and says nothing.
        self.window = 10**9
        self._queue = deque()
        self._ids = itertools.count()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def will(self, *replies):
        """Queue replies. A dict stands for `Say(output=...)` and a string for `Say(text)`."""
        self._queue.extend(replies)

    def settings(self, provider):
        """The variables that point Gofer here."""
        if provider == "anthropic":
            return {"ANTHROPIC_API_KEY": "anthropic-test-key", "ANTHROPIC_BASE_URL": self.url}
        return {"OPENAI_API_KEY": "openai-test-key", "OPENAI_BASE_URL": f"{self.url}/v1"}

    def __enter__(self):
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self):
        app = web.Application(client_max_size=2**28)
        for path in model_formats.BY_PATH:
            app.router.add_post(path, self._answer)
        self._runner = web.AppRunner(app, shutdown_timeout=0.05, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    def _refusal(self, path, request):
        try:
            if self._is_strict:
                model_rules.check(path, request)
        except model_rules.Refused as refusal:
            self.refusals.append(str(refusal))
            return Fail(400, str(refusal), "invalid_request_error")
        return None

    async def _answer(self, http):
        provider = "anthropic" if http.path.endswith("messages") else "openai"
        request = Request(provider, await http.json(), dict(http.headers))
        self.requests.append(request)
        reply = self._refusal(http.path, request)
        if reply is None:
            reply = self._queue.popleft() if self._queue else self.handler(request)
        reply = await reply if inspect.isawaitable(reply) else reply
        if isinstance(reply, str | dict):
            reply = Say(reply) if isinstance(reply, str) else Say(output=reply)
        await asyncio.sleep(reply.delay)
        if isinstance(reply, Fail):
            if not reply.status:
                http.transport.abort()
            error = {"type": reply.kind, "code": reply.kind, "message": reply.message}
            body = {"type": "error", "error": error}
            return web.json_response(body, status=reply.status or 500, headers=reply.headers)

        if reply.thinks and (reply.thinks_anyway or request.may_think):
            is_spent = reply.thinks >= request.max_tokens
            reply = Say(stop="length") if is_spent else reply
            reply = replace(reply, thinking="Let me think. " * 20)
        text, calls = reply.text, list(reply.calls)
        if reply.output is not None and "final_result" in request.tools:
            calls.append(("final_result", reply.output))
        elif reply.output is not None:
            text = json.dumps(reply.output)
        calls = [
            (f"call_{next(self._ids)}" if reply.call_id is None else reply.call_id, name, arguments)
            for name, arguments in calls
        ]
        tokens = reply.tokens or (
            min(len(json.dumps(request.body)) // 4, self.window),
            len(f"{text}{calls}") // 4 + 1,
        )
        whole, events = model_formats.BY_PATH[http.path](request.model, reply, text, calls, tokens)
        if reply.breaks_off:
            is_stream = request.body.get("stream")
            body = ("".join(events) if is_stream else json.dumps(whole)).encode()
            kind = "text/event-stream" if is_stream else "application/json"
            response = web.StreamResponse(headers={"Content-Type": kind})
            await response.prepare(http)
            await response.write(body[: len(body) // 2])
            http.transport.close()
            return response
        if reply.pause:
            response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
            await response.prepare(http)
            for event in events:
                await response.write(event.encode())
                await asyncio.sleep(reply.pause)
            return response
        if request.body.get("stream"):
            return web.Response(text="".join(events), content_type="text/event-stream")
        return web.json_response(whole)


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)
    elif isinstance(value, dict):
        yield from _strings([item for key, item in value.items() if key not in ("type", "role")])
