"""The state of each subagent, built up from the event stream for a front end to draw."""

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
    Planned,
    Reasoned,
    Span,
    Started,
    TextArrived,
    ToolFinished,
    ToolStarted,
    TurnStarted,
    WaitEnded,
    WaitStarted,
)
from subagents.core.usage import Usage

StepState = Literal["pending", "running", "completed", "error"]


@dataclass(eq=False)
class Step:
    """The progress of a subagent, of an errand, or of the turn that they work for."""

    span: Span
    state: StepState = "running"
    # Both are 0 for an errand, which has no turns.
    turn: int = 0
    max_turns: int = 0
    # The reason for the state `error`, which a step that was stopped has too.
    error: str | None = None
    stopped: bool = False
    # How many of its tool calls wait for a person.
    approvals: int = 0
    # The rate limit that it is waiting out.
    wait: WaitStarted | None = None
    children: list["Step"] = field(default_factory=list)
    # This step and its siblings that overlapped with it in time. They all share this one list.
    group: list["Step"] = field(default_factory=list, repr=False)
    # How full its model's context is; None if the size is not known.
    context_share: float | None = None
    # The tool calls that are running, by their id.
    calls: dict[str, ToolStarted] = field(default_factory=dict)
    # An outside agent's plan, and its reasoning since its last tool call.
    plan: Planned | None = None
    thought: Reasoned | None = None
    ended: float | None = None

    @property
    def name(self) -> str:
        return self.span.name

    @property
    def label(self) -> str:
        return self.span.label or label_for(self.name.replace("_", " "))

    @property
    def depth(self) -> int:
        """Return 0 for the outermost step, 1 for a step that it started, and so on."""
        return sum(1 for _ in self.span.lineage()) - 1

    @property
    def tool(self) -> ToolStarted | None:
        """Return the latest tool call that is still running."""
        return next(reversed(self.calls.values()), None)

    @property
    def seconds(self) -> float:
        return (self.ended or time.monotonic()) - self.span.started

    @property
    def usage(self) -> Usage:
        """Return what this step and its children have used so far."""
        return self.span.usage

    def below(self) -> Iterator["Step"]:
        """Yield all the descendants of this step, each followed by its own."""
        for child in self.children:
            yield child
            yield from child.below()


def parallel_run(steps: Sequence[Step]) -> list[Step]:
    """Return a group of steps that work side by side, or an empty list if there is none.

    The group of an unfinished step is preferred. Otherwise the last top-level step's group is
    returned, even if it has finished.
    """
    unfinished = [step for step in steps if step.ended is None]
    top_level = [step for step in steps if step.depth == 1]
    for step in unfinished + top_level[-1:]:
        if len(step.group) > 1:
            return step.group
    return []


class Progress:
    """An event listener that keeps the steps of one run, or of one run after another.

    It calls `changed` after each event.
    """

    def __init__(self, changed: Callable[[], object] = lambda: None) -> None:
        self._changed = changed
        self._roots: list[Step] = []
        self._unfinished: dict[Span, Step] = {}
        # The outermost step of the latest run. Its usage is the running cost.
        self.root: Step | None = None
        # The reply that is being written. It starts again with each turn of the model.
        self.text = ""

    @property
    def subagents(self) -> list[Step]:
        """Return every step but the outermost ones, each followed by its descendants."""
        return [step for root in self._roots for step in root.below()]

    @property
    def running(self) -> int:
        """Return how many subagents are running now."""
        return sum(step.state == "running" for step in self.subagents)

    def at_work(self, span: Span) -> Step | None:
        """Return the step of `span`, or None if it has ended."""
        return self._unfinished.get(span)

    def clear_finished(self, after_seconds: float) -> None:
        """Drop the steps that ended at least `after_seconds` ago."""

        def without_old(steps: list[Step]) -> list[Step]:
            for step in steps:
                step.children = without_old(step.children)
            cutoff = time.monotonic() - after_seconds
            return [step for step in steps if step.ended is None or step.ended > cutoff]

        self._roots = without_old(self._roots)

    def __call__(self, event: Event) -> None:
        if isinstance(event, Started):
            self._add(Step(event.span))
        elif event.span in self._unfinished:
            self._update(self._unfinished[event.span], event)
        self._changed()

    def _add(self, step: Step) -> None:
        """Put a new step below its parent, or make it the root of a new run."""
        self._unfinished[step.span] = step
        if step.span.parent in self._unfinished:
            siblings = self._unfinished[step.span.parent].children
            # Siblings that overlap in time share one list, which is their group.
            running = [sibling for sibling in siblings if sibling.ended is None]
            step.group = running[0].group if running else []
            step.group.append(step)
            siblings.append(step)
        else:
            self._roots.append(step)
            self.root = step
            self.text = ""

    def _update(self, step: Step, event: Event) -> None:
        """Apply one of a step's own events to it."""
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
                step.thought = None
            case Planned():
                step.plan = event
            case Reasoned():
                step.thought = event
            case ToolFinished():
                step.calls.pop(event.call_id, None)
            case ApprovalNeeded():
                step.approvals += 1
            case ApprovalAnswered():
                step.approvals -= 1
            case WaitStarted():
                step.wait = event
            case WaitEnded():
                step.wait = None
            case TextArrived():
                self.text = event.text
            case Finished(ending=ending):
                step.state = "completed" if ending == "completed" else "error"
                step.stopped = ending == "stopped"
                step.ended = time.monotonic()
                step.error = "Stopped." if step.stopped else event.error
                del self._unfinished[step.span]
