"""Opens the repositories and files that an errand reads, and names them for its reply."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeVar

from subagents.base.concurrency import for_each
from subagents.base.errors import GitError, GoferError, UsageError
from subagents.base.text import count, decode, readable, shorten
from subagents.checkouts.moved_files import guard_moved_files
from subagents.engine import Context
from subagents.git.repository import Repository
from subagents.inputs.files import Files
from subagents.inputs.freshness import catch_up_for
from subagents.inputs.material import MAX_BYTES, Material, from_bytes, from_text
from subagents.inputs.selection.queries import select_repositories
from subagents.secrets.harmless import is_harmless

T = TypeVar("T")

_MOST_NAMED = 4


async def open_repositories(
    context: Context, query: str | None, revision: str | None
) -> list[Repository]:
    """Return the repositories that `query` means, ready to be read.

    With a `revision`, return those that have it, at that revision.
    """
    repositories = await _at_revision(context, await select_repositories(context, query), revision)
    await guard_moves_in(context, repositories)
    return repositories


async def guard_moves_in(context: Context, repositories: Sequence[Repository]) -> None:
    """In each repository, guard the files that were moved away from a path that a rule guards."""
    guard = partial(guard_moved_files, context)
    await for_each(repositories, guard, context.settings.git_concurrency)


async def _at_revision(
    context: Context, repositories: Sequence[Repository], revision: str | None
) -> list[Repository]:
    """Fetch the repositories, and return those that have `revision`, at that revision."""
    revision = (revision or "").strip()
    if not revision:
        return list(repositories)
    fetch = partial(catch_up_for, context, typed=revision)
    repositories = tuple(await for_each(repositories, fetch, context.settings.git_concurrency))
    if len(repositories) == 1:
        return [await repositories[0].at(revision)]
    commits = await read_each_repository(
        context, repositories, lambda repository: repository.find_commit(revision)
    )
    at_revision = [await repository.at(commit) for repository, commit in commits if commit]
    if at_revision:
        return at_revision
    raise UsageError(
        f"No repository has a branch, tag or commit called {shorten(revision, 80)}. "
        "Check the spelling, and that it was pushed or fetched."
    )


async def read_each_repository(
    context: Context, repositories: Sequence[Repository], read: Callable[[Repository], Awaitable[T]]
) -> list[tuple[Repository, T]]:
    """Call `read` on a few repositories at a time, and return each with its result.

    A repository that git cannot read is left out, with a notice.
    """

    async def attempt(repository: Repository) -> tuple[Repository, T] | None:
        try:
            return repository, await read(repository)
        except GitError as error:
            context.span.notice(f"Could not read {repository.name}: {error}.")
            return None

    results = await for_each(repositories, attempt, context.settings.git_concurrency)
    return [result for result in results if result is not None]


def describe_repositories(repositories: Sequence[Repository], revision: str | None) -> str:
    """Return what a reply calls the repositories: `api, web`, or `12 repositories at release`."""
    names = ", ".join(repository.name for repository in repositories)
    if len(repositories) > _MOST_NAMED:
        names = count(len(repositories), "repository", "repositories")
    return f"{names} at {revision.strip()}" if revision and revision.strip() else names


async def read_material(files: Files, path: str, limit: int) -> Material | None:
    """Return a file as material, or None if it is missing or off limits.

    A secret file is read too, without its values.
    """
    data = await files.read(path, limit, secrets=True)
    if data is None:
        return None
    real_path = await asyncio.to_thread(files.follow, path)
    # What was read is judged too, since the file may have changed in between.
    if await files.is_harmless(real_path) and is_harmless(real_path, data):
        return from_text(real_path, decode(data), is_harmless=True)
    return await asyncio.to_thread(from_bytes, real_path, data)


async def read_workspace_file(context: Context, path: str) -> Material:
    """Return a file that the caller may see, by its path in the workspace."""
    path = path.strip().removeprefix(f"{context.settings.workspace}/").removeprefix("./")
    for files, inner_path in _places_to_look(context, path):
        if files.repository:
            await guard_moved_files(context, files.repository)
        # One byte more than the limit is read, so that a larger file is refused and not cut.
        material = await read_material(files, inner_path, MAX_BYTES + 1)
        if material:
            return Material(readable(path), material.text, material.images)
    raise GoferError(
        f"There is no file {shorten(path, 200)} that may be read in the workspace. Check the path."
    )


def _places_to_look(context: Context, path: str) -> list[tuple[Files, str]]:
    """Return each place that may hold `path`, with the path inside it, the innermost first."""
    visible = context.scope.repositories
    places = []
    for repository in visible:
        inner_path = path.removeprefix(f"{repository.name}/")
        if inner_path != path or len(visible) == 1:
            places.append((Files.of(context, repository), inner_path))
    places.sort(key=lambda place: len(place[1]))
    if context.scope.whole_workspace:
        places.append((Files.of(context, None), path))
    return places
