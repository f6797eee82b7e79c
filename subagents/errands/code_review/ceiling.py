"""Stops a review at its budget, which a retry or a dearer fallback model could exceed."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from subagents.admin.caps import money
from subagents.base.errors import LimitError
from subagents.core.limits import PlannedCall


class ReviewCostLimit:
    """A limit on the dollars that one review spends.

    The first call always goes ahead, so that a dear model still reads one part.
    """

    def __init__(self, dollars: float) -> None:
        self._dollars = dollars
        self._spent = 0.0
        self._reserved: list[float] = []
        self._call_ended = asyncio.Event()

    @asynccontextmanager
    async def hold(self, call: PlannedCall) -> AsyncIterator[None]:
        """Reserve the most that `call` can cost while it runs.

        If that sum is over the budget, wait for running calls to end, which may cost less than
        they reserved. Raises LimitError if the sum is still over once none is running.
        """
        most_cost = call.max_cost_usd or 0
        while not self._has_room_for(most_cost):
            if not self._reserved:
                raise LimitError(
                    f"The review stopped so as not to exceed its budget of {money(self._dollars)}. "
                    "Raise GOFER_REVIEW_BUDGET to let it read more."
                )
            self._call_ended.clear()
            await self._call_ended.wait()
        self._reserved.append(most_cost)
        try:
            yield
        finally:
            self._reserved.remove(most_cost)
            self._spent += call.used.cost_usd or 0
            self._call_ended.set()

    def _has_room_for(self, cost: float) -> bool:
        is_first_call = not (self._reserved or self._spent)
        return is_first_call or self._spent + sum(self._reserved) + cost <= self._dollars
