"""Finding the branches whose work reached the default branch under other commit ids."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from subagents.base.errors import GitError
from subagents.git.command import as_lines, explain_failure, run_git, script
from subagents.git.divergence import BranchHistory
from subagents.git.repository import Repository

# The default branch's newest commits in which a squash is looked for, and the longest branch
# that is looked for commit by commit.
MAX_LANDED = 3000
_MAX_REBASED = 100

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
) -> dict[str, str | None]:
    """The tips that were merged, rebased or squashed in, the last with the commit that they became.

    `known` is a cache, and grows.
    """
    landed: dict[str, str | None] = {
        tip: None for tip, branch in history.branches.items() if not branch.own
    }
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
            landed[tip] = None  # It has merged the default branch, and now equals it.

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

    by_patch: dict[str | None, list[str]] = defaultdict(list)
    for sha in suspects:
        by_patch[known.patches[sha]].append(sha)
    by_patch[None] = []
    bits = {tip: 1 << index for index, tip in enumerate(history.branches)}

    def landing_of(change: str, tip: str) -> str | None:
        # A change that the branch itself inherited is being made again, after a revert.
        copies = by_patch[known.patches[change]]
        return next((sha for sha in copies if not history.mainline[sha] & bits[tip]), None)

    for tip, own in ways:
        landings = [landing_of(change, tip) for change in own]
        if all(landings):
            landed.setdefault(tip, landings[0] if own == [wholes[tip]] else None)
    return landed


async def _learn_paths(repository: Repository, changes: Iterable[str], known: Fingerprints) -> None:
    missing = [change for change in changes if change not in known.paths]
    if missing:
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
    found = {sha: patch for patch, sha in map(str.split, output.text.splitlines())}
    known.patches.update((change, found.get(change.split()[0])) for change in missing)
