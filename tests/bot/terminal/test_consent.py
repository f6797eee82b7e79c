import asyncio
import os
import pty
import sys

import pytest

from bot.terminal.consent import attended
from subagents.approvals import ApprovalRequest


@pytest.mark.parametrize(("typed", "outcome"), [(b" Yes\n", "allowed"), (b"\n", "denied")])
async def test_only_a_yes_allows_the_exact_command_shown(new_context, monkeypatch, typed, outcome):
    keyboard, terminal = pty.openpty()
    with open(terminal) as stdin, open(os.dup(terminal), "w", buffering=1) as stderr:
        monkeypatch.setattr(sys, "stdin", stdin)
        monkeypatch.setattr(sys, "stderr", stderr)
        context = attended(await new_context())
        request = ApprovalRequest(
            tool="bash",
            kind="command",
            summary="Run make",
            detail="make test",
            agent="build",
            caller=context.caller,
            timeout=60,
        )
        asking, screen = asyncio.create_task(context.approver(request)), b""
        while b"[y/N]" not in screen:
            screen += await asyncio.to_thread(os.read, keyboard, 4096)
        os.write(keyboard, typed)

        assert (await asking).outcome == outcome
        assert b"make test" in screen
    os.close(keyboard)


async def test_in_a_pipe_there_is_nobody_to_ask(new_context, monkeypatch):
    with open(os.devnull) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert attended(await new_context()).approver is None
