"""What an outside agent reports while it works, turned into the events of Gofer's own agents."""

import asyncio
import json
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from acp import schema

from subagents.agents.outside.adapters import SERVED_TOOLS, SERVER_NAME
from subagents.agents.outside.transport import Flood
from subagents.base.text import one_line, shorten
from subagents.core.events import (
    Event,
    Planned,
    PlanStep,
    Reasoned,
    ShellWrote,
    TextArrived,
    ToolFinished,
    ToolStarted,
    ToolStatus,
)
from subagents.engine import Context
from subagents.runner.messages import valid_unicode

MOST_CHARACTERS = 200_000
MOST_EVENTS = 5000
EDITING_KINDS = ("edit", "delete", "move")
_MOST_PLAN_STEPS = 50
_LONGEST_SUMMARY = 200
_LONGEST_RESULT = 500
_LONGEST_THOUGHT = 4000
# This much of a text is redacted before its start is shown.
_MOST_CHARACTERS_REDACTED = 20_000
_STREAM_EVERY_SECONDS = 0.05
# Agents name a server's tool as `mcp__gofer__prove`, `gofer: prove` or `gofer_prove`.
_GOFERS_TOOL = re.compile(rf"(?:mcp\W*_*)?{SERVER_NAME}[_./: ]+(?:{'|'.join(SERVED_TOOLS)})")

ToolUpdate = schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate


@dataclass
class ReportedCall:
    """One of the agent's tool calls, as its updates have described it so far."""

    id: str
    kind: str = "other"
    title: str = ""
    name: str = ""
    status: str = "pending"
    arguments: Any = None
    paths: list[str] = field(default_factory=list)
    content: list[Any] = field(default_factory=list)
    started: float = field(default_factory=lambda: time.monotonic())
    is_announced: bool = False
    is_denied: bool = False

    def apply(self, update: ToolUpdate) -> None:
        """Take over the fields that an update has."""
        self.kind = update.kind or self.kind
        self.title = update.title or self.title
        self.name = update.name or self.name
        self.status = update.status or self.status
        self.content = update.content or self.content
        if update.raw_input is not None:
            self.arguments = update.raw_input
        if update.locations:
            self.paths = [location.path for location in update.locations]

    @property
    def command(self) -> str | None:
        """Return the shell command that it runs, if it says."""
        match self.arguments:
            case {"command": str(command)} if self.kind == "execute":
                return command
        return None

    @property
    def is_of_gofer(self) -> bool:
        """Whether it calls one of Gofer's tools, which are checked and reported where they run."""
        return any(map(_GOFERS_TOOL.fullmatch, (self.title, self.name)))

    @property
    def is_being_written(self) -> bool:
        """Whether the model is still writing its arguments, so that its title says nothing yet."""
        is_blank = isinstance(self.arguments, dict) and self.arguments.keys() <= {"cwd"}
        return self.status == "pending" and is_blank

    @property
    def output(self) -> str:
        blocks = (part.content for part in self.content if part.type == "content")
        return "\n".join(block.text for block in blocks if block.type == "text")


class Updates:
    """The listener to one agent's updates. With `stream`, its answer is emitted as it arrives.

    `check` is given each call that has begun to run, and may end the run by raising an error.
    """

    def __init__(
        self, context: Context, check: Callable[[ReportedCall], None], *, stream: bool
    ) -> None:
        self._context = context
        self._check = check
        self._stream = stream
        self._calls: dict[str, ReportedCall] = {}
        self._events = 0
        self._thought = ""
        self._last_streamed_at = 0.0
        # What the agent has written since its last tool call, and what it wrote before that.
        self._message = ""
        self._remarks: list[str] = []
        self._characters = 0
        self._left_calls_open = False
        # This is set while the agent has begun to work, and has no tool call under way.
        self.is_between_steps = asyncio.Event()

    @property
    def answer(self) -> str:
        """Return the agent's last message, redacted. One before unfinished work is no answer."""
        last = self._message.strip()
        if not (last or self._left_calls_open):
            last = "".join(self._remarks[-1:])
        return self._context.redact(valid_unicode(last))

    @property
    def all_text(self) -> str:
        """Return all of the agent's messages, redacted."""
        text = "\n\n".join([*self._remarks, self._message]).strip()
        return self._context.redact(valid_unicode(text))

    def hear(self, update: object) -> None:
        """Take one update. Raises GoferError if the agent has to be stopped."""
        if not isinstance(update, schema.AgentThoughtChunk | schema.UsageUpdate):
            self._end_thought()
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                self._add_to_message(text)
            case schema.AgentThoughtChunk(content=schema.TextContentBlock(text=text)):
                self._add_to_thought(text)
            case schema.AgentPlanUpdate(entries=entries):
                self._tell_plan(entries)
            case schema.ToolCallStart() | schema.ToolCallProgress():
                self._follow_call(update)
            case _:
                return
        if self._calls:
            self.is_between_steps.clear()
        else:
            self.is_between_steps.set()

    def call_of(self, update: ToolUpdate) -> ReportedCall:
        """Return the call that an update is about, with the update applied."""
        call = self._calls.get(update.tool_call_id) or ReportedCall(update.tool_call_id)
        call.apply(update)
        return call

    def end_prompt(self) -> None:
        """Close what the agent has left open, now that it has stopped."""
        self._end_thought()
        self._left_calls_open = bool(self._calls)
        for call in list(self._calls.values()):
            self._finish(call, "stopped")
        self.is_between_steps.clear()
        self._stream_text(self._message)

    def end_message(self) -> None:
        """Count what the agent has written as a remark, since more work follows."""
        if self._message.strip():
            self._remarks.append(self._message.strip())
        self._message = ""

    def _add_to_message(self, text: str) -> None:
        self._characters += len(text)
        if self._characters > MOST_CHARACTERS:
            raise Flood(f"an answer of over {MOST_CHARACTERS:,} characters")
        self._message += text
        if time.monotonic() - self._last_streamed_at > _STREAM_EVERY_SECONDS:
            # The last word waits: half a secret would not be recognised.
            self._stream_text(self._message.rpartition(" ")[0])

    def _stream_text(self, text: str) -> None:
        if text and self._stream:
            redacted = self._context.redact(valid_unicode(text))
            self._context.emit(TextArrived(self._context.span, redacted))
            self._last_streamed_at = time.monotonic()

    def _add_to_thought(self, text: str) -> None:
        """Add to the reasoning, and tell each of its paragraphs once that is whole."""
        if len(self._thought) < _MOST_CHARACTERS_REDACTED:
            self._thought += text
        whole, blank_line, rest = self._thought.rpartition("\n\n")
        if blank_line:
            self._tell_thought(whole)
            self._thought = rest

    def _end_thought(self) -> None:
        thought = self._thought
        self._thought = ""
        self._tell_thought(thought)

    def _tell_thought(self, thought: str) -> None:
        if thought.strip():
            shown = self._shown(thought.strip(), _LONGEST_THOUGHT)
            self._emit(Reasoned(self._context.span, shown))

    def _tell_plan(self, entries: list[schema.PlanEntry]) -> None:
        steps = [
            PlanStep(self._summary(entry.content), entry.status)
            for entry in entries[:_MOST_PLAN_STEPS]
        ]
        self._emit(Planned(self._context.span, tuple(steps)))

    def _follow_call(self, update: schema.ToolCallStart | schema.ToolCallProgress) -> None:
        """Tell of a tool call's start once it is described, and of its end."""
        is_new = update.tool_call_id not in self._calls
        if is_new and isinstance(update, schema.ToolCallProgress):
            return  # It only adds to a call that has ended.
        call = self.call_of(update)
        if is_new:
            self._count_event()
            self._calls[call.id] = call
            self.end_message()
        if not (call.is_announced or call.is_being_written or call.is_of_gofer):
            call.is_announced = True
            span = self._context.span
            self._emit(ToolStarted(span, self._event_id(call), call.kind, self._describe(call)))
        if call.status != "pending":
            self._check(call)
        if call.status == "completed":
            self._finish(call, "ok")
        elif call.status == "failed":
            self._finish(call, "denied" if call.is_denied else "error")

    def _finish(self, call: ReportedCall, status: ToolStatus) -> None:
        del self._calls[call.id]
        if not call.is_announced:
            return
        span = self._context.span
        seconds = time.monotonic() - call.started
        summary = self._describe(call)
        result = self._shown(call.output, _LONGEST_RESULT)
        call_id = self._event_id(call)
        self._context.emit(ToolFinished(span, call_id, call.kind, status, seconds, summary, result))
        # Whether an edit has worked is told by the files, and not by the agent.
        if call.kind in EDITING_KINDS and status in ("error", "denied"):
            reason = " ".join(result.replace("```", "").split()) or "it failed."
            self._context.emit(ShellWrote(span, f"{summary}: {reason}"))

    def _describe(self, call: ReportedCall) -> str:
        """Return a call's command or title, with its file if the title does not name that."""
        title = call.command or call.title or json.dumps(call.arguments)
        name = call.paths[0].rpartition("/")[2] if call.paths and not call.command else ""
        return self._summary(title if name in title else f"{title} {name}")

    def _event_id(self, call: ReportedCall) -> str:
        return self._summary(call.id)

    def _summary(self, text: str) -> str:
        return shorten(one_line(self._shown(text, _LONGEST_SUMMARY)), _LONGEST_SUMMARY)

    def _shown(self, text: str, longest: int) -> str:
        redacted = self._context.redact(valid_unicode(text[:_MOST_CHARACTERS_REDACTED]))
        return shorten(redacted, longest)

    def _emit(self, event: Event) -> None:
        self._count_event()
        self._context.emit(event)

    def _count_event(self) -> None:
        self._events += 1
        if self._events > MOST_EVENTS:
            raise Flood(f"over {MOST_EVENTS:,} steps")
