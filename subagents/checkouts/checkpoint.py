"""Keeping the files as they were before a run changed them.

What only the working tree holds is copied before anything may write. What git holds too is taken
from there afterwards, if it was changed. Paths are relative to the workspace.
"""

import asyncio
import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from stat import S_ISLNK, S_ISREG
from typing import Any

from subagents.base.concurrency import for_each
from subagents.base.errors import GitError
from subagents.base.files import Stamp
from subagents.base.locks import LifeLock
from subagents.base.paths import by_holder
from subagents.checkouts.copies import MISSING, Copies, fingerprint
from subagents.core.context import BaseContext
from subagents.core.events import CheckpointKept
from subagents.git.command import as_names
from subagents.git.layout import layout_of
from subagents.git.position import GitPosition, position_of
from subagents.git.repository import Repository

MAX_COPIED_BYTES = 256_000_000
MOST_LOOSE_FILES = 2000

# None is a file that is not there.
Versions = Mapping[str, Stamp | None]


@dataclass
class _Kept:
    checkout: Repository
    index: Path
    before: GitPosition
    after: GitPosition

    async def git(self, *arguments: str, **options: Any) -> list[str]:
        """Against the index as it was."""
        env = {"GIT_INDEX_FILE": str(self.index)}
        output = await self.checkout.git(*arguments, env=env, **options)
        return output.names


class Checkpoint:
    """Call `cover` or `cover_file` before a write, and `record` after it, however it ends."""

    def __init__(self, context: BaseContext) -> None:
        self._context, self._turn = context, asyncio.Lock()
        self.copies = Copies(context.settings, os.urandom(8).hex())
        self._life: LifeLock | None = None
        self._writers = 0
        # The version of each file that is in the copies, and the one that the run left.
        self._copied: dict[str, Stamp] = {}
        self._left: dict[str, Stamp | None] = {}
        self._fingerprints: dict[str, tuple[str | None, str]] = {}
        self._checkouts: dict[str, _Kept] = {}

    async def cover(
        self, files: Mapping[str, Stamp], checkouts: Mapping[str, Repository]
    ) -> list[str]:
        """Prepare for a change to any of `files`. Gives the uncommitted ones that are too large."""
        async with self._turn:
            await self._open()
            held, loose = await asyncio.to_thread(by_holder, files, checkouts)

            async def uncommitted(name: str) -> Iterable[str]:
                inside = held.get(name, {})
                try:
                    found = await self._uncommitted(name, checkouts[name])
                except GitError:  # Then git vouches for none of them.
                    return inside.values()
                return [inside[path] for path in found if path in inside]

            lists = await for_each(checkouts, uncommitted, self._context.settings.git_concurrency)
            precious = {path for paths in lists for path in paths}
            order = sorted({*precious, *loose}, key=lambda it: (it not in precious, files[it].size))
            room, wanted = MAX_COPIED_BYTES, {path: files.get(path) for path in self._left}
            for path in order[: len(precious) + MOST_LOOSE_FILES]:
                if (room := room - files[path].size) >= 0:
                    wanted[path] = files[path]
            await asyncio.to_thread(self._copy, wanted)
            self._writers += 1
            return sorted(precious - wanted.keys())

    async def cover_file(self, path: str) -> Stamp | None:
        """Prepare for a change to one file, even an ignored one. Gives its version."""
        async with self._turn:
            await self._open()
            await asyncio.to_thread(self._copy, {path: (version := self._version(path))})
            self._writers += 1
            return version

    async def record(self, changed: Versions, ignored: set[str], *, with_git: bool) -> None:
        """`changed` has the versions from before the write."""
        async with self._turn:
            self._writers -= 1
            known = self._left.keys() | self._copied.keys()
            changed = {p: was for p, was in changed.items() if p in known or p not in ignored}
            await self._take_from_git(changed)
            await asyncio.to_thread(self._note, changed)
            kept = self._checkouts.values() if with_git else ()
            await for_each(kept, self._follow, self._context.settings.git_concurrency)
            await self._save()

    @property
    def changed(self) -> list[str]:
        return sorted(self._changes()["files"])

    async def close(self) -> None:
        """Drop the copies that no undo needs, and tell of the checkpoint if it holds a change."""
        if self._life is None:
            return
        try:
            if any(self._changes().values()) or (self.copies.folder / "removed").exists():
                await asyncio.to_thread(self._prune)
            else:
                await asyncio.to_thread(self.copies.delete)
        finally:
            self._life.release()
        if any(self._changes().values()):
            self._context.emit(CheckpointKept(self._context.span, self.copies.id))

    async def _open(self) -> None:
        if self._life is None:
            life = LifeLock(self.copies.lock)
            life.take()
            self._life = life
        if not self.copies.folder.exists():
            await self._save()  # First, so that retention finds the copies even after a crash.
            self.copies.folder.mkdir(mode=0o700)

    async def _uncommitted(self, name: str, checkout: Repository) -> list[str]:
        position, kept = await position_of(checkout), self._checkouts.get(name)
        if kept is None or (position != kept.after and not self._writers):
            kept = self._checkouts[name] = _Kept(checkout, self.copies.index(name), *[position] * 2)
            with suppress(FileNotFoundError):
                index = layout_of(checkout.path).git_dir / "index"
                await asyncio.to_thread(shutil.copy2, index, kept.index)
        listed = await kept.git("ls-files", "-zvcmo", "--exclude-standard")
        # Any other tag is a file that differs, or one that git has been told not to look at.
        return [entry[2:] for entry in listed if not entry.startswith("H")]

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
            if version and is_file and self._copied.get(path) != version:
                with suppress(FileNotFoundError):
                    self.copies.keep(path)
                    self._copied[path] = version

    async def _take_from_git(self, changed: Versions) -> None:
        wanted = {
            path: was
            for path, was in changed.items()
            if was and path not in self._left and self._copied.get(path) != was
        }
        for path in wanted.keys() & self._copied.keys():
            del self._copied[path]
            self.copies.earlier(path).unlink()
        for name, inside in by_holder(wanted, self._checkouts)[0].items():
            with suppress(GitError):
                await self._checkouts[name].git(
                    *(
                        "checkout-index",
                        "-fqz",
                        f"--prefix={self.copies.earlier(name)}/",
                        "--stdin",
                    ),
                    stdin=as_names(inside),
                )
        await asyncio.to_thread(self._accept, wanted)

    def _accept(self, taken: Mapping[str, Stamp]) -> None:
        for path, was in taken.items():
            with suppress(OSError):
                # A filter that Gofer does not run, such as git-crypt's, gives another file.
                if (file := self.copies.earlier(path)).lstat().st_size == was.size:
                    if not file.is_symlink():
                        file.chmod(was.mode)
                    self._copied[path] = was

    def _note(self, changed: Versions) -> None:
        for path, was in changed.items():
            if path in self._fingerprints:
                before = self._fingerprints[path][0]
            elif was is None:
                before = MISSING
            else:
                before = fingerprint(self.copies.earlier(path)) if path in self._copied else None
            self._left[path] = self._version(path)
            self._fingerprints[path] = before, fingerprint(self._context.settings.workspace / path)

    def _version(self, path: str) -> Stamp | None:
        with suppress(OSError):
            return Stamp.of((self._context.settings.workspace / path).lstat())
        return None

    async def _follow(self, kept: _Kept) -> None:
        with suppress(GitError):
            kept.after = await position_of(kept.checkout)

    def _changes(self) -> dict[str, dict[str, Any]]:
        return {
            "files": {path: both for path, both in self._fingerprints.items() if len({*both}) > 1},
            "checkouts": {
                name: {
                    "before": asdict(replace(kept.before, tips={})),
                    "after": asdict(replace(kept.after, tips={})),
                    "tip": kept.after.tips.get(kept.before.branch, ""),
                }
                for name, kept in self._checkouts.items()
                if kept.before != kept.after and kept.before.commit
            },
        }

    async def _save(self) -> None:
        caller, database = self._context.caller, await self._context.database.load()
        from subagents.store.checkpoints import CheckpointRow

        row = CheckpointRow(
            id=self.copies.id,
            guild_id=caller.guild_id,
            user_id=caller.user_id,
            author=caller.name,
            workspace=str(self._context.settings.workspace),
            **self._changes(),
        )
        await database.write(lambda session: session.merge(row))

    def _prune(self) -> None:
        changes = self._changes()
        for path in self._copied.keys() - changes["files"]:
            self.copies.earlier(path).unlink(missing_ok=True)
        for name in self._checkouts.keys() - changes["checkouts"]:
            self.copies.index(name).unlink(missing_ok=True)
