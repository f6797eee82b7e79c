"""`gofer usage`, without leaving the chat."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Static

from bot.phrases.usage import sections
from subagents.admin.accounting import UsageReport


class UsageView(ModalScreen[None]):
    """The dialog that shows a usage report."""

    BINDINGS: ClassVar[list[BindingType]] = [("f4,q", "dismiss")]
    DEFAULT_CSS = """
    UsageView #sections { layout: grid; grid-size: 2; grid-rows: auto; grid-gutter: 1; }
    UsageView #sections Static:first-of-type { column-span: 2; }
    """

    def __init__(self, report: UsageReport) -> None:
        super().__init__()
        self._report = report

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog, VerticalScroll(id="sections"):
            dialog.border_title = "Usage"
            dialog.border_subtitle = "Esc closes"
            for section in sections(self._report):
                lines = [f"\n{line}" for line in section.lines]
                drawn = Content.assemble((section.title, "bold"), *lines)
                yield Static(drawn.highlight_regex("[▏▎▍▌▋▊▉█]+", style="$text-primary"))
