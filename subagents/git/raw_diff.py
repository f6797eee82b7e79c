"""Reading what `git diff-tree --raw -z` and `git cat-file --batch` print."""

import os
from collections.abc import Iterator
from typing import NamedTuple

ABSENT = "000000"
FOLDER = "040000"
SUBMODULE = "160000"
REGULAR = ("100644", "100755")
RAW = ("-r", "-z", "--raw", "--no-abbrev", "--no-renames", "--ignore-submodules=none")


class RawEntry(NamedTuple):
    """One path that differs. In a merge commit, the old side is the first parent."""

    path: str
    old_mode: str
    old_id: str
    mode: str
    id: str


def parse_raw(output: bytes) -> list[tuple[str, list[RawEntry]]]:
    """The entries under each commit id that `--stdin` echoes, or under "" where there is none."""
    groups: list[tuple[str, list[RawEntry]]] = []
    words = iter(os.fsdecode(output).split("\0")[:-1])
    for word in words:
        if not word.startswith(":"):
            groups.append((word, []))
            continue
        if not groups:
            groups.append(("", []))
        *parts, _ = word.lstrip(":").split(" ")
        sides = len(parts) // 2
        groups[-1][1].append(
            RawEntry(next(words), parts[0], parts[sides], parts[sides - 1], parts[-1])
        )
    return groups


def entries_of(output: bytes) -> list[RawEntry]:
    return [entry for _, entries in parse_raw(output) for entry in entries]


def objects_in(batch: bytes) -> Iterator[tuple[str, bytes]]:
    """Yield the id and the content of each object. One that is missing is passed over."""
    start = 0
    while start < len(batch):
        end = batch.index(b"\n", start)
        name, *found = batch[start:end].decode().split()
        start = end + 1
        if found != ["missing"]:
            yield name, batch[start : start + int(found[1])]
            start += int(found[1]) + 1
