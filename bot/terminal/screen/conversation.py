"""The messages and their answers."""

from textual.containers import Vertical, VerticalScroll
from textual.content import Content
from textual.widgets import Static

from bot.terminal.chat.activity import closing_lines
from bot.terminal.console.output import as_text
from subagents.base.text import shorten
from subagents.conversations.message import Answer
from subagents.conversations.records import StoredTurn
from subagents.core.events import Event, Span, TextArrived, TurnStarted

_LONGEST_PROMPT = 2000


class ExchangeView(Vertical):
    """One message and what comes of it. The view listens to that message's run."""

    def __init__(self, prompt: str) -> None:
        self._reply = Static(classes="reply")
        self._error = Static(classes="error")
        self._note = Static(classes="note")
        prompt_view = Static(
            Content(as_text(f"> {shorten(prompt, _LONGEST_PROMPT)}")), classes="prompt"
        )
        super().__init__(prompt_view, self._reply, self._error, self._note)
        # What the model said at each of its turns. The last text may still grow.
        self._remarks = [""]
        self._is_stale = False
        self.span: Span | None = None
        self._show(reply="", error="", note="Waiting…")

    def handle_run_event(self, event: Event) -> None:
        """Take note of an event of this message's run. `redraw_reply` shows new text."""
        if self.span is None:
            self.span = event.span
            self._show(note="Working… Esc stops it.")
        if isinstance(event, TextArrived):
            self._remarks[-1] = event.text
            self._is_stale = True
        elif isinstance(event, TurnStarted) and self._remarks[-1]:
            self._remarks.append("")

    def note(self, text: str) -> None:
        """Replace the note under the reply."""
        self._show(note=text)

    def redraw_reply(self) -> None:
        """Show the model's text, if more has arrived since it was last shown."""
        if self._is_stale:
            self._is_stale = False
            self._show(reply="\n\n".join(text.strip() for text in self._remarks if text.strip()))

    def finish(self, answer: Answer, notes: list[str]) -> None:
        """Show the final answer. After a failure, what the model had said so far stays."""
        if answer.status == "success" or not any(self._remarks):
            self._remarks[-1] = answer.text
        self._is_stale = True
        self.redraw_reply()
        self._show(
            error=answer.error or answer.failed_push,
            note="\n".join([*notes, closing_lines(answer)]),
        )

    def show_stored_turn(self, turn: StoredTurn) -> None:
        error = ""
        if turn.status != "success":
            error = turn.error or f"This turn is {turn.status}."
        self._show(reply=turn.reply, error=error, note="")

    def _show(self, **texts: str) -> None:
        """Set the text of the `reply`, the `error` or the `note`. An empty part is hidden."""
        for name, text in texts.items():
            part = {"reply": self._reply, "error": self._error, "note": self._note}[name]
            part.update(Content(as_text(text)))
            part.display = bool(text)


class ConversationView(VerticalScroll):
    """The scrolling list of messages, answers and notes."""

    def add(self, prompt: str) -> ExchangeView:
        """Add a message at the end, and return the view in which its answer will appear."""
        exchange = ExchangeView(prompt)
        self.mount(exchange)
        self.anchor()
        return exchange

    def show_note(self, text: str, kind: str = "note") -> None:
        """Add a line from Gofer itself. `kind` is its CSS class: "note" or "error"."""
        self.mount(Static(Content(as_text(text)), classes=kind))
        self.anchor()
