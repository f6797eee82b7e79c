"""The authors of commits, and whether an author is a bot."""

import re
from collections.abc import Sequence

from subagents.git.command import as_lines
from subagents.git.repository import Repository

_BOT = re.compile(
    r"\[bot\]|[-_ ]bot(?:$|@)"
    r"|^(?:bot|dependabot|renovate(?:bot)?|github-actions|pre-commit-ci|semantic-release)\b",
    re.IGNORECASE,
)


def is_bot(name: str, email: str) -> bool:
    """Return whether an author's name or email is that of a bot, such as Dependabot."""
    return bool(_BOT.search(name) or _BOT.search(email))


async def read_authors(
    repository: Repository, commits: Sequence[str]
) -> dict[str, tuple[str, str]]:
    """Return the author's name and email for each commit, as committed, without `.mailmap`."""
    if not commits:
        return {}
    command = ("log", "--no-walk", "--stdin", "--format=%H%x00%an%x00%ae")
    output = await repository.git(*command, stdin=as_lines(commits))
    authors = {}
    for line in output.text.split("\n"):
        sha, name, email = line.split("\0")
        authors[sha] = (name, email)
    return authors
