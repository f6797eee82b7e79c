"""A copy of a large index that git may refresh.

When files were touched but not changed, git hashes them all, and notes the result in the index
to spare the next call. Gofer may not write the repository's index, so it would pay every time.
"""

import os
import shutil
import tempfile
from pathlib import Path

# About 2,500 files. Below that, hashing them again is quick.
_WORTH_COPYING_BYTES = 200_000


def private_index(index: Path, scratch: Path) -> Path | None:
    """The copy of `index` as it is now, or None where one is not worth it or cannot be made."""
    try:
        stat = index.stat()
        if stat.st_size < _WORTH_COPYING_BYTES:
            return None
        import hashlib

        folder = scratch / hashlib.sha256(bytes(index)).hexdigest()[:24]
        copy = folder / f"{stat.st_ino}-{stat.st_size}-{stat.st_mtime_ns}-{stat.st_ctime_ns}"
        if not copy.exists():
            _replace_copies(index, copy)
        return copy
    except OSError:
        return None


def _replace_copies(index: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    # The latest one stays, since another process may be reading it.
    for outdated in sorted(copy.parent.iterdir(), key=lambda path: path.stat().st_ctime)[:-1]:
        outdated.unlink()
    descriptor, draft = tempfile.mkstemp(dir=copy.parent)
    os.close(descriptor)
    # The modification time comes along: git needs it to spot a file changed in the same instant.
    shutil.copy2(index, draft)
    os.replace(draft, copy)
