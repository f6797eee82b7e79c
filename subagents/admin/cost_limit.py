"""A limit on the dollars that one piece of work may spend, whatever the budgets have left."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from subagents.base.errors import LimitError
from subagents.core.limits import NoRoomForReply, PlannedCall

# A provider charges up to this many times the usual price for input that it writes to its cache.
_CACHE_WRITE_FACTOR = 1.25
# GOFER_ASSUMED_PRICE is in dollars for this many tokens.
_TOKENS_PER_PRICE = 1e6


class CostLimit(ABC):
    """Reserves room for each model call of one piece of work. A subclass says how calls count."""

    def __init__(self, dollars: float) -> None:
        self._dollars = dollars
        self._spent = 0.0
        self._reserved: list[float] = []
        self._call_ended = asyncio.Event()

    @asynccontextmanager
    async def hold(self, call: PlannedCall) -> AsyncIterator[None]:
        """Reserve the most that `call` can cost while it runs.

        If that sum is over the limit, wait for running calls to end, which may cost less than
        they reserved. Raises LimitError if the sum is still over once none is running.
        """
        most_cost = self._most_cost(call)
        while not self._has_room_for(most_cost, call.usable_share):
            if call.can_shrink:
                raise NoRoomForReply
            if not self._reserved:
                raise self._refuse(most_cost)
            self._call_ended.clear()
            await self._call_ended.wait()
        self._reserved.append(most_cost)
        try:
            yield
        finally:
            self._reserved.remove(most_cost)
            self._spent += self._cost(call)
            self._call_ended.set()

    def _has_room_for(self, cost: float, share: float) -> bool:
        needed = (sum(self._reserved) + cost) / share
        return self._spent + needed <= self._dollars

    @abstractmethod
    def _most_cost(self, call: PlannedCall) -> float:
        """Return the dollars to reserve for a call."""

    @abstractmethod
    def _cost(self, call: PlannedCall) -> float:
        """Return the dollars to count for a call that has ended."""

    @abstractmethod
    def _refuse(self, most_cost: float) -> LimitError:
        """Return the error for a call that does not fit."""


class AssumingCostLimit(CostLimit):
    """A limit that counts the most a call can cost, and `assumed_price` where none is known."""

    def __init__(self, dollars: float, assumed_price: float) -> None:
        super().__init__(dollars)
        self._assumed_price = assumed_price

    def _most_cost(self, call: PlannedCall) -> float:
        if call.max_cost_usd is None:
            return self._assumed_cost(call.estimated_input_tokens + call.max_output_tokens)
        return call.max_cost_usd * _CACHE_WRITE_FACTOR

    def _cost(self, call: PlannedCall) -> float:
        if call.used.cost_usd is not None:
            return call.used.cost_usd
        if call.used.tokens:
            return self._assumed_cost(call.used.tokens)
        return self._most_cost(call)

    def _assumed_cost(self, tokens: int) -> float:
        return tokens * self._assumed_price / _TOKENS_PER_PRICE
