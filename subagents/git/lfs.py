"""Git LFS: the pointers that git stores, and the objects that hold the files' content."""

import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from subagents.git.command import Git
from subagents.git.layout import GitLayout
from subagents.git.queries import object_sizes, read_objects
from subagents.git.raw_diff import ABSENT, SUBMODULE, RawEntry

FILTER = "lfs"
POINTER_START = b"version https://git-lfs.github.com/spec/v1\n"
MAX_POINTER_BYTES = 1024

_POINTER = re.compile(
    re.escape(POINTER_START) + rb"(?:ext-\S+ \S+\n)*oid sha256:([0-9a-f]{64})\nsize (\d+)\n"
)


@dataclass(frozen=True)
class Pointer:
    """What git stores in the place of a file in Git LFS."""

    oid: str
    size: int

    def file_in(self, store: Path) -> Path:
        """Return where the content lies in an LFS store, such as `.git/lfs`."""
        return store / "objects" / self.oid[:2] / self.oid[2:4] / self.oid


async def store_of(git: Git, layout: GitLayout) -> Path:
    """Return the folder in which someone's checkout keeps its Git LFS content."""
    configured = await git("config", "--path", "--get", "lfs.storage", ok=(0, 1))
    return layout.common_dir / (configured.text or "lfs")


def is_installed() -> bool:
    """Return whether the git-lfs program is on the PATH."""
    return shutil.which("git-lfs") is not None


def filter_options(store: Path) -> tuple[str, ...]:
    """Return the options under which git puts content in `store`, whatever is configured."""
    return (
        *("-c", f"filter.{FILTER}.process=git-lfs filter-process"),
        *("-c", f"lfs.storage={store}"),
    )


def parse_pointer(data: bytes) -> Pointer | None:
    """Return the pointer that a file's content is, or None if it is anything else."""
    match = _POINTER.fullmatch(data)
    return Pointer(match[1].decode(), int(match[2])) if match else None


async def pointers_among(git: Git, entries: Iterable[RawEntry]) -> dict[RawEntry, Pointer]:
    """Return the pointer of each entry whose new side is one."""
    files = [entry for entry in entries if entry.mode not in (ABSENT, SUBMODULE)]
    if not files:
        return {}
    sizes = await object_sizes(git, (entry.id for entry in files))
    small_blobs = [blob for blob, size in sizes.items() if size < MAX_POINTER_BYTES]
    contents = await read_objects(git, small_blobs)
    pointers = {}
    for entry in files:
        pointer = parse_pointer(contents.get(entry.id, b""))
        if pointer:
            pointers[entry] = pointer
    return pointers
