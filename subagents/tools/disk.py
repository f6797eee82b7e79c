"""Reading and replacing a file whose path has been checked.

A shell may put a link in a folder's place after the check, so no link is followed here.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from subagents.errors import GoferError
from subagents.tools.versions import Stamp

MAX_FILE_BYTES = 16_000_000
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


def load(file: Path) -> tuple[bytes, Stamp] | None:
    """A file's content, up to one byte past the limit; None if there is no such file."""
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
            return opened.read(MAX_FILE_BYTES + 1), Stamp.of(facts)
    finally:
        os.close(descriptor)


def store(file: Path, data: bytes) -> Stamp:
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
        return Stamp.of(os.stat(file.name, dir_fd=folder))


@contextmanager
def _folder_of(file: Path, *, create: bool = False) -> Iterator[int]:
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
