"""The commits of a repository that an evaluation replays."""

import asyncio

from subagents.base.errors import GitError
from subagents.base.text import readable
from subagents.git.authors import is_bot
from subagents.git.command import explain_failure
from subagents.git.repository import Repository

# Bots may have written most commits, so this many are read for each one that is wanted.
_READ_PER_WANTED_COMMIT = 50


async def commits_to_replay(repository: Repository, most: int) -> list[tuple[str, str, str]]:
    """Return the id, parent and message of up to `most` of the latest commits that people wrote.

    Merges and empty commits are skipped.
    """
    head = await repository.commit(repository.revision or "HEAD")
    from git import Git, GitCommandError

    # GitPython's `iter_commits` cannot read a SHA-256 repository.
    log = Git(repository.path).log
    log_format = "%H %P%n%an%n%ae%n%B"
    options = {"z": True, "no_merges": True, "min_parents": 1, "n": most * _READ_PER_WANTED_COMMIT}
    try:
        env = await repository.environment()
        # Naming a path leaves out the empty commits.
        text = await asyncio.to_thread(log, head, "--", ".", format=log_format, env=env, **options)
    except GitCommandError as error:
        raise GitError(explain_failure(error.stderr, repository.path)) from None
    commits = []
    for entry in filter(None, readable(text).split("\0")):
        shas, name, email, message = entry.split("\n", 3)
        if not is_bot(name, email) and message.strip():
            sha, _, parent = shas.partition(" ")
            commits.append((sha, parent, message))
    return commits[:most]
