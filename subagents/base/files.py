"""Reading and replacing files that someone else controls."""

import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from subagents.base.errors import GoferError

_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


class FileStamp(NamedTuple):
    """Changes whenever a file is written."""

    mode: int
    size: int
    modified_ns: int
    inode: int

    @classmethod
    def of(cls, facts: os.stat_result) -> "FileStamp":
        return cls(facts.st_mode, facts.st_size, facts.st_mtime_ns, facts.st_ino)


def read_regular(path: Path | str, limit: int = -1) -> bytes | None:
    """Up to `limit` bytes of a regular file; None for anything else, a pipe included."""
    try:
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
    """Where `path` leads from `root` once symlinks are followed, or None if that is outside."""
    try:
        resolved = Path(os.path.realpath(root / path))
    except ValueError:
        return None
    return resolved if resolved.is_relative_to(root) else None


def load(file: Path, limit: int) -> tuple[bytes, FileStamp] | None:
    """The start of a file whose path has been checked; None if there is no such file."""
    try:
        with _folder_of(file) as folder:
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            descriptor = os.open(file.name, flags, dir_fd=folder)
    except FileNotFoundError:
        return None
    try:
        facts = os.fstat(descriptor)
        if not stat.S_ISREG(facts.st_mode):
            raise GoferError("That is not a regular file. For a folder, use list_files.")
        with open(descriptor, "rb", closefd=False) as opened:
            return opened.read(limit), FileStamp.of(facts)
    finally:
        os.close(descriptor)


def save(file: Path, data: bytes) -> FileStamp:
    """Replace a file in one step, so that a failure leaves the old one. Its mode is kept."""
    draft = f".gofer-{os.urandom(6).hex()}"
    with _folder_of(file, create=True) as folder:
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder)
        try:
            with open(descriptor, "wb") as opened:
                with suppress(FileNotFoundError):
                    old = os.stat(file.name, dir_fd=folder)
                    if not old.st_mode & stat.S_IWUSR:
                        raise GoferError("That file is read only.")
                    with suppress(PermissionError):
                        os.fchown(descriptor, old.st_uid, old.st_gid)
                    os.fchmod(descriptor, old.st_mode & 0o777)
                opened.write(data)
            os.replace(draft, file.name, src_dir_fd=folder, dst_dir_fd=folder)
        except BaseException:
            os.unlink(draft, dir_fd=folder)
            raise
        return FileStamp.of(os.stat(file.name, dir_fd=folder))


def remove_tree(folder: Path) -> None:
    """Also where a program has made its folders read only, as Go does."""
    shutil.rmtree(folder, ignore_errors=True)
    for at, below, _ in () if folder.is_symlink() else os.walk(folder):
        for inner in (Path(at, name) for name in below):
            with suppress(OSError):
                if not inner.is_symlink():
                    inner.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


def remove_stale(parent: Path, days: float) -> None:
    """Remove the folders in `parent` that have not been touched for that long."""
    for old in parent.glob("*"):
        with suppress(OSError):
            if time.time() - old.stat().st_mtime > days * 86400:
                remove_tree(old)


@contextmanager
def _folder_of(file: Path, *, create: bool = False) -> Iterator[int]:
    """A shell may put a link in a folder's place after a check, so no link is followed."""
    folder = os.open("/", _FOLDER)
    try:
        for name in file.parts[1:-1]:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
            folder, above = os.open(name, _FOLDER, dir_fd=folder), folder
            os.close(above)
        yield folder
    finally:
        os.close(folder)
