"""Asking the person at the terminal, in plain lines."""

import asyncio
import os
import sys
import termios

from bot.terminal.console.output import print_note
from subagents.core.approvals import ApprovalRequest, Approver, Verdict


async def read_line(question: str) -> str | None:
    """A typed line, or None after Ctrl-D. Not read in a thread, which Ctrl-C could not stop."""
    print_note(question, end="")
    loop, typed, line = asyncio.get_running_loop(), asyncio.Event(), b""
    loop.add_reader(sys.stdin, typed.set)
    try:
        await typed.wait()
        line = os.read(sys.stdin.fileno(), 65_536)
    finally:
        loop.remove_reader(sys.stdin)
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
