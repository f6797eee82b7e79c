"""The places where a repository keeps its parts, found without starting git."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from subagents.base.files import read_regular

# This file of a git folder lists the commits at which its history is cut off.
SHALLOW_FILE = "shallow"

_ON_A_BRANCH = re.compile(r"ref: refs/heads/((?!.*\.\.)\w[\w./+#@-]*)", re.ASCII)
_OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_MAX_LINE_BYTES = 8192


@dataclass(frozen=True)
class GitLayout:
    """The git folders of a repository."""

    git_dir: Path
    # This folder holds the objects and branches. It differs from `git_dir` in a linked worktree.
    common_dir: Path
    bare: bool

    @property
    def shallow_file(self) -> Path:
        return self.common_dir / SHALLOW_FILE

    @property
    def is_shallow(self) -> bool:
        return self.shallow_file.exists()


def layout_of(folder: Path) -> GitLayout:
    """Return the git folders of the repository in `folder`. Without a `.git`, it is bare."""
    git_dir = folder / ".git"
    if not os.path.lexists(git_dir):
        return GitLayout(folder, folder, bare=True)
    # In a linked worktree or a submodule, `.git` is a file that names the real git folder.
    pointer = _read_line(git_dir)
    if pointer:
        git_dir = folder / pointer.removeprefix("gitdir: ")
    common = _read_line(git_dir / "commondir")
    return GitLayout(git_dir, git_dir / common if common else git_dir, bare=False)


def is_git_folder(folder: Path) -> bool:
    """Return whether `folder` is itself a git folder, such as a bare clone, by any name."""
    return all(os.path.lexists(folder / name) for name in ("HEAD", "objects", "refs"))


def plain_head(layout: GitLayout) -> tuple[str, str] | None:
    """Return HEAD's commit and branch from their loose files, or None if git must be asked."""
    on_branch = _ON_A_BRANCH.fullmatch(_read_line(layout.git_dir / "HEAD"))
    if on_branch is None:
        return None
    branch = on_branch[1]
    sha = _read_line(layout.common_dir / "refs/heads" / branch)
    return (sha, branch) if _OBJECT_ID.fullmatch(sha) else None


def checkout_around(folder: Path) -> Path | None:
    """Return the nearest folder with a `.git`, from `folder` upwards."""
    for candidate in (folder, *folder.parents):
        if os.path.lexists(candidate / ".git"):
            return candidate
    return None


def _read_line(path: Path) -> str:
    """Return the text of a file of one line, or an empty string if it cannot be read."""
    return os.fsdecode(read_regular(path, _MAX_LINE_BYTES) or b"").rstrip("\r\n")
