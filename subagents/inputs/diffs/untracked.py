"""Untracked files as new files. They are read from disk: to diff them, git would have to write."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from subagents.base.text import decode, decode_blocks, readable
from subagents.inputs.diffs.files import FileDiff
from subagents.inputs.diffs.parser import Parser

_CHUNK = 256 * 1024
# A build folder that nobody ignored must not hold up the answer.
_MOST_BYTES = 64_000_000


def add_untracked(parser: Parser, root: Path, names: Sequence[bytes]) -> None:
    """Blocks while it reads."""
    left = _MOST_BYTES
    for name in names:
        file = FileDiff(readable(name).rstrip("/"), "new")
        path = root / os.fsdecode(name)
        try:
            if name.endswith(b"/") or path.is_symlink():
                file.kind = "nested repository" if name.endswith(b"/") else "symbolic link"
            elif (size := path.stat().st_size) > left:
                file.kind = "too large to search for secrets"
            else:
                left -= size
                with open(path, "rb", opener=_open_plain) as opened:
                    start = opened.read(_CHUNK)
                    is_binary = "\0" in decode(start[:8000])
                    file.kind = "binary" if is_binary else ""
                    parser.add_file(file, () if is_binary else _chunks(start, opened))
                continue
        except OSError:
            file = FileDiff(file.path, "new", "unreadable")
        parser.add_file(file, ())


def _open_plain(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def _chunks(start: bytes, rest: BinaryIO) -> Iterator[str]:
    later_blocks = iter(partial(rest.read, _CHUNK), b"")
    return decode_blocks(chain([start], later_blocks))
