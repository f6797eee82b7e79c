"""The capture of someone's index and working tree as two trees, made in a copy of the index."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from subagents.base.errors import UsageError
from subagents.base.files import read_regular
from subagents.git.attributes import (
    add_to_index,
    read_filters,
    remove_from_index,
    require_filters,
    runnable_filters,
    unstage,
    unstage_unedited,
)
from subagents.git.command import Git
from subagents.git.queries import symbolic_ref_target, write_index_tree
from subagents.git.raw_diff import ABSENT, RAW, entries_of
from subagents.team.sharing.local_checkout import LocalCheckout


@dataclass(frozen=True)
class Capture:
    """The state of someone's work. Two captures are equal as long as the work is unchanged."""

    branch: str | None
    head: str
    index_tree: str
    working_tree: str
    # These files have changed on disk, and are too large to be worth reading.
    oversized: tuple[str, ...]
    # This many new files are left out, because they were not asked for.
    untracked: int


async def capture(local: LocalCheckout, *, untracked: bool, max_bytes: float) -> Capture:
    """Write the index and the working tree as trees, without touching the person's own index.

    New files are included only with `untracked`, and no file over `max_bytes` is.
    """
    head_output = await local.git("rev-parse", "-q", "--verify", "HEAD^{commit}", ok=(0, 1))
    head = head_output.text
    if not head:
        raise UsageError("This branch has no commit yet. Make the first one, then share.")
    git = partial(local.git, index=local.copy_index())
    conflicted = await _unstage_conflicts(git, head)
    await git("update-index", "-q", "--ignore-submodules", "--refresh")
    index_tree = await write_index_tree(git)

    diff = await git("diff-files", *RAW, "--ignore-submodules=dirty")
    unstaged = entries_of(diff.stdout)
    new = await _untracked_files(git)
    # A conflicted file that HEAD lacks has just been unstaged. It only seems new, so it is shared.
    wanted = new if untracked else new & conflicted
    changed = wanted.union(entry.path for entry in unstaged if entry.mode != ABSENT)
    oversized = {path for path in changed if _file_size(local.root / path) > max_bytes}
    deleted = [entry.path for entry in unstaged if entry.mode == ABSENT]

    filters = await read_filters(git, changed)
    await remove_from_index(git, deleted)
    runnable = await runnable_filters(git) if filters else set()
    required = require_filters(runnable.intersection(filters.values()))
    await add_to_index(git, changed - oversized, required)
    await unstage_unedited(git, local.root, index_tree, changed, filters)
    return Capture(
        branch=await _current_branch(local),
        head=head,
        index_tree=index_tree,
        working_tree=await write_index_tree(git),
        oversized=tuple(sorted(oversized)),
        untracked=len(new - wanted),
    )


async def _unstage_conflicts(git: Git, head: str) -> set[str]:
    """Put the paths that are in conflict back as `head` has them, and return them.

    Such a path has no one staged version, so it counts as not staged.
    """
    unmerged = await git("ls-files", "--unmerged")
    if not unmerged.stdout:
        return set()
    diff = await git("diff-index", "--cached", "--diff-filter=U", *RAW, head, "--")
    entries = entries_of(diff.stdout)
    await unstage(git, entries)
    return {entry.path for entry in entries}


async def _untracked_files(git: Git) -> set[str]:
    """Return the files that are neither in the index nor ignored."""
    output = await git("ls-files", "-z", "--others", "--exclude-standard")
    # A name that ends in a slash is another repository.
    return {path for path in output.names if not path.endswith("/")}


async def _current_branch(local: LocalCheckout) -> str | None:
    """Return the branch that is checked out or being rebased, or None if there is none."""
    ref = await symbolic_ref_target(local.git) or ""
    for rebase_folder in ("rebase-merge", "rebase-apply"):
        if not ref:
            head_name = read_regular(local.layout.git_dir / rebase_folder / "head-name") or b""
            ref = head_name.decode("utf-8", "replace").strip()
    return ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else None


def _file_size(path: Path) -> int:
    """Return a file's size in bytes, or 0 if it is gone."""
    with suppress(OSError):
        return path.lstat().st_size
    return 0
