"""How far many branches are from the default one, in one walk of the history."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from subagents.git.command import as_lines
from subagents.git.repository import Repository


@dataclass
class Divergence:
    # The branch's own commits, newest first.
    own: list[str] = field(default_factory=list)
    behind: int = 0
    # The merge base; None when the histories are unrelated.
    base: str | None = None


@dataclass(frozen=True)
class BranchHistory:
    """What the default branch and some others do not all share."""

    branches: dict[str, Divergence]
    merges: set[str]
    # The default branch's commits, newest first, each with a bit for every branch that has it.
    mainline: dict[str, int]


async def commits_called(repository: Repository, names: Sequence[str]) -> dict[str, str]:
    """For each of the refs or commits that exists."""
    if not names:
        return {}
    listed = await repository.git("cat-file", "--batch-check=%(objectname)", stdin=as_lines(names))
    answers = zip(names, listed.text.split("\n"), strict=False)
    return {name: sha for name, sha in answers if sha.isalnum()}


async def walk_history(repository: Repository, head: str, tips: Sequence[str]) -> str:
    """`rev-list --parents` from `head` and `tips`, down to a commit that they all share."""
    own = await repository.git(
        "rev-list", "--boundary", "--stdin", stdin=as_lines([*tips, f"^{head}"])
    )
    commits = set(own.text.split())
    # A tip with no commit of its own forks from the default branch at itself.
    forks = {sha[1:] for sha in commits if sha[0] == "-"} | (set(tips) - commits)
    floor = (await repository.git("merge-base", "--octopus", head, *forks, ok=(0, 1))).text
    starts = [head, *tips, *([f"^{floor}"] if floor else ())]
    walk = await repository.git(
        "rev-list", "--topo-order", "--parents", "--stdin", stdin=as_lines(starts)
    )
    return f"{walk.text}\n{floor}".strip()


def read_history(walk: str, head: str, tips: Sequence[str]) -> BranchHistory:
    """Git 2.41's `%(ahead-behind)`, which 2.39 lacks: each tip's bit flows to its ancestors."""
    branches = [Divergence() for _ in tips]
    default = 1 << len(tips)
    reach = defaultdict(int, {tip: 1 << index for index, tip in enumerate(tips)})
    reach[head] |= default
    history = BranchHistory(dict(zip(tips, branches, strict=True)), merges=set(), mainline={})
    based = default
    for line in walk.splitlines():
        sha, *parents = line.split()
        bits = reach[sha]
        for parent in parents:
            reach[parent] |= bits
        if len(parents) > 1:
            history.merges.add(sha)
        if bits & default:
            history.mainline[sha] = bits
            for index in _indexes(bits & ~based):
                branches[index].base = sha
            based |= bits
        else:
            for index in _indexes(bits):
                branches[index].own.append(sha)
    for bits, commits in Counter(history.mainline.values()).items():
        for index in _indexes(~bits & (default - 1)):
            branches[index].behind += commits
    return history


def _indexes(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest
