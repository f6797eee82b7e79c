"""Parsers for what `git diff-tree --raw -z` and `git cat-file --batch` print."""

import os
from collections.abc import Iterator
from typing import NamedTuple

# These are the modes that an entry can have. The side of a change that has no file is `ABSENT`.
ABSENT = "000000"
FOLDER = "040000"
SUBMODULE = "160000"
REGULAR = ("100644", "100755")
# These options make a diff command print what `parse_raw` reads.
RAW = ("-r", "-z", "--raw", "--no-abbrev", "--no-renames", "--ignore-submodules=none")


class RawEntry(NamedTuple):
    """One path that differs. In a merge commit, the old side is the first parent."""

    path: str
    old_mode: str
    old_id: str
    mode: str
    id: str


def parse_raw(output: bytes) -> list[tuple[str, list[RawEntry]]]:
    """Return a raw diff's entries, as pairs of a commit's id and that commit's entries.

    Git prints the ids only with `--stdin`. Without them, there is one pair, whose id is empty.
    """
    groups: list[tuple[str, list[RawEntry]]] = []
    words = iter(os.fsdecode(output).split("\0")[:-1])
    for word in words:
        if not word.startswith(":"):
            groups.append((word, []))
            continue
        if not groups:
            groups.append(("", []))
        # The word has a mode for each parent and for the result, their ids, and a status letter.
        *fields, _status = word.lstrip(":").split(" ")
        sides = len(fields) // 2
        entry = RawEntry(
            path=next(words),
            old_mode=fields[0],
            old_id=fields[sides],
            mode=fields[sides - 1],
            id=fields[-1],
        )
        _commit, entries = groups[-1]
        entries.append(entry)
    return groups


def entries_of(output: bytes) -> list[RawEntry]:
    """Return all the entries of a raw diff, whichever commit they belong to."""
    return [entry for _, entries in parse_raw(output) for entry in entries]


def objects_in(batch: bytes) -> Iterator[tuple[str, bytes]]:
    """Yield the id and content of each object in `git cat-file --batch` output, unless missing."""
    start = 0
    while start < len(batch):
        end = batch.index(b"\n", start)
        name, *type_and_size = batch[start:end].decode().split()
        start = end + 1
        if type_and_size != ["missing"]:
            size = int(type_and_size[1])
            yield name, batch[start : start + size]
            start += size + 1
