"""Where a message is typed, with completion of agents and commands."""

import asyncio
import time
from dataclasses import dataclass

from textual import events
from textual.content import Content
from textual.message import Message
from textual.widgets import OptionList, TextArea
from textual.widgets.option_list import Option

from bot.terminal.chat.typed import completions
from bot.terminal.console.output import as_text
from subagents.base.text import one_line

_PAUSE_SECONDS = 1.0


class Composer(TextArea):
    """The box in which a message is typed.

    It is not an Input, which would keep only the first line of what is pasted.
    """

    @dataclass
    class Sent(Message):
        """The event that Enter was pressed on some text."""

        text: str

    def __init__(self, choices: OptionList) -> None:
        hint = "Ask anything. @ names an agent, / a command."
        super().__init__(placeholder=hint, highlight_cursor_line=False)
        self.agents: dict[str, str] = {}
        self._choices = choices
        self._unfinished_word = ""
        self._typed_at = 0.0
        choices.can_focus = False

    async def wait_for_a_pause(self) -> None:
        """Wait until the box is empty, or no key has been pressed for a second."""
        while self.text and time.monotonic() - self._typed_at < _PAUSE_SECONDS:
            await asyncio.sleep(0.1)

    def close_choices(self) -> bool:
        """Hide the list of completions, and return whether it was open."""
        was_open = self._choices.display
        self._choices.display = False
        return was_open

    def complete(self, choice: str) -> None:
        """Replace the unfinished word before the cursor by `choice`."""
        row, column = self.cursor_location
        self.replace(f"{choice} ", (row, column - len(self._unfinished_word)), (row, column))
        self._update_choices()

    async def _on_key(self, event: events.Key) -> None:
        """Handle the keys that pick a completion, send, or quit. Other keys edit the text."""
        # Keep Textual from also calling TextArea's handler. The last case below calls that.
        event.prevent_default()
        self._typed_at = time.monotonic()
        choice = self._choices.highlighted_option if self._choices.display else None
        match event.key:
            case "up" if choice:
                self._choices.action_cursor_up()
            case "down" if choice:
                self._choices.action_cursor_down()
            case "tab" if choice:
                self.complete(str(choice.id))
            case "enter" if choice and choice.id != self._unfinished_word:
                self.complete(str(choice.id))
            case "enter":
                text = self.text.strip()
                if text:
                    self.clear()
                    self.post_message(self.Sent(text))
            case "ctrl+j" | "shift+enter":
                self.insert("\n")
            case "ctrl+d" if not self.text:
                await self.app.action_quit()
            case _:
                await super()._on_key(event)
                self._update_choices()
                return
        event.stop()

    async def _on_paste(self, event: events.Paste) -> None:
        """Paste text with plain line ends and without escape sequences."""
        event.prevent_default()  # Textual would also hand TextArea the uncleaned text.
        event.stop()
        lines = event.text.replace("\r\n", "\n").replace("\r", "\n")
        await super()._on_paste(events.Paste(as_text(lines)))

    def on_text_area_selection_changed(self) -> None:
        self._update_choices()

    def _update_choices(self) -> None:
        """Show the completions of the word before the cursor, or hide the list if none fits."""
        typed = self.get_text_range((0, 0), self.cursor_location)
        self._unfinished_word, matching = completions(typed, self.agents)
        if list(matching) != [option.id for option in self._choices.options]:
            self._choices.set_options(
                Option(Content.assemble(f"{one_line(name):<11} ", (one_line(about), "dim")), name)
                for name, about in matching.items()
            )
            self._choices.highlighted = 0 if matching else None
        self._choices.display = bool(matching)
