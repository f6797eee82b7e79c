"""The messages and their answers."""

from textual.containers import Vertical, VerticalScroll
from textual.content import Content
from textual.widgets import Static

from bot.terminal.chat.activity import closing_line
from bot.terminal.console.output import as_text
from subagents.base.text import shorten
from subagents.conversations.message import Answer
from subagents.conversations.records import StoredTurn
from subagents.core.events import Event, Span, TextArrived, TurnStarted

_LONGEST_PROMPT = 2000


class ExchangeView(Vertical):
    """One message and what comes of it. It listens to its own run."""

    def __init__(self, prompt: str) -> None:
        self._reply = Static(classes="reply")
        self._error = Static(classes="error")
        self._note = Static(classes="note")
        said = Static(Content(as_text(f"> {shorten(prompt, _LONGEST_PROMPT)}")), classes="prompt")
        super().__init__(said, self._reply, self._error, self._note)
        # What the model said at each of its turns. The last one may still grow.
        self._remarks = [""]
        self._is_stale = False
        self.span: Span | None = None
        self._show(reply="", error="", note="Waiting…")

    def hear(self, event: Event) -> None:
        if self.span is None:
            self.span = event.span
            self._show(note="Working… Esc stops it.")
        if isinstance(event, TextArrived):
            self._remarks[-1] = event.text
            self._is_stale = True
        elif isinstance(event, TurnStarted) and self._remarks[-1]:
            self._remarks.append("")

    def note(self, text: str) -> None:
        self._show(note=text)

    def catch_up(self) -> None:
        if self._is_stale:
            self._is_stale = False
            self._show(reply="\n\n".join(text.strip() for text in self._remarks if text.strip()))

    def finish(self, answer: Answer, notes: list[str]) -> None:
        if answer.status == "success" or not any(self._remarks):
            self._remarks[-1] = answer.text
        self._is_stale = True
        self.catch_up()
        self._show(
            error=answer.error or answer.failed_push, note="\n".join([*notes, closing_line(answer)])
        )

    def recall(self, turn: StoredTurn) -> None:
        ending = "" if turn.status == "success" else turn.error or f"This turn is {turn.status}."
        self._show(reply=turn.reply, error=ending, note="")

    def _show(self, **texts: str) -> None:
        for name, text in texts.items():
            part = {"reply": self._reply, "error": self._error, "note": self._note}[name]
            part.update(Content(as_text(text)))
            part.display = bool(text)


class ConversationView(VerticalScroll):
    def add(self, prompt: str) -> ExchangeView:
        exchange = ExchangeView(prompt)
        self.mount(exchange)
        self.anchor()
        return exchange

    def tell(self, text: str, kind: str = "note") -> None:
        self.mount(Static(Content(as_text(text)), classes=kind))
        self.anchor()
