"""The repositories and files that an errand reads, and what a reply calls them."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from subagents.context import Context
from subagents.errors import GitError, GoferError, UsageError
from subagents.files import read_regular, resolve_inside
from subagents.git.repository import Repository
from subagents.material import MAX_BYTES, Material, from_bytes
from subagents.selection import select_repositories
from subagents.text import count, readable, shorten

T = TypeVar("T")


async def open_repositories(
    context: Context, query: str | None, revision: str | None
) -> list[Repository]:
    """Those that `query` means. With a `revision`, those of them that have it, read there."""
    repositories = await select_repositories(context, query)
    if not revision or not (revision := revision.strip()):
        return list(repositories)
    if len(repositories) == 1:
        return [await repositories[0].at(revision)]
    commits = await in_each(context, repositories, lambda one: one.find_commit(revision))
    if found := [await one.at(commit) for one, commit in commits if commit]:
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


def workspace_path(context: Context, repository: Repository, path: str) -> str:
    """A file's path as the workspace has it: below its repository's name."""
    is_root = repository.path == context.settings.workspace
    return readable(path if is_root else f"{repository.name}/{path}")


async def read_material(repository: Repository, path: str, limit: int) -> Material | None:
    """A repository's file. It is judged by where it leads, since a link may point at `.env`."""
    if (data := await repository.read(path, limit)) is None:
        return None
    target = None if repository.revision else resolve_inside(repository.path, path)
    return await asyncio.to_thread(from_bytes, target.name if target else path, data)


async def read_workspace_file(context: Context, path: str) -> Material:
    """A file that the caller may see, by its path in the workspace."""
    root, material = context.settings.workspace, None
    path = path.strip().removeprefix(f"{root}/").removeprefix("./")
    visible = context.scope.repositories
    owners = [(one, path.removeprefix(f"{one.name}/")) for one in visible]
    owners = [pair for pair in owners if pair[1] != path or len(visible) == 1]
    for repository, inner in sorted(owners, key=lambda pair: len(pair[1])):
        material = material or await read_material(repository, inner, MAX_BYTES + 1)
    file = resolve_inside(root, path) if context.scope.whole_workspace else None
    if material is None and file and not file.is_relative_to(context.settings.home):
        is_git_data = ".git" in str(file.relative_to(root)).lower().split("/")
        data = None if is_git_data else await asyncio.to_thread(read_regular, file, MAX_BYTES + 1)
        material = None if data is None else await asyncio.to_thread(from_bytes, file.name, data)
    if material is None:
        raise GoferError(f"There is no file {shorten(path, 200)} in the workspace. Check the path.")
    return Material(readable(path), material.text, material.images)
