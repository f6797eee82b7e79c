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

from bot.terminal.chat.activity import HEARD, Activity
from bot.terminal.chat.memory import MemoryCommand
from bot.terminal.chat.opening import (
    Opening,
    agents_of,
    chat_model,
    new_key,
    notes_on,
    with_fresh_scope,
)
from bot.terminal.chat.typed import help_text, interpret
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
_MOST_RECALLED = 50


def open_screen(opening: Opening) -> None:
    async def work(context: Context) -> None:
        screen = ChatApp(*await opening.begin(context), opening.prompt)
        await screen.run_async()
        failure = screen._exception
        if failure:
            raise failure.error if isinstance(failure, WorkerFailed) else failure
        task = asyncio.current_task()
        if task and task.cancelling():  # Textual swallows a SIGTERM's.
            raise asyncio.CancelledError

    in_context(work, profile=opening.profile)


class ChatApp(App[None]):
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
        # Otherwise Textual takes NO_COLOR to mean shades of grey.
        is_bare = bool(os.environ.get("NO_COLOR"))
        super().__init__(ansi_color=is_bare or None)
        self.theme = "ansi-dark" if is_bare else self.theme
        self._key = key
        self._first_prompt = prompt
        self._model = chat_model(context)
        self._runs = turn_queue(context.engine)
        self._live: list[ExchangeView] = []
        self._spent = Usage()
        self._is_due = False
        self._starting = asyncio.Lock()

        self._header = Header()
        self._conversation = ConversationView()
        self._sidebar = Sidebar()
        self._sidebar.display = is_shown = context.settings.show_subagent_progress
        self._activity = RichLog(id="activity", max_lines=2000, wrap=True, min_width=1)
        self._activity.border_title = "Activity"
        self._choices = OptionList(id="choices", compact=True)
        self._composer = Composer(self._choices)

        self._progress = Progress(self._redraw_soon)
        activity = Activity(lambda line: self._activity.write(Text(line)), with_subagents=is_shown)
        listened = context.listening(self._progress).listening(activity)
        self._gofer = replace(listened, approver=dialog_approver(self._composer))

    def compose(self) -> ComposeResult:
        yield self._header
        yield Horizontal(self._conversation, self._sidebar)
        yield from (self._activity, self._choices, self._composer, Footer())

    def on_mount(self) -> None:
        # Textual turns on eager tasks where Python has them, and the engine is not written for it.
        asyncio.get_running_loop().set_task_factory(None)
        self._redraw()
        self.set_interval(1, self._redraw)
        self.run_worker(self._open())

    async def _open(self) -> None:
        async with self._starting:
            try:
                turns = await transcript(self._gofer, self._key)
                self._composer.agents, problems = await agents_of(self._gofer)
            except GoferError as error:
                turns = []
                problems = [str(error)]
            older = len(turns[:-_MOST_RECALLED])
            if older:
                self._conversation.tell(f"{count(older, 'older turn')} not shown.")
            for turn in turns:
                self._spent.add(turn.usage)
            for turn in turns[-_MOST_RECALLED:]:
                self._conversation.add(turn.prompt).recall(turn)
            for problem in (*self._gofer.settings.warnings, *problems):
                self._conversation.tell(problem, "error")
        self._redraw()
        if self._first_prompt.strip():
            self._take(self._first_prompt)
        with suppress(GoferError):  # The turn that needs that model will say what is wrong.
            await self._gofer.engine.runner.warm_up()

    def on_composer_sent(self, sent: Composer.Sent) -> None:
        self._take(sent.text)

    def on_option_list_option_selected(self, selected: OptionList.OptionSelected) -> None:
        self._composer.complete(str(selected.option_id))

    def _take(self, text: str) -> None:
        try:
            typed = interpret(text)
            if isinstance(typed, Message):
                typed.check()
        except GoferError as error:
            self._conversation.tell(str(error), "error")
            self._composer.insert(text)
            return
        match typed:
            case Message():
                self.run_worker(self._say(text, typed), group="turns")
            case MemoryCommand():
                self.run_worker(self._tell_memory(typed))
            case "/usage":
                self.action_usage()
            case "/help":
                self._conversation.tell(help_text(self._composer.agents))
            case "/new" if self._live:
                self._conversation.tell("A run is in progress. Stop it with Esc first.", "error")
            case "/new":
                self._key = new_key()
                self._spent = Usage()
                self._conversation.remove_children()
                self._redraw()
            case _:
                self.exit()

    async def _say(self, text: str, message: Message) -> None:
        async with self._starting:  # Turns start in the order in which they were sent.
            with suppress(GoferError):  # Then the repositories stay as they were.
                self._gofer = await with_fresh_scope(self._gofer)
            exchange = self._conversation.add(text)
            self._live.append(exchange)
            context = self._gofer.listening(exchange.hear)
            run = self._runs.start(context, self._key, message, steers=True)
        if run.is_offered:
            exchange.note(HEARD)
        answer = await run.answer()
        self._live.remove(exchange)
        self._spent.add(answer.usage)
        exchange.finish(answer, notes_on(self._gofer, answer))
        self._redraw()

    def _redraw_soon(self) -> None:
        if not self._is_due:
            self._is_due = True
            asyncio.get_running_loop().call_later(_FRAME_SECONDS, self.call_later, self._redraw)

    def _redraw(self) -> None:
        self._is_due = False
        if not self.is_running:  # A run can end while the screen is being taken down.
            return
        self._progress.clear_finished(KEEP_FINISHED_SECONDS)
        self._sidebar.show(self._progress.subagents)
        spent = replace(self._spent)
        for exchange in self._live:
            exchange.catch_up()
            spent.add(exchange.span.usage if exchange.span else Usage())
        self._header.show(self._model, spent, self._progress.running)

    def _print_error_renderables(self) -> None:
        """Textual would print every local variable. A bug is reported as in any other command."""

    def action_stop(self) -> None:
        if isinstance(self.screen, UsageView):
            self.pop_screen()
        elif isinstance(self.screen, ApprovalDialog) or not self._composer.close_choices():
            self._runs.stop(None, self._key)

    def action_interrupt(self) -> None:
        selected = self.screen.get_selected_text() or self._composer.selected_text
        if selected:
            self.copy_to_clipboard(selected)
            self.screen.clear_selection()
        elif not self._runs.stop(None, self._key):
            if not self._composer.text:
                self.exit()
            self._composer.clear()

    def action_fold(self, selector: str) -> None:
        pane = self.query_one(selector)
        pane.display = not pane.display

    def action_page(self, way: str) -> None:
        pane = self.screen.query("VerticalScroll").first()
        (pane.scroll_page_up if way == "up" else pane.scroll_page_down)(animate=False)

    async def _tell_memory(self, command: MemoryCommand) -> None:
        try:
            self._conversation.tell(await command.answer(self._gofer))
        except GoferError as error:
            self._conversation.tell(str(error), "error")

    def action_usage(self) -> None:
        self.run_worker(self._show_usage(), group="usage", exclusive=True)

    async def _show_usage(self) -> None:
        try:
            report = await usage_report(self._gofer, 30, guild_id=None)
        except GoferError as error:
            self._conversation.tell(str(error), "error")
        else:
            if len(self.screen_stack) == 1:  # Never on top of a question.
                self.push_screen(UsageView(report))
