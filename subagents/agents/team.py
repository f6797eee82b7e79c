"""What the agents of one run share, and each one's position among them."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from subagents.agents.board import Board
from subagents.agents.catalog import Catalog
from subagents.base.errors import LimitError
from subagents.settings import Settings
from subagents.tools.tool import Tool

# Every tool, bound to an agent's position. Some of them start agents, which need tools in turn.
Equipment = Callable[[Settings, "Position"], list[Tool[Any]]]


class Steering(Protocol):
    """What people say while an agent works."""

    async def take(self) -> list[str]:
        """The messages to add to its next request."""

    def confirm(self) -> None:
        """The model has answered that request."""


class Team:
    def __init__(self, settings: Settings, catalog: Catalog, tools_for: Equipment) -> None:
        self.catalog = catalog
        self.tools_for = tools_for
        self.board = Board()
        at_once = settings.max_concurrent_subagents if settings.enable_parallel_subagents else 1
        self.seats = asyncio.Semaphore(at_once)
        self._most_calls = settings.max_subagent_calls
        self._calls = 0

    def count_call(self) -> None:
        if self._calls >= self._most_calls:
            raise LimitError(
                f"This run has used its {self._most_calls} subagent calls "
                "(GOFER_MAX_SUBAGENT_CALLS). Go on with what is known."
            )
        self._calls += 1


@dataclass
class Position:
    """Where an agent stands in its team. The one that leads it, at depth 0, needs no seat."""

    team: Team
    depth: int = 0
    # Its own model, which a child may inherit.
    model: str | None = None
    _seated: bool = False

    def below(self) -> "Position":
        return Position(self.team, self.depth + 1, self.model)

    async def sit(self) -> None:
        if self.depth and not self._seated:
            await self.team.seats.acquire()
            self._seated = True

    def stand(self) -> None:
        """Give up the seat. One who waits for children must, or they might never get one."""
        if self._seated:
            self._seated = False
            self.team.seats.release()
