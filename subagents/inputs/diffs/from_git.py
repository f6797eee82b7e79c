"""Getting a repository's changes out of git, without writing to it or running anything of its."""

import asyncio
import codecs
import re
from collections.abc import Callable
from tempfile import SpooledTemporaryFile
from typing import IO

from subagents.base.concurrency import together
from subagents.base.errors import GitError, LimitError
from subagents.git.repository import LITERAL_PATHS, Changes, Repository
from subagents.inputs.diffs.files import FileDiff
from subagents.inputs.diffs.parser import Parser
from subagents.inputs.diffs.untracked import add_untracked

# Plumbing ignores most `diff.*` settings, and these options overrule the rest.
_PATCH = (
    *("--patch", "--unified=3", "--find-renames", "-l1000", "--indent-heuristic"),
    *("--no-ext-diff", "--no-textconv", "--no-color", "--src-prefix=a/", "--dst-prefix=b/"),
    # Looking inside a submodule for edits would start another git there.
    *("--submodule=short", "--ignore-submodules=dirty"),
)
MAX_DIFF_BYTES = 500_000_000
_AS_IT_COMES_BYTES = 1_000_000
_AS_IT_COMES_LINES = 40_000
_CHUNK = 64 * 1024
# A thread that drops the GIL for a read every few milliseconds wins it back, and starves the loop.
_BUFFER = 4_000_000


async def read_changes(
    parser: Parser, repository: Repository, changes: Changes, on_output: Callable[[], None]
) -> Changes:
    """Gives the changes that it read."""
    with SpooledTemporaryFile(_AS_IT_COMES_BYTES, buffering=_BUFFER) as rest:
        intake = _Intake(parser, rest, on_output)
        diff = repository.git(*_command(changes), consume=intake.take)
        if changes.source == "working" and not changes.head:
            _, untracked = await together(diff, _untracked(repository))
        else:
            _ = await diff
            untracked = []
        await intake.finish()
    if changes.otherwise and not intake.size:
        return await read_changes(parser, repository, changes.otherwise, on_output)
    if untracked:
        await asyncio.to_thread(add_untracked, parser, repository.path, untracked)
    return changes


async def function_spans(repository: Repository, changes: Changes, file: FileDiff) -> list[range]:
    """The lines of the functions that change in `file`, as far as git can tell where those are."""
    command, *options = _command(changes)
    paths = filter(None, (file.path, file.old_path))
    patch = await repository.git(command, "--function-context", *options, *paths, env=LITERAL_PATHS)
    hunks = re.findall(rb"(?m)^@@ -\S+ \+(\d+),(\d+) @@", patch.stdout)
    return [range(int(start), int(start) + int(length)) for start, length in hunks]


class _Intake:
    """Parses the start of a diff while git is still writing it.

    Searching a large diff for secrets takes seconds, which belong neither on the event loop nor
    within git's time limit. So the rest waits for a thread, in a file with no name.
    """

    def __init__(self, parser: Parser, rest: IO[bytes], on_output: Callable[[], None]) -> None:
        self.size = self._lines = 0
        self._parser = parser
        self._rest = rest
        self._on_output = on_output
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")

    def take(self, data: bytes) -> None:
        self._on_output()
        self._lines += data.count(b"\n")
        is_early = self.size < _AS_IT_COMES_BYTES and self._lines < _AS_IT_COMES_LINES
        self.size += len(data)
        if self.size > MAX_DIFF_BYTES:
            raise LimitError(f"That diff is over {MAX_DIFF_BYTES // 10**6} MB. Ask about less.")
        if is_early:
            self._parser.feed(self._decoder.decode(data))
            return
        try:
            self._rest.write(data)
        except OSError as error:
            raise LimitError(f"No room for the diff ({error.strerror}). Check TMPDIR.") from None

    async def finish(self) -> None:
        if self._rest.tell():
            await asyncio.to_thread(self._parse_rest)
        else:
            self._parser.close()

    def _parse_rest(self) -> None:
        self._rest.seek(0)
        while data := self._rest.read(_CHUNK):
            self._parser.feed(self._decoder.decode(data))
        self._parser.close()


def _command(changes: Changes) -> list[str]:
    if changes.head:
        return ["diff-tree", "-r", *_PATCH, changes.base, changes.head, "--"]
    cached = ["--cached", "--ita-invisible-in-index"] if changes.source == "staged" else []
    return ["diff-index", *cached, *_PATCH, changes.base, "--"]


async def _untracked(repository: Repository) -> list[bytes]:
    output = await repository.git("ls-files", "-z", "--others", "--exclude-standard")
    if "could not open" in output.stderr:
        raise GitError("a folder in it cannot be read; fix its permissions, or ignore it")
    return output.stdout.split(b"\0")[:-1]
