"""The screen: it starts turns, and draws what the event stream says of them."""

import asyncio
import os
from contextlib import suppress
from dataclasses import replace
from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widgets import Footer, OptionList, RichLog
from textual.worker import WorkerFailed

from bot.terminal.chat.activity import MESSAGE_RECEIVED, Activity
from bot.terminal.chat.opening import (
    Opening,
    chat_model,
    describe_agents,
    new_conversation_key,
    save_patches_and_list_notes,
    with_fresh_scope,
)
from bot.terminal.chat.typed import MemoryCommand, help_text, interpret
from bot.terminal.console.session import in_context
from bot.terminal.screen.approval import ApprovalDialog, dialog_approver
from bot.terminal.screen.composer import Composer
from bot.terminal.screen.conversation import ConversationView, ExchangeView
from bot.terminal.screen.header import Header
from bot.terminal.screen.sidebar import Sidebar
from bot.terminal.screen.usage import UsageView
from subagents.admin.accounting import usage_report
from subagents.agents.progress import Progress
from subagents.base.errors import GoferError
from subagents.base.text import count
from subagents.conversations.message import Message
from subagents.conversations.queue import turn_queue
from subagents.conversations.records import transcript
from subagents.core.usage import Usage
from subagents.engine import Context

KEEP_FINISHED_SECONDS = 300
_FRAME_SECONDS = 0.05
_MOST_EARLIER_TURNS = 50


def open_screen(opening: Opening) -> None:
    """Run the chat as a full screen until it is closed, and raise whatever ended it."""

    async def work(context: Context) -> None:
        context, key = await opening.begin(context)
        screen = ChatApp(context, key, opening.prompt)
        await screen.run_async()
        # Textual catches an error that ends the app, and keeps it only in this attribute.
        failure = screen._exception
        if failure:
            raise failure.error if isinstance(failure, WorkerFailed) else failure
        task = asyncio.current_task()
        if task and task.cancelling():  # Textual swallows the cancellation by SIGTERM.
            raise asyncio.CancelledError

    in_context(work, shows_progress=False, profile=opening.profile)


class ChatApp(App[None]):
    """The full-screen chat for the conversation with this `key`. `prompt` is sent first."""

    CSS_PATH = "style.tcss"
    AUTO_FOCUS = "Composer, .dialog VerticalScroll"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "stop", "Stop", priority=True),
        Binding("f2", "fold('Sidebar')", "Subagents"),
        Binding("f3", "fold('#activity')", "Activity"),
        Binding("f4", "usage", "Usage"),
        Binding("ctrl+q", "quit", "Quit", priority=True),
        Binding("ctrl+c", "interrupt", show=False, priority=True),
        Binding("pageup", "page('up')", show=False, priority=True),
        Binding("pagedown", "page('down')", show=False, priority=True),
    ]

    def __init__(self, context: Context, key: str, prompt: str = "") -> None:
        # With NO_COLOR, use the terminal's own colours. Textual would draw in shades of grey.
        is_colourless = bool(os.environ.get("NO_COLOR"))
        super().__init__(ansi_color=is_colourless or None)
        if is_colourless:
            self.theme = "ansi-dark"
        self._key = key
        self._first_prompt = prompt
        self._model = chat_model(context)
        self._runs = turn_queue(context.engine)
        self._running_exchanges: list[ExchangeView] = []
        self._spent = Usage()
        self._is_redraw_due = False
        # Held while the earlier turns load or a turn starts, so that turns appear in order.
        self._starting = asyncio.Lock()

        self._header = Header()
        self._conversation = ConversationView()
        self._sidebar = Sidebar()
        self._sidebar.display = context.settings.show_subagent_progress
        self._activity = RichLog(id="activity", max_lines=2000, wrap=True, min_width=1)
        self._activity.border_title = "Activity"
        self._choices = OptionList(id="choices", compact=True)
        self._composer = Composer(self._choices)

        self._progress = Progress(self._redraw_soon)
        activity = Activity(
            lambda line: self._activity.write(Text(line)),
            with_subagents=context.settings.show_subagent_progress,
        )
        listened = context.listening(self._progress).listening(activity)
        self._gofer_context = replace(listened, approver=dialog_approver(self._composer))

    def compose(self) -> ComposeResult:
        yield self._header
        yield Horizontal(self._conversation, self._sidebar)
        yield from (self._activity, self._choices, self._composer, Footer())

    def on_mount(self) -> None:
        # Switch off the eager tasks that Textual turns on: the engine is not written for them.
        asyncio.get_running_loop().set_task_factory(None)
        self._redraw()
        self.set_interval(1, self._redraw)
        self.run_worker(self._load_conversation())

    async def _load_conversation(self) -> None:
        """Show the earlier turns and any warnings, then send the first prompt."""
        async with self._starting:
            try:
                turns = await transcript(self._gofer_context, self._key)
                self._composer.agents, problems = await describe_agents(self._gofer_context)
            except GoferError as error:
                turns = []
                problems = [str(error)]
            hidden_turn_count = len(turns[:-_MOST_EARLIER_TURNS])
            if hidden_turn_count:
                self._conversation.show_note(f"{count(hidden_turn_count, 'older turn')} not shown.")
            for turn in turns:
                self._spent.add(turn.usage)
            for turn in turns[-_MOST_EARLIER_TURNS:]:
                self._conversation.add(turn.prompt).show_stored_turn(turn)
            for problem in (*self._gofer_context.settings.warnings, *problems):
                self._conversation.show_note(problem, "error")
        self._redraw()
        if self._first_prompt.strip():
            self._handle_input(self._first_prompt)
        with suppress(GoferError):  # The first turn to need the model reports its error.
            await self._gofer_context.engine.runner.warm_up()

    def on_composer_sent(self, sent: Composer.Sent) -> None:
        self._handle_input(sent.text)

    def on_option_list_option_selected(self, selected: OptionList.OptionSelected) -> None:
        self._composer.complete(str(selected.option_id))

    def _handle_input(self, text: str) -> None:
        """Act on a message or a command. Text that is refused goes back into the box."""
        try:
            typed = interpret(text)
            if isinstance(typed, Message):
                typed.check()
        except GoferError as error:
            self._conversation.show_note(str(error), "error")
            self._composer.insert(text)
            return
        match typed:
            case Message():
                self.run_worker(self._send(text, typed), group="turns")
            case MemoryCommand():
                self.run_worker(self._run_memory_command(typed))
            case "/usage":
                self.action_usage()
            case "/help":
                self._conversation.show_note(help_text(self._composer.agents))
            case "/new" if self._running_exchanges:
                self._conversation.show_note(
                    "A run is in progress. Stop it with Esc first.", "error"
                )
            case "/new":
                self._key = new_conversation_key()
                self._spent = Usage()
                self._conversation.remove_children()
                self._redraw()
            case _:  # The only other command is /quit.
                self.exit()

    async def _send(self, text: str, message: Message) -> None:
        """Send a message, typed as `text`, and show its answer as it arrives."""
        async with self._starting:  # Turns start in the order in which they were sent.
            with suppress(GoferError):  # If this fails, the earlier list of repositories serves.
                self._gofer_context = await with_fresh_scope(self._gofer_context)
            exchange = self._conversation.add(text)
            self._running_exchanges.append(exchange)
            context = self._gofer_context.listening(exchange.handle_run_event)
            run = self._runs.start(context, self._key, message, steers=True)
        if run.is_offered:
            exchange.note(MESSAGE_RECEIVED)
        answer = await run.answer()
        self._running_exchanges.remove(exchange)
        self._spent.add(answer.usage)
        exchange.finish(answer, save_patches_and_list_notes(self._gofer_context, answer))
        self._redraw()

    def _redraw_soon(self) -> None:
        """Schedule one redraw for the next frame, however many events ask for one."""
        if not self._is_redraw_due:
            self._is_redraw_due = True
            # asyncio's `call_later` is the timer. Textual's runs `_redraw` in the app's own task.
            asyncio.get_running_loop().call_later(_FRAME_SECONDS, self.call_later, self._redraw)

    def _redraw(self) -> None:
        """Bring the sidebar, the running answers and the header up to date."""
        self._is_redraw_due = False
        if not self.is_running:  # A run can end while the screen is being taken down.
            return
        self._progress.clear_finished(KEEP_FINISHED_SECONDS)
        self._sidebar.show(self._progress.subagents)
        spent = replace(self._spent)  # A copy, since running turns are added only for display.
        for exchange in self._running_exchanges:
            exchange.redraw_reply()
            if exchange.span:
                spent.add(exchange.span.usage)
        self._header.show(self._model, spent, self._progress.running)

    def _print_error_renderables(self) -> None:
        """Print nothing, where Textual would print every local variable of a crash.

        A bug is reported as in any other command.
        """

    def action_stop(self) -> None:
        """Handle Esc: close the usage view or the completions, or else stop the run."""
        if isinstance(self.screen, UsageView):
            self.pop_screen()
        elif isinstance(self.screen, ApprovalDialog) or not self._composer.close_choices():
            self._runs.stop(guild_id=None, key=self._key)

    def action_interrupt(self) -> None:
        """Handle Ctrl-C: copy a selection, stop the run, clear the box, or else quit."""
        selected = self.screen.get_selected_text() or self._composer.selected_text
        if selected:
            self.copy_to_clipboard(selected)
            self.screen.clear_selection()
        elif not self._runs.stop(guild_id=None, key=self._key):
            if not self._composer.text:
                self.exit()
            self._composer.clear()

    def action_fold(self, selector: str) -> None:
        """Hide or show the pane that a CSS selector names."""
        pane = self.query_one(selector)
        pane.display = not pane.display

    def action_page(self, direction: str) -> None:
        pane = self.screen.query("VerticalScroll").first()
        if direction == "up":
            pane.scroll_page_up(animate=False)
        else:
            pane.scroll_page_down(animate=False)

    async def _run_memory_command(self, command: MemoryCommand) -> None:
        try:
            self._conversation.show_note(await command.run(self._gofer_context))
        except GoferError as error:
            self._conversation.show_note(str(error), "error")

    def action_usage(self) -> None:
        self.run_worker(self._show_usage(), group="usage", exclusive=True)

    async def _show_usage(self) -> None:
        try:
            report = await usage_report(self._gofer_context, days=30, guild_id=None)
        except GoferError as error:
            self._conversation.show_note(str(error), "error")
        else:
            has_open_dialog = len(self.screen_stack) != 1
            if not has_open_dialog:  # The usage view must never cover a request for approval.
                self.push_screen(UsageView(report))
