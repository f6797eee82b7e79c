"""Reading files that someone else controls."""

import os
import stat
from pathlib import Path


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
