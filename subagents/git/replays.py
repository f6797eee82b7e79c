"""The commits of a repository that an evaluation replays."""

import asyncio
import re

from subagents.base.errors import GitError
from subagents.base.text import readable
from subagents.git.command import explain_failure
from subagents.git.repository import Repository

_BOT = re.compile(r"\[bot\]|^(?:renovate|dependabot|semantic-release)", re.IGNORECASE)
_LOOKED_AT = 50


async def commits_to_replay(repository: Repository, most: int) -> list[tuple[str, str, str]]:
    """The latest that people wrote, each with its parent and message. Empty ones are skipped."""
    head = await repository.commit(repository.revision or "HEAD")
    from git import Git, GitCommandError

    # Its `iter_commits` cannot read a SHA-256 repository. The path leaves out empty commits.
    log = Git(repository.path).log
    shape = "%H %P%n%an%n%B"
    options = {"z": True, "no_merges": True, "min_parents": 1, "n": most * _LOOKED_AT}
    try:
        env = await repository.environment()
        text = await asyncio.to_thread(log, head, "--", ".", format=shape, env=env, **options)
    except GitCommandError as error:
        raise GitError(explain_failure(error.stderr, repository.path)) from None
    found = []
    for entry in filter(None, readable(text).split("\0")):
        shas, author, message = entry.split("\n", 2)
        if not _BOT.search(author) and message.strip():
            found.append((*shas.partition(" ")[::2], message))
    return found[:most]
