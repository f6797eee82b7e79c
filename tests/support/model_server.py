"""A loopback server that speaks the Anthropic Messages and OpenAI Chat Completions formats."""

import asyncio
import inspect
import itertools
import json
import threading
from collections import deque
from dataclasses import dataclass, field

from aiohttp import web


@dataclass
class Say:
    """A reply. `output` is a typed answer, sent in whichever form the request asks for."""

    text: str = ""
    output: dict | None = None
    calls: list[tuple[str, dict]] = field(default_factory=list)
    thinking: str = ""
    stop: str = ""  # "length" or "refusal"
    delay: float = 0
    tokens: tuple[int, int] | None = None
    breaks_off: bool = False  # The connection is closed half-way.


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
    def text(self):
        """Every string in the instructions and the messages."""
        return "\n".join(_strings([self.body.get("system"), self.body["messages"]]))

    @property
    def tool_results(self):
        results = []
        for message in self.body["messages"]:
            if message["role"] == "tool":
                results.append(message["content"])
            elif isinstance(message.get("content"), list):
                results += [b["content"] for b in message["content"] if b["type"] == "tool_result"]
        return ["\n".join(_strings(result)) for result in results]


class ModelServer:
    """Answers from a queue (`will`), else from `handler(request)`, which may be async."""

    def __init__(self):
        self.requests: list[Request] = []
        self.handler = lambda request: Fail(400, "The test scripted no reply for this request")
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
        app.router.add_post("/v1/messages", self._answer)
        app.router.add_post("/v1/chat/completions", self._answer)
        self._runner = web.AppRunner(app, shutdown_timeout=0.05, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _answer(self, http):
        provider = "anthropic" if http.path.endswith("messages") else "openai"
        request = Request(provider, await http.json(), dict(http.headers))
        self.requests.append(request)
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

        text, calls = reply.text, list(reply.calls)
        if reply.output is not None and "final_result" in request.tools:
            calls.append(("final_result", reply.output))
        elif reply.output is not None:
            text = json.dumps(reply.output)
        calls = [(f"call_{next(self._ids)}", name, arguments) for name, arguments in calls]
        tokens = reply.tokens or (
            len(json.dumps(request.body)) // 4,
            len(f"{text}{calls}") // 4 + 1,
        )
        whole, events = (_anthropic if provider == "anthropic" else _openai)(
            request.model, reply, text, calls, tokens
        )
        if reply.breaks_off:
            is_stream = request.body.get("stream")
            body = ("".join(events) if is_stream else json.dumps(whole)).encode()
            kind = "text/event-stream" if is_stream else "application/json"
            response = web.StreamResponse(headers={"Content-Type": kind})
            await response.prepare(http)
            await response.write(body[: len(body) // 2])
            http.transport.close()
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


def _pieces(text):
    return [text[start : start + 20] for start in range(0, len(text), 20)]


def _anthropic(model, reply, text, calls, tokens):
    blocks = []
    if reply.thinking:
        blocks.append({"type": "thinking", "thinking": reply.thinking, "signature": "signed"})
    if text:
        blocks.append({"type": "text", "text": text})
    blocks += [
        {"type": "tool_use", "id": i, "name": name, "input": args} for i, name, args in calls
    ]
    stops = {"length": "max_tokens", "refusal": "refusal", "": "tool_use" if calls else "end_turn"}
    ending = {"stop_reason": stops[reply.stop], "stop_sequence": None}
    usage = {"input_tokens": tokens[0], "output_tokens": tokens[1]}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": model, "usage": usage}

    events = [("message_start", {"message": head | {"content": []}})]
    for index, block in enumerate(blocks):
        start, deltas = block, []
        if block["type"] == "text":
            start = block | {"text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(text)]
        elif block["type"] == "tool_use":
            start = block | {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        events.append(("content_block_start", {"index": index, "content_block": start}))
        events += [("content_block_delta", {"index": index, "delta": delta}) for delta in deltas]
        events.append(("content_block_stop", {"index": index}))
    events += [("message_delta", {"delta": ending, "usage": usage}), ("message_stop", {})]
    lines = [
        f"event: {kind}\ndata: {json.dumps({'type': kind} | data)}\n\n" for kind, data in events
    ]
    return head | ending | {"content": blocks}, lines


def _openai(model, reply, text, calls, tokens):
    tool_calls = [
        {
            "index": n,
            "id": i,
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(args)},
        }
        for n, (i, name, args) in enumerate(calls)
    ]
    extras = {"tool_calls": tool_calls, "reasoning_content": reply.thinking}
    extras = {key: value for key, value in extras.items() if value}
    stops = {"length": "length", "refusal": "content_filter", "": "tool_calls" if calls else "stop"}
    ending = {"index": 0, "finish_reason": stops[reply.stop]}
    usage = {
        "prompt_tokens": tokens[0],
        "completion_tokens": tokens[1],
        "total_tokens": sum(tokens),
    }
    head = {"id": "chat_1", "created": 1_790_000_000, "model": model}
    message = {"role": "assistant", "content": text or None} | extras

    deltas = [{"role": "assistant"}, *({"content": piece} for piece in _pieces(text)), extras]
    chunks = [
        {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas
    ]
    chunks += [{"choices": [ending | {"delta": {}}]}, {"choices": [], "usage": usage}]
    chunk_head = head | {"object": "chat.completion.chunk"}
    lines = [
        *(f"data: {json.dumps(chunk_head | chunk)}\n\n" for chunk in chunks),
        "data: [DONE]\n\n",
    ]
    whole = {
        "object": "chat.completion",
        "choices": [ending | {"message": message}],
        "usage": usage,
    }
    return head | whole, lines
