"""The `.git` that the shell gets in Gofer's own checkout. Nothing in it is trusted."""

import os
from contextlib import suppress
from pathlib import Path

from subagents.base.files import remove_tree
from subagents.checkouts.private_git import PrivateGit

# What holds the stash and the branches that commands have made.
_KEPT_FOLDERS = ("objects", "refs", "logs")
_STASH_LOG = ".git/logs/refs/stash"


def has_stash(checkout: Path) -> bool:
    return os.path.lexists(checkout / _STASH_LOG)


def set_git_folder_aside(git: PrivateGit) -> None:
    """Move the shell's `.git` out of its reach, for `renew_git_folder` to take from. It blocks."""
    if os.path.lexists(git.path / ".git"):
        _remove(_aside(git))
        os.rename(git.path / ".git", _aside(git))


def renew_git_folder(git: PrivateGit) -> None:
    """Give the shell a copy of Gofer's git folder, with its own stash and branches. It blocks."""
    set_git_folder_aside(git)
    old = _aside(git)
    new = git.path / ".git"
    git.copy_to(git.path)
    if old.is_dir() and not old.is_symlink():
        for name in _KEPT_FOLDERS:
            _move_missing(old / name, new / name)
        # `git gc` moves the stash's ref there.
        if _is_plain_file(old / "packed-refs"):
            os.replace(old / "packed-refs", new / "packed-refs")
    _remove(old)


def _aside(git: PrivateGit) -> Path:
    return git.scratch / "shell.git"


def _move_missing(source: Path, target: Path) -> None:
    """Move the regular files below `source` that `target` lacks. No link is followed."""
    for folder, _, names in [] if source.is_symlink() else os.walk(source):
        for file in (Path(folder, name) for name in names):
            moved = target / file.relative_to(source)
            if _is_plain_file(file) and file.suffix != ".lock" and not moved.exists():
                with suppress(FileExistsError, NotADirectoryError):  # A ref is in its way.
                    moved.parent.mkdir(parents=True, exist_ok=True)
                    file.rename(moved)


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _remove(path: Path) -> None:
    """Remove a folder, or whatever a command has put in its place."""
    remove_tree(path)
    path.unlink(missing_ok=True)
