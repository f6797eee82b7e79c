"""A result, with what it took to get it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from subagents.base.serial import to_json
from subagents.core.context import BaseContext
from subagents.core.usage import Usage

C = TypeVar("C", bound=BaseContext)
Result = TypeVar("Result")


@dataclass(frozen=True)
class Outcome(Generic[Result]):
    result: Result
    usage: Usage
    seconds: float
    # What the reply must mention: a corrected name, a fallback model.
    notices: tuple[str, ...]
    trace_id: str

    def to_json(self) -> dict[str, Any]:
        return {**to_json(self.result), "notices": list(self.notices), "usage": to_json(self.usage)}


async def run_step(
    context: C, name: str, work: Callable[[C], Awaitable[Result]]
) -> Outcome[Result]:
    """Do `work` as one step, and give its result with what it used."""
    async with context.step(name) as step:
        result = await work(step)
        span = step.span
        return Outcome(result, span.usage, span.seconds, tuple(span.notices), span.root.id)
