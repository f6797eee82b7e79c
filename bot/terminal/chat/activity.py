"""The event stream as lines of text, for plain mode and the screen's activity log."""

import math
from collections.abc import Callable

from bot.phrases import dollars, footer, percent
from bot.phrases.delegation import how_many_done
from bot.phrases.work import totals, whereabouts
from subagents.agents.labels import label_for
from subagents.agents.progress import Progress, Step
from subagents.base.text import count, one_line, shorten, strip_colours
from subagents.conversations.message import Answer
from subagents.core.events import (
    ApprovalAnswered,
    ApprovalNeeded,
    Event,
    Finished,
    ModelCalled,
    Planned,
    Reasoned,
    Span,
    Started,
    ToolFinished,
    ToolStarted,
    TurnStarted,
    WaitStarted,
)

MESSAGE_RECEIVED = "Your message was received. The agent will read it at its next step."
_MOST_PATHS = 20
_EXCERPT_CHARACTERS = 300
# An excerpt is made from this much of a text's start, however long the text is.
_SCANNED_CHARACTERS = 2000
_VERDICTS_IN_WORDS = {"timed_out": "not answered in time", "nobody": "denied, with nobody to ask"}


def progress_bar(done: int, total: int, width: int) -> str:
    """Draw a bar of `width` characters, filled in proportion and rounded up."""
    filled = math.ceil(done * width / total)
    return "█" * filled + "░" * (width - filled)


def closing_lines(answer: Answer) -> str:
    """Return the text that ends a turn: what it changed, then its model, time and cost."""
    if answer.has_joined:
        return "Your message was passed to the run that was already under way."
    lines = []
    paths = [one_line(path) for path in answer.files_modified[:_MOST_PATHS]]
    unlisted_count = len(answer.files_modified) - len(paths)
    if unlisted_count:
        paths.append(f"and {unlisted_count:,} more")
    if paths:
        lines.append(f"Changed {', '.join(paths)}")
    for card in answer.cards:
        if card.branch or card.tests.detail:
            facts = [
                f"{card.repo}: {totals(card)}",
                str(card.tests),
                card.tests.lint_summary,
                whereabouts(card),
                card.url,
            ]
            lines.append(one_line(" · ".join(filter(None, facts))))
            lines += (f"  {one_line(line)}" for line in card.tests.failure_lines)
    if answer.checkpoint:
        lines.append("gofer undo puts it back.")
    lines.append(footer(answer.usage, answer.seconds))
    return "\n".join(lines)


class Activity:
    """A listener that gives `write` one line for each thing worth telling."""

    def __init__(self, write: Callable[[str], object], *, with_subagents: bool = True) -> None:
        self._write = write
        self._with_subagents = with_subagents
        self._replies: dict[Span, str] = {}
        self._progress = Progress()

    def __call__(self, event: Event) -> None:
        """Write an event's line, if it has one. A subagent's line is indented and labelled."""
        span = event.span
        # The step is looked up first, because a step that has finished is cleared below.
        step = self._progress.at_work(span) or Step(span)
        self._progress(event)
        if isinstance(event, Finished):
            self._progress.clear_finished(after_seconds=0)
        is_main_agent = not span.parent
        if is_main_agent:
            line = _describe_event(event)
            if line:
                self._write(one_line(line))
            return
        line = self._describe_subagent_event(event, step)
        if not (line and self._with_subagents):
            return
        depth = len(list(span.lineage())) - 1
        indent = "  " * depth
        label = span.label or label_for(span.name.replace("_", " "))
        self._write(one_line(f"{indent}[{label}] {line}"))
        if isinstance(event, Finished):
            tally = how_many_done(step.group)
            if tally:
                self._write(f"{indent}{tally}")

    def _describe_subagent_event(self, event: Event, step: Step) -> str | None:
        """Return the line for a subagent's event, or None if it is not worth one."""
        span = event.span
        share = step.context_share
        context_note = "" if share is None else f", context {percent(share)}"
        match event:
            case Started():
                return f"started ({span.name})"
            case TurnStarted():
                return f"turn {event.turn}/{event.max_turns}{context_note}"
            # Keep an agent's reply for its "completed" line. An errand's span has no label and is
            # passed over: its reply is JSON, and the line of its tool call shows the result.
            case ModelCalled() if span.label:
                self._replies[span] = event.reply
            case Finished():
                reply = self._replies.pop(span, "")
                if event.ending != "completed":
                    return f"failed: {event.error}" if event.error else "stopped"
                spent = f"{count(span.usage.tokens, 'token')}, {dollars(span.usage.cost_usd)}"
                excerpt = _excerpt_suffix(reply)
                return f"completed in {span.seconds:.1f} s ({spent}{context_note}){excerpt}"
        return _describe_event(event)


def _describe_event(event: Event) -> str | None:
    """Return the line for an event of a tool, an approval or a model, or else None."""
    match event:
        case ToolStarted():
            return f"{event.tool} {event.summary}".strip()
        case ToolFinished(status="error" | "denied"):
            ending = "failed" if event.status == "error" else "denied"
            reason = event.result.removeprefix("Denied: ")
            return f"{event.tool} {ending}{_excerpt_suffix(reason)}"
        case ToolFinished(status="ok") if event.tool.startswith("sub_agent_"):
            return f"{event.tool} gave{_excerpt_suffix(event.result)}"
        case ApprovalNeeded():
            return f"needs approval: {event.request.summary}"
        case ApprovalAnswered():
            outcome = event.verdict.outcome
            return f"{_VERDICTS_IN_WORDS.get(outcome, outcome)}: {event.request.summary}"
        case WaitStarted() | Planned() | Reasoned():
            return shorten(str(event), _EXCERPT_CHARACTERS)
        # "Stopped" marks a request that was cancelled, which is no failure of the model.
        case ModelCalled() if event.error not in (None, "Stopped"):
            return f"{event.model} failed: {event.error}"
    return None


def _excerpt_suffix(text: str) -> str:
    """Return a colon and the start of `text` on one line, or "" if the text is blank."""
    words = strip_colours(text[:_SCANNED_CHARACTERS]).split()
    return f": {shorten(' '.join(words), _EXCERPT_CHARACTERS)}" if words else ""
