"""The folder of one checkpoint: plain copies, which a person can also take out by hand."""

import hashlib
import os
import shutil
import stat
from dataclasses import dataclass
from pathlib import Path

from subagents.base.errors import GoferError
from subagents.secrets.redaction import is_secret_file
from subagents.settings import Settings

# The fingerprint of a file that is not there.
MISSING = "missing"
_JOURNAL = "journal.json"


@dataclass(frozen=True)
class CheckpointFolder:
    """The files of one checkpoint in GOFER_HOME.

    Its methods block. Paths that are strings are relative to the workspace.
    """

    settings: Settings
    id: str

    @property
    def folder(self) -> Path:
        return self.settings.home / "checkpoints" / self.id

    @property
    def lock(self) -> Path:
        """Return the file that is locked for as long as the checkpoint's run lasts."""
        return self.folder.with_suffix(".lock")

    @property
    def journal(self) -> Path:
        """Return the file that exists while a write is under way, and after a kill during one."""
        return self.folder / _JOURNAL

    @property
    def removed(self) -> Path:
        """Return the folder for the files that were taken out of the workspace."""
        return self.folder / "removed"

    def copy_of(self, path: str) -> Path:
        """Return where the earlier version of a workspace file is kept.

        Secret files are kept apart, because people are shown the diff of the `before` folder.
        """
        return self.folder / ("secret" if is_secret_file(path) else "before") / path

    def index(self, checkout: str) -> Path:
        """Return where the earlier git index is kept of the checkout in the folder `checkout`."""
        digest = hashlib.sha256(os.fsencode(checkout)).hexdigest()
        return self.folder / f"index-{digest[:16]}"

    def keep(self, path: str) -> None:
        """Copy a file from the workspace into the checkpoint."""
        _copy(self._in_workspace(path), self.copy_of(path))

    def add_to_diff(self, path: str) -> None:
        """Put the copy of a file that has proved harmless among those whose diff people see."""
        _copy(self.copy_of(path), self.folder / "before" / path)

    def put_back(self, path: str) -> None:
        """Copy a file from the checkpoint back into the workspace."""
        _copy(self.copy_of(path), self._in_workspace(path))

    def take_away(self, file: Path, path: str) -> None:
        """Move `file` into the `removed` folder, under the name `path`.

        The file is not deleted, since a person, and not the run, may have just made it.
        """
        target = self.removed / path
        if os.path.lexists(target):
            target = target.with_name(f"{target.name}.{os.urandom(3).hex()}")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(file, target)

    def remove(self, path: str) -> None:
        """Move a file out of the workspace, into the `removed` folder."""
        self.take_away(self._in_workspace(path), path)

    def delete(self) -> None:
        """Delete the whole checkpoint from the disk."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self.lock.unlink(missing_ok=True)

    def _in_workspace(self, path: str) -> Path:
        """Return the workspace's file at `path`. Raise if a link would lead somewhere else."""
        file = self.settings.workspace / path
        if Path(os.path.realpath(file.parent)) != file.parent:
            raise GoferError("A link has taken the place of a folder above it.")
        return file


def checkpoints_with_journal(settings: Settings) -> list[CheckpointFolder]:
    """Return the checkpoints that are being written, or whose process was killed in a write."""
    journals = settings.home.glob(f"checkpoints/*/{_JOURNAL}")
    return [CheckpointFolder(settings, journal.parent.name) for journal in journals]


def fingerprint(file: Path) -> str:
    """Return a text that is equal for files of equal content and mode. A folder is `MISSING`."""
    try:
        mode = file.lstat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return MISSING
    if stat.S_ISLNK(mode):
        return f"link {os.readlink(file)!a}"
    if not stat.S_ISREG(mode):
        return MISSING
    if not os.access(file, os.R_OK):
        return f"unreadable {file.lstat().st_mtime_ns}"
    with file.open("rb") as opened:
        return f"{mode:o} {hashlib.file_digest(opened, 'sha256').hexdigest()}"


def _copy(source: Path, target: Path) -> None:
    """Replace `target` with a copy of `source`. A link is copied as a link."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    shutil.copy(source, target, follow_symlinks=False)
