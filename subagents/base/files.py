"""Safe ways to read, replace and remove files that someone else controls."""

import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from subagents.base.errors import GoferError

_OPEN_FOLDER_FLAGS = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_SECONDS_PER_DAY = 86400


class FileStamp(NamedTuple):
    """The parts of a file's status that change whenever the file is written."""

    mode: int
    size: int
    modified_ns: int
    inode: int

    @classmethod
    def of(cls, status: os.stat_result) -> "FileStamp":
        return cls(status.st_mode, status.st_size, status.st_mtime_ns, status.st_ino)


def read_regular(path: Path | str, limit: int = -1) -> bytes | None:
    """Return up to `limit` bytes of a regular file, or by default all of it.

    Return None if the path cannot be opened, or is something else, such as a pipe.
    """
    try:
        # Without O_NONBLOCK, opening a pipe would wait for a writer.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except (OSError, ValueError):
        return None
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            return None
        with open(descriptor, "rb", closefd=False) as file:
            return file.read(limit)
    finally:
        os.close(descriptor)


def resolve_inside(root: Path, path: str | Path) -> Path | None:
    """Resolve `path` from `root`, following symlinks. Return None if it leads outside `root`."""
    try:
        resolved = Path(os.path.realpath(root / path))
    except ValueError:
        return None
    return resolved if resolved.is_relative_to(root) else None


def load(file: Path, limit: int) -> tuple[bytes, FileStamp] | None:
    """Return the first `limit` bytes of a file and its stamp, or None if it does not exist.

    `file` must be an absolute path that has been checked. No symlink in it is followed.
    """
    try:
        with _open_parent_folder(file) as folder:
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            descriptor = os.open(file.name, flags, dir_fd=folder)
    except FileNotFoundError:
        return None
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise GoferError("That is not a regular file. For a folder, use list_files.")
        with open(descriptor, "rb", closefd=False) as opened:
            return opened.read(limit), FileStamp.of(status)
    finally:
        os.close(descriptor)


def save(file: Path, data: bytes) -> FileStamp:
    """Replace a file atomically, keeping its mode and owner, and return its new stamp.

    A failure leaves the old file in place. Missing folders are created, and no symlink is followed.
    """
    draft = f".gofer-{os.urandom(6).hex()}"
    with _open_parent_folder(file, create=True) as folder:
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder)
        try:
            with open(descriptor, "wb") as opened:
                with suppress(FileNotFoundError):
                    old = os.stat(file.name, dir_fd=folder)
                    if not old.st_mode & stat.S_IWUSR:
                        raise GoferError(
                            "That file is read only. Its owner has to make it writable first."
                        )
                    with suppress(PermissionError):
                        os.fchown(descriptor, old.st_uid, old.st_gid)
                    os.fchmod(descriptor, old.st_mode & 0o777)
                opened.write(data)
            os.replace(draft, file.name, src_dir_fd=folder, dst_dir_fd=folder)
        except BaseException:
            os.unlink(draft, dir_fd=folder)
            raise
        return FileStamp.of(os.stat(file.name, dir_fd=folder))


def replace_privately(file: Path, content: bytes) -> None:
    """Replace one of Gofer's own files in one step, with one that only its owner can read.

    A failure leaves the old file in place. No folder is created.
    """
    descriptor, draft = tempfile.mkstemp(dir=file.parent)
    try:
        with open(descriptor, "wb") as opened:
            opened.write(content)
        os.replace(draft, file)
    except BaseException:
        os.unlink(draft)
        raise


def remove_tree(folder: Path) -> None:
    """Remove a folder with its contents, even if it has read-only folders, as Go leaves them."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.is_symlink():
        return
    # Whatever is still there may be in read-only folders. Make them writable, and try again.
    with suppress(OSError):
        if folder.is_dir():
            folder.chmod(0o700)
    for parent, subfolder_names, _ in os.walk(folder):
        for name in subfolder_names:
            subfolder = Path(parent, name)
            with suppress(OSError):
                if not subfolder.is_symlink():
                    subfolder.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


def regain_access(path: Path) -> None:
    """Give this user back the rights to change `path`, which a command may have taken away.

    The folders above it must be open, and the nearest one writable.
    """
    for folder in reversed(path.parents):
        needed = os.W_OK | os.X_OK if folder == path.parent else os.X_OK
        with suppress(OSError):  # The folder is missing, or is someone else's.
            if not (os.access(folder, needed) or folder.is_symlink()):
                folder.chmod(folder.stat().st_mode | 0o700)


def remove_stale(parent: Path, days: float) -> None:
    """Remove the folders in `parent` that have not been modified for `days` days."""
    for folder in parent.glob("*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > days * _SECONDS_PER_DAY:
                remove_tree(folder)


@contextmanager
def _open_parent_folder(file: Path, *, create: bool = False) -> Iterator[int]:
    """Yield a descriptor of the folder that holds `file`, opened without following symlinks.

    A shell command may replace a folder with a link after the path was checked.
    """
    folder = os.open("/", _OPEN_FOLDER_FLAGS)
    try:
        for name in file.parts[1:-1]:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
            parent = folder
            folder = os.open(name, _OPEN_FOLDER_FLAGS, dir_fd=parent)
            os.close(parent)
        yield folder
    finally:
        os.close(folder)
