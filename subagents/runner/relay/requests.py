"""Screening an outside agent's request: it has no secret, and reaches nothing but the model."""

import json
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

from subagents.base.errors import GoferError
from subagents.base.text import estimate_tokens
from subagents.runner.sizing import IMAGE_TOKENS
from subagents.secrets.files import redact_output
from subagents.secrets.redaction import REDACTED, Redactor
from subagents.settings.model_names import ModelName, Provider

# These would have the provider call other servers, or keep or read stored conversations.
_FIELDS_THAT_REACH_FURTHER = (
    *("mcp_servers", "container", "web_search_options"),
    *("background", "conversation", "previous_response_id", "prompt", "store"),
)
# With these, a request would cost more than its tokens' price.
_FIELDS_THAT_COST_MORE = ("n", "service_tier", "speed")
# The agent runs these kinds of tool itself. The provider would run any other, such as a web search.
_AGENTS_OWN_TOOL = re.compile(
    r"function|custom|namespace|local_shell|apply_patch|tool_search.*|(?:bash|text_editor)_\d+"
)
_SEARCHING_MODEL = re.compile(r"\b(?:search|deep-research)\b")
_ROOM_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# The provider has signed these blocks of the model's own words, and refuses a changed one.
_SIGNED_BLOCKS = ("thinking", "redacted_thinking")
_LEAST_THINKING_TOKENS = 1024
_EXCERPT_LENGTH = 4000


class BadRequest(GoferError):
    """A request cannot be passed on. The agent is told why, and may go on."""


@dataclass(frozen=True)
class Api:
    """One of the providers' formats."""

    provider: Provider
    # This follows the provider's base URL.
    path: str
    # This is genai-prices' name for the format.
    flavor: str
    # The field that limits the reply, if the request names none itself.
    room_field: str


MESSAGES = Api("anthropic", "/v1/messages", "default", "max_tokens")
CHAT_COMPLETIONS = Api("openai", "/chat/completions", "chat", "max_completion_tokens")
RESPONSES = Api("openai", "/responses", "responses", "max_output_tokens")


@dataclass(frozen=True, kw_only=True)
class ScreenedRequest:
    """A request that may go to the provider, once it has been given room for its reply."""

    api: Api
    model: ModelName
    body: dict[str, Any]
    estimated_tokens: int
    had_secret: bool
    # This is the end of what no earlier request had, for the trace.
    new_text: str

    @property
    def wanted_room(self) -> int | None:
        """Return the most tokens that the agent wants the reply to have, if it says."""
        rooms = (self.body.get(name) for name in _ROOM_FIELDS)
        return next((room for room in rooms if isinstance(room, int) and room > 0), None)

    @property
    def is_side_call(self) -> bool:
        """Whether it is made beside the work, as for a title. Such a call asks for JSON."""
        match self.body:
            case {"output_config": {"format": {}}} | {"text": {"format": {"type": "json_schema"}}}:
                return True
        return False

    def encode(self, room: int) -> bytes:
        """Return the body to send, whose reply has at most `room` tokens. This blocks."""
        fields = [name for name in _ROOM_FIELDS if name in self.body] or [self.api.room_field]
        body: dict[str, Any] = self.body | dict.fromkeys(fields, room)
        match body:
            case {"thinking": {"budget_tokens": int(budget)} as thinking} if budget >= room:
                smaller_budget = max(room // 2, _LEAST_THINKING_TOKENS)
                body["thinking"] = {**thinking, "budget_tokens": smaller_budget}
        if self.api is CHAT_COMPLETIONS and body.get("stream"):
            body["stream_options"] = {"include_usage": True}
        if self.api is RESPONSES:
            body["store"] = False
        return json.dumps(body, separators=(",", ":")).encode()


class RequestScreen:
    """The screen for one run's requests. Each repeats the history, which is redacted only once."""

    def __init__(self, redact: Redactor, harmless_lines: Collection[str]) -> None:
        self._redact = partial(redact_output, redact=redact, harmless_lines=harmless_lines)
        self._redacted: dict[str, str] = {}

    def screen(self, api: Api, data: bytes) -> ScreenedRequest:
        """Return the request with the body `data`, or raise BadRequest. This blocks."""
        walk = _Walk(self._redact, self._redacted)
        try:
            body = walk.clean(json.loads(data))
        except (ValueError, RecursionError):
            raise BadRequest("The request is not valid JSON.") from None
        if not (isinstance(body, dict) and isinstance(body.get("model"), str)):
            raise BadRequest("The request names no model.")
        if _SEARCHING_MODEL.search(body["model"]):
            raise BadRequest("That model searches the web, which Gofer does not allow.")
        for name in (*_FIELDS_THAT_REACH_FURTHER, *_FIELDS_THAT_COST_MORE):
            body.pop(name, None)
        return ScreenedRequest(
            api=api,
            model=ModelName(api.provider, body["model"]),
            body=body,
            estimated_tokens=walk.tokens,
            had_secret=walk.had_secret,
            new_text="\n".join(walk.new_texts)[-_EXCERPT_LENGTH:],
        )


class _Walk:
    """One pass over a request, and what it has met. `redacted` has the texts of earlier passes."""

    def __init__(self, redact: Callable[[str], str], redacted: dict[str, str]) -> None:
        self._redact = redact
        self._redacted = redacted
        self.tokens = 0
        self.had_secret = False
        self.new_texts: list[str] = []

    def clean(self, value: Any, key: str = "") -> Any:
        """Return a part of a request as it may be sent. `key` is its field's name."""
        match value:
            case str() if key == "encrypted_content":
                return value
            case str():
                return self._clean_text(value, key)
            case list() if key == "tools":
                return [self.clean(tool) for tool in value if not _is_run_by_provider(tool)]
            case list():
                return [self.clean(item, key) for item in value]
            case {"type": str(kind)} if kind in _SIGNED_BLOCKS:
                self.tokens += estimate_tokens(str(value.get("thinking", "")))
                return value
            case dict() if _holds_a_file(value):
                self.tokens += IMAGE_TOKENS
                return value
            case dict():
                return {name: self.clean(item, name) for name, item in value.items()}
        return value

    def _clean_text(self, text: str, key: str) -> str:
        clean = self._redacted.get(text)
        if clean is None:
            clean = self._redact(text)
            self._redacted[text] = clean
            if key in ("text", "content", "output"):
                self.new_texts.append(clean)
        # What Gofer's own tools return is redacted already.
        self.had_secret |= REDACTED in clean
        self.tokens += estimate_tokens(clean) + 1
        return clean


def _is_run_by_provider(tool: object) -> bool:
    match tool:
        case {"type": str(kind)}:
            return not _AGENTS_OWN_TOOL.fullmatch(kind)
    return False


def _holds_a_file(block: dict[str, Any]) -> bool:
    """Return whether a block is an image or a document, in base 64.

    Raises BadRequest if it is an address, which the provider would fetch for the agent.
    """
    match block:
        case {"type": "image" | "document", "source": {"type": "base64"}}:
            return True
        case (
            {"type": "image" | "document", "source": {"url": str(address)}}
            | {"type": "image_url", "image_url": {"url": str(address)} | str(address)}
            | {"type": "input_image", "image_url": str(address)}
            | {"type": "input_file", "file_url": str(address)}
        ):
            if not address.startswith("data:"):
                raise BadRequest("Gofer has no file fetched from an address. Send its content.")
            return True
    return False
