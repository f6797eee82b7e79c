"""Keeping the files as they were before a run changed them.

What only the working tree holds is copied before anything may write. What git holds too is taken
from there afterwards, if it was changed. Paths are relative to the workspace.
"""

import asyncio
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from stat import S_ISLNK, S_ISREG
from typing import Any

from subagents.base.concurrency import for_each
from subagents.base.errors import GitError
from subagents.base.files import FileStamp
from subagents.base.locks import LifeLock, is_locked, locked
from subagents.base.paths import by_holder
from subagents.base.text import listed
from subagents.core.context import BaseContext
from subagents.core.events import CheckpointKept
from subagents.git.checkout import Checkout
from subagents.git.command import as_names
from subagents.git.ignored_files import ignored_among, is_build_output
from subagents.git.layout import layout_of
from subagents.git.position import GitPosition, position_of
from subagents.git.repository import Repository
from subagents.git.saved_refs import saved_refs
from subagents.secrets.redaction import is_secret_file
from subagents.undo.copies import MISSING, CheckpointFolder, fingerprint, killed_or_writing
from subagents.undo.journal import FilesBefore, Journal, as_stamps, version_of

MAX_COPIED_BYTES = 256_000_000
MOST_LOOSE_FILES = 2000

# Why a file cannot come back.
_TOO_LARGE = "it was too large for the checkpoint"
_TOO_MANY = "there were too many files outside git to keep them all"
_UNREADABLE = "Gofer could not read it"
_NOT_IN_GIT = "git does not have it as it was"
_GIT_SPOILT = "git can no longer read this repository"
_JOURNAL_LOST = "the record of this run was lost in a crash"
_AFTER_THE_KILL = "it changed after Gofer was killed"

# None is a file that is not there.
Versions = Mapping[str, FileStamp | None]


@dataclass
class _Kept:
    checkout: Repository
    index: Path
    before: GitPosition
    after: GitPosition
    # Its branches, tags and stash entries when they were last looked at.
    refs: dict[str, str] = field(default_factory=dict)
    # For each that the run moved or deleted, its object before and after.
    changed_refs: dict[str, list[str]] = field(default_factory=dict)

    async def git(self, *arguments: str, **options: Any) -> list[str]:
        """Against the index as it was."""
        env = {"GIT_INDEX_FILE": str(self.index)}
        output = await self.checkout.git(*arguments, env=env, **options)
        return output.names

    async def follow(self) -> bool:
        """Note where git stands after a command, and return whether that has changed."""
        position = await position_of(self.checkout)
        refs = await saved_refs(self.checkout)
        has_moved = position != self.after or refs != self.refs
        for ref, sha in self.refs.items():
            if refs.get(ref) != sha:
                first = self.changed_refs.get(ref, [sha])[0]
                self.changed_refs[ref] = [first, refs.get(ref, "")]
        self.after = position
        self.refs = refs
        return has_moved

    def change(self) -> dict[str, Any] | None:
        """Return what an undo needs, or None if there is nothing to take back."""
        refs = {ref: both for ref, both in self.changed_refs.items() if both[0] != both[1]}
        has_moved = self.before != self.after and self.before.commit
        if not (has_moved or refs):
            return None
        after = self.after if has_moved else self.before
        return {
            "before": asdict(replace(self.before, tips={})),
            "after": asdict(replace(after, tips={})),
            "tip": after.tips.get(self.before.branch, ""),
            "refs": {ref: both for ref, both in refs.items() if ref != self.before.branch},
        }


@dataclass
class _Wanted:
    """The files that git could not bring back."""

    # These must not be changed unless they are copied.
    uncommitted: list[str] = field(default_factory=list)
    # These are copied while there is room. `loose` ones are ignored, or in no repository.
    filtered: list[str] = field(default_factory=list)
    loose: list[str] = field(default_factory=list)


class Checkpoint:
    """Call `cover` or `cover_file` before a write, and `record` after it, however it ends."""

    def __init__(self, context: BaseContext, id: str | None = None) -> None:
        self._context = context
        self._workspace = context.settings.workspace
        self._turn = asyncio.Lock()
        self.copies = CheckpointFolder(context.settings, id or os.urandom(8).hex())
        self._life: LifeLock | None = None
        self._writers = 0
        # The files as they were before the writes that are under way.
        self._unrecorded = FilesBefore()
        self._journal = Journal(self.copies.journal)
        # The version of each file that is in the copies, and the one that the run left.
        self._copied: dict[str, FileStamp] = {}
        self._left: dict[str, FileStamp | None] = {}
        # Before and after. For a file that cannot come back, None and the reason.
        self._fingerprints: dict[str, tuple[str | None, str]] = {}
        self._why_not_copied: dict[str, str] = {}
        self._checkouts: dict[str, _Kept] = {}

    async def cover(
        self,
        files: Mapping[str, FileStamp],
        checkouts: Mapping[str, Repository],
        folders: dict[str, list[str]],
    ) -> list[str]:
        """Prepare for a change to any of `files`, and for new ones in `folders`.

        Returns the uncommitted files that are too large to keep.
        """
        async with self._turn:
            await self._open()
            held, loose = await asyncio.to_thread(by_holder, files, checkouts)
            wanted = _Wanted(loose=loose)

            async def add(name: str) -> None:
                inside = held.get(name, {})
                try:
                    await self._add_checkout(name, checkouts[name], inside, wanted)
                except GitError:  # Then git vouches for none of them.
                    wanted.uncommitted += inside.values()

            await for_each(checkouts, add, self._context.settings.git_concurrency)
            chosen = await asyncio.to_thread(self._choose, wanted, files)
            await asyncio.to_thread(self._copy, chosen)
            await self._begin_write(FilesBefore(dict(files), folders))
            return sorted(set(wanted.uncommitted) - chosen.keys())

    async def cover_file(self, path: str) -> FileStamp | None:
        """Prepare for a change to one file, even an ignored one. Gives its version."""
        async with self._turn:
            await self._open()
            version = version_of(self._workspace / path)
            await asyncio.to_thread(self._copy, {path: version})
            await self._begin_write(FilesBefore({path: version}))
            return version

    async def record(self, changed: Versions, ignored: set[str], *, with_git: bool) -> bool:
        """`changed` has the versions from before the write. Returns whether it left a change."""
        async with self._turn:
            self._writers -= 1
            changed = await self._record_files(changed, ignored)
            kept = list(self._checkouts) if with_git else []
            moved = await for_each(kept, self._follow, self._context.settings.git_concurrency)
            await self._save()
            if self._writers:
                await asyncio.to_thread(self._write_journal)
            else:
                self._unrecorded = FilesBefore()
                self._journal.delete()
            lost = sorted(path for path in changed if self._fingerprints[path][0] is None)
            if lost:
                self._context.span.notice(f"Undo cannot bring back {listed(lost, 300)}.")
            return bool(changed) or any(moved)

    @property
    def changed(self) -> list[str]:
        """The changed files that may be shown."""
        files = self._changes()["files"]
        return sorted(it for it in files if not (is_secret_file(it) or Path(it).name == ".git"))

    async def close(self) -> None:
        """Drop the copies that no undo needs, and tell of the checkpoint if it holds a change."""
        if self._life is None:
            return
        self._journal.stop()
        try:
            # A write that could not be recorded is worked out later, as after a kill.
            if not self.copies.journal.exists():
                await asyncio.to_thread(self._prune)
        finally:
            self._life.release()
        if any(self._changes().values()):
            self._context.emit(CheckpointKept(self._context.span, self.copies.id))

    async def record_killed_write(self) -> None:
        """Record the write that was under way when the process of this checkpoint died."""
        try:
            before, state = await asyncio.to_thread(self._journal.read)
        except ValueError:  # A power cut can leave the file empty.
            self._fingerprints["."] = (None, _JOURNAL_LOST)
            await self._save(is_new=False)
            self._journal.delete()
            return
        self._restore(state)
        changed = await asyncio.to_thread(before.changed, self._workspace)
        checkouts = {name: kept.checkout for name, kept in self._checkouts.items()}
        ignored = await ignored_among(changed, checkouts)
        later = {path for path in changed if self._journal.is_later(self._workspace / path)}
        for name in self._checkouts:
            if await self._follow_killed(name):  # Changing the branch deletes files too.
                inside = by_holder(changed, checkouts)[0].get(name, {}).values()
                later |= {path for path in inside if not os.path.lexists(self._workspace / path)}
        recorded = dict(self._fingerprints)
        noted = await self._record_files(changed, ignored)
        for path in later & noted.keys():
            self._fingerprints[path] = recorded.get(path, (None, _AFTER_THE_KILL))
        await self._save(is_new=False)
        self._journal.delete()
        await asyncio.to_thread(self._prune)

    async def _open(self) -> None:
        if self._life is None:
            # Afterwards, a killed run's changes could not be told from this one's.
            await record_killed_runs(self._context)
            life = LifeLock(self.copies.lock)
            life.take()
            self._life = life
        if not self.copies.folder.exists():
            await self._save()  # First, so that retention finds the copies even after a crash.
            self.copies.folder.mkdir(mode=0o700)

    async def _add_checkout(
        self, name: str, checkout: Repository, inside: dict[str, str], wanted: _Wanted
    ) -> None:
        kept = await self._keep_git(name, checkout)
        entries = await kept.git("ls-files", "-zvcmo", "--exclude-standard")
        # Git stores these as a filter such as git-crypt's or LFS's made them.
        filtered = set(await kept.git("ls-files", "-z", "--", ".", ":(exclude,attr:!filter)"))
        known = {entry[2:] for entry in entries}
        # Any other tag is a file that differs, or one that git has been told not to look at.
        uncommitted = {entry[2:] for entry in entries if not entry.startswith("H")}
        for inner, path in inside.items():
            if inner in uncommitted or is_secret_file(inner):
                wanted.uncommitted.append(path)
            elif inner in filtered:
                wanted.filtered.append(path)
            elif inner not in known and not is_build_output(inner):
                wanted.loose.append(path)

    async def _keep_git(self, name: str, checkout: Repository) -> _Kept:
        position = await position_of(checkout)
        kept = self._checkouts.get(name)
        if kept and self._writers:
            return kept
        if kept is None or position != kept.after:
            changed_refs = kept.changed_refs if kept else {}
            kept = _Kept(checkout, self.copies.index(name), position, position, {}, changed_refs)
            self._checkouts[name] = kept
            with suppress(FileNotFoundError):
                index = layout_of(checkout.path).git_dir / "index"
                await asyncio.to_thread(shutil.copy2, index, kept.index)
        kept.refs = await saved_refs(checkout)
        return kept

    def _choose(
        self, wanted: _Wanted, files: Mapping[str, FileStamp]
    ) -> dict[str, FileStamp | None]:
        """Return the files to copy, and note why any other is not."""

        def size(path: str) -> int:
            return files[path].size

        # A deep folder full of small files must not crowd out the database at the top.
        loose = sorted(wanted.loose, key=lambda path: (path.count("/"), size(path)))
        self._why_not_copied = dict.fromkeys(loose[MOST_LOOSE_FILES:], _TOO_MANY)
        chosen = {path: files.get(path) for path in self._left}
        room = MAX_COPIED_BYTES
        for group in (wanted.uncommitted, loose[:MOST_LOOSE_FILES], wanted.filtered):
            for path in sorted(group, key=size):
                if size(path) > room:
                    self._why_not_copied[path] = _TOO_LARGE
                else:
                    room -= size(path)
                    chosen[path] = files[path]
        return chosen

    def _copy(self, versions: Versions) -> None:
        for path, version in versions.items():
            # While another agent's command runs, a new version may be that command's work.
            is_ours = self._writers or (path in self._left and self._left[path] == version)
            if is_ours and (path in self._left or path in self._copied):
                continue
            # Someone has changed it since the run did, so theirs is the version to come back to.
            self._left.pop(path, None)
            self._fingerprints.pop(path, None)
            is_file = version and (S_ISREG(version.mode) or S_ISLNK(version.mode))
            if not (version and is_file) or self._copied.get(path) == version:
                continue
            if S_ISREG(version.mode) and not os.access(self._workspace / path, os.R_OK):
                self._why_not_copied[path] = _UNREADABLE
                continue
            with suppress(FileNotFoundError):
                self.copies.keep(path)
                self._copied[path] = version

    async def _begin_write(self, before: FilesBefore) -> None:
        earlier = self._unrecorded
        self._unrecorded = FilesBefore(
            before.versions | earlier.versions, before.folders | earlier.folders
        )
        await asyncio.to_thread(self._write_journal)
        self._writers += 1

    def _write_journal(self) -> None:
        checkouts = {
            name: {
                "before": asdict(kept.before),
                "after": asdict(kept.after),
                "refs": kept.refs,
                "changed_refs": kept.changed_refs,
            }
            for name, kept in self._checkouts.items()
        }
        state = {
            "copied": self._copied,
            "left": self._left,
            "fingerprints": self._fingerprints,
            "why_not_copied": self._why_not_copied,
            "checkouts": checkouts,
        }
        self._journal.write(self._unrecorded, state)

    def _restore(self, state: dict[str, Any]) -> None:
        """Take up what `_write_journal` wrote."""
        self._copied = {path: FileStamp(*facts) for path, facts in state["copied"].items()}
        self._left = as_stamps(state["left"])
        self._fingerprints = {path: tuple(both) for path, both in state["fingerprints"].items()}
        self._why_not_copied = state["why_not_copied"]
        for name, kept in state["checkouts"].items():
            self._checkouts[name] = _Kept(
                checkout_in(self.copies, name),
                self.copies.index(name),
                GitPosition(**kept["before"]),
                GitPosition(**kept["after"]),
                kept["refs"],
                kept["changed_refs"],
            )

    async def _record_files(self, changed: Versions, ignored: set[str]) -> Versions:
        """Return those that were recorded: all but build output."""
        held, _ = by_holder(ignored, self._checkouts)
        pairs = (pair for inside in held.values() for pair in inside.items())
        built = {path for inner, path in pairs if is_build_output(inner)}
        built -= self._left.keys() | self._copied.keys()
        changed = {path: was for path, was in changed.items() if path not in built}
        await self._take_from_git(changed)
        await asyncio.to_thread(self._note, changed)
        return changed

    async def _take_from_git(self, changed: Versions) -> None:
        wanted = {
            path: was
            for path, was in changed.items()
            if was and path not in self._left and self._copied.get(path) != was
        }
        for path in wanted.keys() & self._copied.keys():
            del self._copied[path]
            self.copies.earlier(path).unlink(missing_ok=True)
        shown = (path for path in wanted if not is_secret_file(path))
        for name, inside in by_holder(shown, self._checkouts)[0].items():
            prefix = f"--prefix={self.copies.folder / 'before' / name}/"
            with suppress(GitError):
                await self._checkouts[name].git(
                    "checkout-index", "-fqz", prefix, "--stdin", stdin=as_names(inside)
                )
        await asyncio.to_thread(self._accept, wanted)

    def _accept(self, taken: Mapping[str, FileStamp]) -> None:
        for path, was in taken.items():
            file = self.copies.earlier(path)
            with suppress(OSError):
                # A filter that Gofer does not run, such as git-crypt's, gives another file.
                if file.lstat().st_size != was.size:
                    file.unlink()
                    continue
                if not file.is_symlink():
                    file.chmod(was.mode)
                self._copied[path] = was

    def _note(self, changed: Versions) -> None:
        for path, was in changed.items():
            file = self._workspace / path
            before: str | None = None
            if path in self._fingerprints:
                before = self._fingerprints[path][0]
            elif was is None:
                before = MISSING
            elif path in self._copied:
                before = fingerprint(self.copies.earlier(path))
            self._left[path] = version_of(file)
            if before is None:
                reason = self._why_not_copied.get(path, _NOT_IN_GIT)
                self._fingerprints.setdefault(path, (None, reason))
            else:
                self._fingerprints[path] = (before, fingerprint(file))

    async def _follow(self, name: str) -> bool:
        try:
            return await self._checkouts[name].follow()
        except GitError:
            self._fingerprints[os.path.normpath(f"{name}/.git")] = (None, _GIT_SPOILT)
            return True

    async def _follow_killed(self, name: str) -> bool:
        """Return whether someone has committed or changed the branch since the kill."""
        kept = self._checkouts[name]
        git_dir = layout_of(kept.checkout.path).git_dir
        staged = kept.after.staged
        await self._follow(name)
        has_moved_on = self._journal.is_later(git_dir / "logs/HEAD")
        is_restaged = kept.after.staged != staged and self._journal.is_later(git_dir / "index")
        if has_moved_on or is_restaged:
            # No index has this digest, so an undo leaves the checkout as it is, and says so.
            kept.after = replace(kept.after, staged="unknown")
            kept.changed_refs = {ref: it for ref, it in kept.changed_refs.items() if not it[1]}
        return has_moved_on

    def _changes(self) -> dict[str, dict[str, Any]]:
        files = {}
        for path, (before, after) in self._fingerprints.items():
            if before is None:
                files[path] = [None, MISSING, after]
            elif before != after:
                files[path] = [before, after]
        checkouts = {name: kept.change() for name, kept in self._checkouts.items()}
        return {"files": files, "checkouts": {name: it for name, it in checkouts.items() if it}}

    async def _save(self, *, is_new: bool = True) -> None:
        """Without `is_new`, the row is another caller's, and stays theirs."""
        database = await self._context.database.load()
        from subagents.store.checkpoints import CheckpointRow

        row = CheckpointRow(id=self.copies.id, **self._changes())
        if is_new:
            caller = self._context.caller
            row.guild_id = caller.guild_id
            row.user_id = caller.user_id
            row.author = caller.name
            row.workspace = str(self._workspace)
        await database.write(lambda session: session.merge(row))

    def _prune(self) -> None:
        changes = self._changes()
        if not (any(changes.values()) or (self.copies.folder / "removed").exists()):
            self.copies.delete()
            return
        for path in self._copied.keys() - changes["files"]:
            self.copies.earlier(path).unlink(missing_ok=True)
        for name in self._checkouts.keys() - changes["checkouts"]:
            self.copies.index(name).unlink(missing_ok=True)


def checkout_in(copies: CheckpointFolder, name: str) -> Checkout:
    """Return the checkout that a checkpoint knows by this folder."""
    settings = copies.settings
    path = settings.workspace / name
    return Checkout(name=name, path=path, timeout=settings.git_timeout, scratch=copies.folder)


async def record_killed_runs(context: BaseContext) -> None:
    """Complete the checkpoints of this workspace whose process died during a write."""
    for copies in killed_or_writing(context.settings):
        if is_locked(copies.lock):
            continue
        database = await context.database.load()
        from subagents.store.checkpoints import workspace_of

        workspace = await database.read(partial(workspace_of, id=copies.id))
        if workspace != str(context.settings.workspace):
            continue
        with suppress(FileNotFoundError):  # Another process has just done it.
            async with locked(copies.folder):
                await Checkpoint(context, copies.id).record_killed_write()
