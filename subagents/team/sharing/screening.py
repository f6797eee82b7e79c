"""Deciding which new files may not leave the machine."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path

from subagents.base.errors import LimitError
from subagents.base.files import read_regular
from subagents.base.text import decode, one_line
from subagents.git import lfs
from subagents.git.attributes import filters_of, runnable_filters
from subagents.git.command import as_names
from subagents.git.queries import object_sizes, read_objects
from subagents.git.raw_diff import ABSENT, REGULAR, SUBMODULE, RawEntry
from subagents.secrets.redaction import find_secrets, is_secret_file
from subagents.team.sharing.local_checkout import LocalCheckout

MAX_TOTAL_BYTES = 50_000_000
TOO_LARGE = "over GOFER_SHARE_FILE_MEGABYTES"

# A path and the object in it.
Version = tuple[str, str]


async def screen(
    local: LocalCheckout, entries: Sequence[RawEntry], max_bytes: float
) -> dict[Version, str]:
    """The versions that must stay, each with the reason."""
    versions = {(one.path, one.id) for one in entries if one.mode not in (ABSENT, SUBMODULE)}
    if not versions:
        return {}
    ignored = await _ignored(local, {path for path, _ in versions})
    sizes = await object_sizes(local.git, {blob for _, blob in versions})
    reasons = await _screen_filtered(local, entries, max_bytes)
    for path, blob in versions:
        if path in ignored:
            reasons[path, blob] = "ignored by git"
        elif is_secret_file(path):
            reasons[path, blob] = "named like a file of secrets"
        elif sizes[blob] > max_bytes:
            reasons[path, blob] = TOO_LARGE
    unread = {blob for _, blob in versions - reasons.keys()}
    if sum(sizes[blob] for blob in unread) > MAX_TOTAL_BYTES:
        raise LimitError(
            f"Over {MAX_TOTAL_BYTES // 10**6} MB of changes are not on the remote. "
            "Push your commits or ignore generated files, then share."
        )
    contents = await read_objects(local.git, unread)
    secrets = await asyncio.to_thread(
        lambda: {blob: _secrets_in(data) for blob, data in contents.items()}
    )
    found = {
        one: f"secret: {', '.join(secrets[one[1]])}" for one in versions if secrets.get(one[1])
    }
    return found | reasons


async def _screen_filtered(
    local: LocalCheckout, entries: Sequence[RawEntry], max_bytes: float
) -> dict[Version, str]:
    """Judge the files whose filter git cannot run here, and the content of those in Git LFS."""
    files = [entry for entry in entries if entry.mode in REGULAR]
    filters = await filters_of(local.git, {entry.path for entry in files})
    if not filters:
        return {}
    runnable = await runnable_filters(local.git)
    filtered = [entry for entry in files if entry.path in filters]
    reasons = {
        (entry.path, entry.id): f"its filter {one_line(filters[entry.path])} is not set up here"
        for entry in filtered
        if filters[entry.path] not in runnable
    }
    store = await lfs.store_of(local.git, local.layout)
    for entry, pointer in (await lfs.pointers_among(local.git, filtered)).items():
        if pointer.size > max_bytes:
            reasons[entry.path, entry.id] = TOO_LARGE
        elif kinds := _secrets_in(read_regular(pointer.file_in(store)) or b""):
            reasons[entry.path, entry.id] = f"secret: {', '.join(kinds)}"
    return reasons


def _secrets_in(data: bytes) -> list[str]:
    # What looks like UTF-16 at its start may go on as plain bytes.
    plain = data.decode("utf-8", "replace")
    # UTF-16 without a byte order mark has a zero between the letters of a secret.
    readings = {decode(data), plain, plain.replace("\0", "")}
    return sorted({kind for text in readings for kind in find_secrets(text)})


async def _ignored(local: LocalCheckout, paths: set[str]) -> set[str]:
    """The paths that an ignore rule matches, even if they were added by force."""
    # The dot keeps a leading colon from being read as pathspec magic.
    asked = {path: f"./{_up_to_link(local.root, path)}" for path in paths}
    output = await local.git(
        "check-ignore", "--no-index", "-z", "--stdin", stdin=as_names(asked.values()), ok=(0, 1)
    )
    matched = set(os.fsdecode(output.stdout).split("\0"))
    return {path for path, question in asked.items() if question in matched}


def _up_to_link(root: Path, path: str) -> str:
    """Git refuses to judge a path whose folder has since become a symlink."""
    folders = reversed(Path(path).parents[:-1])
    return next((str(folder) for folder in folders if (root / folder).is_symlink()), path)
