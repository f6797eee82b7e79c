"""Keeping what an agent sends within its model's context."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic_ai import RetryModelRequest, RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestContext

from subagents.base.errors import ContextOverflow
from subagents.base.text import both_ends, estimate_tokens
from subagents.engine import Context
from subagents.runner.messages import text_of
from subagents.secrets.redaction import Redactor

# It returns the earlier turns summed up, or nothing if they cannot be.
Compactor = Callable[[], Awaitable[list[ModelMessage]]]

SHORT_RESULT_LENGTH = 500
_CHARACTERS_PER_TOKEN = 3
# A model that cannot take messages of this many tokens is too small for the instructions and tools.
_FEWEST_TOKENS = 400
_DROPPED = "\n[The rest was dropped to save room. Call the tool again for what you need.]"
_COMPACTED = "The conversation outgrew the model's context, so its earlier turns were shortened."
_PROMPT_CUT = "The middle of the message was left out to fit the model's context."


@dataclass
class Fitting(AbstractCapability[Any]):
    """A pydantic-ai capability that sends the earlier turns and this run's messages, made to fit.

    Only requests are shortened. The run's own messages stay whole.
    """

    context: Context
    # The tokens that the messages may have. An overflow lowers this for the rest of the run.
    most_tokens: int
    earlier: list[ModelMessage]
    compact: Compactor | None = None
    # How many of the first messages are sent short. It grows in strides, so that between them a
    # provider's cache holds.
    _short_count: int = 0
    _has_overflowed: bool = False

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        return replace(request_context, messages=self._fit(request_context.messages))

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        """After an overflow, compact the earlier turns or else send less, and try again."""
        if not isinstance(error, ContextOverflow):
            raise error
        sent_tokens = _tokens_in(request_context.messages)
        is_worth_compacting = _tokens_in(self.earlier) > sent_tokens // 4
        if self.compact and is_worth_compacting:
            self._replace_earlier(await self.compact())
            self.compact = None
        elif min(sent_tokens, self.most_tokens) > _FEWEST_TOKENS:
            self.most_tokens = min(sent_tokens, self.most_tokens) * 2 // 3
            self._has_overflowed = True
        else:
            raise error
        raise RetryModelRequest

    def _replace_earlier(self, messages: list[ModelMessage]) -> None:
        self._short_count = max(self._short_count - len(self.earlier), 0)
        self.earlier = messages
        self.context.span.notice(_COMPACTED)

    def _fit(self, own: list[ModelMessage]) -> list[ModelMessage]:
        """Return the messages to send, giving up what matters least until they fit."""
        shorten = partial(_shorten_tools, redact=self.context.redact)
        messages = [*self.earlier, *own]
        for index in range(self._short_count):
            messages[index] = shorten(messages[index], SHORT_RESULT_LENGTH)
        tokens = _tokens_in(messages)
        if tokens <= self.most_tokens:
            return messages

        while tokens > self.most_tokens // 2 and self._short_count < len(messages) - 1:
            whole = messages[self._short_count]
            short = shorten(whole, SHORT_RESULT_LENGTH)
            messages[self._short_count] = short
            tokens -= _tokens_in([whole]) - _tokens_in([short])
            self._short_count += 1
        if tokens > self.most_tokens:
            free_tokens = self.most_tokens - _tokens_in(messages[:-1])
            length = max(free_tokens, self.most_tokens // 4) * _CHARACTERS_PER_TOKEN
            messages[-1] = shorten(messages[-1], length // len(messages[-1].parts))
        if self._has_overflowed and _tokens_in(messages) > self.most_tokens:
            return self._leave_out(messages[len(self.earlier) :])
        return messages

    def _leave_out(self, own: list[ModelMessage]) -> list[ModelMessage]:
        """Return the run's prompt, cut if need be, with as many of its latest steps as fit."""
        prompt, *steps = own
        # A step is a reply and the request that answers it.
        while len(steps) > 2 and _tokens_in(steps) > self.most_tokens // 2:
            steps = steps[2:]
        free_tokens = max(self.most_tokens - _tokens_in(steps), self.most_tokens // 2)
        prompt_tokens = _tokens_in([prompt])
        if prompt_tokens > free_tokens:
            length = len(text_of(prompt)) * free_tokens // prompt_tokens
            prompt = _shorten_prompt(prompt, length, self.context.redact)
            self.context.span.notice(_PROMPT_CUT)
        if self.earlier:
            self.context.span.notice(_COMPACTED)
        return [prompt, *steps]


def _tokens_in(messages: list[ModelMessage]) -> int:
    return sum(estimate_tokens(text_of(message)) for message in messages)


def _shorten_tools(message: ModelMessage, length: int, redact: Redactor) -> ModelMessage:
    """Return `message` with each tool's result or argument that is well over `length` cut.

    An argument is redacted first, since half a secret would not be recognised. A result has been.
    """

    def is_long(value: object) -> bool:
        return len(str(value)) > length + SHORT_RESULT_LENGTH

    parts: list[Any] = list(message.parts)
    for index, part in enumerate(parts):
        if isinstance(part, ToolReturnPart):
            text = part.model_response_str(wrap_if_error=False)
            if is_long(text):
                parts[index] = replace(part, content=text[:length] + _DROPPED)
        elif isinstance(part, ToolCallPart):
            arguments = {
                name: both_ends(redact(str(value)), length) if is_long(value) else value
                for name, value in part.args_as_dict().items()
            }
            parts[index] = replace(part, args=arguments)
    return replace(message, parts=parts)  # type: ignore[arg-type]


def _shorten_prompt(message: ModelMessage, length: int, redact: Redactor) -> ModelMessage:
    """Return `message` with the middle of its text left out, and its images as they are."""

    def shortened(content: Any) -> Any:
        if isinstance(content, list):
            return [shortened(item) for item in content]
        return both_ends(redact(content), length) if isinstance(content, str) else content

    parts: list[Any] = [
        replace(part, content=shortened(part.content)) if isinstance(part, UserPromptPart) else part
        for part in message.parts
    ]
    return replace(message, parts=parts)  # type: ignore[arg-type]
