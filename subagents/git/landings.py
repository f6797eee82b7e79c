"""The pull request that brought a commit, as far as the messages that forges write tell."""

import re

from subagents.git.queries import is_ancestor
from subagents.git.repository import Repository

_NUMBER = re.compile(r"^Merge pull request (?:#(\d+)|.* \(#(\d+)\) from )|\(#(\d+)\)$")
# The earliest merges after a commit may be merges into its own branch, so a few are tried.
_MERGES_TRIED = 3


async def pull_number(repository: Repository, sha: str, subject: str, tip: str) -> int | None:
    """Return the number of the pull request that brought the commit `sha` to `tip`, if known.

    It is read from the commit's own `subject`, or from that of the merge which brought it.
    """
    own_number = _number_in(subject)
    if own_number:
        return own_number
    options = ("--ancestry-path", "--merges", "--topo-order", "--reverse", "--format=%P%x00%s")
    merges = await repository.git("log", *options, f"{sha}..{tip}", "--", limit=20_000)
    candidates = []
    for line in merges.text.split("\n"):
        parents, _, merge_subject = line.partition("\0")
        number = _number_in(merge_subject)
        if number:
            candidates.append((parents.split()[0], number))
    for first_parent, number in candidates[:_MERGES_TRIED]:
        if not await is_ancestor(repository.git, sha, first_parent):
            return number
    return None


def _number_in(subject: str) -> int | None:
    """Return the pull request's number in a subject that GitHub or Gitea has written."""
    match = _NUMBER.search(subject)
    return int(match[match.lastindex or 0]) if match else None
