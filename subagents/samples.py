"""Sample repositories, for trying Gofer without any of one's own."""

import os
from pathlib import Path

from subagents.git.command import run_git
from subagents.git.scripts import script


async def create_samples(folder: Path) -> Path:
    """Fill the empty `folder`, and give the workspace in it."""
    arguments, env = [script("sample-repos.sh"), str(folder)], {"PATH": os.environ.get("PATH", "")}
    await run_git(arguments, program="/bin/sh", cwd=folder, env=env, timeout=120)
    return folder / "workspace"
