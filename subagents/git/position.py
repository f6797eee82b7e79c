"""Where a checkout stands, apart from its files: its branch, its commit and what is staged."""

import hashlib
import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from subagents.base.errors import GitError
from subagents.git.layout import layout_of
from subagents.git.repository import Repository

_DETACHED = "HEAD"


@dataclass(frozen=True)
class GitPosition:
    branch: str
    # Empty before the first commit.
    commit: str
    staged: str
    tips: dict[str, str] = field(default_factory=dict, compare=False)


async def position_of(checkout: Repository) -> GitPosition:
    listed = await checkout.git("branch", "--format=%(HEAD)%00%(refname)%00%(objectname)")
    rows = [line.split("\0") for line in os.fsdecode(listed.stdout).split("\n")[:-1]]
    branch, commit = next(((ref, sha) for mark, ref, sha in rows if mark == "*"), ("", ""))
    staged = hashlib.sha256()
    await checkout.git("ls-files", "--stage", "-z", consume=staged.update)
    return GitPosition(
        branch if branch.startswith("refs/") else _DETACHED,
        commit,
        staged.hexdigest(),
        {ref: sha for _, ref, sha in rows},
    )


async def go_back(checkout: Repository, to: GitPosition, tip: str, index: Path) -> None:
    """No file is touched. `tip` is where the branch of `to` must be now; empty if it is gone."""
    target = layout_of(checkout.path).git_dir / "index"
    lock = target.with_suffix(".lock")
    try:
        lock.touch(exist_ok=False)
    except FileExistsError:
        raise GitError("another git command is at work in it") from None
    try:
        reason = ("-m", "gofer undo")
        if to.branch == _DETACHED:
            await checkout.git("update-ref", *reason, "--no-deref", "HEAD", to.commit)
        else:
            await checkout.git("update-ref", *reason, to.branch, to.commit, tip)
            await checkout.git("symbolic-ref", "HEAD", to.branch)
        shutil.copy2(index, lock)
    except BaseException:
        lock.unlink()
        raise
    lock.replace(target)
