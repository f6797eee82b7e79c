"""How far a pull request has been seen through. This is stored with the job after every step."""

from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pydantic import TypeAdapter

from subagents.admin.caps import money
from subagents.admin.cost_limit import AssumingCostLimit
from subagents.base.concurrency import finish_even_if_cancelled
from subagents.base.errors import GoferError, LimitError
from subagents.core.limits import PlannedCall


class CannotGoOn(GoferError):
    """A person has to take the pull request from here. The text says why."""


@dataclass(kw_only=True)
class SeeThroughState:
    """The limits that were approved, what has been used of them, and any round under way."""

    most_rounds: int
    most_dollars: float
    last_active_at: datetime
    # A round that only answers comments does not count.
    rounds: int = 0
    dollars: float = 0.0
    # The commit at which the round that is under way began, or "" between rounds.
    round_began_at: str = ""
    # What the agent has said to each task of that round, so that none is asked twice.
    answers: dict[str, str] = field(default_factory=dict)
    # The commit whose proof was posted last, and whether that was a success.
    proven_commit: str = ""
    is_proven: bool = False
    # Why it was no success, and whether that is since its tests fail.
    proof_text: str = ""
    is_failing: bool = False
    # The checks that any of its commits has had, which the next one will have too.
    check_names: list[str] = field(default_factory=list)
    # Gofer marks it ready only once, since a person may make it a draft again.
    was_marked_ready: bool = False


STATE_JSON = TypeAdapter(SeeThroughState)


@dataclass(frozen=True)
class SeeThroughProgress:
    subject: str
    url: str
    state: SeeThroughState


class SeeThroughLimit(AssumingCostLimit):
    """Holds all rounds to the approved dollars. A call that a crash cuts off counts in full."""

    def __init__(
        self,
        state: SeeThroughState,
        assumed_price: float,
        save: Callable[[], Coroutine[Any, Any, None]],
    ) -> None:
        super().__init__(state.most_dollars, assumed_price)
        self._spent = state.dollars
        self._state = state
        self._save = save
        self.refusal: str | None = None

    @asynccontextmanager
    async def hold(self, call: PlannedCall) -> AsyncIterator[None]:
        try:
            async with super().hold(call):
                self._state.dollars = self._spent + sum(self._reserved)
                await self._save()
                yield
        finally:
            self._state.dollars = self._spent + sum(self._reserved)
            await finish_even_if_cancelled(self._save())

    def _refuse(self, most_cost: float) -> LimitError:
        self.refusal = f"One more request could pass its limit of {money(self._dollars)}."
        return LimitError(self.refusal)
