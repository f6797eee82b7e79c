"""The pull request that brought a commit, as far as the messages that forges write tell."""

import re

from subagents.git.repository import Repository

_NUMBER = re.compile(r"^Merge pull request (?:#(\d+)|.* \(#(\d+)\) from )|\(#(\d+)\)$")
# Past the first, they are merges into the commit's own branch.
_MERGES_TRIED = 3


async def pull_number(repository: Repository, sha: str, subject: str, tip: str) -> int | None:
    """By its own subject, or that of the merge which brought it to `tip`."""
    number = _number_in(subject)
    if number:
        return number
    merges = await repository.git(
        *("log", "--ancestry-path", "--merges", "--topo-order", "--reverse", "--format=%P%x00%s"),
        *(f"{sha}..{tip}", "--"),
        limit=20_000,
    )
    rows = (line.partition("\0") for line in merges.text.split("\n"))
    named = [(parents.split()[0], n) for parents, _, title in rows if (n := _number_in(title))]
    for before, number in named[:_MERGES_TRIED]:
        if (await repository.git("merge-base", "--is-ancestor", sha, before, ok=(0, 1))).code:
            return number
    return None


def _number_in(subject: str) -> int | None:
    found = _NUMBER.search(subject)
    return int(found[found.lastindex or 0]) if found else None
