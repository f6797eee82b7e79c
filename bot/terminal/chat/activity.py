"""The event stream as lines of text, for plain mode and the screen's activity log."""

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
    Span,
    Started,
    ToolFinished,
    ToolStarted,
    TurnStarted,
)

HEARD = "Heard. The agent gets it at its next step."
_MOST_PATHS = 20
_VERDICTS = {"timed_out": "not answered in time", "nobody": "denied, with nobody to ask"}


def bar(done: int, total: int, width: int) -> str:
    filled = -(-done * width // total)
    return "█" * filled + "░" * (width - filled)


def closing_line(answer: Answer) -> str:
    """Model, time and cost, after the files that changed."""
    if answer.has_joined:
        return "The run that was under way took this in."
    paths = [one_line(path) for path in answer.files_modified[:_MOST_PATHS]]
    rest = len(answer.files_modified) - len(paths)
    if rest:
        paths.append(f"and {rest:,} more")
    changed = f"Changed {', '.join(paths)}\n" if paths else ""
    for card in (card for card in answer.cards if card.branch or card.tests.detail):
        facts = [f"{card.repo}: {totals(card)}", str(card.tests), whereabouts(card), card.url]
        changed += f"{one_line(' · '.join(filter(None, facts)))}\n"
    changed += "gofer undo puts it back.\n" if answer.checkpoint else ""
    return changed + footer(answer.usage, answer.seconds)


class Activity:
    """A listener that gives `write` one line for each thing worth telling."""

    def __init__(self, write: Callable[[str], object], *, with_subagents: bool = True) -> None:
        self._write = write
        self._with_subagents = with_subagents
        self._replies: dict[Span, str] = {}
        self._progress = Progress()

    def __call__(self, event: Event) -> None:
        span = event.span
        step = self._progress.at_work(span) or Step(span)
        self._progress(event)
        if isinstance(event, Finished):
            self._progress.clear_finished(0)
        line = self._of_subagent(event, step) if span.parent else _of_any(event)
        depth = sum(1 for _ in span.lineage()) - 1
        if line and not depth:
            self._write(one_line(line))
        elif line and self._with_subagents:
            label = span.label or label_for(span.name.replace("_", " "))
            self._write(one_line(f"{'  ' * depth}[{label}] {line}"))
            if isinstance(event, Finished) and (tally := how_many_done(step.group)):
                self._write(f"{'  ' * depth}{tally}")

    def _of_subagent(self, event: Event, step: Step) -> str | None:
        span = event.span
        share = step.context_share
        filled = "" if share is None else f", context {percent(share)}"
        match event:
            case Started():
                return f"started ({span.name})"
            case TurnStarted():
                return f"turn {event.turn}/{event.max_turns}{filled}"
            # Only an agent has a label. An errand replies in JSON, and its tool tells the result.
            case ModelCalled() if span.label:
                self._replies[span] = event.reply
            case Finished():
                reply = self._replies.pop(span, "")
                if event.ending != "completed":
                    return f"failed: {event.error}" if event.error else "stopped"
                spent = f"{count(span.usage.tokens, 'token')}, {dollars(span.usage.cost_usd)}"
                return f"completed in {span.seconds:.1f} s ({spent}{filled}){_gist(reply)}"
        return _of_any(event)


def _of_any(event: Event) -> str | None:
    match event:
        case ToolStarted():
            return f"{event.tool} {event.summary}".strip()
        case ToolFinished(status="error" | "denied"):
            ending = "failed" if event.status == "error" else "denied"
            return f"{event.tool} {ending}{_gist(event.result.removeprefix('Denied: '))}"
        case ToolFinished(status="ok") if event.tool.startswith("sub_agent_"):
            return f"{event.tool} gave{_gist(event.result)}"
        case ApprovalNeeded():
            return f"needs approval: {event.request.summary}"
        case ApprovalAnswered():
            outcome = event.verdict.outcome
            return f"{_VERDICTS.get(outcome, outcome)}: {event.request.summary}"
        case ModelCalled() if event.error not in (None, "Stopped"):
            return f"{event.model} failed: {event.error}"
    return None


def _gist(text: str) -> str:
    words = strip_colours(text[:2000]).split()
    return f": {shorten(' '.join(words), 300)}" if words else ""
