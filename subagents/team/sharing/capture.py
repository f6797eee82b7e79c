"""The index and the working tree as trees, made from a copy of the index."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from subagents.base.errors import UsageError
from subagents.base.files import read_regular
from subagents.git.attributes import (
    filters_of,
    remove_from_index,
    require_filters,
    runnable_filters,
    unstage,
    unstage_unedited,
)
from subagents.git.command import as_names
from subagents.git.queries import symbolic_ref_target, write_index_tree
from subagents.git.raw_diff import ABSENT, RAW, entries_of
from subagents.team.sharing.local_checkout import LocalCheckout


@dataclass(frozen=True)
class Capture:
    """Equal for as long as the work stays as it is."""

    branch: str | None
    head: str
    index_tree: str
    working_tree: str
    # Changed on disk, and too large to be worth reading.
    oversized: tuple[str, ...]
    # New files that were not asked for.
    untracked: int


async def capture(local: LocalCheckout, *, untracked: bool, max_bytes: float) -> Capture:
    head = (await local.git("rev-parse", "-q", "--verify", "HEAD^{commit}", ok=(0, 1))).text
    if not head:
        raise UsageError("This branch has no commit yet. Make the first one, then share.")
    index = local.copy_index()
    git = partial(local.git, index=index)
    if (await local.git("ls-files", "--unmerged", index=index)).stdout:
        # A path in conflict has no one staged version, so it counts as not staged.
        unmerged = await local.git(
            "diff-index", "--cached", "--diff-filter=U", *RAW, head, "--", index=index
        )
        conflicted = entries_of(unmerged.stdout)
        await unstage(git, conflicted)
    else:
        conflicted = []
    await local.git("update-index", "-q", "--ignore-submodules", "--refresh", index=index)
    index_tree = await write_index_tree(git)

    differing = await local.git("diff-files", *RAW, "--ignore-submodules=dirty", index=index)
    entries = entries_of(differing.stdout)
    others = await local.git("ls-files", "-z", "--others", "--exclude-standard", index=index)
    # A name that ends in a slash is another repository.
    new = {path for path in others.names if path[-1] != "/"}
    wanted = new if untracked else new.intersection(entry.path for entry in conflicted)
    changed = wanted.union(entry.path for entry in entries if entry.mode != ABSENT)
    oversized = {path for path in changed if _size(local.root / path) > max_bytes}
    deleted = [entry.path for entry in entries if entry.mode == ABSENT]
    filters = await filters_of(git, changed)
    await remove_from_index(git, deleted)
    to_add = sorted(changed - oversized)
    if to_add:
        runnable = await runnable_filters(git) if filters else set()
        required = require_filters(runnable.intersection(filters.values()))
        options = ("--add", "--remove", "--replace", "-z", "--stdin")
        await git(*required, "update-index", *options, stdin=as_names(to_add))
    await unstage_unedited(git, local.root, index_tree, changed, filters)
    return Capture(
        branch=await _branch(local),
        head=head,
        index_tree=index_tree,
        working_tree=await write_index_tree(git),
        oversized=tuple(sorted(oversized)),
        untracked=len(new - wanted),
    )


async def _branch(local: LocalCheckout) -> str | None:
    """The branch that is checked out, or being rebased."""
    ref = await symbolic_ref_target(local.git) or ""
    for folder in ("rebase-merge", "rebase-apply"):
        name = read_regular(local.layout.git_dir / folder / "head-name")
        ref = ref or (name or b"").decode("utf-8", "replace").strip()
    return ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else None


def _size(path: Path) -> int:
    with suppress(OSError):
        return path.lstat().st_size
    return 0
