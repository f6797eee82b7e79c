"""Questions about filters and line-ending conversions, and index edits that respect them.

`.gitattributes` can have git convert a file's line endings, or pass the file through a filter such
as Git LFS or git-crypt, on its way into the repository.
"""

import asyncio
import os
from collections.abc import Collection, Container, Iterable
from pathlib import Path

from subagents.base.files import read_regular
from subagents.git import lfs
from subagents.git.command import Git, as_names, quoted_path
from subagents.git.raw_diff import RAW, REGULAR, RawEntry, entries_of

_NO_VALUE = ("unspecified", "unset", "set")
_GIT_CRYPT_HEADER = b"\0GITCRYPT\0"


async def read_attribute(
    git: Git, attribute: str, paths: Collection[str], *, cached: bool = False
) -> dict[str, str]:
    """Return the value of `attribute` for each path that has one.

    The attributes are those of the working tree, or with `cached` those of the index.
    """
    if not paths:
        return {}
    source = ["--cached"] if cached else []
    output = await git("check-attr", *source, "-z", "--stdin", attribute, stdin=as_names(paths))
    words = os.fsdecode(output.stdout).split("\0")[:-1]
    # Git prints three words for each path: the path, the attribute and its value.
    answers = zip(words[0::3], words[2::3], strict=True)
    return {path: value for path, value in answers if value not in _NO_VALUE}


async def read_filters(git: Git, paths: Collection[str], *, cached: bool = False) -> dict[str, str]:
    """Return the name of the filter of each path that has one."""
    return await read_attribute(git, "filter", paths, cached=cached)


async def went_through_filter(
    git: Git, folder: Path, filter_name: str, entry: RawEntry, *, is_edited: bool = False
) -> bool:
    """Return whether the entry's new side is known to be what the named filter made.

    The work of Git LFS and git-crypt can be seen in the stored content. That of any other filter
    shows only by comparison with the file on disk, which proves nothing if the file `is_edited`.
    """
    if filter_name == lfs.FILTER:
        start = await _read_start(git, entry)
        # Git LFS stores an empty file as it is, with no pointer.
        return not start or lfs.parse_pointer(start) is not None
    if filter_name.startswith("git-crypt"):
        return (await _read_start(git, entry)).startswith(_GIT_CRYPT_HEADER)
    if is_edited or not (folder / entry.path).is_file():
        return False
    if entry.id not in await _ids_without_filter(git, filter_name, entry.path):
        return True
    # The entry equals the unfiltered file. Only running the filter shows whether that is right.
    if filter_name not in await runnable_filters(git):
        return False
    filtered = await git(
        *require_filters([filter_name]), "hash-object", "--", entry.path, ok=(0, 128)
    )
    return filtered.text == entry.id


async def _read_start(git: Git, entry: RawEntry) -> bytes:
    """Return the first bytes of the entry's new side, enough to hold an LFS pointer."""
    output = await git("cat-file", "blob", entry.id, limit=lfs.MAX_POINTER_BYTES)
    return output.stdout


async def _ids_without_filter(git: Git, filter_name: str, path: str) -> list[str]:
    """Return the file's ids without the filter: as it is, and with converted line endings."""
    filter_off = []
    for setting in ("clean=", "process=", "required=false"):
        filter_off += ["-c", f"filter.{filter_name}.{setting}"]
    converted = await git(*filter_off, "hash-object", "--", path)
    unconverted = await ids_on_disk(git, [path])
    return [*unconverted, converted.text]


async def ids_on_disk(git: Git, paths: Iterable[str]) -> list[str]:
    """Return the id that each file would have if git stored its bytes as they are."""
    names = b"".join(quoted_path(path) + b"\n" for path in paths)
    output = await git("hash-object", "--no-filters", "--stdin-paths", stdin=names)
    return output.text.split()


async def runnable_filters(git: Git) -> set[str]:
    """Return the names of the filters for which git's config has a `clean` or `process` program."""
    pattern = r"^filter\..+\.(clean|process)$"
    output = await git("config", "-z", "--get-regexp", pattern, ok=(0, 1))
    programs = {}
    for entry in output.names:
        key, _, program = entry.partition("\n")
        # Of several values for one key, git takes the last.
        programs[key] = program
    keys = (key for key, program in programs.items() if program)
    return {key.removeprefix("filter.").rpartition(".")[0] for key in keys}


def require_filters(names: Iterable[str]) -> list[str]:
    """Return the options that make git fail if one of these filters fails.

    Without them, git would store the file unfiltered.
    """
    options = []
    for name in names:
        options += ["-c", f"filter.{name}.required=true"]
    return options


async def staged_changes(git: Git, base: str) -> list[RawEntry]:
    """Return what differs in the index from the commit or tree `base`."""
    output = await git("diff-index", "--cached", *RAW, base, "--")
    return entries_of(output.stdout)


async def add_to_index(git: Git, paths: Collection[str], options: Iterable[str] = ()) -> None:
    """Stage the paths as they are on disk. `options` are git's own, such as `-c` settings."""
    if paths:
        command = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        await git(*options, *command, stdin=as_names(sorted(paths)))


async def stage_entries(git: Git, entries: Iterable[RawEntry]) -> None:
    """Put the new side of each entry in the index, whatever is on disk."""
    lines = [f"{entry.mode} {entry.id}\t{entry.path}" for entry in entries]
    if lines:
        await git("update-index", "-z", "--index-info", stdin=as_names(lines))


async def unstage(git: Git, entries: Iterable[RawEntry]) -> None:
    """Put the old side of each entry back in the index."""
    old_sides = [entry._replace(mode=entry.old_mode, id=entry.old_id) for entry in entries]
    await stage_entries(git, old_sides)


async def remove_from_index(git: Git, paths: Collection[str]) -> None:
    """Take the paths out of the index, whether or not they are on disk."""
    if paths:
        await git("update-index", "--force-remove", "-z", "--stdin", stdin=as_names(paths))


async def unstage_unedited(
    git: Git, folder: Path, base: str, paths: Collection[str], filtered: Container[str]
) -> None:
    """Unstage those of the `paths` that nobody has edited since `base`.

    If an attribute such as `text` was set after a file was committed, any `git add` converts the
    file, which would count as changed on every line. `filtered` are the paths with a filter.
    """
    if not paths:
        return
    modified = [
        entry
        for entry in await staged_changes(git, base)
        if entry.path in paths and entry.mode == entry.old_mode and entry.mode in REGULAR
    ]
    if not modified:
        return
    hashed = await ids_on_disk(git, (entry.path for entry in modified))
    unedited = []
    for entry, id_on_disk in zip(modified, hashed, strict=True):
        # Checking a filtered file out could mean a download.
        is_worth_comparing = id_on_disk != entry.id and entry.path not in filtered
        is_unedited = id_on_disk == entry.old_id or (
            is_worth_comparing and await _matches_checked_out_version(git, folder, entry)
        )
        if is_unedited:
            unedited.append(entry)
    await unstage(git, unedited)


async def _matches_checked_out_version(git: Git, folder: Path, entry: RawEntry) -> bool:
    """Return whether the file holds just what checking out the entry's old side writes."""
    on_disk = await asyncio.to_thread(read_regular, folder / entry.path)
    if on_disk is None:
        return False
    command = ("cat-file", "--filters", f"--path={entry.path}", entry.old_id)
    # One byte more than the file has is enough to show that the checked-out version is longer.
    written = await git(*command, limit=len(on_disk) + 1)
    return written.stdout == on_disk
