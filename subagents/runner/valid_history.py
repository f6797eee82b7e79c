"""Mending a history so that every provider accepts it, whichever model wrote it.

A reply is mended when it arrives, so that its calls can be answered. The whole history is mended
again for each request, since stored turns may come from another provider or an earlier release.
"""

import json
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any

from pydantic_ai.messages import (
    INVALID_JSON_KEY,
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    repair_messages,
)
from pydantic_core import from_json, to_json

from subagents.permissions.rules import valid_tool_name
from subagents.runner.messages import valid_unicode

# Each of these is the strictest of the providers' rules.
_VALID_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_LONGEST_NAME = 64
# This starts a mended name, so that it is no tool's and the model is told of its slip.
_INVALID_NAME_PREFIX = "invalid_"
_LONGEST_INVALID_ARGUMENTS = 500


def valid_history(messages: list[ModelMessage]) -> list[ModelMessage]:
    """Return the messages with valid calls, each with an id of its own and exactly one result."""
    mended: list[ModelMessage] = []
    taken_ids: set[str] = set()
    new_ids: dict[str, list[str]] = {}
    for message in messages:
        if isinstance(message, ModelRequest):
            mended.append(_mend_results(message, new_ids))
            continue
        reply = _mend(message, taken_ids)
        new_ids = defaultdict(list)
        for old_call, new_call in zip(message.tool_calls, reply.tool_calls, strict=True):
            new_ids[old_call.tool_call_id].append(new_call.tool_call_id)
        if reply.text or reply.tool_calls:
            mended.append(reply)
    return repair_messages(mended)


def mend_reply(reply: ModelResponse, history: list[ModelMessage]) -> ModelResponse:
    """Return `reply` in a form that may follow `history`."""
    replies = (message for message in history if isinstance(message, ModelResponse))
    return _mend(reply, {call.tool_call_id for earlier in replies for call in earlier.tool_calls})


def _mend(reply: ModelResponse, taken_ids: set[str]) -> ModelResponse:
    """Return a reply with valid calls and no blank text, and add its ids to `taken_ids`."""
    has_reasoning = any(isinstance(part, ThinkingPart) for part in reply.parts)
    parts: list[ModelResponsePart] = []
    for part in reply.parts:
        if isinstance(part, TextPart) and not part.content.strip():
            continue
        if isinstance(part, ToolCallPart):
            part = _mend_call(part, taken_ids)
            taken_ids.add(part.tool_call_id)
        # OpenAI's Responses API refuses an item's id without the reasoning that came with it.
        if isinstance(part, TextPart | ToolCallPart) and not has_reasoning:
            part = replace(part, id=None)
        parts.append(part)
    return replace(reply, parts=parts)


def _mend_call(call: ToolCallPart, taken_ids: set[str]) -> ToolCallPart:
    return replace(
        call,
        tool_name=_valid_name(call.tool_name),
        args=_arguments_as_object(call.args),
        tool_call_id=_free_id(call.tool_call_id, taken_ids),
    )


def _mend_results(request: ModelRequest, new_ids: dict[str, list[str]]) -> ModelRequest:
    """Return a request whose results have their calls' new ids, which are taken from `new_ids`.

    A result that answers no call is left out.
    """
    parts: list[ModelRequestPart] = []
    for part in request.parts:
        if isinstance(part, ToolReturnPart):
            waiting_ids = new_ids.get(part.tool_call_id)
            if not waiting_ids:
                continue
            part = _mend_result(part, waiting_ids.pop(0))
        parts.append(part)
    return replace(request, parts=parts)


def _mend_result(result: ToolReturnPart, call_id: str) -> ToolReturnPart:
    return replace(result, tool_name=_valid_name(result.tool_name), tool_call_id=call_id)


def _valid_name(name: str) -> str:
    if 0 < len(name) <= _LONGEST_NAME and valid_tool_name(name) == name:
        return name
    return (_INVALID_NAME_PREFIX + valid_tool_name(name))[:_LONGEST_NAME]


def _free_id(wanted: str, taken_ids: set[str]) -> str:
    """Return `wanted` if it is valid and free. Another id is the same each time, for the cache."""
    if _VALID_ID.fullmatch(wanted) and wanted not in taken_ids:
        return wanted
    candidates = (f"call_mended_{number}" for number in count(len(taken_ids)))
    return next(candidate for candidate in candidates if candidate not in taken_ids)


def _arguments_as_object(arguments: Any) -> dict[str, Any]:
    """Return a call's arguments as an object, even if they were encoded twice.

    Anything else is returned as text under `INVALID_JSON_KEY`, for which a tool refuses to run.
    """
    if arguments in (None, ""):
        return {}
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    with suppress(ValueError, TypeError):
        value = from_json(text, allow_inf_nan=False)
        if isinstance(value, str):
            value = from_json(value, allow_inf_nan=False)
        if isinstance(value, dict):
            to_json(value)  # This raises for what could not be sent back.
            return value
    return {INVALID_JSON_KEY: valid_unicode(text[:_LONGEST_INVALID_ARGUMENTS])}


def with_plain_failures(messages: list[ModelMessage]) -> list[ModelMessage]:
    """Return the messages with each failed result as plain text that starts with `Error:`.

    OpenAI's APIs have no mark for a failure, so pydantic-ai would send one as escaped JSON.
    """
    plain: list[ModelMessage] = []
    for message in messages:
        if isinstance(message, ModelRequest):
            message = replace(message, parts=[_plain_failure(part) for part in message.parts])
        plain.append(message)
    return plain


def _plain_failure(part: Any) -> Any:
    if not isinstance(part, ToolReturnPart) or part.outcome == "success":
        return part
    text = part.model_response_str(wrap_if_error=False)
    return replace(part, outcome="success", content=f"Error: {text}")
