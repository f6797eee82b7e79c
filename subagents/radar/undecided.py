"""The parts of a merge that need more than the repository's objects: drivers and submodules."""

from dataclasses import replace

from subagents.base.errors import GitError
from subagents.base.files import resolve_inside
from subagents.git.command import run_git
from subagents.git.environment import git_environment
from subagents.git.repository import Repository
from subagents.radar.attributes import Attributes
from subagents.radar.scratch import Merge, Pair, Scratch, SubmoduleMove


async def merge_as_in_source(
    scratch: Scratch, pairs: list[Pair], attributes: Attributes
) -> dict[Pair, Merge | GitError]:
    """Merge as the repository's own git would, and set apart what cannot be known here."""
    merges = await scratch.merge(pairs, attributes)
    if scratch.drivers and attributes.files:
        # A file that conflicts only when every driver fails is one that a driver would decide.
        passing = await scratch.merge(pairs, attributes, drivers_pass=True)
        failing = await scratch.merge(pairs, attributes, drivers_pass=False)
        for pair in merges:
            merges[pair] = _without_driven_files(passing[pair], failing[pair])
    for pair, merge in merges.items():
        if isinstance(merge, Merge) and merge.submodules:
            merges[pair] = await _with_submodules_settled(scratch.source.original, merge)
    return merges


def _without_driven_files(passing: Merge | GitError, failing: Merge | GitError) -> Merge | GitError:
    if isinstance(passing, GitError):
        return passing
    if isinstance(failing, GitError):
        return failing
    driven = sorted(set(failing.conflicts) - set(passing.conflicts))
    return replace(passing, needs_driver=tuple(driven))


async def _with_submodules_settled(repository: Repository, merge: Merge) -> Merge:
    conflicts = list(merge.conflicts)
    unknown = []
    for move in merge.submodules:
        is_fast_forward = await _is_fast_forward(repository, move)
        if is_fast_forward is None:
            unknown.append(move.path)
        if is_fast_forward is not False:
            conflicts.remove(move.path)
    return replace(
        merge, clean=not conflicts, conflicts=tuple(conflicts), needs_submodule=tuple(unknown)
    )


async def _is_fast_forward(repository: Repository, move: SubmoduleMove) -> bool | None:
    """Git merges two moves if one goes on from the other. None if the commits are not here."""
    folder = resolve_inside(repository.path, move.path)
    if folder is None or not (folder / ".git").exists():
        return None
    env = git_environment() | {"GIT_CEILING_DIRECTORIES": str(folder.parent)}

    async def leads_to(older: str, newer: str) -> bool:
        arguments = ("merge-base", "--is-ancestor", older, newer)
        done = await run_git(arguments, cwd=folder, env=env, timeout=repository.timeout, ok=(0, 1))
        return done.code == 0

    try:
        for first, second in ((move.ours, move.theirs), (move.theirs, move.ours)):
            if await leads_to(first, second):
                return await leads_to(move.base, first)
    except GitError:
        return None
    return False
