"""The comparison of many branches with the default one, in one walk of the history."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from subagents.git.command import Git, as_lines
from subagents.git.repository import Repository


@dataclass
class Divergence:
    """How far one branch is ahead of and behind the default branch."""

    # The branch's own commits, newest first.
    own: list[str] = field(default_factory=list)
    behind: int = 0
    # The merge base; None when the histories are unrelated.
    base: str | None = None


@dataclass(frozen=True)
class BranchHistory:
    """The part of the history that the default branch and some others do not all share."""

    # The branches are named by the commits at their tips.
    branches: dict[str, Divergence]
    # These commits have more than one parent.
    merges: set[str]
    # The default branch's commits, newest first, each with a bit for every branch that has it.
    # The lowest bit is that of the first of `branches`.
    mainline: dict[str, int]


async def resolve_commits(repository: Repository, names: Sequence[str]) -> dict[str, str]:
    """Return the object id for each of the refs or commits that exists, by the given name."""
    if not names:
        return {}
    output = await repository.git("cat-file", "--batch-check=%(objectname)", stdin=as_lines(names))
    answers = zip(names, output.text.split("\n"), strict=False)
    # For a name that does not exist, git prints `NAME missing` in place of an id.
    return {name: sha for name, sha in answers if sha.isalnum()}


async def read_branch_history(
    repository: Repository, head: str, tips: Sequence[str]
) -> BranchHistory:
    """Return how each of the commits `tips` has diverged from `head`, the default branch's."""
    walk = await _walk_to_common_ancestor(repository, head, tips)
    return await asyncio.to_thread(_count_divergence, walk, head, tips)


async def fork_points(git: Git, tips: Collection[str], head: str) -> list[str]:
    """Return the commits in the history of `head` at which the histories of `tips` leave it."""
    output = await git("rev-list", "--boundary", "--stdin", stdin=as_lines([*tips, f"^{head}"]))
    lines = output.text.split()
    # Git marks with `-` each commit at which the listed history meets that of `head`.
    boundary = [line[1:] for line in lines if line.startswith("-")]
    # A tip with no commit of its own is not listed, and is its own fork point.
    unlisted = set(tips).difference(lines, boundary)
    return [*boundary, *unlisted]


async def _walk_to_common_ancestor(repository: Repository, head: str, tips: Sequence[str]) -> str:
    """Return `rev-list --parents` from `head` and `tips`, down to a commit that they all share."""
    forks = await fork_points(repository.git, tips, head)
    merge_base = await repository.git("merge-base", "--octopus", head, *forks, ok=(0, 1))
    ancestor = merge_base.text
    revisions = [head, *tips]
    if ancestor:
        revisions.append(f"^{ancestor}")
    command = ("rev-list", "--topo-order", "--parents", "--stdin")
    walk = await repository.git(*command, stdin=as_lines(revisions))
    # The walk excludes the ancestor, which may be a branch's merge base, so it is added back.
    return f"{walk.text}\n{ancestor}".strip()


def _count_divergence(walk: str, head: str, tips: Sequence[str]) -> BranchHistory:
    """Return each tip's own commits, merge base and distance behind `head`.

    `walk` has a line for each commit and its parents, children first. Each tip has a bit, which is
    passed on to its ancestors, so a commit's bits tell which branches have it. Git 2.41 does this
    as `%(ahead-behind)`, which 2.39 lacks.
    """
    branches = [Divergence() for _ in tips]
    default_bit = 1 << len(tips)
    bits_by_commit = defaultdict(int, {tip: 1 << index for index, tip in enumerate(tips)})
    bits_by_commit[head] |= default_bit
    history = BranchHistory(dict(zip(tips, branches, strict=True)), merges=set(), mainline={})
    bits_with_base = default_bit
    for line in walk.splitlines():
        sha, *parents = line.split()
        bits = bits_by_commit[sha]
        for parent in parents:
            bits_by_commit[parent] |= bits
        if len(parents) > 1:
            history.merges.add(sha)
        if bits & default_bit:
            history.mainline[sha] = bits
            for index in _set_bit_indexes(bits & ~bits_with_base):
                branches[index].base = sha
            bits_with_base |= bits
        else:
            for index in _set_bit_indexes(bits):
                branches[index].own.append(sha)
    # A branch is behind by each commit of the default branch that lacks the branch's bit.
    all_tips = default_bit - 1
    for bits, commit_count in Counter(history.mainline.values()).items():
        for index in _set_bit_indexes(all_tips & ~bits):
            branches[index].behind += commit_count
    return history


def _set_bit_indexes(bits: int) -> Iterator[int]:
    """Yield the index of each bit that is set, lowest first."""
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest
