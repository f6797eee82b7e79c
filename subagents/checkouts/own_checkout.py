"""A checkout of Gofer's own. Its `.git` is for the shell: Gofer goes by a private one."""

import asyncio
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from subagents.base.errors import GitError, GoferError
from subagents.base.files import load, remove_tree, save
from subagents.base.process import MAX_OUTPUT_BYTES
from subagents.checkouts.origin import Origin
from subagents.checkouts.private_git import PrivateGit, as_names
from subagents.checkouts.topic import Moment, Topic, TopicWork
from subagents.git.checkout import Checkout
from subagents.git.divergence import as_lines
from subagents.mirrors.mirror import Mirror
from subagents.secrets.redaction import is_secret_file

# GitHub warns of a file of this size, and refuses one of twice as much.
LARGEST_FILE = 50_000_000
_THEIRS = (b" refs/remotes/origin/", b" refs/tags/")


class OwnCheckout(TopicWork):
    def __init__(self, origin: Origin, topic: Topic, is_hidden: Callable[[str], bool]) -> None:
        super().__init__(origin, topic, is_hidden)
        # A file that is newer than this was changed during the run.
        self.since = time.time()
        # The files that a file tool wrote, which count even where git ignores them.
        self.on_purpose: set[str] = set()

    @property
    def path(self) -> Path:
        return self.git.path

    async def begin(self, commit: str) -> None:
        """Throw away any files that it has, and check out `commit`."""
        self.topic.start, self.topic.parents = commit, [commit]
        await self.origin.hold(commit)
        await asyncio.to_thread(remove_tree, self.path)
        self.path.mkdir(parents=True)
        await write_tree(self.git, commit)
        await self.moved()
        await self.refresh_refs()
        self.before = Moment(await self.git.tree_of(commit), commit, [commit])

    async def snapshot(self) -> str:
        async with self._turn:
            git = self.git.git
            if changed := await self.git.names("ls-files", "-zmo", "--exclude-standard"):
                self.left_out = await asyncio.to_thread(unfit_to_push, self.path, changed)
                wanted = [".", *(f":(exclude,literal){path}" for path in self.left_out)]
                listed = ("--pathspec-from-file=-", "--pathspec-file-nul")
                await git(
                    "add", "-A", "--ignore-errors", *listed, stdin=as_names(wanted), ok=(0, 1)
                )
            if written := [path for path in self.on_purpose if (self.path / path).is_file()]:
                await git("update-index", "--add", "-z", "--stdin", stdin=as_names(written))
            self.on_purpose.clear()
            return (await git("write-tree")).text

    async def put(self, tree: str, conflicts: list[str]) -> None:
        async with self._turn:
            await self.git.git("read-tree", "--reset", "-u", tree)
            await _skip(self.git, is_secret_file, {})
        self.topic.conflicts = conflicts or self.topic.conflicts

    async def moved(self) -> None:
        """Give the shell a fresh `.git`. A merge shows there as committed, so it cannot be lost."""
        head, *merging = parents = self.topic.parents
        if merging:
            head = await self.git.commit_tree(await self.snapshot(), *parents, message="Merge")
        await self._move_head(head)
        await asyncio.to_thread(self.git.copy_to, self.path)
        self.since = time.time()

    async def refresh_refs(self) -> None:
        """The repository's branches and tags as they are now: an older one may have been pruned."""
        branches = self.origin.branches
        listed = await self.source.git(
            "for-each-ref", "--format=%(objectname) %(refname)", branches, "refs/tags/"
        )
        theirs = listed.stdout.replace(f" {branches}".encode(), _THEIRS[0])

        def rewrite(git_dir: Path) -> None:
            with suppress(OSError, GoferError):  # The shell has spoilt its own.
                old, _ = load(file := git_dir / "packed-refs", MAX_OUTPUT_BYTES) or (b"", None)
                lines = (line for line in old.splitlines(keepends=True) if line[:1] not in b"#^")
                own = (line for line in lines if not any(kind in line for kind in _THEIRS))
                save(file, b"".join(own) + theirs)

        for git_dir in (self.git.git_dir, self.path / ".git"):
            await asyncio.to_thread(rewrite, git_dir)

    async def follow_shell(self) -> bool:
        """Take note of a checkout or a merge that git made in the shell.

        Else its files would count as edits, and a patch would revert the branch that was left.
        False if it has left a branch that was pushed, which no commit could then continue.
        """
        topic, head = self.topic, await self.git.commit("HEAD")
        try:
            is_on_branch, known = await self._shells_commits(head)
        except GitError:
            return True
        if is_on_branch:
            merged = [one for one in known if not await self.git.holds(head, one)]
            await self._note_merges(head, merged)
        elif known and known[0] not in (head, topic.parents[0]):
            return await self._switch(known[0])
        return True

    async def _note_merges(self, head: str, merged: list[str]) -> None:
        topic, (first, *others) = self.topic, self.topic.parents
        parents = [first, *[one for one in others if await self.git.holds(head, one)], *merged]
        if parents != topic.parents:
            for commit in merged:
                await self._adopt(commit)
            base = f"refs/remotes/origin/{topic.base}"
            shared = await self.git.git("merge-base", base, *parents, ok=(0, 1, 128))
            topic.parents, topic.start = parents, shared.text or topic.start

    async def _switch(self, commit: str) -> bool:
        if self.topic.is_pushed:
            return False
        self.topic.base = await self._adopt(commit)
        self.topic.start, self.topic.parents = commit, [commit]
        await self._move_head(commit)
        self.before = Moment(await self.git.tree_of(commit), commit, [commit])
        return True

    async def _adopt(self, commit: str) -> str | None:
        await self.origin.hold(commit)
        branch = await self.origin.branch_holding(commit)
        self.topic.is_from_fork |= branch is None and isinstance(self.source, Mirror)
        return branch

    async def _shells_commits(self, head: str) -> tuple[bool, list[str]]:
        """Whether the shell is still on the branch; its newest commits that are not its own."""
        git = self.git
        shell = await Checkout(
            name=git.name, path=self.path, timeout=git.timeout, scratch=git.scratch
        ).surveyed()
        tips = list(filter(None, [await shell.find_commit(it) for it in ("HEAD", "MERGE_HEAD")]))
        if tips in ([], [head]):
            return True, []
        branch = (await shell.git("branch", "--show-current")).text
        goes_on = not (await shell.git("merge-base", "--is-ancestor", head, "HEAD", ok=(0, 1))).code
        recent = (await shell.git("rev-list", "--topo-order", "-200", *tips)).text.split()
        found = await git.git("cat-file", "--batch-check=%(objectname)", stdin=as_lines(recent))
        known = [line for line in found.text.split("\n") if line.isalnum()]
        newest = known and (await git.git("merge-base", "--independent", *known)).text.split()
        return goes_on and branch == self.topic.branch, [it for it in known if it in newest]

    async def _move_head(self, commit: str) -> None:
        await self.git.git("symbolic-ref", "HEAD", f"refs/heads/{self.topic.branch}")
        await self.git.git("update-ref", "HEAD", commit)


async def write_tree(
    git: PrivateGit,
    tree: str,
    is_hidden: Callable[[str], bool] = lambda path: False,
    env: Mapping[str, str] | None = None,
) -> None:
    """Write a tree's files, but for secret and hidden ones, which git takes as unchanged."""
    await git.git("read-tree", tree, env=env)
    await _skip(git, lambda path: is_secret_file(path) or is_hidden(path), env or {})
    await git.git("-c", "checkout.workers=0", "checkout-index", "-afuq", env=env)


async def _skip(git: PrivateGit, is_hidden: Callable[[str], bool], env: Mapping[str, str]) -> None:
    """Submodules too, so that git runs nothing that is planted in the place of one."""

    def choose(entries: list[str]) -> bytes:
        rows = (entry.partition("\t") for entry in entries)
        return as_names(path for facts, _, path in rows if facts[:6] == "160000" or is_hidden(path))

    entries = await git.names("ls-files", "--stage", "-z", env=env)
    if skipped := await asyncio.to_thread(choose, entries):
        await git.git("update-index", "--skip-worktree", "-z", "--stdin", stdin=skipped, env=env)


def unfit_to_push(folder: Path, paths: list[str]) -> list[str]:
    def is_unfit(path: str) -> bool:
        with suppress(OSError):
            is_large = os.lstat(folder / path).st_size > LARGEST_FILE
            return is_large or path.endswith("/") or is_secret_file(path)
        return False

    return list(filter(is_unfit, paths))
