"""The Git LFS content that Gofer downloads for test runs, kept inside its copy of the remote."""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

from subagents.base.errors import GitError
from subagents.base.locks import locked
from subagents.git import lfs
from subagents.git.command import as_lines, run_git
from subagents.git.environment import NO_CONFIG, git_environment
from subagents.git.scratch_repository import temporary_repository
from subagents.mirrors.mirror import RemoteCopy
from subagents.mirrors.network import run_remote
from subagents.settings import Settings

# It is not called `lfs`: a push would take what is in that folder for content to upload.
_STORE = "gofer-lfs"
_COPIES = ("mirrors/*.git", "fetched/*/.git", "submodules/*.git")
_WANTED = "refs/gofer/wanted"
_SECONDS_PER_DAY = 86_400


def download_store(copy: RemoteCopy) -> Path:
    """Return the LFS store that holds what was downloaded from the copy's remote."""
    return copy.layout.git_dir / _STORE


async def download_lfs(copy: RemoteCopy, pointers: Collection[lfs.Pointer]) -> None:
    """Download the content that `pointers` stand for from the copy's remote.

    Raise GitError if any of it does not arrive within the time limit for mirrors.
    """
    if not lfs.is_installed():
        raise GitError("git-lfs is not installed; install it where Gofer runs")
    settings = copy.settings
    store = download_store(copy)
    store.mkdir(exist_ok=True)
    config = {
        "remote.origin.url": copy.address.url,
        "lfs.storage": store,
        "lfs.fetchrecentalways": "false",
        # The default of eight, with growing pauses, would hold a run up for most of a minute.
        "lfs.transfer.maxretries": 1,
    }
    options = []
    for key, value in config.items():
        options += ["-c", f"{key}={value}"]
    try:
        # The temporary repository has only the pointers, so no `.lfsconfig` has a say.
        async with (
            asyncio.timeout(settings.mirror_timeout),
            locked(store),
            temporary_repository("gofer-lfs-") as scratch,
        ):
            await _commit_pointers(scratch.git_dir, pointers, settings)
            command = [*options, "lfs", "fetch", "--include=", "--exclude=", "origin", _WANTED]
            signed_in = copy.transfer().signed_in
            await run_remote(command, copy.address, scratch.git_dir, settings, signed_in=signed_in)
    except TimeoutError:
        raise GitError(
            f"it took over {settings.mirror_timeout:g} s; "
            "check the network, or raise GOFER_MIRROR_TIMEOUT"
        ) from None


async def _commit_pointers(
    git_dir: Path, pointers: Collection[lfs.Pointer], settings: Settings
) -> None:
    """Create a repository with one commit of just `pointers`, since git-lfs fetches by commit."""
    commands = [f"commit {_WANTED}", "committer Gofer <gofer@noreply.invalid> 0 +0000", "data 0"]
    for pointer in pointers:
        text = f"{lfs.POINTER_START.decode()}oid sha256:{pointer.oid}\nsize {pointer.size}\n"
        commands += [f"M 100644 inline {pointer.oid}", f"data {len(text)}", text]
    env = git_environment() | NO_CONFIG | {"GIT_DIR": str(git_dir)}
    git = partial(run_git, cwd=git_dir, env=env, timeout=settings.git_timeout)
    await git(["init", "--quiet", "--bare", "--template="])
    await git(["fast-import", "--quiet"], stdin=as_lines(commands))


def remove_unused_lfs_downloads(settings: Settings) -> None:
    """Delete the content, whole or unfinished, that no run has used for long. This blocks."""
    oldest = time.time() - settings.checkout_days * _SECONDS_PER_DAY
    for copies in _COPIES:
        for file in settings.home.glob(f"{copies}/{_STORE}/**/*"):
            with suppress(OSError):
                if file.is_file() and file.stat().st_mtime < oldest:
                    file.unlink()
