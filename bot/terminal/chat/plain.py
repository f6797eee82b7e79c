"""A conversation in simple lines: answers on standard output, progress on standard error."""

import sys
from collections import deque
from contextlib import nullcontext
from dataclasses import replace

from bot.terminal.chat.activity import MESSAGE_RECEIVED, Activity, closing_lines
from bot.terminal.chat.opening import (
    Opening,
    describe_agents,
    new_conversation_key,
    piped_input,
    save_patches_and_list_notes,
    with_fresh_scope,
)
from bot.terminal.chat.typed import MemoryCommand, help_text, interpret
from bot.terminal.console.keyboard import listening_for_lines, read_line, terminal_approver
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
    """Hold a conversation in plain lines, and go on asking if someone is at the keyboard.

    Piped input is attached to the prompt. With no prompt the input is itself the message, or with
    `line_by_line` a message on each line.
    """
    has_keyboard = bool(sys.stdin and sys.stdin.isatty())
    attachments = piped_input()
    first_messages = []
    if opening.prompt.strip():
        first_messages = [opening.prompt]
    elif attachments and attachments[0].text:
        text = attachments[0].text
        attachments = ()
        lines = [line for line in text.split("\n") if line.strip()]
        first_messages = lines if line_by_line else [text]
    if not first_messages and not has_keyboard:
        raise UsageError(
            'There is nothing to answer. Give a prompt, as in gofer "…", or see --help.'
        )
    # A prompt whose answer goes to a pipe or a file is a single question, not a chat.
    is_interactive = has_keyboard and (not first_messages or sys.stdout.isatty())

    async def converse(context: Context) -> None:
        context, key = await opening.begin(context)
        chat = _PlainChat(context, key, is_interactive=is_interactive)
        for line in first_messages:
            if not await chat.handle_line(line, attachments):
                return
        while is_interactive:
            typed = await chat.next_line()
            if typed is None:
                return
            if typed and not await chat.handle_line(typed):
                return

    in_context(converse, shows_progress=not is_interactive, profile=opening.profile)


class _PlainChat:
    """One conversation in plain lines. An error ends it only if it is not interactive."""

    def __init__(self, context: Context, key: str, *, is_interactive: bool) -> None:
        activity = Activity(print_note, with_subagents=context.settings.show_subagent_progress)
        self._context = replace(context.listening(activity), approver=terminal_approver())
        self._key = key
        self._is_interactive = is_interactive
        # Commands that were typed during a run, which wait for its end.
        self._typed_ahead: deque[str | None] = deque()

    async def next_line(self) -> str | None:
        """Return the next line that was or will be typed, or None after Ctrl-D."""
        return self._typed_ahead.popleft() if self._typed_ahead else await read_line("> ")

    async def handle_line(self, line: str, attachments: tuple[Material, ...] = ()) -> bool:
        """Act on one line, and return whether the conversation goes on."""
        try:
            match interpret(line):
                case Message() as message:
                    await self._send(replace(message, attachments=attachments))
                case MemoryCommand() as command:
                    print_result(as_text(await command.run(self._context)))
                case "/usage":
                    report = await usage_report(self._context, days=30, guild_id=None)
                    print_result(render_usage(report))
                case "/new":
                    self._key = new_conversation_key()
                case "/help":
                    agents, problems = await describe_agents(self._context)
                    print_result(as_text("\n".join([help_text(agents), *problems])))
                case _:  # The only other command is /quit.
                    return False
        except GoferError as error:
            if not self._is_interactive:
                raise
            print_error(str(error))
        return True

    async def _send(self, message: Message) -> None:
        """Send a message and print its answer. What is typed meanwhile steers the run."""
        context = await with_fresh_scope(self._context)
        queue = turn_queue(context.engine)
        runs = [queue.start(context, self._key, message)]

        def steer(line: str | None) -> None:
            """Send a typed line to the run. A command, or None for Ctrl-D, waits for its end."""
            if line is None or line.startswith("/"):
                self._typed_ahead.append(line)
            elif line:
                runs.append(queue.start(context, self._key, Message(line), steers=True))
                print_note(MESSAGE_RECEIVED)

        try:
            with listening_for_lines(steer) if self._is_interactive else nullcontext():
                for run in runs:  # `steer` may append to the list meanwhile.
                    self._print_answer(context, await run.answer())
        finally:
            await queue.stop_all()

    def _print_answer(self, context: Context, answer: Answer) -> None:
        """Print an answer and its notes, and report it if the turn failed."""
        notes = save_patches_and_list_notes(context, answer)
        if answer.text:
            print_result(as_text(answer.text))
        for note in notes:
            print_note(note)
        print_note(closing_lines(answer))
        failure = failure_of(answer, context.settings.profile)
        if failure:
            if not self._is_interactive:
                raise GoferError(failure)
            print_error(failure)
