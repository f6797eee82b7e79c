"""What agents add to the event stream."""

from dataclasses import dataclass

from subagents.events import Event


@dataclass(frozen=True)
class AgentQueued(Event):
    """The step that has just started is a subagent, which waits for a free seat."""

    max_turns: int


@dataclass(frozen=True)
class TurnStarted(Event):
    """An agent is about to ask its model. Turns count from 1."""

    turn: int
    max_turns: int
