"""The repositories and files that an errand reads, and what a reply calls them."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeVar

from subagents.base.concurrency import for_each
from subagents.base.errors import GitError, GoferError, UsageError
from subagents.base.text import count, readable, shorten
from subagents.checkouts.moved_files import guard_moved_files
from subagents.engine import Context
from subagents.git.repository import Repository
from subagents.inputs.files import Files
from subagents.inputs.freshness import catch_up_for
from subagents.inputs.material import MAX_BYTES, Material, from_bytes
from subagents.inputs.selection.queries import select_repositories

T = TypeVar("T")


async def open_repositories(
    context: Context, query: str | None, revision: str | None
) -> list[Repository]:
    """Those that `query` means. With a `revision`, those of them that have it, read there."""
    found = await _at_revision(context, await select_repositories(context, query), revision)
    await guard_moves_in(context, found)
    return found


async def guard_moves_in(context: Context, repositories: Sequence[Repository]) -> None:
    """Guard the files that were moved out from under a rule, where each repository is read."""
    guard = partial(guard_moved_files, context)
    await for_each(repositories, guard, context.settings.git_concurrency)


async def _at_revision(
    context: Context, repositories: Sequence[Repository], revision: str | None
) -> list[Repository]:
    if not revision or not (revision := revision.strip()):
        return list(repositories)
    fetch = partial(catch_up_for, context, typed=revision)
    repositories = tuple(await for_each(repositories, fetch, context.settings.git_concurrency))
    if len(repositories) == 1:
        return [await repositories[0].at(revision)]
    commits = await in_each(context, repositories, lambda one: one.find_commit(revision))
    found = [await one.at(commit) for one, commit in commits if commit]
    if found:
        return found
    raise UsageError(
        f"No repository has a branch, tag or commit called {shorten(revision, 80)}. "
        "Check the spelling, and that it was pushed or fetched."
    )


async def in_each(
    context: Context, repositories: Sequence[Repository], read: Callable[[Repository], Awaitable[T]]
) -> list[tuple[Repository, T]]:
    """Read a few repositories at a time. One that git cannot read is left out, with a notice."""
    slots = asyncio.Semaphore(context.settings.git_concurrency)

    async def attempt(repository: Repository) -> list[tuple[Repository, T]]:
        async with slots:
            try:
                return [(repository, await read(repository))]
            except GitError as error:
                context.span.notice(f"Could not read {repository.name}: {error}.")
                return []

    return [pair for pairs in await asyncio.gather(*map(attempt, repositories)) for pair in pairs]


def describe(repositories: Sequence[Repository], revision: str | None) -> str:
    """`api, web`, or `12 repositories at release`."""
    names = ", ".join(one.name for one in repositories)
    if len(repositories) > 4:
        names = count(len(repositories), "repository", "repositories")
    return f"{names} at {revision.strip()}" if revision and revision.strip() else names


async def read_material(files: Files, path: str, limit: int) -> Material | None:
    """A secret file is read too, without its values."""
    data = await files.read(path, limit, secrets=True)
    if data is None:
        return None
    return await asyncio.to_thread(lambda: from_bytes(files.follow(path), data))


async def read_workspace_file(context: Context, path: str) -> Material:
    """A file that the caller may see, by its path in the workspace."""
    visible = context.scope.repositories
    path = path.strip().removeprefix(f"{context.settings.workspace}/").removeprefix("./")
    owners = [(Files.of(context, one), path.removeprefix(f"{one.name}/")) for one in visible]
    owners = [pair for pair in owners if pair[1] != path or len(visible) == 1]
    owners.sort(key=lambda pair: len(pair[1]))
    for files, inner in owners + [(Files.of(context, None), path)] * context.scope.whole_workspace:
        if files.repository:
            await guard_moved_files(context, files.repository)
        material = await read_material(files, inner, MAX_BYTES + 1)
        if material:
            return Material(readable(path), material.text, material.images)
    raise GoferError(
        f"There is no file {shorten(path, 200)} that may be read in the workspace. Check the path."
    )
