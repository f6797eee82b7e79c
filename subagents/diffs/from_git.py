"""Getting a repository's changes out of git, without writing to it or running anything of its."""

import asyncio
import codecs
from collections.abc import Callable
from tempfile import SpooledTemporaryFile
from typing import IO

from subagents.diffs.parser import Parser
from subagents.diffs.untracked import add_untracked
from subagents.errors import GitError, LimitError
from subagents.git.repository import Changes, Repository

# Plumbing ignores most `diff.*` settings, and these options overrule the rest.
_PATCH = (
    *("--patch", "--unified=3", "--find-renames", "-l1000", "--indent-heuristic"),
    *("--no-ext-diff", "--no-textconv", "--no-color", "--src-prefix=a/", "--dst-prefix=b/"),
    # Looking inside a submodule for edits would start another git there.
    *("--submodule=short", "--ignore-submodules=dirty"),
)
MAX_DIFF_BYTES = 500_000_000
_IN_MEMORY_BYTES, _CHUNK = 1_000_000, 64 * 1024


async def read_changes(
    parser: Parser, repository: Repository, changes: Changes, on_output: Callable[[], None]
) -> None:
    if changes.head:
        command = ["diff-tree", "-r", *_PATCH, changes.base, changes.head]
    else:
        cached = ["--cached", "--ita-invisible-in-index"] if changes.source == "staged" else []
        command = ["diff-index", *cached, *_PATCH, changes.base]

    # Searching a large diff for secrets takes seconds, which belong neither on the event loop
    # nor within git's time limit. So it waits in a file with no name.
    with SpooledTemporaryFile(_IN_MEMORY_BYTES) as spool:

        def keep(data: bytes) -> None:
            on_output()
            try:
                spool.write(data)
            except OSError as error:
                raise LimitError(
                    f"No room for the diff ({error.strerror}). Check TMPDIR."
                ) from None
            if spool.tell() > MAX_DIFF_BYTES:
                raise LimitError(f"That diff is over {MAX_DIFF_BYTES // 10**6} MB. Ask about less.")

        await repository.git(*command, "--", consume=keep)
        await asyncio.to_thread(_parse, parser, spool)

    if changes.source == "working" and not changes.head:
        output = await repository.git("ls-files", "-z", "--others", "--exclude-standard")
        if "could not open" in output.stderr:
            raise GitError("a folder in it cannot be read; fix its permissions, or ignore it")
        names = output.stdout.split(b"\0")[:-1]
        await asyncio.to_thread(add_untracked, parser, repository.path, names)


def _parse(parser: Parser, spool: IO[bytes]) -> None:
    decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
    spool.seek(0)
    while data := spool.read(_CHUNK):
        parser.feed(decoder.decode(data))
    parser.close()
