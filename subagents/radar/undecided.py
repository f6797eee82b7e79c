"""The parts of a merge that need more than the repository's objects: drivers and submodules."""

from dataclasses import replace

from subagents.base.errors import GitError
from subagents.base.files import resolve_inside
from subagents.base.process import ProcessOutput
from subagents.git.command import run_git
from subagents.git.environment import git_environment
from subagents.git.queries import is_ancestor
from subagents.git.repository import Repository
from subagents.radar.attributes import MergeAttributes
from subagents.radar.scratch import CommitPair, MergeResult, SubmoduleMove, TrialRepository


async def merge_as_in_source(
    scratch: TrialRepository, pairs: list[CommitPair], attributes: MergeAttributes
) -> dict[CommitPair, MergeResult | GitError]:
    """Merge as the repository's own git would, and set apart what cannot be known here."""
    merges = await scratch.merge(pairs, attributes)
    if scratch.drivers and attributes.files:
        # A file that conflicts only when every driver fails is one that a driver would decide.
        passing = await scratch.merge(pairs, attributes, drivers_pass=True)
        failing = await scratch.merge(pairs, attributes, drivers_pass=False)
        for pair in merges:
            merges[pair] = _with_driver_files_set_apart(passing[pair], failing[pair])
    for pair, merge in merges.items():
        if isinstance(merge, MergeResult) and merge.submodules:
            merges[pair] = await _with_submodules_settled(scratch.source.original, merge)
    return merges


def _with_driver_files_set_apart(
    passing: MergeResult | GitError, failing: MergeResult | GitError
) -> MergeResult | GitError:
    """Return the merge in which all drivers pass, noting the files that a driver decides.

    Those are the files that conflict only in the merge in which all drivers fail.
    """
    if isinstance(passing, GitError):
        return passing
    if isinstance(failing, GitError):
        return failing
    driven = sorted(set(failing.conflicts) - set(passing.conflicts))
    return replace(passing, needs_driver=tuple(driven))


async def _with_submodules_settled(repository: Repository, merge: MergeResult) -> MergeResult:
    """Return the merge without the submodule conflicts that the real repository would not have.

    A submodule whose commits are not here is noted as undecided instead.
    """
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
    """Return whether one move of a submodule goes on from the other, which git can merge.

    Return None if the submodule's commits are not here.
    """
    folder = resolve_inside(repository.path, move.path)
    if folder is None or not (folder / ".git").exists():
        return None
    # The ceiling keeps git from falling back on the repository around the submodule.
    env = git_environment() | {"GIT_CEILING_DIRECTORIES": str(folder.parent)}

    async def git(*arguments: str, ok: tuple[int, ...]) -> ProcessOutput:
        return await run_git(arguments, cwd=folder, env=env, timeout=repository.timeout, ok=ok)

    try:
        for older, newer in ((move.ours, move.theirs), (move.theirs, move.ours)):
            if await is_ancestor(git, older, newer):
                return await is_ancestor(git, move.base, older)
    except GitError:
        return None
    return False
