"""The `.gitattributes` files that decide a merge, laid out where git reads them."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from subagents.git.raw_diff import REGULAR, RawEntry

# This pathspec selects every `.gitattributes`, in any folder.
PATHSPEC = ":(glob)**/.gitattributes"


@dataclass(frozen=True)
class MergeAttributes:
    """Every `.gitattributes` of one commit, as its path and its blob."""

    files: frozenset[tuple[str, str]] = frozenset()

    @cached_property
    def digest(self) -> str:
        """A hash of the paths and contents, which names their folder and goes into cache keys."""
        return hashlib.sha256(ascii(sorted(self.files)).encode()).hexdigest()

    def changed_by(self, entries: Iterable[RawEntry]) -> "MergeAttributes":
        """Return these attributes with the changes in `entries` applied."""
        files = dict(self.files)
        for entry in entries:
            files.pop(entry.path, None)
            # Git does not follow a `.gitattributes` that is a link.
            if entry.mode in REGULAR and _can_be_checked_out(entry.path):
                files[entry.path] = entry.id
        return MergeAttributes(frozenset(files.items()))

    def write(self, folder: Path, blobs: Mapping[str, bytes]) -> None:
        """Make `folder` a working tree that holds only these files."""
        folder.mkdir(exist_ok=True)
        for path, blob in self.files:
            file = folder / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(blobs[blob])


def _can_be_checked_out(path: str) -> bool:
    """Return whether `path` is a `.gitattributes` that is safe to write below a folder.

    A pushed tree can hold names that would lead out of the folder.
    """
    parts = path.lower().split("/")
    return parts[-1] == ".gitattributes" and {"", ".", "..", ".git"}.isdisjoint(parts)
