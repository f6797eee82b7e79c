"""A conversation in simple lines: answers on standard output, progress on standard error."""

import sys
from collections import deque
from contextlib import nullcontext
from dataclasses import replace

from bot.terminal.chat.activity import HEARD, Activity, closing_line
from bot.terminal.chat.memory import MemoryCommand
from bot.terminal.chat.opening import (
    Opening,
    agents_of,
    new_key,
    notes_on,
    piped_input,
    with_fresh_scope,
)
from bot.terminal.chat.typed import help_text, interpret
from bot.terminal.console.keyboard import overhearing, read_line, terminal_approver
from bot.terminal.console.output import as_text, print_error, print_note, print_result
from bot.terminal.console.session import in_context
from bot.terminal.render.usage import render_usage
from subagents.admin.accounting import usage_report
from subagents.base.errors import GoferError, UsageError
from subagents.conversations.message import Answer, Message
from subagents.conversations.queue import turn_queue
from subagents.conversations.unattended.summary import failure_of
from subagents.engine import Context
from subagents.inputs.material import Material


def talk_in_lines(opening: Opening, *, line_by_line: bool) -> None:
    """Piped input goes with the prompt. With no prompt it is the message, or one on each line."""
    has_keyboard = bool(sys.stdin and sys.stdin.isatty())
    piped = piped_input()
    script = [opening.prompt] if opening.prompt.strip() else []
    if not script and piped and piped[0].text:
        text = piped[0].text
        piped = ()
        script = [line for line in text.split("\n") if line.strip()] if line_by_line else [text]
    if not script and not has_keyboard:
        raise UsageError(
            'There is nothing to answer. Give a prompt, as in gofer "…", or see --help.'
        )
    goes_on = has_keyboard and (not script or sys.stdout.isatty())

    async def work(context: Context) -> None:
        chat = _Chat(*await opening.begin(context), is_forgiving=goes_on)
        for line in script:
            if not await chat.take(line, piped):
                return
        while goes_on and (typed := await chat.next_line()) is not None:
            if typed and not await chat.take(typed):
                return

    in_context(work, profile=opening.profile)


class _Chat:
    def __init__(self, context: Context, key: str, *, is_forgiving: bool) -> None:
        activity = Activity(print_note, with_subagents=context.settings.show_subagent_progress)
        self._context = replace(context.listening(activity), approver=terminal_approver())
        self._key = key
        self._is_forgiving = is_forgiving
        # Commands that were typed during a run, which wait for its end.
        self._typed_ahead: deque[str | None] = deque()

    async def next_line(self) -> str | None:
        return self._typed_ahead.popleft() if self._typed_ahead else await read_line("> ")

    async def take(self, line: str, attachments: tuple[Material, ...] = ()) -> bool:
        """Act on one line, and tell whether to go on."""
        try:
            match interpret(line):
                case Message() as message:
                    await self._say(replace(message, attachments=attachments))
                case MemoryCommand() as command:
                    print_result(as_text(await command.answer(self._context)))
                case "/usage":
                    print_result(render_usage(await usage_report(self._context, 30, guild_id=None)))
                case "/new":
                    self._key = new_key()
                case "/help":
                    agents, problems = await agents_of(self._context)
                    print_result(as_text("\n".join([help_text(agents), *problems])))
                case _:
                    return False
        except GoferError as error:
            if not self._is_forgiving:
                raise
            print_error(str(error))
        return True

    async def _say(self, message: Message) -> None:
        context = await with_fresh_scope(self._context)
        queue = turn_queue(context.engine)
        runs = [queue.start(context, self._key, message)]

        def steer(line: str | None) -> None:
            if line is None or line.startswith("/"):
                self._typed_ahead.append(line)
            elif line:
                runs.append(queue.start(context, self._key, Message(line), steers=True))
                print_note(HEARD)

        try:
            with overhearing(steer) if self._is_forgiving else nullcontext():
                for run in runs:
                    self._show(context, await run.answer())
        finally:
            await queue.stop_all()

    def _show(self, context: Context, answer: Answer) -> None:
        notes = notes_on(context, answer)
        if answer.text:
            print_result(as_text(answer.text))
        for note in notes:
            print_note(note)
        print_note(closing_line(answer))
        failure = failure_of(answer, context.settings.profile)
        if failure:
            if not self._is_forgiving:
                raise GoferError(failure)
            print_error(failure)
