"""Finding a tree's files in Git LFS, and their content: on this machine, or else on the remote."""

import asyncio
import os
import stat
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

from subagents.base.errors import GitError, GoferError
from subagents.checkouts.private_git import PrivateGit
from subagents.git import lfs
from subagents.git.attributes import read_filters
from subagents.git.raw_diff import REGULAR, RawEntry
from subagents.mirrors.fetched_checkout import FetchedCheckout
from subagents.mirrors.lfs_downloads import download_lfs, download_store
from subagents.mirrors.mirror import RemoteCopy
from subagents.testing.clone.origins import Origin, Origins

Pointers = dict[RawEntry, lfs.Pointer]

_BYTES_PER_MEGABYTE = 1e6


async def lfs_pointers(git: PrivateGit, tree: str, entries: list[RawEntry]) -> Pointers:
    """Return the pointers among a tree's `entries` that a clone would replace by their content."""
    files = [entry for entry in entries if entry.mode in REGULAR]
    pointers = await lfs.pointers_among(git.git, files)
    if not pointers:
        return {}
    # Before 2.40, git reads a tree's attributes only from an index.
    with tempfile.TemporaryDirectory(dir=git.scratch) as folder:
        in_tree = partial(git.git, env={"GIT_INDEX_FILE": f"{folder}/index"})
        await in_tree("read-tree", tree)
        filters = await read_filters(in_tree, [entry.path for entry in pointers], cached=True)
    return {
        entry: pointer
        for entry, pointer in pointers.items()
        if filters.get(entry.path) == lfs.FILTER
    }


async def find_lfs_content(
    git: PrivateGit, pointers: Pointers, origin: Origin, origins: Origins
) -> tuple[dict[RawEntry, Path], str]:
    """Return the file that holds each pointer's content, and the reason if any has none."""
    stores = [git.lfs_store]
    for repository in origin.local_repositories:
        stores.append(await lfs.store_of(repository.git, repository.layout))
    found = await asyncio.to_thread(_content_in, stores, pointers)
    if len(found) == len(pointers):
        return found, ""
    try:
        copy = await origins.remote_copy(origin)
    except GoferError as error:
        return found, f"Git LFS content that is not on this machine: {error}"

    lacking = {entry: pointer for entry, pointer in pointers.items() if entry not in found}
    reason = f"{copy.address.source} lacks this Git LFS content; upload it with git lfs push"
    try:
        await _download_unless_present(copy, lacking, origins)
    except GitError as error:
        reason = f"cannot download Git LFS content from {copy.address.source}: {error}"
    # A download that failed may still have brought some of the files.
    found |= await asyncio.to_thread(_content_in, _stores_of(copy), lacking)
    return found, reason


async def _download_unless_present(copy: RemoteCopy, pointers: Pointers, origins: Origins) -> None:
    """Download the content that the copy lacks. Raise GitError if it is too much, or that fails."""
    present = await asyncio.to_thread(_content_in, [download_store(copy)], pointers)
    for content in present.values():
        with suppress(OSError):
            os.utime(content)  # A download expires some days after its last use.
    wanted = {pointer for entry, pointer in pointers.items() if entry not in present}
    is_folder = copy.address.remote is None
    if is_folder or not wanted:
        return
    limit = copy.settings.mirror_megabytes
    if sum(pointer.size for pointer in set(pointers.values())) > limit * _BYTES_PER_MEGABYTE:
        raise GitError(f"it is larger than {limit:g} MB; raise GOFER_MIRROR_MEGABYTES")
    await origins.before_download()
    # An update refuses a checkout that names someone else's repository as its remote. It also
    # clones a mirror that another host has added.
    if isinstance(copy, FetchedCheckout) or not copy.path.exists():
        await copy.update()
    await download_lfs(copy, wanted)


def _stores_of(copy: RemoteCopy) -> list[Path]:
    """Return the stores with a remote's content. A remote that is a folder is read in place."""
    if copy.address.remote:
        return [download_store(copy)]
    return [Path(copy.address.url, "lfs"), Path(copy.address.url, ".git/lfs")]


def _content_in(stores: list[Path], pointers: Pointers) -> dict[RawEntry, Path]:
    """Return the file of each pointer whose whole content is in one of the stores. This blocks."""
    found = {}
    for entry, pointer in pointers.items():
        for store in stores:
            with suppress(OSError):
                status = pointer.file_in(store).lstat()
                if stat.S_ISREG(status.st_mode) and status.st_size == pointer.size:
                    found[entry] = pointer.file_in(store)
    return found
