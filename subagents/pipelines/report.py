"""The types that report the state of a pipeline's run and of its tasks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from subagents.core.usage import Usage

# `interrupted` means that the process died. For a task, it did so while the task could write.
RunState = Literal["running", "completed", "error", "stopped", "interrupted"]
TaskState = RunState | Literal["pending", "skipped"]


@dataclass(frozen=True, kw_only=True)
class TaskOutcome:
    """What running one task gave and cost."""

    # After an error, this is what the task had found until then.
    result: str = ""
    error: str | None = None
    seconds: float = 0.0
    usage: Usage = field(default_factory=Usage)
    files_modified: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
    trace_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class TaskReport(TaskOutcome):
    """A task's state in a run, with its outcome so far."""

    name: str
    subject: str
    active_form: str = field(metadata={"json": False})
    after: tuple[str, ...]
    status: TaskState
    # The task may have changed files without completing, so it runs again only on request.
    needs_repeat: bool = False


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    """A run as a list of runs shows it."""

    id: str
    name: str
    status: RunState
    started_at: datetime


@dataclass(frozen=True, kw_only=True)
class RunReport(RunSummary):
    """A run with the state of each of its tasks."""

    seconds: float
    # Each task comes after those that it depends on.
    tasks: tuple[TaskReport, ...]
    usage: Usage
    notices: tuple[str, ...] = ()
    # What was changed in mirrors, as patches by file name.
    files: Mapping[str, bytes] = field(default_factory=dict, metadata={"json": False})

    @property
    def answers(self) -> list[TaskReport]:
        """Return the tasks with a result that no completed task has built on."""
        used = {name for task in self.tasks if task.status == "completed" for name in task.after}
        return [task for task in self.tasks if task.result and task.name not in used]
