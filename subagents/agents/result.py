"""The result of an agent's run, and the record of what its tools did."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from subagents.base.errors import NO_WAY_ROUND
from subagents.core.events import (
    ActedOutside,
    ApprovalAnswered,
    CheckpointKept,
    Event,
    FileProduced,
    FileTouched,
    Finished,
    ShellWrote,
    ToolFinished,
)
from subagents.core.usage import Usage
from subagents.permissions.rules import EDITING_TOOLS
from subagents.settings.tool_names import POSTING_TOOLS

# The tools whose only purpose is a change. The shell tells by itself whether it tried to make one.
_WRITING_TOOLS = (*EDITING_TOOLS, *POSTING_TOOLS, "merge_branch", "revert_commit")

AgentStatus = Literal["completed", "out_of_turns", "timed_out", "empty", "error"]


@dataclass(frozen=True, kw_only=True)
class AgentResult:
    """How an agent's run ended, with its report and what it used."""

    agent: str
    label: str
    status: AgentStatus
    # The agent's report or, if it did not complete, what it had found by then.
    text: str = ""
    error: str | None = None
    seconds: float = 0.0
    turns: int = 0
    # The files that its tools read or wrote, whatever the report says.
    files_referenced: tuple[str, ...] = ()
    files_modified: tuple[str, ...] = ()
    # The number of calls by tool.
    tool_calls: dict[str, int] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    notices: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return self.status == "completed"


class ToolActivity:
    """An event listener that records what the tools of a step and its descendants did."""

    def __init__(self) -> None:
        self.tool_calls: Counter[str] = Counter()
        self.referenced: set[str] = set()
        self.modified: set[str] = set()
        self.produced: list[FileProduced] = []
        # The tools that needed an approval which nobody was there to give.
        self.unapproved: set[str] = set()
        # The summaries of the requests that were denied, or not answered in time.
        self.declined: list[str] = []
        # The id of the checkpoint that undoes the run, once the run has ended with a change.
        self.checkpoint = ""
        # Why the last try to open or update a pull request failed, if it did.
        self.failed_push = ""
        # The names of the tools whose last call failed, and of the steps that failed.
        self.failing: set[str] = set()
        # The tools that acted outside the workspace.
        self.acted: set[str] = set()
        self._has_written = False
        self._last_write_failure = ""

    @property
    def failed_writes(self) -> str:
        """Return a sentence that says that every write failed, or "" if that is not so.

        Writes that lacked an approval are reported through `declined` and `unapproved` instead.
        """
        lacked_approval = self.declined or self.unapproved
        if self._has_written or lacked_approval or not self._last_write_failure:
            return ""
        return f"Every write failed. {self._last_write_failure}"

    def __call__(self, event: Event) -> None:
        """Record what an event says about tools, files, approvals or the checkpoint."""
        match event:
            case ToolFinished():
                self._note_call(event)
            case ShellWrote():
                self._note_write(event.failure)
            case Finished(ending="error"):
                self.failing.add(event.span.name)
            case ActedOutside(tool=tool):
                self.acted.add(tool)
            case FileTouched(path=path, modified=modified):
                self.referenced.add(path)
                if modified:
                    self.modified.add(path)
            case FileProduced():
                self.produced.append(event)
            case ApprovalAnswered(request=request) if event.verdict.outcome == "nobody":
                self.unapproved.add(request.tool)
            case ApprovalAnswered() if event.verdict.outcome in ("denied", "timed_out"):
                self.declined.append(event.request.summary)
            case CheckpointKept():
                self.checkpoint = event.id

    def _note_call(self, call: ToolFinished) -> None:
        """Count a finished tool call, and record whether it failed."""
        self.tool_calls[call.tool] += 1
        if call.status == "ok":
            self.failing.discard(call.tool)
            failure = ""
        else:
            self.failing.add(call.tool)
            failure = call.result
        if call.tool == "open_pull_request":
            self.failed_push = failure
        if call.tool in _WRITING_TOOLS and call.status != "stopped":
            self._note_write(failure)

    def _note_write(self, failure: str) -> None:
        """Record an attempt to write. `failure` says why it failed, or is empty."""
        if failure:
            self._last_write_failure = failure.removesuffix(NO_WAY_ROUND)
        else:
            self._has_written = True
