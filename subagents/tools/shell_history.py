"""Keeping what a rule hides out of the history and the index that the shell's git reads."""

import asyncio
from pathlib import Path

from subagents.base.concurrency import for_each
from subagents.base.errors import GitError
from subagents.base.text import one_line
from subagents.tools.mounts import Mounts
from subagents.tools.view import View


async def hide_in_histories(view: View, mounts: Mounts) -> list[str]:
    """Gives a note for each repository whose git is limited, to explain a failure."""
    permissions = view.context.permissions
    copies: dict[str, Path | None] = {}

    async def hide(name: str) -> str:
        if not (permissions.may_hide_below(name) and mounts.shows_git_of(name)):
            return ""
        try:
            copy = await view.workbench.filtered_git(name, mounts.checkouts[name], permissions)
        except GitError as error:
            copies[name] = None
            return f"[No git in {one_line(name)}: what a rule hides could not be left out: {error}]"
        if copy is None:
            return ""
        copies[name] = copy
        return (
            f"[A rule hides files that git tracks in {one_line(name)}, so git can only read there: "
            "a commit would lose them. Leave committing to a person]"
        )

    notes = await for_each(list(mounts.checkouts), hide, view.context.settings.git_concurrency)
    if copies:
        await asyncio.to_thread(mounts.replace_git, copies)
    return list(filter(None, notes))
