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

MISSING = "missing"
_JOURNAL = "journal.json"


@dataclass(frozen=True)
class CheckpointFolder:
    """Blocks. Paths that are strings are relative to the workspace."""

    settings: Settings
    id: str

    @property
    def folder(self) -> Path:
        return self.settings.home / "checkpoints" / self.id

    @property
    def lock(self) -> Path:
        """Held while the run lasts."""
        return self.folder.with_suffix(".lock")

    @property
    def journal(self) -> Path:
        """There while a write is under way, and after a kill during one."""
        return self.folder / _JOURNAL

    def earlier(self, path: str) -> Path:
        # People are shown the diff of the `before` folder.
        return self.folder / ("secret" if is_secret_file(path) else "before") / path

    def index(self, checkout: str) -> Path:
        return self.folder / f"index-{hashlib.sha256(os.fsencode(checkout)).hexdigest()[:16]}"

    def keep(self, path: str) -> None:
        _copy(self._in_workspace(path), self.earlier(path))

    def put_back(self, path: str) -> None:
        _copy(self.earlier(path), self._in_workspace(path))

    def take_away(self, file: Path, path: str) -> None:
        """Move `file` here. It is not deleted, since a person may have made it at that moment."""
        target = self.folder / "removed" / path
        if os.path.lexists(target):
            target = target.with_name(f"{target.name}.{os.urandom(3).hex()}")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(file, target)

    def remove(self, path: str) -> None:
        self.take_away(self._in_workspace(path), path)

    def delete(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.lock.unlink(missing_ok=True)

    def _in_workspace(self, path: str) -> Path:
        file = self.settings.workspace / path
        if Path(os.path.realpath(file.parent)) != file.parent:
            raise GoferError("A link has taken the place of a folder above it.")
        return file


def killed_or_writing(settings: Settings) -> list[CheckpointFolder]:
    """Return the checkpoints that have a journal."""
    journals = settings.home.glob(f"checkpoints/*/{_JOURNAL}")
    return [CheckpointFolder(settings, journal.parent.name) for journal in journals]


def fingerprint(file: Path) -> str:
    """Equal for equal content and mode. A folder counts as no file."""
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
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    shutil.copy(source, target, follow_symlinks=False)
