"""The `.gitattributes` files that decide a merge, laid out where git reads them."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from subagents.git.raw_diff import REGULAR, RawEntry

PATHSPEC = ":(glob)**/.gitattributes"


@dataclass(frozen=True)
class Attributes:
    """Every `.gitattributes` of one commit, as its path and its blob."""

    files: frozenset[tuple[str, str]] = frozenset()

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(ascii(sorted(self.files)).encode()).hexdigest()

    def changed_by(self, entries: Iterable[RawEntry]) -> "Attributes":
        files = dict(self.files)
        for entry in entries:
            files.pop(entry.path, None)
            # Git does not follow a `.gitattributes` that is a link.
            if entry.mode in REGULAR and _can_be_checked_out(entry.path):
                files[entry.path] = entry.id
        return Attributes(frozenset(files.items()))

    def write(self, folder: Path, blobs: Mapping[str, bytes]) -> None:
        """Make `folder` a working tree that holds only these files."""
        folder.mkdir(exist_ok=True)
        for path, blob in self.files:
            file = folder / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(blobs[blob])


def _can_be_checked_out(path: str) -> bool:
    """A pushed tree can hold names that would lead out of the folder."""
    parts = path.lower().split("/")
    return parts[-1] == ".gitattributes" and {"", ".", "..", ".git"}.isdisjoint(parts)
