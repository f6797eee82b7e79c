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

    # By the name of the task that gave it, and all of them as one text.
    results: Mapping[str, str]
    text: str
    # The repository that holds the pipeline's file.
    repository: str | None


@dataclass(frozen=True, kw_only=True)
class Errand(Generic[Request, Result]):
    name: str
    # What a model reads when it chooses a tool.
    description: str
    # A dataclass. Its fields are the tool's arguments, except those marked
    # `metadata={"tool": False}`; `metadata={"description": ...}` explains one to the model.
    request: type[Request]
    # The request that a line of prose stands for, as in a pipeline.
    from_text: Callable[[str], Request]
    function: Callable[[Context, Request], Awaitable[Result]]
    # As a tool's: one that does not say is taken to write.
    effect: Effect = "writes"

    # The rest is for pipelines. They also know it by its `command` in the terminal.
    command: str = ""
    needs_model: bool = True
    # Whether it reads branches or the index, which differ from one clone to the next.
    reads_clone: bool = False
    with_upstream: Callable[[Request, Upstream], Request] | None = None
    # Raises GoferError for a result that is no success. Without it, the result is given as YAML.
    to_text: Callable[[Result], str] | None = None

    @property
    def tool_name(self) -> str:
        return f"sub_agent_{self.name}"

    async def run(self, context: Context, request: Request) -> Outcome[Result]:
        return await run_step(context, self.name, lambda step: self.function(step, request))


def all_errands() -> dict[str, Errand[Any, Any]]:
    return {name: import_module(f"{__name__}.{name}").ERRAND for name in errand_names()}
