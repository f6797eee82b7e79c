"""A checkout of Gofer's own. Its `.git` is for the shell: Gofer goes by a private one.

The shell may spoil the one in the tree, so snapshots, commits and pushes never use that.
"""

import asyncio
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from subagents.base.errors import GoferError
from subagents.base.files import load, remove_tree, resolve_inside, save
from subagents.base.paths import is_under
from subagents.base.process import MAX_OUTPUT_BYTES
from subagents.checkouts.origin import WorkOrigin
from subagents.checkouts.private_git import PrivateGit
from subagents.checkouts.shell_git_folder import renew_git_folder, set_git_folder_aside
from subagents.checkouts.staging import StagingArea
from subagents.checkouts.topic import PathRules, Topic, TopicWork, WorkState
from subagents.git import lfs
from subagents.git.attributes import read_filters, staged_changes, unstage
from subagents.git.command import Git, as_names, literal_pathspecs
from subagents.git.queries import (
    index_entries,
    list_refs,
    list_tree,
    tracked_paths,
    write_index_tree,
)
from subagents.git.raw_diff import REGULAR, SUBMODULE, RawEntry
from subagents.git.secret_files import secret_paths
from subagents.secrets.redaction import is_secret_file

_REMOTE_BRANCHES = "refs/remotes/origin/"
_TAGS = "refs/tags/"


class OwnCheckout(TopicWork):
    """Work whose files are in a folder of Gofer's, where its tools and the shell edit them."""

    def __init__(self, origin: WorkOrigin, topic: Topic, ruling_on_path: PathRules) -> None:
        super().__init__(origin, topic, ruling_on_path)
        # A file that is newer than this was changed during the run.
        self.run_started_at = time.time()
        # The files that a file tool wrote, which count even where git ignores them.
        self.written_by_file_tools: set[str] = set()

    @property
    def path(self) -> Path:
        return self.git.path

    async def begin(self, topic: Topic, commit: str) -> None:
        """Throw away any files that the checkout has, and start `topic` at `commit`."""
        self.topic = topic
        topic.start = commit
        topic.parents = [commit]
        await self.origin.hold(commit)
        await asyncio.to_thread(set_git_folder_aside, self.git)
        await asyncio.to_thread(remove_tree, self.path)
        self.path.mkdir(parents=True)
        await write_tree(self.git, commit)
        await self.follow_parents()
        await self.refresh_refs()
        self.undo_state = WorkState(await self.git.tree_of(commit), commit, [commit])

    async def snapshot(self) -> str:
        """Stage the files as they are now, and return their tree. `left_out` is updated."""
        async with self._files_lock:
            # These are the modified files, and the untracked ones that git does not ignore.
            paths = set(await self.git.names("ls-files", "-zmo", "--exclude-standard"))
            paths.update(
                path for path in self.written_by_file_tools if (self.path / path).is_file()
            )
            self.written_by_file_tools.clear()
            staging = StagingArea(self.git.git, self.path, self.git.lfs_store)
            self.left_out = await staging.add(paths, self.topic.parents)
            unfiltered = await self._staged_without_filter()
            if unfiltered:
                await unstage(self.git.git, unfiltered)
                self.left_out |= await staging.add([entry.path for entry in unfiltered], bases=())
            return await write_index_tree(self.git.git)

    async def _staged_without_filter(self) -> list[RawEntry]:
        """Return the files that were staged as they are, before an attribute gave them a filter."""
        git = self.git.git
        first_parent, *merged_parents = self.topic.parents
        changed = [
            entry for entry in await staged_changes(git, first_parent) if entry.mode in REGULAR
        ]
        for parent in merged_parents:
            not_merged_in = {entry.path for entry in await staged_changes(git, parent)}
            changed = [entry for entry in changed if entry.path in not_merged_in]
        filters = await read_filters(git, [entry.path for entry in changed])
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
        log = await self.git.git(*search, "--", *literal_pathspecs([entry.path]))
        return bool(log.stdout)

    async def replace_files(self, tree: str, conflicts: list[str]) -> None:
        """Check out `tree` over the files, and remember the paths that have `conflicts`."""
        async with self._files_lock:
            await self._reset_index(tree, "-u")
        self.topic.conflicts = sorted({*conflicts, *self.topic.conflicts})

    async def follow_parents(self) -> None:
        """Move HEAD to the topic's parents, and give the shell a fresh `.git`.

        A merge in progress shows there as committed, so that no command can lose it.
        """
        parents = self.topic.parents
        head = parents[0]
        if len(parents) > 1:
            head = await self.git.commit_tree(await self.snapshot(), *parents, message="Merge")
        await self._move_head(head)
        await asyncio.to_thread(renew_git_folder, self.git)
        self.run_started_at = time.time()

    async def refresh_refs(self) -> None:
        """Give both git folders the remote's branches and tags as they are now.

        The refs from an earlier turn may point to commits that have been pruned since.
        """
        store = await self.origin.store()
        refs = await list_refs(store.git, store.remote_branches, _TAGS)
        lines = []
        for ref, sha in refs.items():
            name = ref
            if ref.startswith(store.remote_branches):
                name = _REMOTE_BRANCHES + ref.removeprefix(store.remote_branches)
            lines.append(os.fsencode(f"{sha} {name}\n"))
        for git_dir in (self.git.git_dir, self.path / ".git"):
            with suppress(OSError, GoferError):  # The shell has spoilt its own git folder.
                await asyncio.to_thread(_replace_remote_refs, git_dir / "packed-refs", lines)

    async def require_outside_submodules(self, path: str) -> None:
        """Raise GoferError if `path` is in a submodule, whose files no commit here can hold."""
        top_folder = path.partition("/")[0]
        entries = await self.git.names(
            "ls-tree", "-rdz", "HEAD", "--", *literal_pathspecs([top_folder])
        )
        for entry in entries:
            details, _, folder = entry.partition("\t")
            if details.startswith(SUBMODULE) and is_under(path, folder):
                raise GoferError("That file is in a submodule. Change it in that repository.")

    async def build_on(self, parents: list[str], head: str | None = None) -> None:
        """Make the files count as an edit of `parents`, to which git in the shell has moved them.

        The files that the shell cannot see or write are brought along here, or they would count as
        reverted. With `head`, the private HEAD moves to that commit.
        """
        git = self.git
        snapshot = await write_index_tree(git.git)
        old_base = await git.merge_all(self.topic.parents)
        new_base = await git.merge_all(parents)
        self.written_by_file_tools |= {
            change.path for change in await git.changes(old_base, snapshot)
        }
        await self._reset_index(new_base)
        changed = [change.path for change in await git.changes(old_base, new_base)]
        guarded = [path for path in changed if self._rule_on("write_file", path) != "allow"]
        if guarded:
            await self._check_out_paths(new_base, guarded)
        self.topic.parents = parents
        if head:
            await self._move_head(head)

    async def _reset_index(self, tree: str, *options: str) -> None:
        """Make the index hold `tree`, and skip the files that are secret there, and no others."""
        git = self.git.git
        was_skipped = set(filter(is_secret_file, await _skipped_paths(git)))
        # A merge writes even a skipped file, and git then refuses to reset it while it is skipped.
        on_disk = {path for path in was_skipped if os.path.lexists(self.path / path)}
        await _stop_skipping(git, on_disk)
        await git("read-tree", "--reset", *options, tree)
        skipped = await _mark_skipped(git)
        no_longer_secret = (was_skipped - on_disk).difference(skipped)
        if no_longer_secret:
            missing = no_longer_secret.intersection(await tracked_paths(git))
            await _stop_skipping(git, missing)
            await git("checkout-index", "-fuqz", "--stdin", stdin=as_names(missing))

    async def _check_out_paths(self, commit: str, paths: list[str]) -> None:
        """Make these files be as `commit` has them, and delete those that it lacks."""
        present = await list_tree(self.git.git, commit, *literal_pathspecs(paths))
        for path in set(paths).difference(present):
            file = resolve_inside(self.path, path)
            if file:
                file.unlink(missing_ok=True)
        if present:
            await self.git.git("checkout", "-q", commit, "--", *literal_pathspecs(present))

    async def _move_head(self, commit: str) -> None:
        """Put the private HEAD on the topic's branch, at `commit`."""
        await self.git.git("symbolic-ref", "HEAD", f"refs/heads/{self.topic.branch}")
        await self.git.git("update-ref", "HEAD", commit)


def _replace_remote_refs(packed_refs: Path, new_lines: list[bytes]) -> None:
    """Replace the remote's branches and the tags in a `packed-refs` file, and keep the rest."""
    content, _stamp = load(packed_refs, MAX_OUTPUT_BYTES) or (b"", None)
    replaced = (f" {_REMOTE_BRANCHES}".encode(), f" {_TAGS}".encode())
    kept_lines = []
    for line in content.splitlines(keepends=True):
        # The `#` header is dropped, since it promises sorted refs. A `^` line is dropped with the
        # tag before it, to which it belongs.
        is_ref = not line.startswith((b"#", b"^"))
        if is_ref and not any(prefix in line for prefix in replaced):
            kept_lines.append(line)
    save(packed_refs, b"".join([*kept_lines, *new_lines]))


async def write_tree(
    git: PrivateGit,
    tree: str,
    is_hidden: Callable[[str], bool] = lambda path: False,
    env: Mapping[str, str] | None = None,
) -> list[str]:
    """Check out a tree's files, and return the paths that are left out and count as unchanged.

    Those are secret files, submodules and whatever `is_hidden`. `env` may name another index and
    working tree.
    """
    run = partial(git.git, env=env)
    await run("read-tree", tree)
    skipped = await _mark_skipped(run, is_hidden)
    # With zero workers, git uses one for each processor core.
    await run("-c", "checkout.workers=0", "checkout-index", "-afuq")
    return skipped


async def _mark_skipped(
    git: Git, is_hidden: Callable[[str], bool] = lambda path: False
) -> list[str]:
    """Mark secret files, hidden files and submodules as skip-worktree, and return their paths.

    Submodules are skipped so that git runs nothing that is planted in the place of one.
    """
    entries = await index_entries(git)
    named = await asyncio.to_thread(
        lambda: [entry for entry in entries if is_secret_file(entry.path)]
    )
    secret = await secret_paths(git, named)

    def choose_paths() -> list[str]:
        return [
            entry.path
            for entry in entries
            if entry.mode == SUBMODULE or entry.path in secret or is_hidden(entry.path)
        ]

    skipped = await asyncio.to_thread(choose_paths)
    if skipped:
        await git("update-index", "--skip-worktree", "-z", "--stdin", stdin=as_names(skipped))
    return skipped


async def _skipped_paths(git: Git) -> list[str]:
    """Return the paths that are marked as skip-worktree."""
    listing = await git("ls-files", "-zt")
    # Each entry is a tag, which is `S` for skip-worktree, a space and a path.
    return [entry[2:] for entry in listing.names if entry.startswith("S")]


async def _stop_skipping(git: Git, paths: set[str]) -> None:
    if paths:
        await git("update-index", "--no-skip-worktree", "-z", "--stdin", stdin=as_names(paths))
