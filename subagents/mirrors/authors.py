"""The authors of commits, for matching them with the people who ask."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from subagents.context import Context
from subagents.errors import GitError
from subagents.git.divergence import as_lines
from subagents.git.repository import Repository

_COMMITS = 300
_AUTHORS = "--format=%ae%x00%an%n%aE%x00%aN"


async def authors_of(repository: Repository, commits: Sequence[str]) -> dict[str, tuple[str, str]]:
    """Each commit's author name and email, as committed."""
    if not commits:
        return {}
    command = ("log", "--no-walk", "--stdin", "--format=%H%x00%an%x00%ae")
    lines = (await repository.git(*command, stdin=as_lines(commits))).text.split("\n")
    return {sha: (name, email) for sha, name, email in (line.split("\0") for line in lines)}


async def recent_authors(context: Context) -> dict[str, str]:
    """Names by email, both as committed and as `.mailmap` has them."""
    slots = asyncio.Semaphore(context.settings.git_concurrency)

    async def read(repository: Repository) -> list[str]:
        with suppress(GitError):
            async with slots:
                log = await repository.git("log", "--all", f"-{_COMMITS}", _AUTHORS)
            return log.text.split("\n")
        return []

    logs = await asyncio.gather(*map(read, context.scope.repositories))
    return dict(line.partition("\0")[::2] for lines in logs for line in lines if line)
