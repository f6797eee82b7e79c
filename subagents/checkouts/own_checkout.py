"""A checkout of Gofer's own. Its `.git` is for the shell: Gofer goes by a private one."""

import asyncio
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from subagents.base.errors import GoferError
from subagents.base.files import load, remove_tree, resolve_inside, save
from subagents.base.paths import is_under
from subagents.base.process import MAX_OUTPUT_BYTES
from subagents.checkouts.origin import Origin
from subagents.checkouts.private_git import PrivateGit
from subagents.checkouts.topic import Moment, PathRules, Topic, TopicWork
from subagents.git.command import as_names
from subagents.secrets.redaction import is_secret_file

# GitHub warns of a file of this size, and refuses one of twice as much.
LARGEST_FILE = 50_000_000
_THEIRS = (b" refs/remotes/origin/", b" refs/tags/")


class OwnCheckout(TopicWork):
    def __init__(self, origin: Origin, topic: Topic, rule_on: PathRules) -> None:
        super().__init__(origin, topic, rule_on)
        # A file that is newer than this was changed during the run.
        self.since = time.time()
        # The files that a file tool wrote, which count even where git ignores them.
        self.on_purpose: set[str] = set()

    @property
    def path(self) -> Path:
        return self.git.path

    async def begin(self, topic: Topic, commit: str) -> None:
        """Throw away any files that it has, and check out `commit`."""
        self.topic, topic.start, topic.parents = topic, commit, [commit]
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
            fit = self.on_purpose.difference(self.left_out)
            if written := [path for path in fit if (self.path / path).is_file()]:
                # It fails where a link has taken a folder's place, and then they are gone anyway.
                await git(
                    "update-index", "--add", "-z", "--stdin", stdin=as_names(written), ok=(0, 128)
                )
            self.on_purpose.clear()
            return (await git("write-tree")).text

    async def put(self, tree: str, conflicts: list[str]) -> None:
        async with self._turn:
            await self.git.git("read-tree", "--reset", "-u", tree)
            await _skip(self.git, is_secret_file, {})
        self.topic.conflicts = sorted({*conflicts, *self.topic.conflicts})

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

    async def require_outside_submodules(self, path: str) -> None:
        top = path.partition("/")[0]
        folders = await self.git.names("ls-tree", "-rdz", "HEAD", "--", *_literally([top]))
        rows = (entry.partition("\t") for entry in folders)
        if any(facts[:6] == "160000" and is_under(path, folder) for facts, _, folder in rows):
            raise GoferError("That is in a submodule. Change it in that repository.")

    async def build_on(self, parents: list[str], head: str | None = None) -> None:
        """Take the files to be an edit of other commits, where git in the shell has brought them.

        What the shell cannot see or write is brought along here, or it would count as reverted.
        """
        git, snapshot = self.git, (await self.git.git("write-tree")).text
        was, now = await git.union(self.topic.parents), await git.union(parents)
        self.on_purpose |= {one.path for one in await git.changes(was, snapshot)}
        await git.git("read-tree", "--reset", now)
        await _skip(git, is_secret_file, {})
        changed = (one.path for one in await git.changes(was, now))
        if guarded := [it for it in changed if self._rule_on("write_file", it) != "allow"]:
            kept = await git.names("ls-tree", "-z", "--name-only", now, "--", *_literally(guarded))
            for path in set(guarded).difference(kept):
                if file := resolve_inside(self.path, path):
                    file.unlink(missing_ok=True)
            if kept:
                await git.git("checkout", "-q", now, "--", *_literally(kept))
        self.topic.parents = parents
        if head:
            await self._move_head(head)

    async def _move_head(self, commit: str) -> None:
        await self.git.git("symbolic-ref", "HEAD", f"refs/heads/{self.topic.branch}")
        await self.git.git("update-ref", "HEAD", commit)


def _literally(paths: list[str]) -> list[str]:
    return [f":(literal){path}" for path in paths]


async def write_tree(
    git: PrivateGit,
    tree: str,
    is_hidden: Callable[[str], bool] = lambda path: False,
    env: Mapping[str, str] | None = None,
) -> list[str]:
    """Write a tree's files. Gives those left out, such as secret ones, which count as unchanged."""
    await git.git("read-tree", tree, env=env)
    skipped = await _skip(git, lambda path: is_secret_file(path) or is_hidden(path), env or {})
    await git.git("-c", "checkout.workers=0", "checkout-index", "-afuq", env=env)
    return skipped


async def _skip(
    git: PrivateGit, is_hidden: Callable[[str], bool], env: Mapping[str, str]
) -> list[str]:
    """Submodules too, so that git runs nothing that is planted in the place of one."""

    def choose(entries: list[str]) -> list[str]:
        rows = (entry.partition("\t") for entry in entries)
        return [path for facts, _, path in rows if facts[:6] == "160000" or is_hidden(path)]

    entries = await git.names("ls-files", "--stage", "-z", env=env)
    if skipped := await asyncio.to_thread(choose, entries):
        await git.git(
            "update-index", "--skip-worktree", "-z", "--stdin", stdin=as_names(skipped), env=env
        )
    return skipped


def unfit_to_push(folder: Path, paths: list[str]) -> list[str]:
    def is_unfit(path: str) -> bool:
        with suppress(OSError):
            is_large = os.lstat(folder / path).st_size > LARGEST_FILE
            return is_large or path.endswith("/") or is_secret_file(path)
        return False

    return list(filter(is_unfit, paths))
