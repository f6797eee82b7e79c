"""Telling whether a `setup` has built from a repository's code, or has only installed packages.

It goes by the times of last access: a `setup` that has read no code cannot depend on it.
"""

import os
import re
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from subagents.testing.lockfiles import decides_install
from subagents.testing.paths import is_prose_path

# An editable install of a Python project reads its code, for a version or a list of packages, and
# leaves only these.
_PYTHON_INSTALL = re.compile(
    r"(?:^|/)(?:(?:\.?venv|__pycache__|[^/]*\.egg-info)/|(?:uv|poetry|pdm)\.lock|_version\.py)$"
)


class CodeWatch:
    """The code in a folder, as it was before `setup`. Both making and asking one block."""

    def __init__(self, tree: Path) -> None:
        self._notes_reads = _disk_notes_reads(tree.parent)
        self._modified_at: dict[Path, int] = {}
        for folder, subfolders, names in os.walk(tree):
            subfolders[:] = [name for name in subfolders if name != ".git"]
            for file in (Path(folder, name) for name in names):
                path = str(file.relative_to(tree))
                if not (decides_install(path) or is_prose_path(path) or file.is_symlink()):
                    self._modified_at[file] = file.stat().st_mtime_ns
                    os.utime(file, ns=(0, self._modified_at[file]))

    def may_have_built(self, added: Sequence[str]) -> bool:
        """Return whether `setup`, which has `added` some paths, may have built from the code."""
        try:
            times = {file: file.lstat() for file in self._modified_at}
        except OSError:
            return True
        if any(times[file].st_mtime_ns != before for file, before in self._modified_at.items()):
            return True
        has_read_code = not self._notes_reads or any(each.st_atime_ns for each in times.values())
        is_python_install = bool(added) and all(map(_PYTHON_INSTALL.search, added))
        return has_read_code and not is_python_install


def _disk_notes_reads(folder: Path) -> bool:
    with tempfile.NamedTemporaryFile(dir=folder, buffering=0) as trial:
        trial.write(b".")
        os.utime(trial.name, (0, time.time()))
        Path(trial.name).read_bytes()
        return os.stat(trial.name).st_atime_ns > 0
