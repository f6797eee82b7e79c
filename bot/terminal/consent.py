"""Asking for an approval at a plain prompt."""

import asyncio
import os
import sys
import termios
from dataclasses import replace

from bot.terminal.output import print_note
from subagents.approvals import ApprovalRequest, Verdict
from subagents.context import Context


def attended(context: Context) -> Context:
    """With someone to ask, if a person can both see the question and answer it."""
    turn = asyncio.Lock()

    async def approve(request: ApprovalRequest) -> Verdict:
        async with turn:
            # What was typed before the question is no answer to it.
            termios.tcflush(sys.stdin, termios.TCIFLUSH)
            print_note(f"\n{request.detail}\n{request.agent}: {request.summary}. Allow it? [y/N]")
            is_allowed = (await _line()).strip().lower() in (b"y", b"yes")
        return Verdict("allowed" if is_allowed else "denied", context.caller)

    is_attended = sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()
    return replace(context, approver=approve) if is_attended else context


async def _line() -> bytes:
    # Not in a thread, which could not be cancelled when the request times out.
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, typed.set)
    try:
        await typed.wait()
    finally:
        loop.remove_reader(sys.stdin)
    return os.read(sys.stdin.fileno(), 4096)
