"""The rescue of work that no patch holds, before a checkout of Gofer's is deleted."""

import asyncio
from contextlib import suppress
from pathlib import Path

from subagents.base.errors import GitError, GoferError
from subagents.base.files import load
from subagents.checkouts.large_files import large_files
from subagents.checkouts.own_checkout import OwnCheckout
from subagents.checkouts.shell_git import open_shell_git
from subagents.checkouts.shell_git_folder import has_stash
from subagents.checkouts.staging import LARGEST_FILE
from subagents.git.saved_refs import stash_commits

_AS_PATCH = ("-p", "--binary", "--include-untracked", "--no-ext-diff", "--no-textconv")


async def save_leftovers(work: OwnCheckout, folder: Path) -> bool:
    """Save in `folder` what a patch lacks: the stash, and the files left out or in Git LFS.

    Return whether there was anything to save.
    """
    with suppress(GitError):  # The repository has lost the commit that the work began with.
        large = await large_files(work.git, work.unpushed_base, await work.snapshot())
        paths = [*work.left_out, *(file.path for file in large)]
        await asyncio.to_thread(_copy_files, work.path, paths, folder / "files")
        if has_stash(work.path):
            await _save_stash(work, folder)
    return folder.exists()


def _copy_files(source: Path, paths: list[str], target: Path) -> None:
    """Copy those of `paths` that are regular files and not too large, following no link."""
    for path in paths:
        try:
            # One byte over the limit is enough to show that a file is too large.
            loaded = load(source / path, LARGEST_FILE + 1)
        except (GoferError, OSError):
            continue  # It is a link or a folder, which holds no work.
        if loaded is None:
            continue
        content, _stamp = loaded
        if len(content) <= LARGEST_FILE:
            _write_file(target / path, content)


async def _save_stash(work: OwnCheckout, folder: Path) -> None:
    """Write each entry of the shell's stash to `folder` as a patch."""
    shell = await open_shell_git(work)
    for number, commit in enumerate(await stash_commits(shell)):
        patch = await shell.git("stash", "show", *_AS_PATCH, commit)
        await asyncio.to_thread(_write_file, folder / f"stash-{number}.patch", patch.stdout)


def _write_file(file: Path, data: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)
