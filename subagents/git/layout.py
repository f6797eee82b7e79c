"""Where a repository keeps its parts, found without starting git."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from subagents.base.files import read_regular

_ON_A_BRANCH = re.compile(r"ref: refs/heads/((?!.*\.\.)\w[\w./+#@-]*)", re.ASCII)
_OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


@dataclass(frozen=True)
class Layout:
    git_dir: Path
    # Differs from `git_dir` in a linked worktree.
    common_dir: Path
    bare: bool

    @property
    def is_shallow(self) -> bool:
        return (self.common_dir / "shallow").exists()


def layout_of(folder: Path) -> Layout:
    git_dir = folder / ".git"
    if not os.path.lexists(git_dir):
        return Layout(folder, folder, bare=True)
    pointer = _first_line(git_dir)
    if pointer:
        git_dir = folder / pointer.removeprefix("gitdir: ")
    common = _first_line(git_dir / "commondir")
    return Layout(git_dir, git_dir / common if common else git_dir, bare=False)


def is_git_folder(folder: Path) -> bool:
    """Such as a bare clone, whatever it is called."""
    return all(os.path.lexists(folder / name) for name in ("HEAD", "objects", "refs"))


def plain_head(layout: Layout) -> tuple[str, str] | None:
    """The commit and the branch of HEAD, where two loose files give them. Else ask git."""
    branch = _ON_A_BRANCH.fullmatch(_first_line(layout.git_dir / "HEAD"))
    sha = _first_line(layout.common_dir / "refs/heads" / branch[1]) if branch else ""
    return (sha, branch[1]) if branch and _OBJECT_ID.fullmatch(sha) else None


def checkout_around(folder: Path) -> Path | None:
    """The nearest folder with a `.git`, from `folder` upwards."""
    return next((at for at in (folder, *folder.parents) if os.path.lexists(at / ".git")), None)


def _first_line(path: Path) -> str:
    return os.fsdecode(read_regular(path, 8192) or b"").rstrip("\r\n")
