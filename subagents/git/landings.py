"""The pull request that brought a commit, as far as the messages that forges write tell."""

import re

from subagents.git.queries import is_ancestor
from subagents.git.repository import Repository

_NUMBER = re.compile(r"^Merge pull request (?:#(\d+)|.* \(#(\d+)\) from )|\(#(\d+)\)$")
# GitLab has it in the last line of a merge's message.
_NUMBER_IN_BODY = re.compile(r"^See merge request \S*!(\d+)$", re.MULTILINE)
# The earliest merges after a commit may be merges into its own branch, so a few are tried.
_MERGES_TRIED = 3
_MAX_LOG_BYTES = 100_000


async def pull_number(repository: Repository, sha: str, subject: str, tip: str) -> int | None:
    """Return the number of the pull request that brought the commit `sha` to `tip`, if known.

    It is read from the commit's own `subject`, or from the message of the merge which brought it.
    """
    number_in_subject = _number_in(subject)
    if number_in_subject:
        return number_in_subject
    options = ("--ancestry-path", "--merges", "--topo-order", "--reverse", "-z", "--format=%P%n%B")
    merges = await repository.git("log", *options, f"{sha}..{tip}", "--", limit=_MAX_LOG_BYTES)
    candidates = []
    for merge in merges.text.split("\0"):
        parents, _, message = merge.partition("\n")
        number = _number_in(message)
        if number:
            candidates.append((parents.split()[0], number))
    for first_parent, number in candidates[:_MERGES_TRIED]:
        # A merge brought the commit only if the branch that it merged into lacked the commit.
        if not await is_ancestor(repository.git, sha, first_parent):
            return number
    return None


def _number_in(message: str) -> int | None:
    """Return the pull request's number in a commit message that a forge has written."""
    subject, _, body = message.partition("\n")
    match = _NUMBER.search(subject) or _NUMBER_IN_BODY.search(body)
    # Each form of subject has its own group for the number, and only one of the groups matches.
    return int(match[match.lastindex or 0]) if match else None
