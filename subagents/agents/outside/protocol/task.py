"""One task of an outside agent, from its prompt to its end, with the messages that steer it."""

import asyncio
import base64
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from acp import schema

from subagents.agents.outside.process import AgentProcess
from subagents.agents.outside.protocol.asks import answer_ask, require_allowed_command
from subagents.agents.outside.protocol.session import AgentSession, Block
from subagents.agents.outside.protocol.updates import Updates
from subagents.agents.outside.transport import LineTransport
from subagents.agents.team import Steering
from subagents.base.concurrency import cancel_all, finish_even_if_cancelled
from subagents.base.errors import GoferError, ModelError
from subagents.engine import Context
from subagents.runner.prompt import Image

_CUT_SHORT = {
    "max_tokens": "Its model's reply was cut off at its token limit. Ask it to go on.",
    "max_turn_requests": "It used all the turns that it allows itself. Ask it to go on.",
    "refusal": "Its model refused to go on. Reword the task.",
    "cancelled": "It gave up before it was done. Ask it to go on.",
}
_STEERING_POLL_SECONDS = 0.2


class AgentTask:
    """Gofer's side of one task. The agent's workspace is at `root`.

    The agent calls `session_update` and `request_permission`, through the ACP library.
    """

    def __init__(
        self,
        context: Context,
        process: AgentProcess,
        transport: LineTransport,
        root: Path,
        *,
        stream: bool,
    ) -> None:
        self._context = context
        self._process = process
        self._root = root
        check_call = partial(require_allowed_command, context.permissions)
        self.updates = Updates(context, check_call, stream=stream)
        self.session = AgentSession(process, transport, client=self)
        # What the agent reports at other times is its session's past, or is about no work.
        self._is_prompted = False
        # These steer the agent, and are its next prompt.
        self._messages: list[str] = []

    async def run(self, text: str, images: Sequence[Image], steering: Steering | None) -> None:
        """Give the agent its prompt, and then each message that steers, until it is done."""
        await self._prompt([self._text_block(text), *self._image_blocks(images)], steering)
        while messages := await self._next_messages(steering):
            self.updates.end_message()
            await self._prompt([self._text_block("\n\n".join(messages))], steering)

    async def session_update(self, session_id: str, update: object, **_: object) -> None:
        """Take a report of the agent's."""
        try:
            if self._is_prompted:
                self.updates.hear(update)
        except Exception as error:
            self._is_prompted = False
            self._process.fail(error)

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: object,
    ) -> schema.RequestPermissionResponse:
        """Answer the agent's question by the rules, which may pass it on to a person."""
        outcome = await answer_ask(
            self._context, self.updates.call_of(tool_call), options, self._root
        )
        return schema.RequestPermissionResponse(outcome=outcome)

    async def _prompt(self, blocks: list[Block], steering: Steering | None) -> None:
        """Wait until the agent is done, or has been interrupted. Raise GoferError if it fails."""
        listening = [asyncio.create_task(self._interrupt_for(steering))] if steering else []
        self._is_prompted = True
        try:
            stop_reason = await self.session.prompt(blocks)
        finally:
            self._is_prompted = False
            self.updates.end_prompt()
            await cancel_all(listening)
        if self._messages:
            return
        # Some agents give their model's error as their answer.
        model_failure = self._process.gateway.model_failure
        if model_failure:
            raise ModelError(model_failure)
        if stop_reason in _CUT_SHORT:
            raise GoferError(_CUT_SHORT[stop_reason])

    async def _interrupt_for(self, steering: Steering) -> None:
        """Wait for a message that steers, and interrupt the agent at the end of its step."""
        while not self._messages:
            await asyncio.sleep(_STEERING_POLL_SECONDS)
            if steering.has_messages:
                await self.updates.is_between_steps.wait()
                # A message that has been taken must not be lost as the prompt ends.
                await finish_even_if_cancelled(self._take_messages(steering))
        await self.session.interrupt()

    async def _next_messages(self, steering: Steering | None) -> list[str]:
        """Return the messages that interrupted the agent, or else any that have come since."""
        if steering and not self._messages:
            steering.confirm()
            await self._take_messages(steering)
        messages = self._messages
        self._messages = []
        return messages

    async def _take_messages(self, steering: Steering) -> None:
        self._messages = await steering.take()

    def _text_block(self, text: str) -> Block:
        return schema.TextContentBlock(type="text", text=self._context.redact(text))

    def _image_blocks(self, images: Sequence[Image]) -> list[Block]:
        abilities = self.session.abilities.prompt_capabilities
        if images and not (abilities and abilities.image):
            span = self._context.span
            span.notice(f"{span.name} cannot see images, so it was sent none.")
            return []
        return list(map(_image_block, images))


def _image_block(image: Image) -> Block:
    data = base64.b64encode(image.data).decode()
    return schema.ImageContentBlock(type="image", data=data, mime_type=image.media_type)
