"""What model calls cost, and the limits that they must fit."""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from subagents.events import Span


@dataclass
class Usage:
    # The first model that answered.
    model: str | None = None
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    # None where a price is unknown.
    cost_usd: float | None = 0.0
    # Whether every answer came from the cache.
    cached: bool = False

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def add(self, other: "Usage") -> None:
        self.model = self.model or other.model
        self.model_calls += other.model_calls
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        if self.cost_usd is None or other.cost_usd is None:
            self.cost_usd = None
        else:
            self.cost_usd = round(self.cost_usd + other.cost_usd, 9)
        self.cached = (self.cached or other.cached) and not self.model_calls


@dataclass
class Call:
    """One request to a model: the most that it can use, and afterwards what it did use."""

    model: str
    estimated_input_tokens: int
    max_output_tokens: int
    max_cost_usd: float | None
    # The step that makes the request.
    span: "Span"
    used: Usage = field(default_factory=Usage)


class Limit(Protocol):
    def hold(self, call: Call) -> AbstractAsyncContextManager[None]:
        """Reserve room for `call` or raise LimitError; on leaving, settle with `call.used`."""
