"""A hard stop at a review's ceiling, for what no plan foresees: a retry, or a dearer stand-in."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from subagents.admin.caps import money
from subagents.base.errors import LimitError
from subagents.core.limits import Call


class Ceiling:
    """The first call always goes ahead, so that a dear model still reads one part."""

    def __init__(self, dollars: float) -> None:
        self._dollars = dollars
        self._spent = 0.0
        self._held: list[float] = []
        self._settled = asyncio.Event()

    @asynccontextmanager
    async def hold(self, call: Call) -> AsyncIterator[None]:
        most = call.max_cost_usd or 0
        while self._spent + sum(self._held) + most > self._dollars and (self._held or self._spent):
            if not self._held:
                raise LimitError(
                    f"A review stops at {money(self._dollars)}; GOFER_REVIEW_BUDGET raises that."
                )
            self._settled.clear()
            await self._settled.wait()
        self._held.append(most)
        try:
            yield
        finally:
            self._held.remove(most)
            self._spent += call.used.cost_usd or 0
            self._settled.set()
