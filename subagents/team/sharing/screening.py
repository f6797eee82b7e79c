"""The checks that decide which new files may not leave the machine."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from subagents.base.errors import LimitError
from subagents.base.files import read_regular
from subagents.base.text import decode, one_line
from subagents.git import lfs
from subagents.git.attributes import read_filters, runnable_filters
from subagents.git.command import as_names
from subagents.git.queries import object_sizes, read_objects
from subagents.git.raw_diff import ABSENT, REGULAR, SUBMODULE, RawEntry
from subagents.git.secret_files import harmless_at, secret_changes
from subagents.secrets.redaction import find_secrets, is_secret_file
from subagents.team.sharing.local_checkout import LocalCheckout

MAX_TOTAL_BYTES = 50_000_000
TOO_LARGE = "over GOFER_SHARE_FILE_MEGABYTES"


class FileVersion(NamedTuple):
    """One content of one path."""

    path: str
    blob: str

    @classmethod
    def of(cls, entry: RawEntry) -> Self:
        """Return the version that is the new side of a change."""
        return cls(entry.path, entry.id)


async def screen(
    local: LocalCheckout, entries: Sequence[RawEntry], max_bytes: float, index_tree: str
) -> dict[FileVersion, str]:
    """Return the new versions among `entries` that must stay on the machine, each with the reason.

    `max_bytes` limits each file, and `index_tree` has the files that git tracks. Raise LimitError
    if the files that may leave are too large in all to be searched for secrets.
    """
    versions = {FileVersion.of(entry) for entry in entries if entry.mode not in (ABSENT, SUBMODULE)}
    if not versions:
        return {}
    ignored = await _ignored_paths(local, {version.path for version in versions})
    sizes = await object_sizes(local.git, {version.blob for version in versions})
    secret = await _secret_files(local, entries, index_tree)
    reasons = await _screen_filtered(local, entries, max_bytes)
    for version in versions:
        if version.path in ignored:
            reasons[version] = "ignored by git"
        elif version.path in secret:
            reasons[version] = "named like a file of secrets"
        elif sizes[version.blob] > max_bytes:
            reasons[version] = TOO_LARGE

    unread = {version.blob for version in versions - reasons.keys()}
    if sum(sizes[blob] for blob in unread) > MAX_TOTAL_BYTES:
        raise LimitError(
            f"Over {MAX_TOTAL_BYTES // 10**6} MB of changes are not on the remote. "
            "Push your commits or ignore generated files, then share."
        )
    contents = await read_objects(local.git, unread)
    secrets = await asyncio.to_thread(
        lambda: {blob: _secrets_in(data) for blob, data in contents.items()}
    )
    with_secrets = {}
    for version in versions:
        kinds = secrets.get(version.blob)
        if kinds:
            with_secrets[version] = f"secret: {', '.join(kinds)}"
    return with_secrets | reasons


async def _secret_files(
    local: LocalCheckout, entries: Sequence[RawEntry], index_tree: str
) -> set[str]:
    """Return the paths with a secret's name that are untracked, or secret in any version here."""
    named = {entry.path for entry in entries if is_secret_file(entry.path)}
    tracked_and_harmless = await harmless_at(local.git, index_tree, named)
    return (named - tracked_and_harmless) | await secret_changes(local.git, entries)


async def _screen_filtered(
    local: LocalCheckout, entries: Sequence[RawEntry], max_bytes: float
) -> dict[FileVersion, str]:
    """Return the files with a filter that must stay on the machine, each with the reason.

    They are those whose filter git cannot run here, and those in Git LFS whose content is too
    large or holds a secret.
    """
    files = [entry for entry in entries if entry.mode in REGULAR]
    filters = await read_filters(local.git, {entry.path for entry in files})
    if not filters:
        return {}
    runnable = await runnable_filters(local.git)
    filtered = [entry for entry in files if entry.path in filters]
    reasons = {}
    for entry in filtered:
        name = filters[entry.path]
        if name not in runnable:
            reasons[FileVersion.of(entry)] = f"its filter {one_line(name)} is not set up here"

    store = await lfs.store_of(local.git, local.layout)
    pointers = await lfs.pointers_among(local.git, filtered)
    for entry, pointer in pointers.items():
        if pointer.size > max_bytes:
            reasons[FileVersion.of(entry)] = TOO_LARGE
            continue
        kinds = _secrets_in(read_regular(pointer.file_in(store)) or b"")
        if kinds:
            reasons[FileVersion.of(entry)] = f"secret: {', '.join(kinds)}"
    return reasons


def _secrets_in(data: bytes) -> list[str]:
    """Return the kinds of secret that a file's content seems to hold."""
    # A file is read as UTF-8 too: one that starts like UTF-16 may go on as plain bytes.
    plain = data.decode("utf-8", "replace")
    # UTF-16 without a byte order mark has a zero between the letters of a secret.
    readings = {decode(data), plain, plain.replace("\0", "")}
    return sorted({kind for text in readings for kind in find_secrets(text)})


async def _ignored_paths(local: LocalCheckout, paths: set[str]) -> set[str]:
    """Return the paths that an ignore rule matches, even if they were added by force."""
    # The dot keeps a leading colon from being read as pathspec magic.
    spellings = {path: f"./{_up_to_link(local.root, path)}" for path in paths}
    output = await local.git(
        "check-ignore", "--no-index", "-z", "--stdin", stdin=as_names(spellings.values()), ok=(0, 1)
    )
    matched = set(os.fsdecode(output.stdout).split("\0"))
    return {path for path, spelling in spellings.items() if spelling in matched}


def _up_to_link(root: Path, path: str) -> str:
    """Return the first folder of `path` that is a symbolic link, or else `path` itself.

    Git refuses to judge a path whose folder has since become a link.
    """
    folders = reversed(Path(path).parents[:-1])
    return next((str(folder) for folder in folders if (root / folder).is_symlink()), path)
