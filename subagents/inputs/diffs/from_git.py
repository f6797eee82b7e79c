"""Reads a repository's changes, without writing to it or running any program that it names."""

import asyncio
import codecs
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from subagents.base.concurrency import together
from subagents.base.errors import GitError, LimitError
from subagents.base.text import decode, decode_blocks, readable
from subagents.git.repository import LITERAL_PATHS, Changes, Repository
from subagents.git.secret_files import harmless_at, harmless_paths
from subagents.inputs.diffs.collector import DiffCollector
from subagents.inputs.diffs.files import FileDiff
from subagents.inputs.diffs.parser import DiffParser

# Plumbing ignores most `diff.*` settings, and these options overrule the rest.
_PATCH_OPTIONS = (
    "--patch",
    "--unified=3",
    "--find-renames",
    "-l1000",
    "--indent-heuristic",
    "--no-ext-diff",
    "--no-textconv",
    "--no-color",
    "--src-prefix=a/",
    "--dst-prefix=b/",
    "--submodule=short",
    # Looking inside a submodule for edits would start another git there.
    "--ignore-submodules=dirty",
)
MAX_DIFF_BYTES = 500_000_000
# A diff is parsed on the event loop until it reaches one of these two sizes.
_STREAMED_BYTES = 1_000_000
_STREAMED_LINES = 40_000
_SPOOL_CHUNK = 64 * 1024
# A thread that drops the GIL for a read every few milliseconds wins it back, and starves the loop.
_SPOOL_BUFFER = 4_000_000
_UNTRACKED_CHUNK = 256 * 1024
# A file with a zero character this near its start counts as binary.
_BINARY_CHECK_BYTES = 8000
# A build folder that nobody ignored must not hold up the answer.
_MOST_UNTRACKED_BYTES = 64_000_000


async def read_changes(
    parser: DiffParser, repository: Repository, changes: Changes, on_output: Callable[[], None]
) -> Changes:
    """Feed the diff of `changes` to `parser`, and return the changes that were read.

    Those are `changes.otherwise` if the diff is empty. A working tree's untracked files count as
    new. `on_output` is called whenever git writes something.
    """
    with SpooledTemporaryFile(_STREAMED_BYTES, buffering=_SPOOL_BUFFER) as spool:
        receiver = _DiffReceiver(parser, spool, on_output)
        diff = repository.git(*_diff_command(changes), consume=receiver.receive)
        is_working_tree_on_disk = changes.source == "working" and not changes.head
        if is_working_tree_on_disk:
            _, untracked = await together(diff, _list_untracked(repository))
        else:
            await diff
            untracked = []
        await receiver.finish()
    if changes.otherwise and not receiver.size:
        return await read_changes(parser, repository, changes.otherwise, on_output)
    if untracked:
        await asyncio.to_thread(_add_untracked, parser, repository.path, untracked)
    return changes


async def harmless_in_diff(
    repository: Repository, changes: Changes, diff: DiffCollector
) -> set[str]:
    """Return the paths with a secret's name in `diff` that are harmless on each side that has them.

    `diff` has read `changes`. To show these files, read them again with a collector that is given
    the paths. Asking git beforehand would slow down every diff, and few have such a file.
    """
    old = diff.old_secret_names
    new = diff.new_secret_names
    after = replace(repository, revision=changes.new_revision)
    secret_before = old - await harmless_at(repository.git, changes.base, old)
    secret_after = new - await harmless_paths(after, new)
    return (old | new) - secret_before - secret_after


async def function_spans(repository: Repository, changes: Changes, file: FileDiff) -> list[range]:
    """Return the lines of each function that changes in `file`, as far as git can tell."""
    command, *options = _diff_command(changes)
    paths = filter(None, (file.path, file.old_path))
    patch = await repository.git(command, "--function-context", *options, *paths, env=LITERAL_PATHS)
    hunks = re.findall(rb"(?m)^@@ -\S+ \+(\d+),(\d+) @@", patch.stdout)
    return [range(int(start), int(start) + int(length)) for start, length in hunks]


class _DiffReceiver:
    """Parses the start of a diff while git is still writing it.

    Searching a large diff for secrets takes seconds, which belong neither on the event loop nor
    within git's time limit. So the rest waits for a thread, in a file with no name.
    """

    def __init__(self, parser: DiffParser, spool: IO[bytes], on_output: Callable[[], None]) -> None:
        self.size = 0
        self._lines = 0
        self._parser = parser
        self._spool = spool
        self._on_output = on_output
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")

    def receive(self, data: bytes) -> None:
        """Parse the next piece of git's output, or put it in the spool once the diff is large."""
        self._on_output()
        self._lines += data.count(b"\n")
        is_early = self.size < _STREAMED_BYTES and self._lines < _STREAMED_LINES
        self.size += len(data)
        if self.size > MAX_DIFF_BYTES:
            raise LimitError(f"That diff is over {MAX_DIFF_BYTES // 10**6} MB. Ask about less.")
        if is_early:
            self._parser.feed(self._decoder.decode(data))
            return
        try:
            self._spool.write(data)
        except OSError as error:
            raise LimitError(f"No room for the diff ({error.strerror}). Check TMPDIR.") from None

    async def finish(self) -> None:
        """Parse what waits in the spool, and close the parser."""
        if self._spool.tell():
            await asyncio.to_thread(self._parse_spool)
        else:
            self._parser.close()

    def _parse_spool(self) -> None:
        self._spool.seek(0)
        while data := self._spool.read(_SPOOL_CHUNK):
            self._parser.feed(self._decoder.decode(data))
        self._parser.close()


def _diff_command(changes: Changes) -> list[str]:
    """Return git's arguments for the diff. They end in `--`, so that paths can follow."""
    if changes.head:
        return ["diff-tree", "-r", *_PATCH_OPTIONS, changes.base, changes.head, "--"]
    # A file that was only announced with `git add -N` is not staged, so the second option hides it.
    cached = ["--cached", "--ita-invisible-in-index"] if changes.source == "staged" else []
    return ["diff-index", *cached, *_PATCH_OPTIONS, changes.base, "--"]


async def _list_untracked(repository: Repository) -> list[bytes]:
    output = await repository.git("ls-files", "-z", "--others", "--exclude-standard")
    if "could not open" in output.stderr:
        raise GitError(
            "git cannot open one of the repository's folders; git status names the folder. "
            "Fix its permissions, or add it to .gitignore"
        )
    return output.stdout.split(b"\0")[:-1]


def _add_untracked(parser: DiffParser, root: Path, names: Sequence[bytes]) -> None:
    """Feed untracked files to `parser` as new files.

    They are read from disk, because git would have to write to diff them. This blocks, so call it
    in a thread.
    """
    bytes_left = _MOST_UNTRACKED_BYTES
    for name in names:
        file = FileDiff(readable(name).rstrip("/"), "new")
        path = root / os.fsdecode(name)
        try:
            if name.endswith(b"/"):
                file.kind = "nested repository"
            elif path.is_symlink():
                file.kind = "symbolic link"
            elif (size := path.stat().st_size) > bytes_left:
                file.kind = "too large to search for secrets"
            else:
                bytes_left -= size
                _add_from_disk(parser, file, path)
                continue
        except OSError:
            file = FileDiff(file.path, "new", "unreadable")
        parser.add_file(file, ())


def _add_from_disk(parser: DiffParser, file: FileDiff, path: Path) -> None:
    """Feed the text at `path` to `parser` as the lines of `file`, or mark `file` as binary."""
    with open(path, "rb", opener=_open_without_following) as stream:
        start = stream.read(_UNTRACKED_CHUNK)
        # The start is decoded first, because UTF-16 is text although it is full of zero bytes.
        if "\0" in decode(start[:_BINARY_CHECK_BYTES]):
            file.kind = "binary"
            parser.add_file(file, ())
        else:
            later_blocks = iter(partial(stream.read, _UNTRACKED_CHUNK), b"")
            parser.add_file(file, decode_blocks(chain([start], later_blocks)))


def _open_without_following(path: str, flags: int) -> int:
    """Open `path` without following a link, or waiting for a pipe's writer."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
