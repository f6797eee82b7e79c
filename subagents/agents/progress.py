"""The event stream folded into the state of each subagent, for a front end to draw."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from subagents.agents.labels import label_for
from subagents.core.events import (
    AgentQueued,
    ApprovalAnswered,
    ApprovalNeeded,
    Event,
    Finished,
    ModelCalled,
    Span,
    Started,
    TextArrived,
    ToolFinished,
    ToolStarted,
    TurnStarted,
)
from subagents.core.usage import Usage

StepState = Literal["pending", "running", "completed", "error"]


@dataclass(eq=False)
class Step:
    """A subagent, an errand, or the turn that they work for."""

    span: Span
    state: StepState = "running"
    # Both are 0 for an errand, which has no turns.
    turn: int = 0
    max_turns: int = 0
    # With the state `error`: why. A step that was stopped has that state too.
    error: str | None = None
    stopped: bool = False
    # How many of its tool calls wait for a person.
    approvals: int = 0
    children: list["Step"] = field(default_factory=list)
    # Itself, and those of its caller's other subagents that overlapped in time.
    group: list["Step"] = field(default_factory=list, repr=False)
    # How full its model's context is; None if the size is not known.
    context_share: float | None = None
    calls: dict[str, ToolStarted] = field(default_factory=dict)
    ended: float | None = None

    @property
    def name(self) -> str:
        return self.span.name

    @property
    def label(self) -> str:
        return self.span.label or label_for(self.name.replace("_", " "))

    @property
    def depth(self) -> int:
        """0 for the outermost step, 1 for what it started."""
        return sum(1 for _ in self.span.lineage()) - 1

    @property
    def tool(self) -> ToolStarted | None:
        """The latest call that is still running."""
        return next(reversed(self.calls.values()), None)

    @property
    def seconds(self) -> float:
        return (self.ended or time.monotonic()) - self.span.started

    @property
    def usage(self) -> Usage:
        """So far, with its children's."""
        return self.span.usage

    def below(self) -> Iterator["Step"]:
        for child in self.children:
            yield child
            yield from child.below()


def parallel_run(steps: Sequence[Step]) -> list[Step]:
    """Those that work side by side, or did if nothing has started since. Else it is empty."""
    at_work = (step for step in steps if step.ended is None and step.group[1:])
    latest = [step for step in steps if step.depth == 1][-1:]
    return next((step.group for step in (*at_work, *latest) if step.group[1:]), [])


class Progress:
    """A listener for one run, or for one run after another. It calls `changed` on each event."""

    def __init__(self, changed: Callable[[], object] = lambda: None) -> None:
        self._changed = changed
        self._roots: list[Step] = []
        self._live: dict[Span, Step] = {}
        # The outermost step of the latest run. Its usage is the running cost.
        self.root: Step | None = None
        # The reply that is being written. It starts again with each turn of the model.
        self.text = ""

    @property
    def subagents(self) -> list[Step]:
        """Each followed by its children."""
        return [step for root in self._roots for step in root.below()]

    @property
    def running(self) -> int:
        return sum(step.state == "running" for step in self.subagents)

    def at_work(self, span: Span) -> Step | None:
        return self._live.get(span)

    def clear_finished(self, after_seconds: float) -> None:
        """Drop the steps that ended at least that long ago."""

        def kept(steps: list[Step]) -> list[Step]:
            for step in steps:
                step.children = kept(step.children)
            cutoff = time.monotonic() - after_seconds
            return [step for step in steps if step.ended is None or step.ended > cutoff]

        self._roots = kept(self._roots)

    def __call__(self, event: Event) -> None:
        if isinstance(event, Started):
            self._add(Step(event.span))
        elif step := self._live.get(event.span):
            self._update(step, event)
        self._changed()

    def _add(self, step: Step) -> None:
        self._live[step.span] = step
        if step.span.parent in self._live:
            siblings = self._live[step.span.parent].children
            step.group = next((other.group for other in siblings if other.ended is None), [])
            step.group.append(step)
            siblings.append(step)
        else:
            self._roots.append(step)
            self.root = step
            self.text = ""

    def _update(self, step: Step, event: Event) -> None:
        match event:
            case AgentQueued():
                step.state = "pending"
                step.max_turns = event.max_turns
            case TurnStarted():
                step.state = "running"
                step.turn = event.turn
                step.max_turns = event.max_turns
            case ModelCalled(error=None):
                step.context_share = event.context_share
            case ToolStarted():
                step.calls[event.call_id] = event
            case ToolFinished():
                step.calls.pop(event.call_id, None)
            case ApprovalNeeded():
                step.approvals += 1
            case ApprovalAnswered():
                step.approvals -= 1
            case TextArrived():
                self.text = event.text
            case Finished(ending=ending):
                step.state = "completed" if ending == "completed" else "error"
                step.stopped = ending == "stopped"
                step.ended = time.monotonic()
                step.error = "Stopped." if step.stopped else event.error
                del self._live[step.span]
