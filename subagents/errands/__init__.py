"""Errands: the fixed jobs. Each module or folder here has one `ERRAND`, named as it is.

That alone makes it an agent's tool, an MCP tool and a pipeline's task.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Generic, TypeVar

from subagents.core.outcome import Outcome, run_step
from subagents.engine import Context
from subagents.permissions.chain import Effect
from subagents.settings.tool_names import errand_names

Request = TypeVar("Request")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Upstream:
    """What a pipeline hands to an errand besides its prompt."""

    # `results` is keyed by the name of the task that gave each. `text` is all of them in one.
    results: Mapping[str, str]
    text: str
    # The repository that holds the pipeline's file.
    repository: str | None


@dataclass(frozen=True, kw_only=True)
class Errand(Generic[Request, Result]):
    """A fixed job: its request type, its function, and how tools and pipelines offer it."""

    name: str
    # What a model reads when it chooses a tool.
    description: str
    # A dataclass. Its fields are the tool's arguments, except those marked
    # `metadata={"tool": False}`; `metadata={"description": ...}` explains one to the model.
    request: type[Request]
    # The request that a line of prose stands for, as in a pipeline.
    from_text: Callable[[str], Request]
    function: Callable[[Context, Request], Awaitable[Result]]
    # What running it does, as for a tool. An errand that does not say is taken to write.
    effect: Effect = "writes"

    # The remaining fields are for pipelines, which also know an errand by its terminal command.
    command: str = ""
    needs_model: bool = True
    # Whether it reads branches or the index, which differ from one clone to the next.
    reads_clone: bool = False
    # This adds the results of a pipeline's earlier tasks to the request.
    with_upstream: Callable[[Request, Upstream], Request] | None = None
    # This gives a result as text, or raises GoferError if it is no success. The default is YAML.
    to_text: Callable[[Result], str] | None = None

    @property
    def tool_name(self) -> str:
        return f"sub_agent_{self.name}"

    async def run(self, context: Context, request: Request) -> Outcome[Result]:
        """Run the errand as a step of its own, and return its result with its notices and cost."""
        return await run_step(context, self.name, lambda step: self.function(step, request))


def all_errands() -> dict[str, Errand[Any, Any]]:
    """Import every errand, and return them by name."""
    return {name: import_module(f"{__name__}.{name}").ERRAND for name in errand_names()}
