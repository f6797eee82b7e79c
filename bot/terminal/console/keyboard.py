"""Asking the person at the terminal, in plain lines."""

import asyncio
import os
import sys
import termios
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from bot.terminal.console.output import print_note
from subagents.core.approvals import ApprovalRequest, Approver, Verdict

_MAX_LINE_BYTES = 65_536
# A stack of listeners. Only the last is told of a typed line, so a question takes the keyboard
# from whatever was listening before.
_listeners: list[Callable[[], None]] = []


@contextmanager
def _listening(listener: Callable[[], None]) -> Iterator[None]:
    """Call `listener`, in place of any earlier one, whenever standard input can be read."""
    loop = asyncio.get_running_loop()
    _listeners.append(listener)
    loop.add_reader(sys.stdin, listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
        loop.remove_reader(sys.stdin)
        if _listeners:
            loop.add_reader(sys.stdin, _listeners[-1])


def listening_for_lines(on_line: Callable[[str | None], None]) -> AbstractContextManager[None]:
    """Pass each typed line that answers no question to `on_line`, and None for Ctrl-D."""

    def read() -> None:
        line = os.read(sys.stdin.fileno(), _MAX_LINE_BYTES)
        if not line:  # Ctrl-D has ended the input.
            asyncio.get_running_loop().remove_reader(sys.stdin)
        on_line(line.decode(errors="replace").strip() if line else None)

    return _listening(read)


async def read_line(question: str) -> str | None:
    """Ask a question, and return the typed line, or None after Ctrl-D.

    The line is not read in a thread, because Ctrl-C could not stop a thread's read.
    """
    print_note(question, end="")
    typed = asyncio.Event()
    line = b""
    try:
        with _listening(typed.set):
            await typed.wait()
        line = os.read(sys.stdin.fileno(), _MAX_LINE_BYTES)
    finally:
        if not line.endswith(b"\n"):  # Without Enter, the cursor is still on the question's line.
            print_note("")
    return line.decode(errors="replace").strip() if line else None


def terminal_approver() -> Approver | None:
    """Return an approver that asks one question at a time, or None without a terminal."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return None
    one_at_a_time = asyncio.Lock()

    async def approve(request: ApprovalRequest) -> Verdict:
        async with one_at_a_time:
            print_note(
                f"\n{asking_agent(request)} asks: {request.summary}\n{request.detail.rstrip()}"
            )
            # Discard what was typed before the question, so that it cannot count as the answer.
            termios.tcflush(sys.stdin, termios.TCIFLUSH)
            answer = await read_line("Allow? [y/N] ") or ""
        return Verdict("allowed" if answer.lower() in ("y", "yes") else "denied", request.caller)

    return approve


def asking_agent(request: ApprovalRequest) -> str:
    """Return the name to show for the agent that asks for approval."""
    return "Gofer" if request.agent == "chat" else request.agent
