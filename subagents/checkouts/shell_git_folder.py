"""The `.git` that the shell gets in Gofer's own checkout. Nothing in it is trusted."""

import os
from contextlib import suppress
from pathlib import Path

from subagents.base.files import regain_access, remove_tree
from subagents.checkouts.private_git import PrivateGit
from subagents.git.scratch_repository import ALTERNATES_FILE

# These folders hold the stash and the branches that commands have made.
_KEPT_FOLDERS = ("objects", "refs", "logs")
_STASH_LOG = ".git/logs/refs/stash"


def has_stash(checkout: Path) -> bool:
    """Return whether a command has stashed anything in the checkout's `.git`."""
    return os.path.lexists(checkout / _STASH_LOG)


def set_git_folder_aside(git: PrivateGit) -> None:
    """Move the shell's `.git` out of the checkout, for `renew_git_folder` to use. This blocks."""
    if os.path.lexists(git.path / ".git"):
        _remove_path(_aside_folder(git))
        os.rename(git.path / ".git", _aside_folder(git))


def renew_git_folder(git: PrivateGit) -> None:
    """Give the shell a copy of Gofer's git folder, with its old stash and branches. This blocks."""
    set_git_folder_aside(git)
    old = _aside_folder(git)
    new = git.path / ".git"
    git.copy_to(git.path)
    if old.is_dir() and not old.is_symlink():
        for name in _KEPT_FOLDERS:
            _move_missing(old / name, new / name)
        # `packed-refs` is kept too, because `git gc` moves the stash's ref into that file.
        if _is_plain_file(old / "packed-refs"):
            os.replace(old / "packed-refs", new / "packed-refs")
    _remove_path(old)


def restore_git_settings(git: PrivateGit) -> None:
    """Undo any change that could send git from the shell's `.git` to another folder or program.

    This is for a sandbox that cannot keep a command from making one.
    """
    folder = git.path / ".git"
    parts = [folder, folder / "objects", folder / "objects/info"]
    regain_access(folder / "config")
    regain_access(folder / ALTERNATES_FILE)
    if not all(part.is_dir() and not part.is_symlink() for part in parts):
        renew_git_folder(git)
        return
    _remove_path(folder / "hooks")
    for name in ("config", ALTERNATES_FILE, "commondir", "config.worktree"):
        _remove_path(folder / name)
        if (git.git_dir / name).exists():
            with (folder / name).open("xb") as copy:
                copy.write((git.git_dir / name).read_bytes())


def _aside_folder(git: PrivateGit) -> Path:
    """Return where the shell's old `.git` lies while a new one is made."""
    return git.scratch / "shell.git"


def _move_missing(source: Path, target: Path) -> None:
    """Move the regular files below `source` that `target` lacks. No link is followed."""
    if source.is_symlink():
        return
    for folder, _, names in os.walk(source):
        for file in (Path(folder, name) for name in names):
            destination = target / file.relative_to(source)
            if _is_plain_file(file) and file.suffix != ".lock" and not destination.exists():
                with suppress(FileExistsError, NotADirectoryError):  # A ref has the folder's name.
                    destination.parent.mkdir(parents=True, exist_ok=True)
                    file.rename(destination)


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _remove_path(path: Path) -> None:
    """Remove a folder, or whatever a command has put in its place."""
    remove_tree(path)
    path.unlink(missing_ok=True)
