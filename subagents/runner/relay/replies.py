"""Reading a provider's reply as it passes through: its text, its tool calls and its tokens."""

import json
from contextlib import suppress
from typing import Any

from pydantic_ai.usage import RequestUsage

from subagents.base.text import estimate_tokens
from subagents.runner.relay.requests import ScreenedRequest
from subagents.secrets.redaction import REDACTED

_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete")
_ARGUMENT_EVENTS = (
    "response.function_call_arguments.delta",
    "response.custom_tool_call_input.delta",
)


class ReplyReader:
    """What has arrived of one reply, which is a stream of server-sent events or one document."""

    def __init__(self, request: ScreenedRequest) -> None:
        self._request = request
        self._unread = b""
        self._usage: dict[str, Any] = {}
        self._texts: list[str] = []
        self._arguments: list[str] = []
        self._end_of_arguments = ""
        self.is_complete = False
        # Whether a tool call has the mark that stands for a secret.
        self.uses_redaction = False

    def read_events(self, chunk: bytes) -> None:
        """Read the next piece of a stream."""
        *lines, self._unread = (self._unread + chunk).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                self.read_document(line.removeprefix(b"data:"))

    def read_document(self, data: bytes) -> None:
        """Read a whole reply, or one event of a stream. What is not JSON is passed over."""
        with suppress(ValueError):
            event = json.loads(data)
            self._note_usage(event)
            self._note_content(event)

    @property
    def text(self) -> str:
        """Return what the model wrote, followed by its tool calls' arguments."""
        return "\n".join(filter(None, ["".join(self._texts), "".join(self._arguments)]))

    @property
    def estimated_tokens(self) -> int:
        return estimate_tokens(self.text) if self.text else 0

    @property
    def usage(self) -> RequestUsage:
        """Return the tokens that the provider has reported so far."""
        if not self._usage:
            return RequestUsage()
        api = self._request.api
        return RequestUsage.extract(
            {"model": self._request.model.name, "usage": self._usage},
            provider=api.provider,
            provider_url="",
            provider_fallback=api.provider,
            api_flavor=api.flavor,
        )

    def _note_usage(self, event: object) -> None:
        match event:
            case (
                {"usage": dict(usage)}
                | {"message": {"usage": dict(usage)}}
                | {"response": {"usage": dict(usage)}}
            ):
                self._usage |= {name: each for name, each in usage.items() if each is not None}

    def _note_content(self, event: object) -> None:
        match event:
            case {"delta": {"text": str(text)}}:
                self._texts.append(text)
            case {"type": "response.output_text.delta", "delta": str(text)}:
                self._texts.append(text)
            case {"delta": {"partial_json": str(arguments)}}:
                self._note_arguments(arguments)
            case {"type": kind, "delta": str(arguments)} if kind in _ARGUMENT_EVENTS:
                self._note_arguments(arguments)
            case {"type": kind} if kind in _LAST_EVENTS:
                self.is_complete = True
            case {"choices": [dict(choice), *_]}:
                self._note_choice(choice)
            case {"content": list(blocks)} | {"output": list(blocks)}:
                self._note_blocks(blocks)
                self.is_complete = True

    def _note_choice(self, choice: dict[str, Any]) -> None:
        """Note a reply in the Chat Completions format, or a piece of one."""
        message = choice.get("delta") or choice.get("message") or {}
        self._texts.append(str(message.get("content") or ""))
        self._note_blocks(message.get("tool_calls") or [])
        self.is_complete |= bool(choice.get("finish_reason"))

    def _note_blocks(self, blocks: list[Any]) -> None:
        for block in blocks:
            match block:
                case {"text": str(text)} | {"content": [{"text": str(text)}]}:
                    self._texts.append(text)
                case {"function": {"arguments": str(arguments)}} | {"arguments": str(arguments)}:
                    self._note_arguments(arguments)
                case {"input": arguments}:
                    self._note_arguments(json.dumps(arguments))

    def _note_arguments(self, piece: str) -> None:
        self._arguments.append(piece)
        # The mark may lie across two pieces.
        recent = self._end_of_arguments + piece
        self.uses_redaction |= REDACTED in recent
        self._end_of_arguments = recent[-len(REDACTED) :]
