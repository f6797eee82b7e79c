"""A git folder that only Gofer writes. It borrows a repository's objects, and adds its own."""

import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from subagents.checkouts.folder import LooseFolder
from subagents.git.layout import Layout
from subagents.git.queries import create_commit, is_ancestor, raw_changes
from subagents.git.raw_diff import RawEntry
from subagents.git.remote import Remote
from subagents.git.repository import Repository
from subagents.git.scratch_repository import ATTRIBUTES_FILE, SHALLOW_FILE, ScratchRepository

# Writing a whole tree takes longer than the reads that the git timeout is meant for.
WHOLE_TREE_FACTOR = 10

_AUTHOR = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Gofer"), ("EMAIL", "gofer@noreply.invalid"))
}


@dataclass(frozen=True)
class FileChange:
    path: str
    added: int
    removed: int


@dataclass(frozen=True, kw_only=True)
class PrivateGit(LooseFolder):
    """To an errand, it is `source` with other files."""

    source: Repository
    # Those whose objects it borrows: the repository, then what Gofer has fetched for a checkout.
    lenders: tuple[Layout, ...]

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
        self.borrow()
        self.storage.carry_over(self.source.layout, SHALLOW_FILE, ATTRIBUTES_FILE)
        # A file that is marked as binary would be neither shown nor searched for secrets.
        self.storage.add_attributes("* !diff")

    def borrow(self) -> None:
        """Borrow from each lender that is there by now."""
        self.storage.borrow_from(*self._present_lenders())

    def copy_to(self, folder: Path) -> None:
        """Give `folder` a copy of the git folder, for sandboxed code to use. This blocks."""
        copy = ScratchRepository(folder / ".git")
        copy.remove()
        shutil.copytree(self.git_dir, copy.git_dir)
        # The files there are as git stores them, so no filter has anything to do.
        copy.add_attributes("* !filter")

    def borrowing(self, seen_at: Path) -> list[str]:
        """Options of bubblewrap that lend the repository's objects to such a copy."""
        options = []
        places = []
        nothing = self.scratch / "no-alternates"
        nothing.touch()
        for number, lender in enumerate(self._present_lenders()):
            place = f"/objects/{self.scratch.name}-{number}"
            places.append(place)
            options += ["--ro-bind", str(lender.common_dir / "objects"), place]
            if number:  # It borrows from the first, by a path that the sandbox lacks.
                options += ["--ro-bind", str(nothing), f"{place}/info/alternates"]
        pointer = self.scratch / f"lent-by-{len(places)}"
        if not pointer.exists():
            pointer.write_text("\n".join(places))
        return [*options, "--ro-bind", str(pointer), str(seen_at / ".git/objects/info/alternates")]

    def _present_lenders(self) -> list[Layout]:
        first, *others = self.lenders
        return [
            first,
            *(one for one in others if (one.common_dir / "objects/info/alternates").exists()),
        ]

    async def names(self, *arguments: str, **options: Any) -> list[str]:
        """What a command prints with `-z`."""
        return (await self.git(*arguments, **options)).names

    async def tree_of(self, revision: str) -> str:
        return (await self.git("rev-parse", f"{revision}^{{tree}}")).text

    async def commit_tree(self, tree: str, *parents: str, message: str = "Work so far") -> str:
        return await create_commit(self.git, f"{tree}^{{tree}}", parents, f"{message}\n", _AUTHOR)

    async def holds(self, commit: str, ancestor: str) -> bool:
        return await is_ancestor(self.git, ancestor, commit)

    async def merge(self, ours: str, theirs: str) -> tuple[str, list[str]]:
        """The tree, and the files in it that have conflicts."""
        options = ("--write-tree", "--name-only", "--no-messages", "-z")
        tree, *conflicts = await self.names("merge-tree", *options, ours, theirs, ok=(0, 1))
        return tree, conflicts

    async def union(self, commits: list[str]) -> str:
        """A commit with all of them merged, whatever the conflicts."""
        merged = commits[0]
        for other in commits[1:]:
            merged = await self.commit_tree((await self.merge(merged, other))[0], merged, other)
        return merged

    async def carry(self, was: str, now: str, onto: str) -> tuple[str, list[str]]:
        """As `merge`: `onto`, with the change from `was` to `now`. They are trees or commits.

        Where a conflict can have no markers, as in a binary file, `onto` keeps its version.
        """
        base = await self.commit_tree(was)
        return await self.merge(*[await self.commit_tree(side, base) for side in (onto, now)])

    async def raw_changes(self, old: str, new: str) -> list[RawEntry]:
        """Return each path that differs between two trees or commits, with its modes and ids."""
        return await raw_changes(self.git, old, new)

    async def changes(self, old: str, new: str, *options: str) -> list[FileChange]:
        return counted(await self.names("diff-tree", "-r", "--numstat", "-z", *options, old, new))


def counted(words: Iterable[str]) -> list[FileChange]:
    """From `--numstat -z`. A binary file has no counts, and one with two names has them after."""
    rest = iter(words)
    changes = []
    for row in rest:
        added, removed, path = row.split("\t", 2)
        names = [path] if path else [it for it in (next(rest), next(rest)) if it != os.devnull]
        changes.append(
            FileChange(names[-1], int(added.strip("-") or 0), int(removed.strip("-") or 0))
        )
    return changes
