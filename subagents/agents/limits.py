"""A subagent's share of tokens and of time."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from subagents.base.errors import LimitError
from subagents.core.events import ApprovalAnswered, ApprovalNeeded, Event
from subagents.core.limits import Call


class TokenLimit:
    """Tokens for one subagent and all below it. A call in flight counts at its most."""

    def __init__(self, tokens: int) -> None:
        self._tokens = tokens
        self._taken = 0

    @asynccontextmanager
    async def hold(self, call: Call) -> AsyncIterator[None]:
        most = call.estimated_input_tokens + call.max_output_tokens
        if self._taken + most > self._tokens:
            raise LimitError(
                f"One more request could pass a subagent's {self._tokens:,} tokens; "
                "give it less to do, or raise GOFER_MAX_SUBAGENT_TOKENS."
            )
        self._taken += most
        try:
            yield
        finally:
            self._taken += call.used.tokens - most


class Clock:
    """A time limit. It listens for approvals, and stands still while a person is being asked."""

    def __init__(self, seconds: float) -> None:
        self._left = seconds
        self._asked = 0
        self._limit: asyncio.Timeout | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self._left) as self._limit:
                yield
        finally:
            self._limit = None

    def __call__(self, event: Event) -> None:
        limit = self._limit
        if limit and not limit.expired() and isinstance(event, ApprovalNeeded | ApprovalAnswered):
            now = asyncio.get_running_loop().time()
            end = limit.when()
            if end is not None:
                self._left = end - now
            self._asked += 1 if isinstance(event, ApprovalNeeded) else -1
            limit.reschedule(None if self._asked else now + self._left)
