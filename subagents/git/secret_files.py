"""Finding out which files with a secret's name are harmless: tracked, and with no secret in them.

Each version of a file is judged by itself. Git is not started unless there is such a name, and a
file that git cannot read stays secret.
"""

import asyncio
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from subagents.base.errors import GitError, GoferError
from subagents.base.files import load
from subagents.git.command import Git, literal_pathspecs
from subagents.git.queries import IndexEntry, index_entries, object_sizes, read_objects
from subagents.git.raw_diff import ABSENT, REGULAR, RawEntry
from subagents.git.repository import INDEX, Repository
from subagents.secrets.harmless import MAX_HARMLESS_BYTES, is_harmless, may_be_harmless
from subagents.secrets.redaction import is_secret_file

# More paths than this might not fit on a command line, so git then lists every file.
_MOST_PATHSPECS = 200
# No more than this is read for one question. The smallest files go first, and the rest stay secret.
_MOST_BYTES_READ = 8_000_000


async def harmless_paths(repository: Repository, paths: Iterable[str]) -> set[str]:
    """Return the `paths` that have a secret's name but are harmless, as `repository` has them."""
    if repository.revision:
        return await harmless_at(repository.git, repository.revision, paths)
    return await harmless_on_disk(repository.git, repository.path, paths)


async def without_secret_files(repository: Repository, paths: list[str]) -> list[str]:
    """Return `paths`, in the same order, without the files that are secret in `repository`."""
    named = await asyncio.to_thread(lambda: set(filter(is_secret_file, paths)))
    secret = named - await harmless_paths(repository, named)
    return [path for path in paths if path not in secret] if secret else paths


async def harmless_at(git: Git, revision: str, paths: Iterable[str]) -> set[str]:
    """Return the `paths` that have a secret's name but are harmless in a commit, tree or INDEX."""
    wanted = set(filter(_is_worth_reading, paths))
    if not wanted:
        return set()
    try:
        entries = await _list_entries(git, revision, wanted)
    except GitError:
        return set()
    return wanted.intersection(entry.path for entry in entries) - await secret_paths(git, entries)


async def harmless_on_disk(git: Git, folder: Path, paths: Iterable[str]) -> set[str]:
    """Return the `paths` that have a secret's name but are harmless in the working tree `folder`.

    The index's version must be harmless too. That keeps a file closed that git stores encrypted,
    and one whose diff would show the secret that was just taken out.
    """
    tracked = await harmless_at(git, INDEX, paths)
    if not tracked:
        return set()
    return await asyncio.to_thread(
        lambda: {path for path in tracked if is_harmless_file(folder.resolve() / path)}
    )


def is_harmless_file(file: Path) -> bool:
    """Tell whether the content at an absolute path without links is harmless. This blocks."""
    with suppress(GoferError, OSError):
        loaded = load(file, MAX_HARMLESS_BYTES + 1)
        if loaded:
            return is_harmless(file.name, loaded[0])
    return False


async def secret_changes(git: Git, changes: Iterable[RawEntry]) -> set[str]:
    """Return the path of each change that has a secret file on either side."""
    sides = []
    for change in changes:
        sides.append(IndexEntry(change.old_mode, change.old_id, change.path))
        sides.append(IndexEntry(change.mode, change.id, change.path))
    return await secret_paths(git, [side for side in sides if side.mode != ABSENT])


async def secret_paths(git: Git, entries: Collection[IndexEntry]) -> set[str]:
    """Return the path of each of these tracked versions that is a secret file."""
    named = {entry for entry in entries if is_secret_file(entry.path)}
    readable = [entry for entry in named if entry.mode in REGULAR and may_be_harmless(entry.path)]
    if not readable:
        return {entry.path for entry in named}
    contents = {}
    with suppress(GitError):
        contents = await _read_small_blobs(git, {entry.id for entry in readable})

    def harmless_entries() -> set[IndexEntry]:
        read = (entry for entry in readable if entry.id in contents)
        return {entry for entry in read if is_harmless(entry.path, contents[entry.id])}

    return {entry.path for entry in named - await asyncio.to_thread(harmless_entries)}


def _is_worth_reading(path: str) -> bool:
    return is_secret_file(path) and may_be_harmless(path)


async def _list_entries(git: Git, revision: str, paths: set[str]) -> list[IndexEntry]:
    """Return what a commit, a tree or the INDEX holds at these paths."""
    pathspecs = literal_pathspecs(paths) if len(paths) <= _MOST_PATHSPECS else []
    if revision == INDEX:
        entries = await index_entries(git, *pathspecs)
    else:
        entries = []
        listing = await git("ls-tree", "-r", "-z", revision, "--", *pathspecs)
        for line in listing.names:
            details, _, path = line.partition("\t")
            mode, _type, object_id = details.split()
            entries.append(IndexEntry(mode, object_id, path))
    return [entry for entry in entries if entry.path in paths]


async def _read_small_blobs(git: Git, ids: set[str]) -> dict[str, bytes]:
    """Return the content of those blobs that are small enough to be judged, by their id."""
    sizes = await object_sizes(git, ids)
    chosen = []
    total = 0
    for blob in sorted(sizes, key=lambda blob: (sizes[blob], blob)):
        total += sizes[blob]
        if sizes[blob] > MAX_HARMLESS_BYTES or total > _MOST_BYTES_READ:
            break
        chosen.append(blob)
    return await read_objects(git, chosen)
