"""The limits on one subagent's tokens and time."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from subagents.base.errors import LimitError
from subagents.core.events import ApprovalAnswered, ApprovalNeeded, Event, WaitEnded, WaitStarted
from subagents.core.limits import NoRoomForReply, PlannedCall


class TokenLimit:
    """The tokens that one subagent and all its descendants may use together."""

    def __init__(self, tokens: int) -> None:
        self._tokens = tokens
        self._taken = 0

    @asynccontextmanager
    async def hold(self, call: PlannedCall) -> AsyncIterator[None]:
        """Reserve the most that a model call can use, and then count what it did use.

        Raises LimitError if the reservation does not fit.
        """
        reserved = call.estimated_input_tokens + call.max_output_tokens
        tokens_left = self._tokens - self._taken
        if reserved > tokens_left * call.usable_share:
            if call.can_shrink:
                raise NoRoomForReply
            raise LimitError(
                f"One more request could pass a subagent's {self._tokens:,} tokens; "
                "give it less to do, or raise GOFER_MAX_SUBAGENT_TOKENS."
            )
        self._taken += reserved
        try:
            yield
        finally:
            self._taken += call.used.tokens - call.exempt_tokens - reserved


class TimeLimit:
    """A time limit that pauses for an approval or a rate limit. It listens to events."""

    def __init__(self, seconds: float) -> None:
        self._seconds_left = seconds
        self._open_pauses = 0
        self._timeout: asyncio.Timeout | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Run the block under the limit, and raise TimeoutError when the time is used up."""
        try:
            async with asyncio.timeout(self._seconds_left) as timeout:
                self._timeout = timeout
                yield
        finally:
            self._timeout = None

    def __call__(self, event: Event) -> None:
        """Pause when an approval or a wait begins, and resume when the last one has ended."""
        is_start = isinstance(event, ApprovalNeeded | WaitStarted)
        if not (is_start or isinstance(event, ApprovalAnswered | WaitEnded)):
            return
        if self._timeout is None or self._timeout.expired():
            return
        now = asyncio.get_running_loop().time()
        deadline = self._timeout.when()
        if deadline is not None:  # There is no deadline while the limit is paused.
            self._seconds_left = deadline - now
        self._open_pauses += 1 if is_start else -1
        self._timeout.reschedule(None if self._open_pauses else now + self._seconds_left)
