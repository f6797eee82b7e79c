"""Finding the branches whose work reached the default branch under other commit ids."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from subagents.base.errors import GitError
from subagents.git.command import explain_failure, run_git, script
from subagents.git.divergence import BranchHistory, as_lines
from subagents.git.repository import Repository

# The default branch's newest commits in which a squash is looked for, and the longest branch
# that is looked for commit by commit.
MAX_LANDED, _MAX_REBASED = 3000, 100

_LISTING = re.compile(rb"^([0-9a-f]+)\n((?::.*\n)*)", re.MULTILINE)
_MODES_AND_IDS = re.compile(rb"^:[^\t]*", re.MULTILINE)


@dataclass
class Fingerprints:
    """By change: `COMMIT`, or `COMMIT BASE` for all since BASE. An empty change has None."""

    # Paths are far cheaper to read than patches, and rule out nearly every pair.
    paths: dict[str, int | None] = field(default_factory=dict)
    patches: dict[str, str | None] = field(default_factory=dict)


async def landed_tips(
    repository: Repository, history: BranchHistory, known: Fingerprints
) -> set[str]:
    """The tips that were merged, squashed or rebased in. `known` is a cache, and grows."""
    landed = {tip for tip, branch in history.branches.items() if not branch.own}
    pending = {tip: one for tip, one in history.branches.items() if one.own and one.base}
    if not pending:
        return landed
    mainline = [sha for sha in history.mainline if sha not in history.merges][:MAX_LANDED]
    wholes = {tip: f"{tip} {branch.base}" for tip, branch in pending.items()}
    steps = {
        tip: [sha for sha in branch.own if sha not in history.merges]
        for tip, branch in pending.items()
        if 1 < len(branch.own) <= _MAX_REBASED
    }
    await _learn_paths(repository, wholes.values(), known)
    await _learn_paths(repository, {*mainline, *(s for own in steps.values() for s in own)}, known)
    for tip, whole in wholes.items():
        if known.paths[whole] is None and not history.merges.isdisjoint(pending[tip].own):
            landed.add(tip)  # It has merged the default branch, and now equals it.

    # The ways in which a branch may have landed: as one change, or as each of its commits.
    ways = [(tip, [whole]) for tip, whole in wholes.items()]
    ways += [(tip, [sha for sha in own if known.paths[sha]]) for tip, own in steps.items()]
    touched = {known.paths[sha] for sha in mainline} - {None}
    ways = [(tip, own) for tip, own in ways if own and all(known.paths[c] in touched for c in own)]
    changes = {change for _, own in ways for change in own}
    wanted = {known.paths[change] for change in changes}
    suspects = [sha for sha in mainline if known.paths[sha] in wanted]
    await _learn_patches(repository, changes.intersection(wholes.values()), known)
    await _learn_patches(repository, changes.difference(wholes.values()).union(suspects), known)

    # A change that the branch itself inherited is being made again, after a revert.
    lacking: dict[str | None, int] = defaultdict(int)
    for sha in suspects:
        lacking[known.patches[sha]] |= ~history.mainline[sha]
    lacking[None] = 0
    bits = {tip: 1 << index for index, tip in enumerate(history.branches)}
    return landed | {
        tip for tip, own in ways if all(lacking[known.patches[one]] & bits[tip] for one in own)
    }


async def _learn_paths(repository: Repository, changes: Iterable[str], known: Fingerprints) -> None:
    if missing := [change for change in changes if change not in known.paths]:
        command = ("diff-tree", "--stdin", "-r", "--raw", "--no-renames")
        output = await repository.git(*command, stdin=as_lines(missing))
        found = await asyncio.to_thread(_paths_by_commit, output.stdout)
        known.paths.update((change, found.get(change.split()[0])) for change in missing)


def _paths_by_commit(listings: bytes) -> dict[str, int]:
    pairs = _LISTING.findall(listings)
    return {sha.decode(): hash(_MODES_AND_IDS.sub(b"", files)) for sha, files in pairs if files}


async def _learn_patches(
    repository: Repository, changes: Iterable[str], known: Fingerprints
) -> None:
    if not (missing := [change for change in changes if change not in known.patches]):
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
    found = {sha: patch for patch, sha in map(str.split, output.text.splitlines())}
    known.patches.update((change, found.get(change.split()[0])) for change in missing)
