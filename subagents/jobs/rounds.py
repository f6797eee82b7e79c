"""Periodic work. `subagents/background.py` declares the rounds that a bot makes."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from dataclasses import dataclass
from typing import Any

from subagents.base.concurrency import cancel_all
from subagents.base.errors import describe_any_failure
from subagents.jobs.front_end import FrontEnd

log = logging.getLogger(__name__)

_SHORTEST_PAUSE_SECONDS = 0.01


@dataclass(frozen=True)
class Round:
    """Work that is done again and again. One that fails is logged, and the next is still made."""

    name: str
    work: Callable[[], Awaitable[object]]
    # The pause between the end of one round and the start of the next.
    seconds: float
    # The pause before the first round, if that is not `seconds`.
    first_after: float | None = None
    # Whether it starts at multiples of `seconds` on the clock, such as on each full minute.
    follows_clock: bool = False


class Rounds:
    """Makes rounds until it is closed. Two of one name never overlap."""

    def __init__(self, rounds: Iterable[Round], clock: FrontEnd) -> None:
        self._rounds = {round.name: round for round in rounds}
        self._locks = {name: asyncio.Lock() for name in self._rounds}
        self._clock = clock
        self._tasks: set[asyncio.Task[None]] = set()
        self._has_started = False

    def start(self) -> None:
        """Start the timers. Calling this again, as after a lost connection, does nothing."""
        if self._has_started:
            return
        self._has_started = True
        for round in self._rounds.values():
            self._spawn(self._repeat(round))

    async def make(self, name: str) -> None:
        """Make one round now, after any that is under way."""
        async with self._locks[name]:
            try:
                await self._rounds[name].work()
            except Exception as error:
                log.warning("The round for %s failed. %s", name, describe_any_failure(error))

    def make_soon(self, name: str) -> None:
        """Make one extra round in the background."""
        self._spawn(self.make(name))

    async def aclose(self) -> None:
        await cancel_all(self._tasks)

    async def _repeat(self, round: Round) -> None:
        pause = round.seconds if round.first_after is None else round.first_after
        while True:
            if pause:
                await self._clock.sleep(pause)
            await self.make(round.name)
            pause = self._pause_after(round)

    def _pause_after(self, round: Round) -> float:
        pause = round.seconds
        if round.follows_clock:
            pause -= self._clock.now().timestamp() % round.seconds
        return max(pause, _SHORTEST_PAUSE_SECONDS)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
