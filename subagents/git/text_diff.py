"""The diff of two texts. Python's difflib takes half a minute on a long, repetitive file."""

import asyncio
import tempfile
from pathlib import Path

from subagents.git.command import run_git
from subagents.git.environment import NO_CONFIG, git_environment

# This pattern matches no line, so no hunk's header quotes one.
_NO_HEADINGS = {"diff.default.xfuncname": "a^"}
# Git would otherwise take the settings of any repository around the temporary folder.
_NO_REPOSITORY = {"GIT_DIR": "none"}


async def diff_texts(old: str | None, new: str, path: str, *, timeout: float) -> str:
    """Return the unified diff of a file at `path`, or "" if no line differs.

    `old` is None for a new file. Only a line feed ends a line.
    """
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name, text in (("old", old or ""), ("new", new)):
            file = folder / name
            await asyncio.to_thread(file.write_text, text, "utf-8", errors="replace", newline="")
        output = await run_git(
            ["diff", "--no-index", "--text", "old", "new"],
            cwd=folder,
            env=git_environment(_NO_HEADINGS) | NO_CONFIG | _NO_REPOSITORY,
            timeout=timeout,
            ok=(0, 1),
        )
    _, has_hunks, hunks = output.stdout.decode().partition("\n@@")
    old_name = "/dev/null" if old is None else f"a/{path}"
    return f"--- {old_name}\n+++ b/{path}\n@@{hunks}" if has_hunks else ""
