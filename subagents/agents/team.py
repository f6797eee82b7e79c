"""What the agents of one run share, and each agent's position among them."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from subagents.agents.catalog import Catalog
from subagents.base.errors import LimitError
from subagents.engine import Context
from subagents.settings import Settings
from subagents.tools.tool import Tool

LONGEST_NOTE = 500
MOST_NOTES = 50

# A function that returns every tool, bound to an agent's position. It is passed in rather than
# imported, because some of the tools start agents, which need tools in turn.
ToolFactory = Callable[[Settings, "Position"], list[Tool[Any]]]


class Steering(Protocol):
    """The source of the messages that people send while an agent works."""

    @property
    def has_messages(self) -> bool:
        """Whether `take` may have anything to return."""

    async def take(self) -> list[str]:
        """Return the messages to add to the agent's next request."""

    def confirm(self) -> None:
        """Record that the model has answered the request that held those messages."""


@dataclass(frozen=True)
class NewNote:
    text: str = field(metadata={"description": f"At most {LONGEST_NOTE} characters."})


@dataclass(frozen=True)
class NoArguments:
    pass


class Board:
    """The short notes that the agents of one run leave for each other."""

    def __init__(self) -> None:
        self._notes: list[str] = []

    async def post(self, context: Context, note: NewNote) -> str:
        """Run the `post_note` tool: add a note under the calling agent's name."""
        if not 0 < len(note.text.strip()) <= LONGEST_NOTE:
            raise LimitError(f"A note has 1 to {LONGEST_NOTE} characters.")
        if len(self._notes) >= MOST_NOTES:
            raise LimitError(f"The board is full at {MOST_NOTES} notes. Put it in your report.")
        span = context.span
        author = f"{span.name} ({span.label})" if span.label else span.name
        text = " ".join(note.text.split())
        self._notes.append(f"{author}: {text}")
        return "Posted."

    async def read(self, context: Context, _: NoArguments) -> str:
        """Run the `read_notes` tool: return every note, the oldest first."""
        return "\n".join(self._notes) or "No notes yet."


class Team:
    """What all the agents of one run share: agent types, tools, notes and limits."""

    def __init__(self, settings: Settings, catalog: Catalog, tools_for: ToolFactory) -> None:
        self.catalog = catalog
        self.tools_for = tools_for
        self.board = Board()
        at_once = settings.max_concurrent_subagents if settings.enable_parallel_subagents else 1
        # A subagent holds a slot while it works.
        self.slots = asyncio.Semaphore(at_once)
        self._most_calls = settings.max_subagent_calls
        self._calls = 0

    def count_call(self) -> None:
        """Count one more subagent call, or raise LimitError if the run has used them all."""
        if self._calls >= self._most_calls:
            raise LimitError(
                f"This run has used its {self._most_calls} subagent calls "
                "(GOFER_MAX_SUBAGENT_CALLS). Go on with what is known."
            )
        self._calls += 1


@dataclass
class Position:
    """An agent's place in its team: its depth, its model, and whether it holds a slot."""

    team: Team
    # The number of delegations between the agent that leads the team and this agent.
    depth: int = 0
    # The agent's own model, which a child may inherit.
    model: str | None = None
    _has_slot: bool = False

    def for_child(self) -> "Position":
        """Return the position of a subagent that this agent starts."""
        return Position(self.team, self.depth + 1, self.model)

    async def acquire_slot(self) -> None:
        """Wait until this agent may work. The agent that leads the team needs no slot."""
        if self.depth > 0 and not self._has_slot:
            await self.team.slots.acquire()
            self._has_slot = True

    def release_slot(self) -> None:
        """Give up this agent's slot, if it holds one.

        An agent that waits for its children must do so, or they might never get a slot.
        """
        if self._has_slot:
            self._has_slot = False
            self.team.slots.release()
