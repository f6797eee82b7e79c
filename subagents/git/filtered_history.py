"""A copy of a git folder in whose history and index some paths have never existed.

Their objects are not in it, so no command can print them. Each tree that listed one is stood in
for by a tree that does not, through `refs/replace`, which keeps every commit's id.
"""

import asyncio
import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from subagents.base.errors import GitError
from subagents.git.command import as_lines, as_names
from subagents.git.layout import SHALLOW_FILE
from subagents.git.queries import IndexEntry, index_entries
from subagents.git.renames import former_names, later_names
from subagents.git.repository import Repository
from subagents.git.scratch_repository import ScratchRepository

# Nothing else is copied: a patch in progress or a commit's draft may quote a hidden file.
_COPIED_PARTS = (
    "HEAD",
    "config",
    "config.worktree",
    "index",
    "info",
    "logs",
    "packed-refs",
    "refs",
    "reftable",
    SHALLOW_FILE,
    "MERGE_HEAD",
    "ORIG_HEAD",
)
_ALL_OBJECTS = ("--objects", "--all", "--reflog", "--indexed-objects", "--missing=allow-any")
_OBJECT_TYPES = {b"40000": b"tree", b"160000": b"commit"}

IsHiddenPath = Callable[[str], bool]


async def copy_history_without(
    is_hidden: IsHiddenPath, checkout: Repository, folder: Path, timeout: float
) -> bool:
    """Create in `folder` a copy of the checkout's git folder without the hidden paths.

    Return False, and create nothing, if git knows of no hidden path. `timeout` is for the commands
    that read the whole history.
    """
    history = replace(checkout, timeout=timeout)
    objects = await history.git("rev-list", *_ALL_OBJECTS)
    index = await index_entries(checkout.git)
    is_hidden = await _extend_to_other_names(is_hidden, history, {entry.path for entry in index})
    plan = await asyncio.to_thread(_FilterPlan, objects.stdout, index, is_hidden)
    if not plan.hidden_paths:
        return False

    copy = ScratchRepository(folder)
    await asyncio.to_thread(copy.create_as_copy, checkout.layout, _COPIED_PARTS)
    self_contained_index = ("--no-split-index", "--no-untracked-cache")
    await checkout.git(
        "update-index",
        *self_contained_index,
        "--force-remove",
        "-z",
        "--stdin",
        stdin=as_names(plan.paths_to_unstage),
        env={"GIT_INDEX_FILE": str(folder / "index")},
    )
    replaced = await _replace_trees(history, plan, copy)
    copy.borrow_from(checkout.layout)
    await history.git(
        "pack-objects",
        "-q",
        "--window=0",
        str(copy.objects / "pack/pack"),
        stdin=as_lines(sha for sha in plan.visible_objects if sha not in replaced),
        env=copy.object_variables(),
    )
    copy.stop_borrowing()
    return True


async def has_hidden_path(is_hidden: IsHiddenPath, repository: Repository) -> bool:
    """Return whether a hidden path is in the history or the index, or True if git cannot tell."""
    try:
        objects = await repository.git("rev-list", *_ALL_OBJECTS)
        # `rev-list` names a moved file only once, and maybe by its name on another branch.
        at_head = await repository.git("ls-tree", "-rz", "--name-only", "HEAD", ok=(0, 128))
    except GitError:
        return True
    paths = [line.partition(" ")[2] for line in os.fsdecode(objects.stdout).split("\n")]
    paths += at_head.names
    return await asyncio.to_thread(lambda: any(is_hidden(path) for path in paths if path))


async def _extend_to_other_names(
    is_hidden: IsHiddenPath, source: Repository, tracked: set[str]
) -> IsHiddenPath:
    """Return a test that also hides a hidden file's earlier names and those on other branches.

    `tracked` are the paths in the index. The hidden ones among them are followed.
    """
    hidden = await asyncio.to_thread(lambda: set(filter(is_hidden, tracked)))
    other_names = await former_names(source, "--all", hidden) | await later_names(source, hidden)
    other_names -= tracked  # A name that the index has now belongs to another file.
    return lambda path: path in other_names or is_hidden(path)


class _FilterPlan:
    """Which objects and index entries are left out of the copy, and which trees may list them."""

    def __init__(self, objects: bytes, index: list[IndexEntry], is_hidden: IsHiddenPath) -> None:
        """Make the plan from what `git rev-list --objects` printed, and from the index."""
        self._is_hidden = is_hidden
        object_paths = _parse_object_paths(objects)
        all_paths = {*object_paths.values(), *(entry.path for entry in index)}
        self.hidden_paths = {path for path in all_paths if path and is_hidden(path)}
        self.paths_to_unstage = [entry.path for entry in index if entry.path in self.hidden_paths]

        hidden = {sha for sha, path in object_paths.items() if path in self.hidden_paths}
        hidden |= {entry.id for entry in index if entry.path in self.hidden_paths}
        # Content that a visible file has too is no secret.
        hidden -= {entry.id for entry in index if entry.path not in self.hidden_paths}
        self._hidden_objects = hidden
        self.visible_objects = [sha for sha in object_paths if sha not in hidden]

        parents = {str(folder) for path in self.hidden_paths for folder in Path(path).parents}
        parents = (parents | {""}) - self.hidden_paths
        # This has the path of each tree that is above a hidden path, by the tree's id.
        self.parent_trees = {
            sha: path or "" for sha, path in object_paths.items() if path in parents
        }

    def filtered_listings(self, batch: bytes) -> dict[str, bytes]:
        """Return, for each tree that lists something hidden, `mktree` input for one without it.

        `batch` is what `git cat-file --batch` prints for `parent_trees`.
        """
        listings = {}
        header_start = 0
        for sha, folder in self.parent_trees.items():
            content_start = batch.index(b"\n", header_start) + 1
            _, object_type, size = batch[header_start:content_start].split()
            content_end = content_start + int(size)
            header_start = content_end + 1
            if object_type != b"tree":
                continue
            # A tree's entry is a mode, a name, and an id in binary, half as long as in hex.
            entry_pattern = re.compile(rb"(?s)(\d+) ([^\0]+)\0(.{%d})" % (len(sha) // 2))
            entries = entry_pattern.findall(batch, content_start, content_end)
            lines = []
            for mode, name, binary_id in entries:
                entry_id = binary_id.hex()
                path = os.path.join(folder, os.fsdecode(name))
                if entry_id not in self._hidden_objects and not self._is_hidden(path):
                    entry_type = _OBJECT_TYPES.get(mode, b"blob")
                    lines.append(b"%s %s %s\t%s\0" % (mode, entry_type, entry_id.encode(), name))
            if len(lines) < len(entries):
                listings[sha] = b"".join(lines) + b"\0"
        return listings


def _parse_object_paths(objects: bytes) -> dict[str, str | None]:
    """Return each object's path from `git rev-list --objects`: None for a commit, "" for its tree.

    Git names each object once, by the newest place where it finds it.
    """
    paths = {}
    for line in os.fsdecode(objects).split("\n")[:-1]:
        sha, separator, path = line.partition(" ")
        paths[sha] = path if separator else None
    return paths


async def _replace_trees(
    source: Repository, plan: _FilterPlan, copy: ScratchRepository
) -> set[str]:
    """Write into `copy` a replacement for each tree that lists something hidden.

    Return the ids of the trees that were replaced.
    """
    trees = await source.git("cat-file", "--batch", stdin=as_lines(plan.parent_trees))
    listings = await asyncio.to_thread(plan.filtered_listings, trees.stdout)
    command = ("mktree", "-z", "--batch", "--missing")
    stdin = b"".join(listings.values())
    new_trees = await source.git(*command, stdin=stdin, env=copy.object_variables())
    _add_replace_refs(copy.git_dir, dict(zip(listings, new_trees.text.split(), strict=True)))
    return set(listings)


def _add_replace_refs(git_dir: Path, replacements: dict[str, str]) -> None:
    """Add the refs that make git read each object's replacement in its place."""
    file = git_dir / "packed-refs"
    # The file's first line promises that the refs are sorted, which the new refs are not.
    packed = re.sub(rb"\A#.*\n", b"", file.read_bytes()) if file.exists() else b""
    lines = (f"{new} refs/replace/{old}" for old, new in replacements.items())
    file.write_bytes(packed + as_lines(lines))
