"""The events of a run. Live status, the terminal and the trace all listen to this one stream."""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from subagents.base.text import count
from subagents.core.approvals import ApprovalRequest, Verdict
from subagents.core.usage import Usage

Ending = Literal["completed", "error", "stopped"]
ToolStatus = Literal["ok", "error", "denied", "stopped"]


@dataclass(eq=False)
class Span:
    """One step of a run: an errand, an agent or a turn. Its usage includes its children's."""

    # The errand or agent type, such as `code_review` or `explore`.
    name: str
    label: str = ""
    parent: "Span | None" = None
    id: str = field(default_factory=lambda: os.urandom(6).hex())
    # The lambda looks up `time.monotonic` at each use, in case a test has replaced that clock.
    started: float = field(default_factory=lambda: time.monotonic())
    usage: Usage = field(default_factory=Usage)
    # What the reply must mention, such as a fallback to another model.
    notices: list[str] = field(default_factory=list)

    def lineage(self) -> Iterator["Span"]:
        """Yield this step, and then each step around it up to the run's root."""
        yield self
        if self.parent:
            yield from self.parent.lineage()

    @property
    def root(self) -> "Span":
        return self.parent.root if self.parent else self

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def charge(self, usage: Usage) -> None:
        """Add `usage` to this step and to every step around it."""
        for span in self.lineage():
            span.usage.add(usage)

    def notice(self, text: str) -> None:
        """Add a sentence for the reply to this step and every step around it, once."""
        for span in self.lineage():
            if text not in span.notices:
                span.notices.append(text)


@dataclass(frozen=True)
class Event:
    """Something that happened in the step `span`."""

    span: Span


@dataclass(frozen=True)
class Started(Event):
    """A step has started."""


@dataclass(frozen=True)
class Finished(Event):
    """A step has ended."""

    ending: Ending
    error: str | None = None


@dataclass(frozen=True)
class ModelAsked(Event):
    """A request is on its way. A `ModelCalled` always follows."""

    model: str


@dataclass(frozen=True)
class ModelCalled(Event):
    """A request ended, or the cache answered in its place. The texts are redacted."""

    model: str
    usage: Usage
    seconds: float
    # What is new since the model last spoke.
    prompt: str
    reply: str = ""
    reasoning: str = ""
    error: str | None = None
    # The part of the model's context that the request and its reply fill, if its size is known.
    context_share: float | None = None


@dataclass(frozen=True)
class WaitStarted(Event):
    """A run waits, as for a model's rate limit. A `WaitEnded` always follows."""

    # This completes "waiting …".
    what: str

    def __str__(self) -> str:
        return f"waiting {self.what}"


@dataclass(frozen=True)
class WaitEnded(Event):
    """The wait is over, or was stopped."""


@dataclass(frozen=True)
class TextArrived(Event):
    """More of a streamed reply has arrived. `text` is all of it so far; a retry starts anew."""

    text: str


@dataclass(frozen=True)
class PlanStep:
    text: str
    status: Literal["pending", "in_progress", "completed"]


@dataclass(frozen=True)
class Planned(Event):
    """An outside agent has made its plan, or has changed it. These are all of its steps."""

    steps: tuple[PlanStep, ...]

    def __str__(self) -> str:
        done = sum(step.status == "completed" for step in self.steps)
        summary = f"plan {done}/{len(self.steps)}"
        under_way = [step for step in self.steps if step.status == "in_progress"]
        waiting = [step for step in self.steps if step.status == "pending"]
        open_steps = under_way + waiting
        return f"{summary}: {open_steps[0].text}" if open_steps else summary


@dataclass(frozen=True)
class Reasoned(Event):
    """An outside agent has told a paragraph of its reasoning."""

    text: str

    def __str__(self) -> str:
        return f"thinking: {' '.join(self.text.split())}"


@dataclass(frozen=True)
class ToolStarted(Event):
    """An agent has called a tool."""

    call_id: str
    tool: str
    # The arguments in one short line.
    summary: str


@dataclass(frozen=True)
class ToolFinished(Event):
    """A tool call has ended."""

    call_id: str
    tool: str
    status: ToolStatus
    seconds: float
    summary: str
    # The start of what the model was told.
    result: str


@dataclass(frozen=True)
class ShellWrote(Event):
    """A shell command changed something, or plainly tried to. Most commands do neither."""

    # Why the change failed; empty if it succeeded.
    failure: str


@dataclass(frozen=True)
class ActedOutside(Event):
    """A tool has done something elsewhere, such as on a forge."""

    tool: str


@dataclass(frozen=True)
class ApprovalNeeded(Event):
    """A tool waits for a person. An `ApprovalAnswered` always follows."""

    request: ApprovalRequest


@dataclass(frozen=True)
class ApprovalAnswered(Event):
    """A request for approval has ended, with or without a person's answer."""

    request: ApprovalRequest
    verdict: Verdict


@dataclass(frozen=True)
class FileTouched(Event):
    """A tool read a file, or changed it. The path is relative to the workspace."""

    path: str
    modified: bool


@dataclass(frozen=True)
class FileProduced(Event):
    """A run made a file for whoever asked, such as the patch of its changes to a mirror."""

    name: str
    description: str
    data: bytes = field(metadata={"json": False}, repr=False)


@dataclass(frozen=True)
class CheckpointKept(Event):
    """The run has ended, and what it changed in the workspace can be undone."""

    id: str


@dataclass(frozen=True)
class SearchAdvanced(Event):
    """A search by test runs has begun its next round."""

    # What the round does, in words for a progress line.
    doing: str
    runs: int

    def __str__(self) -> str:
        return f"{self.doing} ({count(self.runs, 'run')} so far)"


@dataclass(frozen=True)
class AgentQueued(Event):
    """The step that has just started is a subagent, which waits for its turn to run."""

    max_turns: int


@dataclass(frozen=True)
class TurnStarted(Event):
    """An agent is about to ask its model. Turns count from 1."""

    turn: int
    max_turns: int


Listener = Callable[[Event], None]
