"""Who has committed lately to the repositories that a caller sees."""

import asyncio
from contextlib import suppress

from subagents.context import Context
from subagents.errors import GitError
from subagents.git.repository import Repository

_COMMITS = 300


async def recent_authors(context: Context) -> dict[str, str]:
    """Names by email, as `.mailmap` has them."""
    slots = asyncio.Semaphore(context.settings.git_concurrency)

    async def read(repository: Repository) -> list[str]:
        with suppress(GitError):
            async with slots:
                log = await repository.git("log", "--all", f"-{_COMMITS}", "--format=%aE%x00%aN")
            return log.text.split("\n")
        return []

    logs = await asyncio.gather(*map(read, context.scope.repositories))
    return dict(line.partition("\0")[::2] for lines in logs for line in lines if line)
