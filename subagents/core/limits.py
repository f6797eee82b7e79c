"""The limits that a request to a model must fit."""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Protocol

from subagents.core.events import Span
from subagents.core.usage import Usage


class NoRoomForReply(Exception):
    """A limit cannot spare the room that a call asks for its reply. The call is made smaller."""


@dataclass
class PlannedCall:
    """One request to a model: the most that it can use, and afterwards what it did use."""

    model: str
    estimated_input_tokens: int
    max_output_tokens: int
    max_cost_usd: float | None
    # The step that makes the request.
    span: "Span"
    used: Usage = field(default_factory=Usage)
    # Whether a limit may raise NoRoomForReply, so that the reply gets less room.
    can_shrink: bool = False
    # A subagent's limit on tokens leaves out this many of those used. Budgets count them all.
    exempt_tokens: int = 0

    @property
    def usable_share(self) -> float:
        """Return the share of what a limit has left that this call may help to fill.

        A call that can shrink leaves half of it free, so that many more calls can start.
        """
        return 0.5 if self.can_shrink else 1


class Limit(Protocol):
    """A budget or other limit that every request to a model must pass."""

    def hold(self, call: PlannedCall) -> AbstractAsyncContextManager[None]:
        """Reserve room for `call` or raise LimitError; on leaving, settle with `call.used`."""
