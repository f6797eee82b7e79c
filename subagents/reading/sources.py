"""The repositories and files that an errand reads, and what a reply calls them."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TypeVar

from subagents.context import Context
from subagents.errors import GitError, GoferError, UsageError
from subagents.files import read_regular, resolve_inside
from subagents.git.repository import Repository
from subagents.reading.material import MAX_BYTES, Material, from_bytes
from subagents.selection.queries import select_repositories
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


def may_read(context: Context, repository: Repository, path: str) -> bool:
    """Whether the operator's rules let this run read the file without asking."""
    name = workspace_path(context, repository, path)
    return context.permissions.rule_on("read_file", name) == "allow"


async def read_material(
    context: Context, repository: Repository, path: str, limit: int
) -> Material | None:
    """A repository's file. It is judged by where it leads too: a link may point at `.env`."""
    target = resolve_inside(repository.path, path)
    if target and _is_gofers_own(context, target, repository.path):
        return None
    real = str(target.relative_to(repository.path)) if target else path
    if not (may_read(context, repository, path) and may_read(context, repository, real)):
        return None
    data = await repository.read(path, limit)
    return None if data is None else await asyncio.to_thread(from_bytes, real, data)


async def read_workspace_file(context: Context, path: str) -> Material:
    """A file that the caller may see, by its path in the workspace."""
    material, visible = None, context.scope.repositories
    path = path.strip().removeprefix(f"{context.settings.workspace}/").removeprefix("./")
    owners = [(one, path.removeprefix(f"{one.name}/")) for one in visible]
    owners = [pair for pair in owners if pair[1] != path or len(visible) == 1]
    for repository, inner in sorted(owners, key=lambda pair: len(pair[1])):
        material = material or await read_material(context, repository, inner, MAX_BYTES + 1)
    if material := material or await asyncio.to_thread(_read_loose_file, context, path):
        return Material(readable(path), material.text, material.images)
    raise GoferError(
        f"There is no file {shorten(path, 200)} that may be read in the workspace. Check the path."
    )


def _read_loose_file(context: Context, path: str) -> Material | None:
    root = context.settings.workspace
    file = resolve_inside(root, path) if context.scope.whole_workspace else None
    if file is None or _is_gofers_own(context, file, root):
        return None
    real = str(file.relative_to(root))
    answers = {context.permissions.rule_on("read_file", name) for name in (path, real)}
    if answers != {"allow"} or ".git" in real.lower().split("/"):
        return None
    data = read_regular(file, MAX_BYTES + 1)
    return None if data is None else from_bytes(real, data)


def _is_gofers_own(context: Context, file: Path, root: Path) -> bool:
    """GOFER_HOME may lie inside the workspace, and the workspace inside GOFER_HOME."""
    home = context.settings.home
    return file.is_relative_to(home) and not root.is_relative_to(home)
