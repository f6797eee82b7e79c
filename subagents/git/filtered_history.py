"""A copy of a git folder in whose history and index some paths have never existed.

Their objects are not in it, so no command can print them. Each tree that listed one is stood in
for by a tree that does not, through `refs/replace`, which keeps every commit's id.
"""

import asyncio
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from subagents.base.errors import GitError
from subagents.git.command import as_lines, as_names
from subagents.git.layout import Layout
from subagents.git.renames import former_names, later_names
from subagents.git.repository import Repository
from subagents.git.scratch_repository import ScratchRepository

# Nothing else is copied: a patch in progress or a commit's draft may quote a hidden file.
_PARTS = ("HEAD", "config", "config.worktree", "index", "info", "logs", "packed-refs", "refs")
_MORE_PARTS = ("reftable", "shallow", "MERGE_HEAD", "ORIG_HEAD")
_EVERYTHING = ("--objects", "--all", "--reflog", "--indexed-objects", "--missing=allow-any")
_KINDS = {b"40000": b"tree", b"160000": b"commit"}

Hidden = Callable[[str], bool]


async def copy_without(
    is_hidden: Hidden, checkout: Repository, layout: Layout, source: Repository, copy: Path
) -> bool:
    """Make `copy`, unless git knows of no hidden path. `source` has the objects of `checkout`."""
    listed = await source.git("rev-list", *_EVERYTHING)
    staged = await checkout.git("ls-files", "--stage", "-z")
    tracked = {entry.partition("\t")[2] for entry in staged.names}
    is_hidden = await _under_any_name(is_hidden, source, tracked)
    plan = await asyncio.to_thread(_Plan, listed.stdout, staged.stdout, is_hidden)
    if not plan.hidden_paths:
        return False
    scratch = ScratchRepository(copy)
    await asyncio.to_thread(scratch.create_as_copy, layout, (*_PARTS, *_MORE_PARTS))
    await checkout.git(
        *("update-index", "--no-split-index", "--no-untracked-cache"),
        *("--force-remove", "-z", "--stdin"),
        stdin=as_names(plan.unstage),
        env={"GIT_INDEX_FILE": str(copy / "index")},
    )
    into_copy = scratch.object_variables()
    trees = await source.git("cat-file", "--batch", stdin=as_lines(plan.holders))
    stand_ins = await asyncio.to_thread(lambda: dict(plan.stand_ins(trees.stdout)))
    made = await source.git(
        "mktree", "-z", "--batch", "--missing", stdin=b"".join(stand_ins.values()), env=into_copy
    )
    _add_refs(copy, dict(zip(stand_ins, made.text.split(), strict=True)))
    scratch.borrow_from(layout)
    await source.git(
        *("pack-objects", "-q", "--window=0", str(copy / "objects/pack/pack")),
        stdin=as_lines(sha for sha in plan.kept if sha not in stand_ins),
        env=into_copy,
    )
    scratch.stop_borrowing()
    return True


async def knows_of_any(is_hidden: Hidden, repository: Repository) -> bool:
    """Whether a hidden path is in the history or the index. If git cannot tell, one may be."""
    try:
        listed = await repository.git("rev-list", *_EVERYTHING)
        # That names a moved file only once, and maybe by its name on another branch.
        at_head = await repository.git("ls-tree", "-rz", "--name-only", "HEAD", ok=(0, 128))
    except GitError:
        return True
    paths = [line.partition(" ")[2] for line in os.fsdecode(listed.stdout).split("\n")]
    paths += at_head.names
    return await asyncio.to_thread(lambda: any(is_hidden(path) for path in paths if path))


async def _under_any_name(is_hidden: Hidden, source: Repository, tracked: set[str]) -> Hidden:
    """Hide the names that a hidden file had before a move, or has on another branch, too."""
    hidden = await asyncio.to_thread(lambda: set(filter(is_hidden, tracked)))
    others = await former_names(source, "--all", hidden) | await later_names(source, hidden)
    others -= tracked  # A name that is in use here is another file's.
    return lambda path: path in others or is_hidden(path)


class _Plan:
    def __init__(self, listed: bytes, staged: bytes, is_hidden: Hidden) -> None:
        self._is_hidden = is_hidden
        # Git names each object once, by the newest place where it finds it. A commit has none.
        rows = (line.partition(" ") for line in os.fsdecode(listed).split("\n")[:-1])
        objects = {sha: path if has_path else None for sha, has_path, path in rows}
        entries = (entry.partition("\t") for entry in os.fsdecode(staged).split("\0")[:-1])
        index = [(facts.split()[1], path) for facts, _, path in entries]
        paths = {*objects.values(), *(path for _, path in index)}
        self.hidden_paths = {path for path in paths if path and is_hidden(path)}
        self.unstage = [path for _, path in index if path in self.hidden_paths]
        hidden = {sha for sha, path in (*objects.items(), *index) if path in self.hidden_paths}
        self._hidden = hidden - {sha for sha, path in index if path not in self.hidden_paths}
        self.kept = [sha for sha in objects if sha not in self._hidden]
        above = {str(folder) for path in self.hidden_paths for folder in Path(path).parents}
        above = (above | {""}) - self.hidden_paths
        self.holders = {sha: path or "" for sha, path in objects.items() if path in above}

    def stand_ins(self, batch: bytes) -> Iterator[tuple[str, bytes]]:
        """For each tree that lists something hidden, what `mktree` needs to make it without."""
        at = 0
        for sha, folder in self.holders.items():
            start = batch.index(b"\n", at) + 1
            _, kind, size = batch[at:start].split()
            at = start + int(size) + 1
            entry = re.compile(rb"(?s)(\d+) ([^\0]+)\0(.{%d})" % (len(sha) // 2))
            entries = entry.findall(batch, start, at - 1) if kind == b"tree" else []
            kept = [
                b"%s %s %s\t%s\0" % (mode, _KINDS.get(mode, b"blob"), raw.hex().encode(), name)
                for mode, name, raw in entries
                if raw.hex() not in self._hidden
                and not self._is_hidden(os.path.join(folder, os.fsdecode(name)))
            ]
            if len(kept) < len(entries):
                yield sha, b"".join(kept) + b"\0"


def _add_refs(copy: Path, replacements: dict[str, str]) -> None:
    file = copy / "packed-refs"
    # The first line promises an order that these break.
    packed = re.sub(rb"\A#.*\n", b"", file.read_bytes()) if file.exists() else b""
    lines = (f"{new} refs/replace/{old}" for old, new in replacements.items())
    file.write_bytes(packed + as_lines(lines))
