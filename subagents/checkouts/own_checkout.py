"""A checkout of Gofer's own. Its `.git` is for the shell: Gofer goes by a private one."""

import asyncio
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
from subagents.checkouts.shell_git_folder import renew_git_folder, set_git_folder_aside
from subagents.checkouts.staging import Staging
from subagents.checkouts.topic import PathRules, Topic, TopicWork, WorkState
from subagents.git import lfs
from subagents.git.attributes import filters_of, staged_changes, unstage
from subagents.git.command import as_names
from subagents.git.queries import write_index_tree
from subagents.git.raw_diff import REGULAR, RawEntry
from subagents.secrets.redaction import is_secret_file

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
        self.topic = topic
        topic.start = commit
        topic.parents = [commit]
        await self.origin.hold(commit)
        await asyncio.to_thread(set_git_folder_aside, self.git)
        await asyncio.to_thread(remove_tree, self.path)
        self.path.mkdir(parents=True)
        await write_tree(self.git, commit)
        await self.moved()
        await self.refresh_refs()
        self.before = WorkState(await self.git.tree_of(commit), commit, [commit])

    async def snapshot(self) -> str:
        async with self._turn:
            paths = set(await self.git.names("ls-files", "-zmo", "--exclude-standard"))
            paths.update(path for path in self.on_purpose if (self.path / path).is_file())
            self.on_purpose.clear()
            staging = Staging(self.git.git, self.path, self.git.lfs_store)
            self.left_out = await staging.add(paths, self.topic.parents)
            unfiltered = await self._staged_without_filter()
            if unfiltered:
                await unstage(self.git.git, unfiltered)
                self.left_out |= await staging.add([entry.path for entry in unfiltered], ())
            return await write_index_tree(self.git.git)

    async def _staged_without_filter(self) -> list[RawEntry]:
        """Return the files that were staged as they are, before an attribute gave them a filter."""
        git = self.git.git
        first, *others = self.topic.parents
        changed = [entry for entry in await staged_changes(git, first) if entry.mode in REGULAR]
        for parent in others:
            not_merged_in = {entry.path for entry in await staged_changes(git, parent)}
            changed = [entry for entry in changed if entry.path in not_merged_in]
        filters = await filters_of(git, [entry.path for entry in changed])
        filtered = [entry for entry in changed if entry.path in filters]
        pointers = await lfs.pointers_among(git, filtered)
        return [
            entry
            for entry in filtered
            if entry not in pointers and not await self._was_committed(entry)
        ]

    async def _was_committed(self, entry: RawEntry) -> bool:
        """Return whether history has this version of the file, as it does after a revert."""
        search = ("log", "-1", "--format=%H", f"--find-object={entry.id}", *self.topic.parents)
        return bool((await self.git.git(*search, "--", *_literally([entry.path]))).stdout)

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
        await asyncio.to_thread(renew_git_folder, self.git)
        self.since = time.time()

    async def refresh_refs(self) -> None:
        """The repository's branches and tags as they are now: an older one may have been pruned."""
        store = await self.origin.store()
        branches = store.remote_branches
        listed = await store.git(
            "for-each-ref", "--format=%(objectname) %(refname)", branches, "refs/tags/"
        )
        theirs = listed.stdout.replace(f" {branches}".encode(), _THEIRS[0])

        def rewrite(git_dir: Path) -> None:
            with suppress(OSError, GoferError):  # The shell has spoilt its own.
                file = git_dir / "packed-refs"
                old, _ = load(file, MAX_OUTPUT_BYTES) or (b"", None)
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
        git = self.git
        snapshot = await write_index_tree(self.git.git)
        was = await git.union(self.topic.parents)
        now = await git.union(parents)
        self.on_purpose |= {one.path for one in await git.changes(was, snapshot)}
        await git.git("read-tree", "--reset", now)
        await _skip(git, is_secret_file, {})
        changed = (one.path for one in await git.changes(was, now))
        guarded = [it for it in changed if self._rule_on("write_file", it) != "allow"]
        if guarded:
            kept = await git.names("ls-tree", "-z", "--name-only", now, "--", *_literally(guarded))
            for path in set(guarded).difference(kept):
                file = resolve_inside(self.path, path)
                if file:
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
    skipped = await asyncio.to_thread(choose, entries)
    if skipped:
        await git.git(
            "update-index", "--skip-worktree", "-z", "--stdin", stdin=as_names(skipped), env=env
        )
    return skipped
