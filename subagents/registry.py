"""Errands. Each module of `subagents.tasks` has one `TASK`, and is found from there."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from subagents.serial import to_json
from subagents.usage import Usage

if TYPE_CHECKING:
    from subagents.context import Context

Request = TypeVar("Request")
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


@dataclass(frozen=True, kw_only=True)
class Task(Generic[Request, Result]):
    name: str
    # What a model reads when it chooses a tool.
    description: str
    # A dataclass. Its fields are the tool's arguments, except those marked
    # `metadata={"tool": False}`; `metadata={"description": ...}` explains one to the model.
    request: type[Request]
    # The request that a line of prose stands for, as in a pipeline.
    from_text: Callable[[str], Request]
    function: Callable[[Context, Request], Awaitable[Result]]

    @property
    def tool_name(self) -> str:
        return f"sub_agent_{self.name}"

    async def run(self, context: Context, request: Request) -> Outcome[Result]:
        return await run_step(context, self.name, lambda step: self.function(step, request))


async def run_step(
    context: Context, name: str, work: Callable[[Context], Awaitable[Result]]
) -> Outcome[Result]:
    """Do `work` as one step, and give its result with what it used."""
    async with context.step(name) as step:
        result = await work(step)
        span = step.span
        return Outcome(result, span.usage, span.seconds, tuple(span.notices), span.root.id)


@cache
def all_tasks() -> dict[str, Task[Any, Any]]:
    from pkgutil import iter_modules

    folder = import_module("subagents.tasks").__path__
    tasks = (import_module(f"subagents.tasks.{found.name}").TASK for found in iter_modules(folder))
    return {task.name: task for task in tasks}
