"""The search for branches whose work reached the default branch under other commit ids.

A change is written as `COMMIT` for what one commit changes, or as `COMMIT BASE` for everything that
has changed since BASE.
"""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from subagents.base.errors import GitError
from subagents.git.command import as_lines, explain_failure, run_git, script
from subagents.git.divergence import BranchHistory, Divergence
from subagents.git.repository import Repository

# A squash is looked for among this many of the default branch's newest commits.
MAX_LANDED = 3000
# A longer branch than this is not looked for commit by commit.
_MAX_REBASED = 100

_LISTING = re.compile(rb"^([0-9a-f]+)\n((?::.*\n)*)", re.MULTILINE)
_MODES_AND_IDS = re.compile(rb"^:[^\t]*", re.MULTILINE)


@dataclass
class Fingerprints:
    """A cache of two hashes for each change: of the paths that it touches, and of its patch.

    An empty change has None for both.
    """

    # Paths are far cheaper to read than patches, and rule out nearly every pair.
    paths: dict[str, int | None] = field(default_factory=dict)
    patches: dict[str, str | None] = field(default_factory=dict)


@dataclass(frozen=True)
class _PossibleLanding:
    """One way in which a branch may have landed: as one squashed change, or commit by commit."""

    tip: str
    changes: list[str]
    is_squash: bool


async def landed_tips(
    repository: Repository, history: BranchHistory, known: Fingerprints
) -> dict[str, str | None]:
    """Return the tips that were merged, rebased or squashed into the default branch.

    A squashed tip maps to the commit that it became, and any other to None. The cache `known` gains
    the fingerprints that are worked out.
    """
    landed: dict[str, str | None] = {}
    unmerged = {}
    for tip, branch in history.branches.items():
        if not branch.own:
            landed[tip] = None
        elif branch.base:
            unmerged[tip] = branch
    if not unmerged:
        return landed

    mainline = [sha for sha in history.mainline if sha not in history.merges][:MAX_LANDED]
    candidates = await _list_possible_landings(repository, history, unmerged, mainline, known)
    for candidate in candidates:
        is_empty = candidate.is_squash and known.paths[candidate.changes[0]] is None
        if is_empty and not history.merges.isdisjoint(unmerged[candidate.tip].own):
            # The branch has merged the default branch in, and no longer differs from it.
            landed[candidate.tip] = None

    candidates = _with_matching_paths(candidates, mainline, known)
    commits_by_patch = await _index_by_patch(repository, candidates, mainline, known)
    bit_by_tip = {tip: 1 << index for index, tip in enumerate(history.branches)}

    def find_copy(change: str, tip: str) -> str | None:
        """Return the default branch's commit with the same patch as a change of the branch."""
        copies = commits_by_patch.get(known.patches[change], [])
        # A copy in the branch's own history does not count: the branch is then making that change
        # again, after a revert.
        return next((sha for sha in copies if not history.mainline[sha] & bit_by_tip[tip]), None)

    for candidate in candidates:
        copies = [find_copy(change, candidate.tip) for change in candidate.changes]
        if all(copies):
            landed.setdefault(candidate.tip, copies[0] if candidate.is_squash else None)
    return landed


async def _list_possible_landings(
    repository: Repository,
    history: BranchHistory,
    branches: dict[str, Divergence],
    mainline: list[str],
    known: Fingerprints,
) -> list[_PossibleLanding]:
    """Return the ways in which `branches` may have landed: each squashed, short ones rebased.

    `known` gains the paths of all their changes, and of the commits in `mainline`.
    """
    whole_changes = {tip: f"{tip} {branch.base}" for tip, branch in branches.items()}
    own_commits = {}
    for tip, branch in branches.items():
        # For a branch of one commit, the squash is the same change as the rebase.
        if 1 < len(branch.own) <= _MAX_REBASED:
            own_commits[tip] = [sha for sha in branch.own if sha not in history.merges]
    # Git answers by commit, so a tip as a whole branch and as one commit need separate calls.
    await _learn_paths(repository, whole_changes.values(), known)
    await _learn_paths(repository, set(mainline).union(*own_commits.values()), known)

    candidates = []
    for tip, change in whole_changes.items():
        candidates.append(_PossibleLanding(tip, [change], is_squash=True))
    for tip, commits in own_commits.items():
        not_empty = [sha for sha in commits if known.paths[sha]]
        if not_empty:
            candidates.append(_PossibleLanding(tip, not_empty, is_squash=False))
    return candidates


def _with_matching_paths(
    candidates: list[_PossibleLanding], mainline: list[str], known: Fingerprints
) -> list[_PossibleLanding]:
    """Return the candidates whose every change touches the same paths as a `mainline` commit."""
    mainline_paths = {known.paths[sha] for sha in mainline} - {None}
    return [
        candidate
        for candidate in candidates
        if all(known.paths[change] in mainline_paths for change in candidate.changes)
    ]


async def _index_by_patch(
    repository: Repository,
    candidates: list[_PossibleLanding],
    mainline: list[str],
    known: Fingerprints,
) -> dict[str | None, list[str]]:
    """Return, by patch id, the `mainline` commits that touch the same paths as a candidate.

    `known` gains the patch ids of those commits, and of the candidates' changes.
    """
    whole_changes: set[str] = set()
    single_commits: set[str] = set()
    for candidate in candidates:
        changes = whole_changes if candidate.is_squash else single_commits
        changes.update(candidate.changes)
    wanted_paths = {known.paths[change] for change in whole_changes | single_commits}
    suspects = [sha for sha in mainline if known.paths[sha] in wanted_paths]
    await _learn_patches(repository, whole_changes, known)
    await _learn_patches(repository, single_commits.union(suspects), known)

    commits_by_patch: dict[str | None, list[str]] = defaultdict(list)
    for sha in suspects:
        if known.patches[sha] is not None:
            commits_by_patch[known.patches[sha]].append(sha)
    return commits_by_patch


async def _learn_paths(repository: Repository, changes: Iterable[str], known: Fingerprints) -> None:
    """Add to `known` the hash of the paths of each change that it lacks."""
    missing = [change for change in changes if change not in known.paths]
    if missing:
        command = ("diff-tree", "--stdin", "-r", "--raw", "--no-renames")
        output = await repository.git(*command, stdin=as_lines(missing))
        hashes = await asyncio.to_thread(_paths_by_commit, output.stdout)
        known.paths.update((change, hashes.get(change.split()[0])) for change in missing)


def _paths_by_commit(listings: bytes) -> dict[str, int]:
    """Return a hash of each commit's changed paths, from `git diff-tree --raw` output."""
    pairs = _LISTING.findall(listings)
    return {sha.decode(): hash(_MODES_AND_IDS.sub(b"", files)) for sha, files in pairs if files}


async def _learn_patches(
    repository: Repository, changes: Iterable[str], known: Fingerprints
) -> None:
    """Add to `known` the patch id of each change that it lacks."""
    missing = [change for change in changes if change not in known.patches]
    if not missing:
        return
    output = await run_git(
        [script("git-patch-ids.sh")],
        program="sh",
        cwd=repository.path,
        env=await repository.environment(),
        timeout=repository.timeout,
        stdin=as_lines(missing),
    )
    if "fatal: " in output.stderr:
        raise GitError(explain_failure(output.stderr, repository.path))
    patch_ids = {sha: patch for patch, sha in map(str.split, output.text.splitlines())}
    known.patches.update((change, patch_ids.get(change.split()[0])) for change in missing)
