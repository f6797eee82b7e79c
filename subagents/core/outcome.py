"""The result of a step, together with its cost and its notices."""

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
    """A step's result, with its usage, its duration, its notices and the id of its trace."""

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
    """Run `work` as one step called `name`, and return its result with what it used."""
    async with context.step(name) as step:
        result = await work(step)
        span = step.span
        return Outcome(result, span.usage, span.seconds, tuple(span.notices), span.root.id)
