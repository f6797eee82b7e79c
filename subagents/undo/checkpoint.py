"""The checkpoint of a live run, which keeps files as they were before the run changed them.

What only the working tree holds is copied before anything may write. What git holds too is taken
from there afterwards, if it was changed. Paths are relative to the workspace.
"""

import asyncio
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from subagents.base.concurrency import for_each
from subagents.base.errors import GitError
from subagents.base.files import FileStamp
from subagents.base.locks import ProcessLock
from subagents.base.paths import group_by_folder
from subagents.base.text import listed
from subagents.core.context import BaseContext
from subagents.core.events import CheckpointKept
from subagents.git.ignored_files import is_build_output
from subagents.git.layout import layout_of
from subagents.git.position import read_position
from subagents.git.repository import Repository
from subagents.git.saved_refs import saved_refs
from subagents.secrets.redaction import is_secret_file
from subagents.undo.copies import CheckpointFolder
from subagents.undo.journal import FilesBefore, Journal, version_of
from subagents.undo.kept_checkouts import KeptCheckout
from subagents.undo.kept_files import FilesToCopy, LostChange, Versions
from subagents.undo.recovery import record_killed_runs
from subagents.undo.state import CheckpointState


class Checkpoint:
    """The record from which one run's changes to the workspace can be undone.

    Call `prepare` or `prepare_file` before a write, and `record` after it, however it ends.
    Several agents of the run may write at once.
    """

    def __init__(self, context: BaseContext) -> None:
        self.copies = CheckpointFolder(context.settings, os.urandom(8).hex())
        self._context = context
        self._state = CheckpointState.empty(self.copies)
        self._journal = Journal(self.copies.journal)
        self._updating = asyncio.Lock()
        # This is held from the first write on, to show other processes that the run is going.
        self._life_lock: ProcessLock | None = None
        self._writes_under_way = 0
        # The files as they were before the writes that are under way.
        self._unrecorded = FilesBefore()

    async def prepare(
        self,
        files: Mapping[str, FileStamp],
        checkouts: Mapping[str, Repository],
        folders: dict[str, list[str]],
    ) -> list[str]:
        """Prepare for a change to any of `files` or `checkouts`, and for new files in `folders`.

        `folders` has the names that each folder holds now. Returns the uncommitted files that are
        too large to keep.
        """
        async with self._updating:
            await self._open()
            wanted = await self._files_to_copy(files, checkouts)
            chosen = await asyncio.to_thread(self._state.files.choose, wanted, files)
            await self._copy(chosen)
            await self._begin_write(FilesBefore(dict(files), folders))
            return sorted(set(wanted.uncommitted) - chosen.keys())

    async def prepare_file(self, path: str) -> FileStamp | None:
        """Prepare for a change to one file, even an ignored one, and return its present version."""
        async with self._updating:
            await self._open()
            version = version_of(self._context.settings.workspace / path)
            await self._copy({path: version})
            await self._begin_write(FilesBefore({path: version}))
            return version

    async def record(self, changed: Versions, ignored: set[str], *, with_git: bool) -> bool:
        """Record a write that has ended, and return whether it left a change.

        `changed` has the versions from before the write, and `ignored` the paths that git ignores.
        `with_git` says that the write may have moved branches or staged files too.
        """
        state = self._state
        async with self._updating:
            self._writes_under_way -= 1
            recorded = await state.record_files(changed, ignored)
            checkouts = list(state.checkouts) if with_git else []
            at_once = self._context.settings.git_concurrency
            have_moved = await for_each(checkouts, state.record_checkout, at_once)
            await state.save(self._context, set_owner=True)
            if self._writes_under_way:
                await asyncio.to_thread(self._write_journal)
            else:
                self._unrecorded = FilesBefore()
                self._journal.delete()
            lost = [path for path in recorded if isinstance(state.files.changes[path], LostChange)]
            if lost:
                self._context.span.notice(f"Undo cannot bring back {listed(sorted(lost), 300)}.")
            return bool(recorded) or any(have_moved)

    @property
    def changed(self) -> list[str]:
        """Return the changed files, secret ones too, but no `.git`."""
        paths = sorted(self._state.files.net_changes())
        return [path for path in paths if Path(path).name != ".git"]

    async def close(self) -> None:
        """Drop the copies that no undo needs, and announce the checkpoint if it holds a change."""
        if self._life_lock is None:
            return
        self._journal.stop_heartbeat()
        try:
            # A remaining journal means that a write could not be recorded. All copies then stay,
            # so that the write can be worked out later, as after a kill.
            if not self.copies.journal.exists():
                await asyncio.to_thread(self._state.prune)
        finally:
            self._life_lock.release()
        if self._state.has_changes:
            self._context.emit(CheckpointKept(self._context.span, self.copies.id))

    async def _open(self) -> None:
        """Take the checkpoint's lock, and create its row and folder, unless that is done."""
        if self._life_lock is None:
            # Killed runs are recorded first. Once this run has written, their changes could not
            # be told from this run's.
            await record_killed_runs(self._context)
            life_lock = ProcessLock(self.copies.lock)
            life_lock.take()
            self._life_lock = life_lock
        if not self.copies.folder.exists():
            # The row comes first, so that retention finds the copies even after a crash.
            await self._state.save(self._context, set_owner=True)
            self.copies.folder.mkdir(mode=0o700)

    async def _files_to_copy(
        self, files: Mapping[str, FileStamp], checkouts: Mapping[str, Repository]
    ) -> FilesToCopy:
        """Note where each checkout stands, and return the files that git could not bring back."""
        by_checkout, outside_git = await asyncio.to_thread(group_by_folder, files, checkouts)
        wanted = FilesToCopy(loose=outside_git)

        async def add_checkout(name: str) -> None:
            paths = by_checkout.get(name, {})
            try:
                kept_checkout = await self._keep_checkout(name, checkouts[name])
                await _add_files_git_lacks(wanted, kept_checkout, paths)
            except GitError:  # Git cannot be relied on to bring back any of the checkout's files.
                wanted.uncommitted += paths.values()

        await for_each(checkouts, add_checkout, self._context.settings.git_concurrency)
        return wanted

    async def _keep_checkout(self, name: str, checkout: Repository) -> KeptCheckout:
        """Note a checkout's position, index and refs before a write.

        If someone has moved the checkout since the run's last write, an undo goes back only to
        the position that they left.
        """
        position = await read_position(checkout)
        kept_checkout = self._state.checkouts.get(name)
        # A new position may be the work of another agent's command, so the old one stands.
        if kept_checkout and self._writes_under_way:
            return kept_checkout
        if kept_checkout is None or position != kept_checkout.after:
            kept_checkout = KeptCheckout(
                checkout=checkout,
                index=self.copies.index(name),
                before=position,
                after=position,
                changed_refs=kept_checkout.changed_refs if kept_checkout else {},
            )
            self._state.checkouts[name] = kept_checkout
            with suppress(FileNotFoundError):
                index = layout_of(checkout.path).git_dir / "index"
                await asyncio.to_thread(shutil.copy2, index, kept_checkout.index)
        kept_checkout.refs = await saved_refs(checkout)
        return kept_checkout

    async def _copy(self, versions: Versions) -> None:
        is_run_writing = self._writes_under_way > 0
        await asyncio.to_thread(self._state.files.copy, versions, is_run_writing=is_run_writing)

    async def _begin_write(self, before: FilesBefore) -> None:
        """Add a write to the journal. Where two writes overlap, the earlier versions are kept."""
        earlier = self._unrecorded
        self._unrecorded = FilesBefore(
            before.versions | earlier.versions, before.folders | earlier.folders
        )
        await asyncio.to_thread(self._write_journal)
        self._writes_under_way += 1

    def _write_journal(self) -> None:
        self._journal.write(self._unrecorded, self._state.to_json())


async def _add_files_git_lacks(
    wanted: FilesToCopy, kept_checkout: KeptCheckout, paths: Mapping[str, str]
) -> None:
    """Add to `wanted` each file of a checkout that git could not bring back.

    `paths` maps each file's path within the checkout to its path in the workspace.
    """
    git = kept_checkout.git_with_old_index
    # Each entry is a one-letter tag, a space and a path.
    entries = await git("ls-files", "-zvcmo", "--exclude-standard")
    not_ignored = {entry[2:] for entry in entries}
    # Any tag but H is a file that differs, or one that git has been told not to look at.
    uncommitted = {entry[2:] for entry in entries if not entry.startswith("H")}
    # These files have a filter, such as git-crypt or LFS, so git does not store them as they are.
    filtered = set(await git("ls-files", "-z", "--", ".", ":(exclude,attr:!filter)"))
    for path_in_checkout, path in paths.items():
        if path_in_checkout in uncommitted or is_secret_file(path_in_checkout):
            wanted.uncommitted.append(path)
        elif path_in_checkout in filtered:
            wanted.filtered.append(path)
        elif path_in_checkout not in not_ignored and not is_build_output(path_in_checkout):
            wanted.loose.append(path)
