"""Asking one model until it answers: after a pause, or with more or less room for its reply."""

import asyncio
import random
from dataclasses import dataclass
from itertools import pairwise

from pydantic_ai.messages import ModelResponse

from subagents.core.context import BaseContext
from subagents.core.limits import NoRoomForReply
from subagents.runner.faults import Fault, thinking_fault
from subagents.runner.providers import reply_room
from subagents.runner.sending import Request, Sender
from subagents.settings import Settings

ATTEMPTS = 3
FIRST_PAUSE_SECONDS = 0.3
# A provider that asks for a longer pause than this is treated as down, unless it is rate limited.
LONGEST_PAUSE_SECONDS = 10.0
# A rate limit is waited out for this long in all. An errand has no status in which to show a wait.
AGENT_PATIENCE_SECONDS = 300.0
ERRAND_PATIENCE_SECONDS = 30.0
# The wait for a rate limit that names no time doubles up to this.
_LONGEST_GUESSED_WAIT_SECONDS = 30.0
# A model that cannot be kept from thinking gets this many tokens on top of an errand's answer.
THINKING_TOKENS = 4096
# The room for an agent's reply is halved down to this while a limit or the provider refuses it.
LEAST_ROOM = 8192


@dataclass
class Retrier:
    """The attempts at one request to one model."""

    context: BaseContext
    sender: Sender
    # Whether to wait out a rate limit. Otherwise it counts as any transient fault does.
    is_patient: bool = True
    _failures: int = 0
    _seconds_paused: float = 0

    async def ask(self, request: Request, after: Fault | None = None) -> ModelResponse | Fault:
        """Return the model's reply, or its last fault. `after` is a fault to pause for first."""
        answer = after or await self._attempt(request)
        while isinstance(answer, Fault) and await self._pause(request, answer):
            answer = await self._attempt(request)
        return answer

    async def _pause(self, request: Request, fault: Fault) -> bool:
        """Wait for the next attempt after `fault`, or return False if there should be none."""
        self._failures += 1
        backoff = FIRST_PAUSE_SECONDS * 2 ** (self._failures - 1) * random.uniform(1, 1.5)
        if not (fault.is_rate_limit and self.is_patient):
            seconds = fault.retry_after or backoff
            is_worth_it = fault.is_transient and self._failures < ATTEMPTS
            if not is_worth_it or seconds > LONGEST_PAUSE_SECONDS:
                return False
            await asyncio.sleep(seconds)
            return True

        # The backoff is the least wait, so that a tiny stated one cannot cause a flood of requests.
        seconds = max(fault.retry_after or 0, min(backoff, _LONGEST_GUESSED_WAIT_SECONDS))
        self._seconds_paused += seconds
        if not self._has_patience_left(request):
            return False
        what = f"{seconds:.0f} s for the rate limit of {self.sender.name.name}"
        with self.context.waiting(what):
            await asyncio.sleep(seconds)
        return True

    def _has_patience_left(self, request: Request) -> bool:
        if request.is_from_agent:
            return self._seconds_paused <= AGENT_PATIENCE_SECONDS
        return self._failures < ATTEMPTS and self._seconds_paused <= ERRAND_PATIENCE_SECONDS

    async def _attempt(self, request: Request) -> ModelResponse | Fault:
        if request.is_from_agent:
            return await self._send_with_most_room(request)
        return await self._send_with_room_to_think(request)

    async def _send_with_most_room(self, request: Request) -> ModelResponse | Fault:
        """Send an agent's request with all the room for a reply that the model and limits give."""
        sender = self.sender
        settings = self.context.settings
        most_room = sender.most_room or reply_room(sender.client.profile, sender.name, settings)
        rooms = rooms_to_try(settings, most_room)
        for room, smaller_room in pairwise(rooms):
            try:
                answer = await sender.send(request.with_room(room), can_shrink=True)
            except NoRoomForReply:
                continue
            if isinstance(answer, ModelResponse) or not answer.needs_less_room:
                return answer
            sender.most_room = smaller_room
        return await sender.send(request.with_room(rooms[-1]))

    async def _send_with_room_to_think(self, request: Request) -> ModelResponse | Fault:
        """Send an errand's request, with more room than its answer needs if the model thinks."""
        sender = self.sender
        answer_tokens = request.settings["max_tokens"]
        roomy_request = request.with_room(answer_tokens + THINKING_TOKENS)
        if sender.client.profile.get("thinking_always_enabled"):
            answer = await sender.send(roomy_request)
        else:
            answer = await sender.send(request)
            if _ran_out_thinking(answer) and answer_tokens < THINKING_TOKENS:
                answer = await sender.send(roomy_request)
        return thinking_fault(sender.name) if _ran_out_thinking(answer) else answer


def rooms_to_try(settings: Settings, most_room: int) -> list[int]:
    """Return the sizes that an agent's reply may be given, each half of the one before."""
    # The last size is also what a subagent's limit on tokens must hold beside the prompt.
    least_room = max(1, min(most_room, LEAST_ROOM, settings.max_subagent_tokens // 4))
    rooms = [most_room]
    while rooms[-1] > least_room:
        rooms.append(max(rooms[-1] // 2, least_room))
    return rooms


def _ran_out_thinking(answer: ModelResponse | Fault) -> bool:
    """Return whether an errand's reply was cut off because the model thought for too long."""
    if isinstance(answer, ModelResponse) or answer.cut_reply is None:
        return False
    reply = answer.cut_reply
    # A provider may withhold the thoughts, or send them as plain text before the JSON. So a reply
    # whose answer has not begun counts too.
    has_begun_answer = reply.tool_calls or "{" in (reply.text or "")
    return bool(reply.thinking) or not has_begun_answer
