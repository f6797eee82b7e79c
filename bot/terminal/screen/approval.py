"""The question before a tool acts, with the whole command or diff."""

import asyncio
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button, Static

from bot.terminal.console.keyboard import asking_agent
from bot.terminal.screen.composer import Composer
from subagents.base.text import count, one_line, printable
from subagents.core.approvals import ApprovalRequest, Approver, Verdict

_DIFF_STYLES = {"+": "$text-success", "-": "$text-error", "@": "$text-primary"}


class ApprovalDialog(ModalScreen[None]):
    """The dialog that shows a request for approval, and sets `is_allowed` to the answer.

    Whoever opened the dialog closes it, since the time to answer can run out as well.
    """

    BINDINGS: ClassVar[list[BindingType]] = [("y", "answer(True)"), ("n", "answer(False)")]

    def __init__(self, request: ApprovalRequest) -> None:
        super().__init__()
        self._request = request
        self.is_allowed: asyncio.Future[bool] = asyncio.get_running_loop().create_future()

    def compose(self) -> ComposeResult:
        request = self._request
        lines = printable(request.detail).rstrip("\n").split("\n")
        styles = _DIFF_STYLES if request.kind == "diff" else {}
        styled = (Content.styled(line, styles.get(line[:1], "")) for line in lines)
        with Vertical(classes="dialog"):
            yield Static(
                Content(one_line(f"{asking_agent(request)} asks: {request.summary}")), id="question"
            )
            yield VerticalScroll(Static(Content("\n").join(styled)))
            with Horizontal(id="buttons"):
                yield Button("Allow (y)", "success", compact=True, action="screen.answer(True)")
                yield Button("Deny (n)", "error", compact=True, action="screen.answer(False)")
                yield Static(f"{count(len(lines), 'line')} · ↑↓ scroll · Esc stops", classes="note")

    def action_answer(self, is_allowed: bool) -> None:
        if not self.is_allowed.done():
            self.is_allowed.set_result(is_allowed)


def dialog_approver(composer: Composer) -> Approver:
    """Return an approver that asks in a dialog, one question at a time."""
    one_at_a_time = asyncio.Lock()

    async def approve(request: ApprovalRequest) -> Verdict:
        app = composer.app
        async with one_at_a_time:
            # Without a pause, the next `y` of a message that is being typed would be the answer.
            await composer.wait_for_a_pause()
            dialog = ApprovalDialog(request)
            app.push_screen(dialog)
            try:
                is_allowed = await dialog.is_allowed
            finally:
                if app.is_running and dialog.is_active:
                    app.pop_screen()
        return Verdict("allowed" if is_allowed else "denied", request.caller)

    return approve
