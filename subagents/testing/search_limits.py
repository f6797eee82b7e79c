"""The caps on the runs and the time of one search, and its progress."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from subagents.base.concurrency import together
from subagents.base.errors import LimitError
from subagents.base.text import count
from subagents.core.events import SearchAdvanced
from subagents.engine import Context

T = TypeVar("T")

_SECONDS_PER_MINUTE = 60
_SECONDS_PER_HOUR = 3600


class SearchLimits:
    """Counts the test runs of a search in the repository called `name`."""

    def __init__(self, context: Context, name: str) -> None:
        self.runs = 0
        self._runs_before = 0
        self._context = context
        self._name = name
        self._deadline = time.monotonic() + context.settings.test_search_timeout

    def begin_next_part(self) -> None:
        """Let the next part of a search have as many runs as a whole one. The time goes on."""
        self._runs_before = self.runs

    async def run_all(self, runs: Sequence[Callable[[], Awaitable[T]]], activity: str) -> list[T]:
        """Make the runs side by side, or raise LimitError at the search's cap on runs or time."""
        context = self._context
        settings = context.settings
        if self.runs - self._runs_before + len(runs) > settings.max_test_runs:
            most = count(settings.max_test_runs, "test run")
            raise LimitError(
                f"The search needs more than {most}, which is its limit. "
                "Raise GOFER_MAX_TEST_RUNS to let it make more."
            )
        context.emit(SearchAdvanced(context.span, f"{self._name}: {activity}", self.runs))
        try:
            async with asyncio.timeout(self._deadline - time.monotonic()):
                return list(await together(*map(self._counted, runs)))
        except TimeoutError:
            limit = _duration_in_words(settings.test_search_timeout)
            raise LimitError(
                f"The search reached its time limit of {limit}. "
                "Raise GOFER_TEST_SEARCH_TIMEOUT to let it run longer."
            ) from None

    async def _counted(self, run: Callable[[], Awaitable[T]]) -> T:
        result = await run()
        self.runs += 1
        return result


def _duration_in_words(seconds: float) -> str:
    """Return a duration in the largest unit that divides it: "2 hours", "90 minutes", "0.5 s"."""
    if seconds % _SECONDS_PER_HOUR == 0:
        return count(int(seconds // _SECONDS_PER_HOUR), "hour")
    if seconds % _SECONDS_PER_MINUTE == 0:
        return count(int(seconds // _SECONDS_PER_MINUTE), "minute")
    return f"{seconds:g} s"
