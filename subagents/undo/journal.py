"""What a checkpoint writes down before a write, in case Gofer is killed before it has ended.

The journal's modification time is a heartbeat. It tells when the process died, and so which
changes were made afterwards, by someone else.
"""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_ISDIR
from typing import Any

from subagents.base.files import FileStamp
from subagents.git.ignored_files import NOT_WALKED
from subagents.secrets.redaction import is_secret_file

_HEARTBEAT_SECONDS = 0.1
# The command goes on from the last heartbeat until the sandbox has ended with Gofer.
_MARGIN_NANOSECONDS = 500_000_000


@dataclass
class FilesBefore:
    """The files that a write may change. Paths are relative to the workspace."""

    # A version of None is a file that is not there yet.
    versions: dict[str, FileStamp | None] = field(default_factory=dict)
    # The names in each folder where a file may be created, hidden ones included.
    folders: dict[str, list[str]] = field(default_factory=dict)

    def changed(self, workspace: Path) -> dict[str, FileStamp | None]:
        """Return the earlier version of each file that is different now. This blocks.

        The version is None for a file that is new.
        """
        changed = {
            path: version
            for path, version in self.versions.items()
            if version_of(workspace / path) != version
        }
        for folder, old_names in self.folders.items():
            for name in _names_in(workspace / folder).difference(old_names):
                new_path = os.path.normpath(f"{folder}/{name}")
                changed |= dict.fromkeys(_files_at(workspace, new_path))
        for path in list(changed):
            if _is_folder(workspace / path):  # A folder has taken a file's place.
                changed |= dict.fromkeys(_files_at(workspace, path))
        for folder in self.folders:
            if os.path.islink(workspace / folder) or (workspace / folder).is_file():
                changed[folder] = None  # A file or a link has taken a folder's place.
        return changed


class Journal:
    """The journal file of one checkpoint, and the thread of its heartbeat. Its methods block."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._stop: threading.Event | None = None

    def write(self, before: FilesBefore, checkpoint: dict[str, Any]) -> None:
        """Replace the journal in one step, and keep its heartbeat going until it is stopped."""
        draft = self._file.with_suffix(".draft")
        draft.write_text(json.dumps(vars(before) | {"checkpoint": checkpoint}))
        draft.replace(self._file)
        if self._stop is None:
            self._stop = threading.Event()
            threading.Thread(target=self._beat, args=[self._stop], daemon=True).start()

    def read(self) -> tuple[FilesBefore, dict[str, Any]]:
        """Return what `write` was given: the files before the write, and the checkpoint's state."""
        stored = json.loads(self._file.read_text())
        files_before = FilesBefore(versions_from_json(stored["versions"]), stored["folders"])
        return files_before, stored["checkpoint"]

    def changed_since_death(self, file: Path) -> bool:
        """Return whether `file` has changed since the process that kept this journal died."""
        died_at_ns = self._file.stat().st_mtime_ns + _MARGIN_NANOSECONDS
        try:
            return file.lstat().st_ctime_ns > died_at_ns
        except OSError:
            return False

    def stop_heartbeat(self) -> None:
        if self._stop:
            self._stop.set()
            self._stop = None

    def delete(self) -> None:
        self.stop_heartbeat()
        self._file.unlink(missing_ok=True)

    def _beat(self, stop: threading.Event) -> None:
        """Renew the journal's modification time again and again, until `stop` is set."""
        while not stop.wait(_HEARTBEAT_SECONDS):
            with suppress(OSError):
                os.utime(self._file)


def versions_from_json(stored: dict[str, list[int] | None]) -> dict[str, FileStamp | None]:
    return {path: FileStamp(*stamp) if stamp else None for path, stamp in stored.items()}


def version_of(file: Path) -> FileStamp | None:
    """Return a file's stamp without following a link, or None if there is no such file."""
    with suppress(OSError):
        return FileStamp.of(file.lstat())
    return None


def _is_folder(path: Path) -> bool:
    """Return whether `path` is a folder itself, and not a link to one."""
    version = version_of(path)
    return version is not None and S_ISDIR(version.mode)


def _names_in(folder: Path) -> set[str]:
    """Return the names in a folder, or none if it is unreadable, a link or no longer a folder."""
    with suppress(OSError):
        if _is_folder(folder):
            return set(os.listdir(folder))
    return set()


def _files_at(workspace: Path, path: str) -> Iterator[str]:
    """Yield the file at `path`, or the files below it if it is a folder.

    Like the walk before a shell command, this skips `.git`, secret files and `NOT_WALKED` folders.
    """
    name = os.path.basename(path)
    if name == ".git":
        return
    if not _is_folder(workspace / path):
        if not is_secret_file(name):
            yield path
    elif name not in NOT_WALKED:
        with suppress(OSError):
            for child in os.listdir(workspace / path):
                yield from _files_at(workspace, f"{path}/{child}")
