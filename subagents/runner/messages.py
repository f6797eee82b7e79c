"""Redaction of a model's messages, and their conversion to text for the trace."""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    ThinkingPart,
    ToolCallPart,
)
from pydantic_ai.models import ModelRequestParameters

from subagents.secrets.redaction import Redactor


def redact_request(
    messages: list[ModelMessage], parameters: ModelRequestParameters, redact: Redactor
) -> tuple[list[ModelMessage], ModelRequestParameters]:
    """Return copies of a request's messages and instructions with their secrets redacted."""
    redacted = []
    for message in messages:
        if isinstance(message, ModelRequest):
            parts = _redact_parts(message.parts, redact)
            message = replace(message, parts=parts, instructions=redact.deep(message.instructions))
        redacted.append(message)
    if parameters.instruction_parts:
        instruction_parts = _redact_parts(parameters.instruction_parts, redact)
        parameters = replace(parameters, instruction_parts=instruction_parts)
    return redacted, parameters


def _redact_parts(parts: Iterable[Any], redact: Redactor) -> list[Any]:
    return [
        replace(part, content=redact.deep(part.content)) if hasattr(part, "content") else part
        for part in parts
    ]


def redact_reply(response: ModelResponse, redact: Redactor) -> ModelResponse:
    """Return a copy of a reply whose text has neither secrets nor a leading `<think>` block."""
    parts = []
    for part in response.parts:
        if isinstance(part, TextPart):
            part = replace(part, content=redact(without_thoughts(part.content)))
        parts.append(part)
    return replace(response, parts=parts)


def without_thoughts(text: str) -> str:
    """Remove the `<think>…</think>` block that local models open a reply with.

    The opening tag may be missing, because the server's template has written it.
    """
    before, closing_tag, after = text.lstrip().partition("</think>")
    if not closing_tag:
        return text
    if before.startswith("<think>"):
        return after.lstrip()
    # The tag is part of the answer if it is inside JSON or backticks, or opens in mid-text.
    is_tag_only_quoted = before.startswith("{") or before.count("`") % 2 or "<think>" in before
    return text if is_tag_only_quoted else after.lstrip()


def valid_unicode(text: str) -> str:
    """Return `text` with each half of a surrogate pair escaped, since UTF-8 cannot hold one."""
    return text.encode(errors="backslashreplace").decode()


def with_valid_unicode(response: ModelResponse) -> ModelResponse:
    """Return a reply whose text and thoughts can be stored and sent again."""
    parts = []
    for part in response.parts:
        if isinstance(part, TextPart | ThinkingPart):
            part = replace(part, content=valid_unicode(part.content))
        parts.append(part)
    return replace(response, parts=parts)


def text_of(message: ModelMessage) -> str:
    """Return a message as text, with its tool calls and without the model's reasoning."""
    lines = []
    for part in message.parts:
        if isinstance(part, ToolCallPart):
            lines.append(f"{part.tool_name}({_arguments_as_json(part)})")
        elif part.part_kind != "thinking":
            lines.append(_content_as_text(getattr(part, "content", "")))
    return "\n".join(lines)


def count_images(messages: Iterable[ModelMessage]) -> int:
    contents = (getattr(part, "content", None) for message in messages for part in message.parts)
    items = (item for content in contents if isinstance(content, list) for item in content)
    return sum(isinstance(item, BinaryContent) for item in items)


def instructions_of(parameters: ModelRequestParameters) -> str:
    return "\n\n".join(part.content for part in parameters.instruction_parts or ())


def _arguments_as_json(call: ToolCallPart) -> str:
    # The library's own JSON encoder raises for a lone surrogate.
    return json.dumps(call.args_as_dict(), ensure_ascii=False, separators=(",", ":"))


def _content_as_text(content: object) -> str:
    """Return a part's content as text, with the media type in place of an image."""
    if isinstance(content, BinaryContent):
        return f"[{content.media_type}]"
    return "\n".join(map(_content_as_text, content)) if isinstance(content, list) else str(content)
