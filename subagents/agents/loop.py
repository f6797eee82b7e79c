"""One agent's turns: ask the model, run the tools that it calls, and ask again."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai import Agent, BinaryContent, UsageLimits
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.exceptions import AgentRunError
from pydantic_ai.messages import (
    InstructionPart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ToolCallPart,
    ToolReturnPart,
    UserContent,
)
from pydantic_ai.settings import ModelSettings

from subagents.agents.result import AgentStatus
from subagents.agents.team import Position, Steering
from subagents.base.text import estimate_tokens, shorten
from subagents.core.events import TurnStarted
from subagents.engine import Context
from subagents.runner.gate import ModelGate
from subagents.runner.messages import text_of
from subagents.runner.prompt import Image
from subagents.runner.window import history_tokens, tokens_left_for_messages
from subagents.settings.models import window_of
from subagents.tools.catalog import usable_tools
from subagents.tools.tool import Tool
from subagents.tools.toolset import RETRIES, offer_tools

# A reply that is cut off is an error, and one reply may have to hold a whole file.
REPLY_TOKENS = 8192
_SHORT_RESULT_LENGTH = 500
_LONGEST_REMARKS = 6000
_RESULTS_IN_FINDINGS = 6
_LONGEST_CALL_IN_FINDINGS = 120
_CHARACTERS_PER_TOKEN = 3
_DROPPED = "\n[The rest was dropped to save room. Call the tool again for what you need.]"


class Loop:
    """The turns of one agent, run on pydantic-ai.

    However a run ends, even by cancellation, `messages` holds what was said in it.
    """

    def __init__(
        self,
        context: Context,
        position: Position,
        gate: ModelGate,
        instructions: str,
        tools: Iterable[Tool[Any]],
        *,
        # These instructions change more often, so they go after the provider's cache point.
        changing: str,
        max_turns: int,
        reply_tokens: int = REPLY_TOKENS,
    ) -> None:
        self._context = context
        self._position = position
        self._max_turns = max_turns
        self._window = window_of(context.settings, gate.answering)
        self._agent = Agent(
            gate,
            name=context.span.name,
            instructions=[instructions, InstructionPart(changing, dynamic=True)],
            capabilities=[
                offer_tools(context, usable_tools(context, tools)),
                ProcessHistory(self._fit_history),
            ],
            retries=RETRIES,
            model_settings=_model_settings(context, reply_tokens),
        )
        self.messages: list[ModelMessage] = []
        self.turns = 0
        self.answer = ""

    async def run(
        self,
        text: str,
        images: Sequence[Image] = (),
        history: Sequence[ModelMessage] = (),
        steering: Steering | None = None,
    ) -> AgentStatus:
        """Take turns until the model answers or the turns are used up, and return how it ended.

        The answer is left in `answer`. Messages from `steering` join each request after the first.
        """
        pictures = [BinaryContent(image.data, media_type=image.media_type) for image in images]
        prompt: str | list[UserContent] = [text, *pictures] if pictures else text
        limits = UsageLimits(request_limit=None)  # `_max_turns` is the limit on requests.
        run = None
        # The next request holds the last tools' results, so it is kept even if it is never sent.
        unsent = []
        try:
            async with self._agent.iter(
                prompt, message_history=history, usage_limits=limits
            ) as run:
                node = run.next_node
                while not Agent.is_end_node(node):
                    if Agent.is_model_request_node(node):
                        unsent = [node.request]
                        if self.turns == self._max_turns:
                            return "out_of_turns"
                        await self._begin_turn()
                        unsent = []
                        if steering and self.turns > 1:
                            run.enqueue(*await steering.take())
                    node = await run.next(node)
                    reply = node.model_response if Agent.is_call_tools_node(node) else None
                    if steering and reply and not _is_blank(reply):
                        steering.confirm()
                self.answer = node.data.output.strip()
        except AgentRunError:
            # The gate raises a model's failures as Gofer's own errors, so pydantic-ai raises this
            # only after a second blank reply. The run then ends as "empty".
            pass
        finally:
            sent = run.new_messages() if run else []
            self.messages = [*sent, *unsent]
        return "completed" if self.answer else "empty"

    def text_so_far(self) -> str:
        """Return the end of the text that the model wrote along the way."""
        texts = (message.text for message in self.messages if isinstance(message, ModelResponse))
        return "\n\n".join(filter(None, texts)).strip()[-_LONGEST_REMARKS:]

    def findings(self) -> str:
        """Return what an unfinished run found: its remarks, and the start of its last results."""
        calls_by_id = {}
        results = []
        for message in self.messages:
            for part in message.parts:
                if isinstance(part, ToolCallPart):
                    call = self._context.redact(f"{part.tool_name} {part.args_as_json_str()}")
                    calls_by_id[part.tool_call_id] = shorten(call, _LONGEST_CALL_IN_FINDINGS)
                elif isinstance(part, ToolReturnPart) and part.outcome == "success":
                    result = shorten(part.model_response_str(), _SHORT_RESULT_LENGTH)
                    results.append(f"{calls_by_id.get(part.tool_call_id)} gave:\n{result}")
        return "\n\n".join(filter(None, [self.text_so_far(), *results[-_RESULTS_IN_FINDINGS:]]))

    async def _begin_turn(self) -> None:
        """Wait for a slot, which the agent gave up if it delegated, and announce the next turn."""
        await self._position.acquire_slot()
        self.turns += 1
        self._context.emit(TurnStarted(self._context.span, self.turns, self._max_turns))

    async def _fit_history(self, messages: list[ModelMessage]) -> list[ModelMessage]:
        """Return the messages, with tool results cut if they would fill the model's window."""
        tokens = sum(estimate_tokens(text_of(message)) for message in messages)
        tokens_in_window = tokens_left_for_messages(self._window) if self._window else None
        # A run may send twice the history that a conversation keeps before it is compacted.
        most_tokens = 2 * history_tokens(self._context.settings, self._window)
        if tokens_in_window:
            most_tokens = min(most_tokens, tokens_in_window)
        if tokens <= most_tokens:
            return messages
        *older, newest = messages
        if tokens_in_window:
            # The newest results share a quarter of the tokens that the window has for messages.
            shared_length = tokens_in_window * _CHARACTERS_PER_TOKEN // 4
            newest = _shorten_results(newest, shared_length // len(newest.parts))
        shortened = [_shorten_results(message, _SHORT_RESULT_LENGTH) for message in older]
        return [*shortened, newest]


def _model_settings(context: Context, reply_tokens: int) -> ModelSettings:
    """Return the settings of each request: the reply's size, prompt caching and thinking."""
    settings: ModelSettings = {"max_tokens": reply_tokens, "cache": True}
    level = context.settings.thinking
    if level == "off":
        settings["thinking"] = False
    elif level:
        settings |= {"thinking": level, "thinking_summary": True}
    return settings


def _is_blank(reply: ModelResponse) -> bool:
    return not reply.tool_calls and not (reply.text or "").strip()


def _shorten_results(message: ModelMessage, length: int) -> ModelMessage:
    """Return `message` with each tool result that is well over `length` characters cut to that."""
    if not isinstance(message, ModelRequest):
        return message
    parts: list[Any] = list(message.parts)
    for index, part in enumerate(parts):
        if part.part_kind != "tool-return":
            continue
        text = part.model_response_str()
        if len(text) > length + _SHORT_RESULT_LENGTH:
            parts[index] = replace(part, content=text[:length] + _DROPPED)
    return replace(message, parts=parts)
