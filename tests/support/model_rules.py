"""What the providers refuse: the shapes of their specifications, and the rules in their docs.

Each SDK's request types are generated from its provider's published specification.
"""

import json
import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module

from pydantic import TypeAdapter, ValidationError

_REQUEST_TYPES = {
    "/v1/messages": "anthropic.types.beta.message_create_params:MessageCreateParams",
    "/v1/chat/completions": "openai.types.chat.completion_create_params:CompletionCreateParams",
    "/v1/responses": "openai.types.responses.response_create_params:ResponseCreateParams",
}
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_HOSTED = re.compile(r"claude-|gpt-\d|o\d")
# A schema has keywords of its own, and a server that sends `reasoning_content` takes it back.
_FREE_FIELDS = {"input_schema", "reasoning_content"}
# The longest reply, by the start of a model's name. The first match counts.
_LONGEST_REPLIES = {
    "claude-haiku-4-5": 64_000,
    "claude-": 128_000,
    "gpt-4o": 16_384,
    "gpt-4.1": 32_768,
    "gpt-5-chat": 16_384,
    "gpt-": 128_000,
}


class Refused(Exception):
    """The provider would answer 400, with this text."""


def check(path, request):
    """Raise Refused unless the API at `path` would take the request."""
    body = request.body
    # A local server takes fields of its own.
    if _HOSTED.match(request.model):
        _check_shape(path, body)
    limits = (most for start, most in _LONGEST_REPLIES.items() if request.model.startswith(start))
    longest = next(limits, None)
    if longest and request.max_tokens > longest:
        raise Refused(f"max_tokens is too large: this model supports at most {longest}")
    try:
        json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
    except ValueError:
        raise Refused("The request body is not valid JSON") from None
    _check_tools(request)
    _check_steps(_STEPS[path](body))


def _require(condition, rule):
    if not condition:
        raise Refused(rule)


@cache
def _adapter(path, is_stream):
    module, name = _REQUEST_TYPES[path].split(":")
    suffix = "Streaming" if is_stream else "NonStreaming"
    return TypeAdapter(getattr(import_module(module), name + suffix))


def _check_shape(path, body):
    try:
        known = _adapter(path, bool(body.get("stream"))).validate_python(body)
        _check_fields(body, known)
    except ValidationError as error:
        raise Refused(str(error)[:1000]) from None


def _check_fields(given, known):
    """Refuse the fields that validation dropped. Walking a list is also what validates it."""
    if isinstance(given, dict) and isinstance(known, dict):
        for name in given.keys() - _FREE_FIELDS:
            _require(name in known, f"Unknown field: {name}")
            _check_fields(given[name], known[name])
    elif isinstance(given, list) and isinstance(known, list | Iterator):
        for item, known_item in zip(given, known, strict=True):
            _check_fields(item, known_item)


def _check_tools(request):
    names = request.tools
    _require(len(names) <= 128, "At most 128 tools")
    _require(len(set(names)) == len(names), "Tool names must be unique")
    _require(all(map(_NAME.fullmatch, names)), "A tool's name does not match the pattern")
    for tool in request.body.get("tools", ()):
        function = tool.get("function", tool)
        schema = function.get("parameters") or function["input_schema"]
        _require(schema.get("type") == "object", "A tool's schema must be of type object")
        _require(schema.keys().isdisjoint({"anyOf", "oneOf", "allOf"}), "No choice at the top")
        # The Responses API is strict unless it is told otherwise.
        if request.provider == "openai" and function.get("strict", "input" in request.body):
            _check_strict(schema)


def _check_strict(schema):
    _require(schema.keys() & {"type", "anyOf", "$ref"}, "In strict mode a schema must have a type")
    properties = schema.get("properties", {})
    if schema.get("type") == "object":
        _require(schema.get("additionalProperties") is False, "additionalProperties must be false")
        _require(set(schema.get("required", ())) == set(properties), "All must be required")
    for part in (*properties.values(), *schema.get("anyOf", ()), *schema.get("$defs", {}).values()):
        _check_strict(part)
    if "items" in schema:
        _check_strict(schema["items"])


def _check_steps(steps):
    """Check a history that is given as ("user" | "assistant",), ("call", …) and ("result", id)."""
    seen, waiting, last = set(), set(), None
    for kind, *details in steps:
        if kind == "call":
            call_id, name = details
            _require(not (waiting and last == "result"), "A tool call has no result")
            _require(call_id not in seen, f"Tool call ids must be unique: {call_id}")
            _require(_NAME.fullmatch(name), f"A call's name does not match the pattern: {name}")
            seen.add(call_id)
            waiting.add(call_id)
        elif kind == "result":
            _require(details[0] in waiting, f"A result answers no call: {details[0]}")
            waiting.remove(details[0])
        elif kind == "user" or last == "result":
            _require(not waiting, "A tool call has no result")
        last = kind
    _require(last in ("user", "result") and not waiting, "The user must have the last word")


def _anthropic_steps(body):
    _require(body["messages"][0]["role"] == "user", "The first message must be the user's")
    for message in body["messages"]:
        content = message["content"]
        _require(content, "A message must have content")
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if block["type"] == "tool_use":
                _require(re.fullmatch(r"[A-Za-z0-9_-]+", block["id"]), "An id has bad characters")
                yield "call", block["id"], block["name"]
            elif block["type"] == "tool_result":
                yield "result", block["tool_use_id"]
            else:
                _require(block.get("text", "x").strip(), "Text must not be blank")
                _require(block.get("signature", "x"), "Thinking must be signed")
                yield (message["role"],)


def _chat_steps(body):
    for message in body["messages"]:
        if message["role"] == "tool":
            yield "result", message["tool_call_id"]
            continue
        _require(message.get("content") is not None or message.get("tool_calls"), "No content")
        yield (message["role"],)
        for call in message.get("tool_calls", ()):
            _require(0 < len(call["id"]) <= 40, "A call's id has at most 40 characters")
            _require_object(call["function"]["arguments"])
            yield "call", call["id"], call["function"]["name"]


def _responses_steps(body):
    has_reasoning = False
    for item in body["input"]:
        kind = item.get("type", "message")
        is_models = kind in ("reasoning", "function_call") or item.get("role") == "assistant"
        has_reasoning = is_models and (has_reasoning or kind == "reasoning")
        if is_models and item.get("id"):
            _require(has_reasoning, f"Item {item['id']} was provided without its reasoning item")
        if kind == "function_call":
            _require(0 < len(item["call_id"]) <= 64, "A call's id has at most 64 characters")
            _require_object(item["arguments"])
            yield "call", item["call_id"], item["name"]
        elif kind == "function_call_output":
            yield "result", item["call_id"]
        else:
            yield (item.get("role", "assistant"),)


def _require_object(arguments):
    """Local servers parse the arguments for their chat template."""
    try:
        is_object = isinstance(json.loads(arguments), dict)
    except ValueError:
        is_object = False
    _require(is_object, "A call's arguments must be a JSON object")


_STEPS = {
    "/v1/messages": _anthropic_steps,
    "/v1/chat/completions": _chat_steps,
    "/v1/responses": _responses_steps,
}
