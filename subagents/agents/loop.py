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
from subagents.runner.window import history_tokens, left_by_agent
from subagents.settings.models import window_of
from subagents.tools.catalog import of_use
from subagents.tools.tool import Tool
from subagents.tools.toolset import RETRIES, equip

# A reply that is cut off is an error, and one reply may have to hold a whole file.
REPLY_TOKENS = 8192
_FADED_LENGTH = 500
_LONGEST_REMARKS = 6000


class Loop:
    """However a run ends, cancelled too, `messages` holds what was said in it."""

    def __init__(
        self,
        context: Context,
        position: Position,
        gate: ModelGate,
        instructions: str,
        tools: Iterable[Tool[Any]],
        *,
        # Instructions that change more often, and so go after the provider's cache point.
        changing: str,
        max_turns: int,
        reply_tokens: int = REPLY_TOKENS,
    ) -> None:
        self._context = context
        self._position = position
        self._max_turns = max_turns
        self._window = window_of(context.settings, gate.answering)
        settings: ModelSettings = {"max_tokens": reply_tokens, "cache": True}
        level = context.settings.thinking
        if level == "off":
            settings["thinking"] = False
        elif level:
            settings |= {"thinking": level, "thinking_summary": True}
        self._agent = Agent(
            gate,
            name=context.span.name,
            instructions=[instructions, InstructionPart(changing, dynamic=True)],
            capabilities=[equip(context, of_use(context, tools)), ProcessHistory(self._fade)],
            retries=RETRIES,
            model_settings=settings,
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
        pictures = [BinaryContent(image.data, media_type=image.media_type) for image in images]
        prompt: str | list[UserContent] = [text, *pictures] if pictures else text
        limits = UsageLimits(request_limit=None)
        run = None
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
                    if steering and reply and (reply.tool_calls or (reply.text or "").strip()):
                        steering.confirm()
                self.answer = node.data.output.strip()
        except AgentRunError:  # The gate raises its own errors, so this is a second blank reply.
            pass
        finally:
            self.messages = [*(run.new_messages() if run else ()), *unsent]
        return "completed" if self.answer else "empty"

    def remarks(self) -> str:
        """What it said along the way."""
        said = (item.text for item in self.messages if isinstance(item, ModelResponse))
        return "\n\n".join(filter(None, said)).strip()[-_LONGEST_REMARKS:]

    def findings(self) -> str:
        """Its remarks, and the start of its last tool results."""
        calls = {}
        results = []
        for part in (part for message in self.messages for part in message.parts):
            if isinstance(part, ToolCallPart):
                call = self._context.redact(f"{part.tool_name} {part.args_as_json_str()}")
                calls[part.tool_call_id] = shorten(call, 120)
            elif isinstance(part, ToolReturnPart) and part.outcome == "success":
                found = shorten(part.model_response_str(), _FADED_LENGTH)
                results.append(f"{calls.get(part.tool_call_id)} gave:\n{found}")
        return "\n\n".join(filter(None, [self.remarks(), *results[-6:]]))

    async def _begin_turn(self) -> None:
        await self._position.sit()
        self.turns += 1
        self._context.emit(TurnStarted(self._context.span, self.turns, self._max_turns))

    async def _fade(self, messages: list[ModelMessage]) -> list[ModelMessage]:
        """Within one long run, old tool results give way before the model's window is full."""
        size = sum(estimate_tokens(text_of(message)) for message in messages)
        room = self._window and left_by_agent(self._window)
        if size <= min(2 * history_tokens(self._context.settings, self._window), room or size):
            return messages
        *older, newest = messages
        if room:  # In characters, the newest results get a quarter of it.
            newest = _faded(newest, room * 3 // 4 // len(newest.parts))
        return [*map(_faded, older), newest]


def _faded(message: ModelMessage, length: int = _FADED_LENGTH) -> ModelMessage:
    if not isinstance(message, ModelRequest):
        return message
    note = "\n[The rest was dropped to save room. Call the tool again for what you need.]"
    parts: list[Any] = list(message.parts)
    for index, part in enumerate(parts):
        text = part.model_response_str() if part.part_kind == "tool-return" else ""
        if len(text) > length + _FADED_LENGTH:
            parts[index] = replace(part, content=text[:length] + note)
    return replace(message, parts=parts)
