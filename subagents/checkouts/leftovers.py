"""Saving the work in a checkout of Gofer's that no patch holds, before the checkout goes."""

import asyncio
from contextlib import suppress
from pathlib import Path

from subagents.base.errors import GitError, GoferError
from subagents.base.files import load
from subagents.checkouts.large_files import large_files
from subagents.checkouts.own_checkout import OwnCheckout
from subagents.checkouts.shell_git import git_of_shell
from subagents.checkouts.shell_git_folder import has_stash
from subagents.checkouts.staging import LARGEST_FILE
from subagents.git.saved_refs import stash_commits

_AS_PATCH = ("-p", "--binary", "--include-untracked", "--no-ext-diff", "--no-textconv")


async def save_leftovers(work: OwnCheckout, folder: Path) -> bool:
    """Put the stash and the files that are left out in `folder`. Return whether there were any."""
    with suppress(GitError):  # Its repository has lost the commit that it began with.
        large = await large_files(work.git, work.unpushed_base, await work.snapshot())
        paths = [*work.left_out, *(file.path for file in large)]
        await asyncio.to_thread(_copy_files, work.path, paths, folder / "files")
        if has_stash(work.path):
            await _save_stash(work, folder)
    return folder.exists()


def _copy_files(source: Path, paths: list[str], target: Path) -> None:
    for path in paths:
        found = None
        with suppress(GoferError, OSError):  # It is a link or a folder, which holds no work.
            found = load(source / path, LARGEST_FILE + 1)
        if found and len(found[0]) <= LARGEST_FILE:
            _write(target / path, found[0])


async def _save_stash(work: OwnCheckout, folder: Path) -> None:
    shell = await git_of_shell(work)
    for number, commit in enumerate(await stash_commits(shell)):
        patch = await shell.git("stash", "show", *_AS_PATCH, commit)
        await asyncio.to_thread(_write, folder / f"stash-{number}.patch", patch.stdout)


def _write(file: Path, data: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)
