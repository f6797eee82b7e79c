"""A subagent's share of tokens and of time."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from subagents.alarms import Alarm
from subagents.deadline import expire_in
from subagents.errors import LimitError
from subagents.events import ApprovalAnswered, ApprovalNeeded, Event
from subagents.usage import Call


class TokenLimit:
    """Tokens for one subagent and all below it. A call in flight counts at its most."""

    def __init__(self, tokens: int) -> None:
        self._tokens, self._taken = tokens, 0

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
        self._left, self._asked, self._since = seconds, 0, 0.0
        self._timeout: asyncio.Timeout | None = None
        self._alarm: Alarm | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with asyncio.timeout(None) as self._timeout:
            self._start()
            try:
                yield
            finally:
                self._halt()
                self._timeout = None

    def __call__(self, event: Event) -> None:
        if isinstance(event, ApprovalNeeded | ApprovalAnswered):
            self._asked += 1 if isinstance(event, ApprovalNeeded) else -1
            self._halt()
            self._start()

    def _start(self) -> None:
        if self._timeout and not self._asked:
            self._since = asyncio.get_running_loop().time()
            self._alarm = expire_in(self._timeout, self._left)

    def _halt(self) -> None:
        if self._alarm:
            self._alarm.cancel()
            self._alarm = None
            self._left -= asyncio.get_running_loop().time() - self._since
