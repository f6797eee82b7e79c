"""The button that hands a finding to the chat agent, or to the default outside agent."""

from collections.abc import Mapping, Sequence
from typing import Any

import discord

from bot.discord.messages.reply import button
from subagents.base.text import both_ends
from subagents.engine import Context
from subagents.inputs.memos import keep_memo

_LONGEST_DETAILS = 12_000


async def fix_it_button(
    context: Context,
    task: str,
    details: str,
    repo: str | None = None,
    ref: str | None = None,
    *,
    flaky_tests: Sequence[str] = (),
    files: Mapping[str, str] | None = None,
) -> list[discord.ui.Button[Any]]:
    """Return a list with the Fix it button, or an empty one if nothing may be edited.

    `ref` is the branch, commit or pull request to work on, as the `work_on` tool takes it. The fix
    is checked against the reproduction of each of the `flaky_tests`. `files` are written first.
    """
    if not (context.scope.repositories and context.permissions.offers("edit_file")):
        return []
    state = {
        "task": task,
        "details": both_ends(details, _LONGEST_DETAILS),
        "repo": repo,
        "ref": ref,
        "flaky_tests": list(flaky_tests),
        "files": dict(files or {}),
    }
    return [button("Fix it", "fix-it", await keep_memo(context, state))]
