"""One agent's turns: ask the model, run the tools that it calls, and ask again."""

from collections.abc import Iterable, Sequence
from typing import Any

from pydantic_ai import Agent, BinaryContent, UsageLimits
from pydantic_ai.exceptions import AgentRunError
from pydantic_ai.messages import (
    InstructionPart,
    ModelMessage,
    ModelResponse,
    ToolCallPart,
    ToolReturnPart,
    UserContent,
)
from pydantic_ai.settings import ModelSettings

from subagents.agents.fitting import SHORT_RESULT_LENGTH, Compactor, Fitting
from subagents.agents.result import AgentStatus
from subagents.agents.team import Position, Steering
from subagents.base.text import shorten
from subagents.core.events import TurnStarted
from subagents.engine import Context
from subagents.runner.gate import ModelGate
from subagents.runner.prompt import Image
from subagents.runner.slips import is_blank
from subagents.runner.window import history_tokens, tokens_left_for_messages
from subagents.settings.models import window_of
from subagents.tools.catalog import useless_tools
from subagents.tools.tool import Tool
from subagents.tools.toolset import RETRIES, offer_tools

_LONGEST_REMARKS = 6000
_RESULTS_IN_FINDINGS = 6
_LONGEST_CALL_IN_FINDINGS = 120


class Loop:
    """The turns of one agent, run on pydantic-ai.

    However a run ends, even by cancellation, `messages` holds what was said in it.
    """

    # The gate raises a failure of the model, so none is ever left to report.
    model_failure: str | None = None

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
        # The conversation's earlier turns, and a way to shorten them if the context overflows.
        history: Sequence[ModelMessage] = (),
        compact: Compactor | None = None,
    ) -> None:
        self._context = context
        self._position = position
        self._max_turns = max_turns
        self._tools = tools
        self._fitting = Fitting(
            context, _most_message_tokens(context, gate), list(history), compact
        )
        self._agent = Agent(
            gate,
            name=context.span.name,
            instructions=[instructions, InstructionPart(changing, dynamic=True)],
            retries=RETRIES,
            model_settings=_model_settings(context),
        )
        self.messages: list[ModelMessage] = []
        self.turns = 0
        self.answer = ""

    async def run(
        self,
        text: str,
        images: Sequence[Image] = (),
        steering: Steering | None = None,
    ) -> AgentStatus:
        """Take turns until the model answers or the turns are used up, and return how it ended.

        The answer is left in `answer`. Messages from `steering` join each request after the first.
        """
        pictures = [BinaryContent(image.data, media_type=image.media_type) for image in images]
        prompt: str | list[UserContent] = [text, *pictures] if pictures else text
        limits = UsageLimits(request_limit=None)  # `_max_turns` is the limit on requests.
        hidden = await useless_tools(self._context)
        # The fitting goes first, since the menu of tools depends on the messages that are sent.
        capabilities = [self._fitting, offer_tools(self._context, self._tools, hidden)]
        run = None
        # The next request holds the last tools' results, so it is kept even if it is never sent.
        unsent = []
        try:
            async with self._agent.iter(
                prompt, capabilities=capabilities, usage_limits=limits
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
                    if steering and reply and not is_blank(reply):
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
                    result = shorten(part.model_response_str(), SHORT_RESULT_LENGTH)
                    results.append(f"{calls_by_id.get(part.tool_call_id)} gave:\n{result}")
        return "\n\n".join(filter(None, [self.text_so_far(), *results[-_RESULTS_IN_FINDINGS:]]))

    async def _begin_turn(self) -> None:
        """Wait for a slot, which the agent gave up if it delegated, and announce the next turn."""
        await self._position.acquire_slot()
        self.turns += 1
        self._context.emit(TurnStarted(self._context.span, self.turns, self._max_turns))


def _most_message_tokens(context: Context, gate: ModelGate) -> int:
    """Return the tokens that a request's messages may have before old results are shortened."""
    window = window_of(context.settings, gate.answering)
    # A run may send twice the history that a conversation keeps before it is compacted.
    most_tokens = 2 * history_tokens(context.settings, window)
    return min(most_tokens, tokens_left_for_messages(window)) if window else most_tokens


def _model_settings(context: Context) -> ModelSettings:
    """Return the settings of each request: prompt caching and thinking."""
    settings: ModelSettings = {"cache": True}
    level = context.settings.thinking
    if level == "off":
        settings["thinking"] = False
    elif level:
        settings |= {"thinking": level, "thinking_summary": True}
    return settings
