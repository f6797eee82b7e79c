"""Asking the person at the terminal, in plain lines."""

import asyncio
import os
import sys
import termios
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from bot.terminal.console.output import print_note
from subagents.core.approvals import ApprovalRequest, Approver, Verdict

# Who is told that a line was typed: the last, since a question interrupts whoever else listens.
_listeners: list[Callable[[], None]] = []


@contextmanager
def _listening(listener: Callable[[], None]) -> Iterator[None]:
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


def overhearing(take: Callable[[str | None], None]) -> AbstractContextManager[None]:
    """Within this, `take` gets each line that answers no question, and None for Ctrl-D."""

    def read() -> None:
        line = os.read(sys.stdin.fileno(), 65_536)
        if not line:
            asyncio.get_running_loop().remove_reader(sys.stdin)
        take(line.decode(errors="replace").strip() if line else None)

    return _listening(read)


async def read_line(question: str) -> str | None:
    """A typed line, or None after Ctrl-D. Not read in a thread, which Ctrl-C could not stop."""
    print_note(question, end="")
    typed = asyncio.Event()
    line = b""
    try:
        with _listening(typed.set):
            await typed.wait()
        line = os.read(sys.stdin.fileno(), 65_536)
    finally:
        if not line.endswith(b"\n"):
            print_note("")
    return line.decode(errors="replace").strip() if line else None


def terminal_approver() -> Approver | None:
    """Asks one question at a time. None where nobody could see it or answer."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return None
    floor = asyncio.Lock()

    async def approve(request: ApprovalRequest) -> Verdict:
        async with floor:
            print_note(f"\n{asker(request)} asks: {request.summary}\n{request.detail.rstrip()}")
            # What was typed before the question is no answer to it.
            termios.tcflush(sys.stdin, termios.TCIFLUSH)
            answer = await read_line("Allow? [y/N] ") or ""
        return Verdict("allowed" if answer.lower() in ("y", "yes") else "denied", request.caller)

    return approve


def asker(request: ApprovalRequest) -> str:
    return "Gofer" if request.agent == "chat" else request.agent
