"""Declares a pipeline in Python. It goes through the same checks as a file."""

from __future__ import annotations

import inspect
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from subagents.pipelines.checking import check_pipeline
from subagents.pipelines.definition import Pipeline
from subagents.pipelines.document import Node
from subagents.pipelines.problems import quoted
from subagents.pipelines.sources import folder_on_disk
from subagents.settings import Settings, load_settings


def create_pipeline(
    name: str, *, description: str | None = None, inputs: Mapping[str, str | None] | None = None
) -> PipelineBuilder:
    """Start a pipeline. `inputs` has each input's default, or None where it must be given."""
    return PipelineBuilder(_arguments_as_node(name=name, description=description, inputs=inputs))


@dataclass(frozen=True)
class PipelineBuilder:
    """A pipeline being declared. Each call returns a new builder, so one can start several."""

    _head: Node
    _workers: tuple[tuple[str, Node], ...] = ()
    _tasks: tuple[Node, ...] = ()
    _last_task: str | None = None

    def worker(
        self,
        name: str,
        type: str | None = None,
        *,
        agent: str | os.PathLike[str] | None = None,
        description: str | None = None,
        prompt: str | None = None,
    ) -> PipelineBuilder:
        """Add a worker of a built-in `type`, or from an `agent` file."""
        node = _arguments_as_node(type=type, agent=agent, description=description, prompt=prompt)
        return replace(self, _workers=(*self._workers, (name, node)))

    def task(
        self,
        subject: str,
        name: str,
        prompt: str | None = None,
        *,
        prompt_file: str | os.PathLike[str] | None = None,
        active_form: str | None = None,
        worker: str | None = None,
        errand: str | None = None,
        tools: Sequence[str] | None = None,
        after: Sequence[str] | None = None,
    ) -> PipelineBuilder:
        """Add a task after the last one, or `after` others. With `after=[]` it starts at once."""
        node = _arguments_as_node(
            name=name,
            subject=subject,
            prompt=prompt,
            prompt_file=prompt_file,
            active_form=active_form,
            worker=worker,
            errand=errand,
            tools=tools,
            after=self._last_task if after is None else after,
        )
        return replace(self, _tasks=(*self._tasks, node), _last_task=name)

    def build(
        self, folder: str | os.PathLike[str] = ".", settings: Settings | None = None
    ) -> Pipeline:
        """Return the checked pipeline, with paths read from `folder`. Raises PipelineError."""
        head = self._head
        workers = dict(self._workers)
        # The dict keeps the last worker of each name, so any other node is a duplicate.
        duplicates = [
            node.problem(f"Duplicate worker {quoted(name)}. Rename one.")
            for name, node in self._workers
            if workers[name] is not node
        ]
        assert isinstance(head.value, dict)
        parts = {
            "workers": replace(head, value=workers),
            "tasks": replace(head, value=list(self._tasks)),
        }
        source = folder_on_disk(settings or load_settings(), Path(folder))
        return check_pipeline(replace(head, value=head.value | parts), source, duplicates)


def _arguments_as_node(**arguments: Any) -> Node:
    """Return the arguments that are not None as a node, at the line that called the builder."""
    frame = inspect.currentframe()
    # Go up the stack to the first frame outside this module.
    while frame and frame.f_globals is globals():
        frame = frame.f_back
    file = frame.f_code.co_filename if frame else "<python>"
    line = frame.f_lineno if frame else 1

    def node(value: Any) -> Node:
        if isinstance(value, Mapping):
            return Node({key: node(item) for key, item in value.items()}, file, line)
        if isinstance(value, Sequence) and not isinstance(value, str):
            return Node([node(item) for item in value], file, line)
        return Node(None if value is None else str(value), file, line)

    return node({key: value for key, value in arguments.items() if value is not None})
