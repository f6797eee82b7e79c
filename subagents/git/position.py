"""A checkout's branch, commit and staged state, and restoring them for an undo."""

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
    """Where a checkout stands, apart from its files."""

    # The full name of the branch that is checked out, or `HEAD` if there is none.
    branch: str
    # The commit is empty before the first one is made.
    commit: str
    # A digest of everything in the index.
    staged: str
    # The commit of each local branch, by the branch's full name.
    tips: dict[str, str] = field(default_factory=dict, compare=False)


async def read_position(checkout: Repository) -> GitPosition:
    """Return the checkout's branch and commit, a digest of its index, and its branches' tips."""
    output = await checkout.git("branch", "--format=%(HEAD)%00%(refname)%00%(objectname)")
    branch = _DETACHED
    commit = ""
    tips = {}
    for line in os.fsdecode(output.stdout).split("\n")[:-1]:
        head_mark, ref, sha = line.split("\0")
        tips[ref] = sha
        if head_mark == "*":
            commit = sha
            branch = ref if ref.startswith("refs/") else _DETACHED
    index_digest = hashlib.sha256()
    await checkout.git("ls-files", "--stage", "-z", consume=index_digest.update)
    return GitPosition(branch, commit, index_digest.hexdigest(), tips)


async def restore_position(checkout: Repository, to: GitPosition, tip: str, index: Path) -> None:
    """Put HEAD and its branch back at the position `to`, and restore the saved `index`.

    No file of the working tree is touched. `tip` is where the branch of `to` must be now, or empty
    if that branch is gone.
    """
    target = layout_of(checkout.path).git_dir / "index"
    # The saved index goes in as git would write one: into `index.lock`, which is then renamed.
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
