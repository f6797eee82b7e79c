"""A git folder that only Gofer writes. It borrows a repository's objects, and adds its own."""

import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from subagents.checkouts.folder import LooseFolder
from subagents.git.layout import SHALLOW_FILE, GitLayout
from subagents.git.queries import create_commit, identity_variables, is_ancestor, raw_changes
from subagents.git.raw_diff import RawEntry
from subagents.git.remote import Remote
from subagents.git.repository import Repository
from subagents.git.scratch_repository import (
    ALTERNATES_FILE,
    ATTRIBUTES_FILE,
    ScratchRepository,
)
from subagents.sandbox.command import Mount, MountKind
from subagents.settings.schema import GOFER_EMAIL

# Writing a whole tree takes longer than the reads that the git timeout is meant for.
WHOLE_TREE_FACTOR = 10

_AUTHOR = identity_variables("Gofer", GOFER_EMAIL)


@dataclass(frozen=True)
class FileChange:
    """The number of lines that a change adds to and removes from one file."""

    path: str
    added: int
    removed: int


@dataclass(frozen=True, kw_only=True)
class PrivateGit(LooseFolder):
    """The repository in which Gofer snapshots, merges and commits its work on `source`.

    To an errand, it is `source` with other files. Its git folder is a `ScratchRepository`.
    """

    source: Repository
    # It borrows the objects of the repository, and then of what Gofer has fetched for a checkout.
    lenders: tuple[GitLayout, ...]

    def prefix_in(self, workspace: Path) -> str:
        return self.source.prefix_in(workspace)

    async def remote(self, preferred: str = "origin") -> Remote | None:
        return await self.source.remote(preferred)

    @property
    def lfs_store(self) -> Path:
        """The folder that holds the content of the work's files in Git LFS."""
        return self.scratch / "lfs"

    @property
    def storage(self) -> ScratchRepository:
        """The git folder, which holds the work's own objects and its index."""
        return ScratchRepository(self.git_dir)

    async def create(self) -> None:
        """Create the git folder, with the history and the attributes of `source`."""
        await self.storage.create_for(self.source, is_bare=False, timeout=self.timeout)
        self.refresh_alternates()
        self.storage.carry_over(self.source.layout, SHALLOW_FILE, ATTRIBUTES_FILE)
        # Reset every file's `diff` attribute. Otherwise a text file that is marked as binary
        # would be neither shown nor searched for secrets.
        self.storage.add_attributes("* !diff")

    def refresh_alternates(self) -> None:
        """Borrow the objects of each lender that exists by now."""
        self.storage.borrow_from(*self.present_lenders())

    def copy_to(self, folder: Path) -> None:
        """Give `folder` a copy of the git folder, for sandboxed code to use. This blocks."""
        copy = ScratchRepository(folder / ".git")
        copy.remove()
        # Another run may be writing an object just now, whose temporary file is about to go.
        shutil.copytree(self.git_dir, copy.git_dir, ignore=shutil.ignore_patterns("tmp_obj_*"))
        # Switch all filters off, since the files in `folder` are already as git stores them.
        copy.add_attributes("* !filter")

    def object_mounts(self, seen_at: Path, *, moves_folders: bool) -> list[Mount]:
        """Return the mounts that lend the objects to a copy made by `copy_to`.

        `seen_at` is where the sandbox shows the folder that holds the copy. That may cover the
        lender, so a sandbox that `moves_folders` shows the objects elsewhere, and tells git where.
        """
        lent = {
            Path(f"/objects/{self.scratch.name}-{index}"): lender.common_dir / "objects"
            for index, lender in enumerate(self.present_lenders())
        }
        mounts = [Mount(MountKind.READ_ONLY, target, source) for target, source in lent.items()]
        if not moves_folders:
            return mounts
        empty_file = self.scratch / "no-alternates"
        empty_file.touch()
        for target in list(lent)[1:]:
            # This lender borrows from the first one, by a path that the sandbox lacks.
            mounts.append(Mount(MountKind.READ_ONLY, target / "info/alternates", empty_file))
        alternates = self.scratch / f"lent-by-{len(lent)}"
        if not alternates.exists():
            alternates.write_text("\n".join(map(str, lent)))
        return [*mounts, Mount(MountKind.READ_ONLY, seen_at / ".git" / ALTERNATES_FILE, alternates)]

    def present_lenders(self) -> list[GitLayout]:
        """Return the repository's layout, and that of Gofer's fetched copy once that is set up."""
        repository, *copies = self.lenders
        ready = [copy for copy in copies if (copy.common_dir / ALTERNATES_FILE).exists()]
        return [repository, *ready]

    async def names(self, *arguments: str, **options: Any) -> list[str]:
        """Run git with `arguments`, which must include `-z`, and return the entries it prints."""
        output = await self.git(*arguments, **options)
        return output.names

    async def tree_of(self, revision: str) -> str:
        """Return the id of a commit's tree."""
        output = await self.git("rev-parse", f"{revision}^{{tree}}")
        return output.text

    async def commit_tree(self, tree: str, *parents: str, message: str = "Work so far") -> str:
        """Write a scratch commit with the files of a tree or commit, and return its id."""
        return await create_commit(self.git, f"{tree}^{{tree}}", parents, f"{message}\n", _AUTHOR)

    async def contains(self, commit: str, ancestor: str) -> bool:
        """Return whether `ancestor` is `commit` or is in its history."""
        return await is_ancestor(self.git, ancestor, commit)

    async def merge(self, ours: str, theirs: str) -> tuple[str, list[str]]:
        """Merge two commits, and return the tree and the files in it that have conflicts."""
        options = ("--write-tree", "--name-only", "--no-messages", "-z")
        tree, *conflicts = await self.names("merge-tree", *options, ours, theirs, ok=(0, 1))
        return tree, conflicts

    async def merge_all(self, commits: list[str]) -> str:
        """Return a commit in which all the commits are merged, whatever the conflicts."""
        merged = commits[0]
        for other in commits[1:]:
            tree, _conflicts = await self.merge(merged, other)
            merged = await self.commit_tree(tree, merged, other)
        return merged

    async def apply_change(self, old: str, new: str, *, onto: str) -> tuple[str, list[str]]:
        """Apply the change from `old` to `new` to `onto`, and return the tree and its conflicts.

        All three are trees or commits. Where a conflict can have no markers, as in a binary file,
        `onto` keeps its version.
        """
        base = await self.commit_tree(old)
        ours = await self.commit_tree(onto, base)
        theirs = await self.commit_tree(new, base)
        return await self.merge(ours, theirs)

    async def raw_changes(self, old: str, new: str) -> list[RawEntry]:
        """Return each path that differs between two trees or commits, with its modes and ids."""
        return await raw_changes(self.git, old, new)

    async def changes(self, old: str, new: str, *options: str) -> list[FileChange]:
        """Return each file that differs between two trees or commits, with its counts of lines."""
        words = await self.names("diff-tree", "-r", "--numstat", "-z", *options, old, new)
        return parse_numstat(words)


def parse_numstat(words: Iterable[str]) -> list[FileChange]:
    """Return the changes in the entries that `git diff --numstat -z` has printed."""
    remaining = iter(words)
    changes = []
    for row in remaining:
        added, removed, path = row.split("\t", 2)
        if not path:
            # A file with two names has them in the next two entries.
            old_path = next(remaining)
            new_path = next(remaining)
            path = old_path if new_path == os.devnull else new_path
        if added == "-":  # A binary file has no counts.
            changes.append(FileChange(path, added=0, removed=0))
        else:
            changes.append(FileChange(path, int(added), int(removed)))
    return changes
