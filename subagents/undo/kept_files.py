"""What a checkpoint knows of files: which it has copied, and how a run has changed each."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from stat import S_ISLNK, S_ISREG
from typing import Any, Self

from subagents.base.files import FileStamp
from subagents.undo.copies import MISSING, CheckpointFolder, fingerprint
from subagents.undo.journal import version_of, versions_from_json

MAX_COPIED_BYTES = 256_000_000
MOST_LOOSE_FILES = 2000

# These say why a file cannot come back.
_TOO_LARGE = "it was too large for the checkpoint"
_TOO_MANY = "there were too many files outside git to keep them all"
_UNREADABLE = "Gofer could not read it"
_NOT_IN_GIT = "git does not have it as it was"

# The version of each path, where None means that there is no such file.
Versions = Mapping[str, FileStamp | None]


@dataclass(frozen=True)
class RestorableChange:
    """The fingerprints of a file before and after a run. An undo can bring the file back."""

    before: str
    after: str


@dataclass(frozen=True)
class LostChange:
    """A change to a file that an undo cannot take back."""

    reason: str


@dataclass
class FilesToCopy:
    """The files that git could not bring back after a write."""

    # These must not be changed unless they are copied.
    uncommitted: list[str] = field(default_factory=list)
    # Git stores these through a filter. They are copied while there is room.
    filtered: list[str] = field(default_factory=list)
    # These are ignored, or in no repository. They too are copied while there is room.
    loose: list[str] = field(default_factory=list)


@dataclass
class KeptFiles:
    """The copies that a checkpoint holds, and the changes that its run made. Its methods block."""

    copies: CheckpointFolder
    # The version of each file that is among the copies.
    copied: dict[str, FileStamp] = field(default_factory=dict)
    # The version in which the run left each file that it changed.
    left_by_run: dict[str, FileStamp | None] = field(default_factory=dict)
    changes: dict[str, RestorableChange | LostChange] = field(default_factory=dict)
    why_not_copied: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_json(cls, copies: CheckpointFolder, stored: dict[str, Any]) -> Self:
        """Return the files as `to_json` stored them."""
        changes: dict[str, RestorableChange | LostChange] = {}
        for path, (before, after_or_reason) in stored["fingerprints"].items():
            if before is None:
                changes[path] = LostChange(after_or_reason)
            else:
                changes[path] = RestorableChange(before, after_or_reason)
        return cls(
            copies=copies,
            copied={path: FileStamp(*stamp) for path, stamp in stored["copied"].items()},
            left_by_run=versions_from_json(stored["left"]),
            changes=changes,
            why_not_copied=stored["why_not_copied"],
        )

    def to_json(self) -> dict[str, Any]:
        """Return what the journal stores of the files."""
        fingerprints: dict[str, list[str | None]] = {}
        for path, change in self.changes.items():
            if isinstance(change, LostChange):
                fingerprints[path] = [None, change.reason]
            else:
                fingerprints[path] = [change.before, change.after]
        return {
            "copied": self.copied,
            "left": self.left_by_run,
            "fingerprints": fingerprints,
            "why_not_copied": self.why_not_copied,
        }

    def net_changes(self) -> dict[str, list[str | None]]:
        """Return the files that differ from before the run, as a checkpoint's row stores them.

        A file has its fingerprints as `[before, after]`, or `[None, MISSING, reason]` if an undo
        cannot bring it back.
        """
        files: dict[str, list[str | None]] = {}
        for path, change in self.changes.items():
            if isinstance(change, LostChange):
                files[path] = [None, MISSING, change.reason]
            elif change.before != change.after:
                files[path] = [change.before, change.after]
        return files

    def choose(
        self, wanted: FilesToCopy, versions: Mapping[str, FileStamp]
    ) -> dict[str, FileStamp | None]:
        """Return the wanted files that there is room to copy, and note why the others are not.

        The result always includes the files that the run has already changed. `versions` has the
        present stamp of each file.
        """

        def size(path: str) -> int:
            return versions[path].size

        # Shallow files go first, so that a deep folder full of small files cannot crowd out a
        # file such as a database at the top.
        loose = sorted(wanted.loose, key=lambda path: (path.count("/"), size(path)))
        self.why_not_copied = dict.fromkeys(loose[MOST_LOOSE_FILES:], _TOO_MANY)
        chosen = {path: versions.get(path) for path in self.left_by_run}
        free_bytes = MAX_COPIED_BYTES
        for group in (wanted.uncommitted, loose[:MOST_LOOSE_FILES], wanted.filtered):
            for path in sorted(group, key=size):
                if size(path) > free_bytes:
                    self.why_not_copied[path] = _TOO_LARGE
                else:
                    free_bytes -= size(path)
                    chosen[path] = versions[path]
        return chosen

    def copy(self, versions: Versions, *, is_run_writing: bool) -> None:
        """Copy each file, unless the version that an undo should restore is known already.

        `is_run_writing` says that another agent of the run has a write under way. A new version
        of a known file may then be that agent's work.
        """
        for path, version in versions.items():
            is_known = path in self.left_by_run or path in self.copied
            is_as_run_left_it = path in self.left_by_run and self.left_by_run[path] == version
            if is_as_run_left_it or (is_run_writing and is_known):
                continue
            # If someone has changed the file since the run did, an undo restores their version.
            self.left_by_run.pop(path, None)
            self.changes.pop(path, None)
            if version and self.copied.get(path) != version:
                self._copy_one(path, version)

    def _copy_one(self, path: str, version: FileStamp) -> None:
        """Copy a regular file or a link. Anything else, such as a pipe, is skipped."""
        is_regular = S_ISREG(version.mode)
        if is_regular and not os.access(self.copies.settings.workspace / path, os.R_OK):
            self.why_not_copied[path] = _UNREADABLE
        elif is_regular or S_ISLNK(version.mode):
            with suppress(FileNotFoundError):
                self.copies.keep(path)
                self.copied[path] = version

    def lacking_copies(self, changed: Versions) -> dict[str, FileStamp]:
        """Return the files that were changed for the first time, with no copy of that version."""
        return {
            path: version
            for path, version in changed.items()
            if version and path not in self.left_by_run and self.copied.get(path) != version
        }

    def drop_copy(self, path: str) -> None:
        """Delete the copy of a file, if there is one."""
        if path in self.copied:
            del self.copied[path]
            self.copies.copy_of(path).unlink(missing_ok=True)

    def accept_from_git(self, versions: Mapping[str, FileStamp]) -> None:
        """Record as copies the files that git has just written into the checkpoint's folder.

        A file whose size is not that of its stamp in `versions` is deleted instead.
        """
        for path, version in versions.items():
            copy = self.copies.copy_of(path)
            with suppress(OSError):
                # A filter that Gofer does not run, such as git-crypt's, gives another file.
                if copy.lstat().st_size != version.size:
                    copy.unlink()
                    continue
                if not copy.is_symlink():
                    copy.chmod(version.mode)
                self.copied[path] = version

    def note_changes(self, changed: Versions) -> None:
        """Record what each file is now. `changed` has the versions from before the write."""
        for path, old_version in changed.items():
            file = self.copies.settings.workspace / path
            before = self._fingerprint_before_run(path, old_version)
            self.left_by_run[path] = version_of(file)
            if before is not None:
                self.changes[path] = RestorableChange(before, fingerprint(file))
            elif path not in self.changes:
                self.changes[path] = LostChange(self.why_not_copied.get(path, _NOT_IN_GIT))

    def _fingerprint_before_run(self, path: str, old_version: FileStamp | None) -> str | None:
        """Return the fingerprint that an undo would restore, or None if there is no copy."""
        earlier_change = self.changes.get(path)
        if earlier_change:
            return earlier_change.before if isinstance(earlier_change, RestorableChange) else None
        if old_version is None:
            return MISSING
        if path in self.copied:
            return fingerprint(self.copies.copy_of(path))
        return None
