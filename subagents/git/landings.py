"""The pull request that brought a commit, as far as the messages that forges write tell."""

import re

from subagents.git.queries import is_ancestor
from subagents.git.repository import Repository

_NUMBER = re.compile(r"^Merge pull request (?:#(\d+)|.* \(#(\d+)\) from )|\(#(\d+)\)$")
# The earliest merges after a commit may be merges into its own branch, so a few are tried.
_MERGES_TRIED = 3
_MAX_LOG_BYTES = 20_000


async def pull_number(repository: Repository, sha: str, subject: str, tip: str) -> int | None:
    """Return the number of the pull request that brought the commit `sha` to `tip`, if known.

    It is read from the commit's own `subject`, or from that of the merge which brought it.
    """
    number_in_subject = _number_in(subject)
    if number_in_subject:
        return number_in_subject
    options = ("--ancestry-path", "--merges", "--topo-order", "--reverse", "--format=%P%x00%s")
    merges = await repository.git("log", *options, f"{sha}..{tip}", "--", limit=_MAX_LOG_BYTES)
    candidates = []
    for line in merges.text.split("\n"):
        parents, _, merge_subject = line.partition("\0")
        number = _number_in(merge_subject)
        if number:
            candidates.append((parents.split()[0], number))
    for first_parent, number in candidates[:_MERGES_TRIED]:
        # A merge brought the commit only if the branch that it merged into lacked the commit.
        if not await is_ancestor(repository.git, sha, first_parent):
            return number
    return None


def _number_in(subject: str) -> int | None:
    """Return the pull request's number in a subject that GitHub or Gitea has written."""
    match = _NUMBER.search(subject)
    # Each form of subject has its own group for the number, and only one of the groups matches.
    return int(match[match.lastindex or 0]) if match else None
