"""The guard that follows a guarded file to a branch which has it under another name.

The default branch says which files a rule means. Once a move has landed there, the rule has to be
changed too, and `gofer doctor` says so if it then matches nothing.
"""

import asyncio
from dataclasses import replace

from subagents.base.errors import GitError
from subagents.base.text import readable
from subagents.core.context import BaseContext
from subagents.git.changes import default_tip
from subagents.git.renames import deleted_names, former_names, later_names, staged_moves
from subagents.git.repository import Repository


async def guard_moved_files(
    context: BaseContext,
    repository: Repository,
    revision: str | None = None,
    source: Repository | None = None,
) -> None:
    """Guard the names that guarded files have at `revision`, for the rest of the run.

    `revision` defaults to the one that `repository` is read at. If `repository` is a checkout of
    Gofer's own, `source` is the repository that it was made from.
    """
    permissions = context.permissions
    if not permissions.may_hide_below(repository.folder_in(context.settings.workspace)):
        return
    revision = revision or repository.revision
    try:
        tip = await repository.find_commit(revision or "HEAD")
        default = await default_tip(source or repository)
    except GitError:  # Git shows no branch of a repository that it cannot open.
        return
    if tip is None:
        return
    try:
        if default and default != tip:
            await _guard_committed_moves(context, repository, default, tip)
        reads_working_tree = not (revision or repository.layout.bare)
        if reads_working_tree:
            await _guard_staged_moves(context, repository)
    except GitError as error:
        raise GitError(
            f"Cannot tell whether {repository.name} has moved a file that a rule guards: {error}"
        ) from None


async def _guard_committed_moves(
    context: BaseContext, repository: Repository, default: str, tip: str
) -> None:
    """Guard the names that the `default` commit's guarded files have at the commit `tip`."""
    permissions = context.permissions
    prefix = repository.prefix_in(context.settings.workspace)
    is_guarded = permissions.guard("read_file")
    ahead = f"{default}..{tip}"
    behind = f"{tip}..{default}"
    names = set(await replace(repository, revision=default).files())
    names |= await deleted_names(repository, ahead)
    guarded = await asyncio.to_thread(lambda: [path for path in names if is_guarded(prefix + path)])
    for ruling in ("ask", "deny"):
        paths = {
            path
            for path in guarded
            if permissions.ruling_on_path("read_file", prefix + path) == ruling
        }
        if not paths:
            continue
        other_names = await former_names(repository, behind, paths)
        other_names |= await later_names(repository, paths | other_names, ahead)
        for name in other_names:
            # All of `paths` have the same ruling, so any one of them can stand for the rest.
            _guard_like(context, prefix + name, prefix + min(paths))


async def _guard_staged_moves(context: BaseContext, repository: Repository) -> None:
    """Guard the new name of each guarded file whose move is staged."""
    prefix = repository.prefix_in(context.settings.workspace)
    is_guarded = context.permissions.guard("read_file")
    for old, new in await staged_moves(repository):
        if is_guarded(prefix + old):
            _guard_like(context, prefix + new, prefix + old)


def _guard_like(context: BaseContext, path: str, guarded: str) -> None:
    """Apply the rules for the path `guarded` to `path` too, for the rest of the run."""
    locations = context.permissions.locations
    locations.add_move(path, guarded)
    # Errands look a path up in its readable form, which differs if the path is not valid UTF-8.
    locations.add_move(readable(path), guarded)
