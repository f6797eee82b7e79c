"""The tokens and the cost of model calls."""

from dataclasses import dataclass


@dataclass
class Usage:
    """A running total of model calls, their tokens and their cost."""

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
        """Add `other` to this total. One unknown cost makes the total cost unknown."""
        self.model = self.model or other.model
        self.model_calls += other.model_calls
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        if self.cost_usd is None or other.cost_usd is None:
            self.cost_usd = None
        else:
            # Rounding keeps floating-point noise out of the sum.
            self.cost_usd = round(self.cost_usd + other.cost_usd, 9)
        self.cached = (self.cached or other.cached) and not self.model_calls
