"""Redacting a model's messages, and reading them as text for the trace."""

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
    ToolCallPart,
)
from pydantic_ai.models import ModelRequestParameters

from subagents.secrets.redaction import Redactor


def redact_request(
    messages: list[ModelMessage], parameters: ModelRequestParameters, redact: Redactor
) -> tuple[list[ModelMessage], ModelRequestParameters]:
    def clean(parts: Iterable[Any]) -> list[Any]:
        return [
            replace(part, content=redact.deep(part.content)) if hasattr(part, "content") else part
            for part in parts
        ]

    cleaned = [
        replace(message, parts=clean(message.parts), instructions=redact.deep(message.instructions))
        if isinstance(message, ModelRequest)
        else message
        for message in messages
    ]
    if parameters.instruction_parts:
        parameters = replace(parameters, instruction_parts=clean(parameters.instruction_parts))
    return cleaned, parameters


def redact_reply(response: ModelResponse, redact: Redactor) -> ModelResponse:
    parts = [
        replace(part, content=redact(_without_thoughts(part.content)))
        if isinstance(part, TextPart)
        else part
        for part in response.parts
    ]
    return replace(response, parts=parts)


def _without_thoughts(text: str) -> str:
    """Local models open with `<think>…</think>`, or their template has written the first tag."""
    before, tag, after = text.lstrip().partition("</think>")
    is_quoted = before.startswith("{") or before.count("`") % 2 or "<think>" in before
    return after.lstrip() if tag and (before.startswith("<think>") or not is_quoted) else text


def text_of(message: ModelMessage) -> str:
    """What a message says, without the model's reasoning."""
    parts = (part for part in message.parts if part.part_kind != "thinking")
    return "\n".join(
        f"{part.tool_name}({_arguments(part)})"
        if isinstance(part, ToolCallPart)
        else _plain(getattr(part, "content", ""))
        for part in parts
    )


def count_images(messages: Iterable[ModelMessage]) -> int:
    contents = (getattr(part, "content", None) for message in messages for part in message.parts)
    items = (item for content in contents if isinstance(content, list) for item in content)
    return sum(isinstance(item, BinaryContent) for item in items)


def instructions_of(parameters: ModelRequestParameters) -> str:
    return "\n\n".join(part.content for part in parameters.instruction_parts or ())


def _arguments(call: ToolCallPart) -> str:
    # The library's own JSON raises for half a character.
    return json.dumps(call.args_as_dict(), ensure_ascii=False, separators=(",", ":"))


def _plain(content: object) -> str:
    if isinstance(content, BinaryContent):
        return f"[{content.media_type}]"
    return "\n".join(map(_plain, content)) if isinstance(content, list) else str(content)
