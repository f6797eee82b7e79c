"""The authors of commits."""

import re
from collections.abc import Sequence

from subagents.git.command import as_lines
from subagents.git.repository import Repository

_BOT = re.compile(
    r"\[bot\]|[-_ ]bot(?:$|@)|^(?:bot|dependabot|renovate|github-actions|pre-commit-ci)\b",
    re.IGNORECASE,
)


def is_bot(name: str, email: str) -> bool:
    return bool(_BOT.search(name) or _BOT.search(email))


async def authors_of(repository: Repository, commits: Sequence[str]) -> dict[str, tuple[str, str]]:
    """Each commit's author name and email, as committed."""
    if not commits:
        return {}
    command = ("log", "--no-walk", "--stdin", "--format=%H%x00%an%x00%ae")
    lines = (await repository.git(*command, stdin=as_lines(commits))).text.split("\n")
    return {sha: (name, email) for sha, name, email in (line.split("\0") for line in lines)}
