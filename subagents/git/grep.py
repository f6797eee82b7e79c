"""Searching a repository's files, in its working tree or at its revision."""

import asyncio
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from subagents.base.errors import GitError
from subagents.base.process import Consumer, Output
from subagents.base.text import decode
from subagents.git.repository import INDEX, Repository
from subagents.secrets.redaction import is_secret_file

MAX_LINE_BYTES = 2000
# Settings in the repository's own config must not change the shape of the output.
_OPTIONS = ("-z", "-I", "--no-column", "--no-textconv", "--no-recurse-submodules")
_MATCH = re.compile(rb"[^\0]+\0[^\n]*\n")


@dataclass(frozen=True)
class Hit:
    path: str
    line: int
    # The start of the line, not yet redacted.
    text: str


@dataclass(frozen=True)
class Hits:
    hits: tuple[Hit, ...]
    # Whether there were more than the limit.
    truncated: bool


async def grep(
    repository: Repository,
    patterns: Sequence[str],
    *,
    regex: bool = False,
    ignore_case: bool = False,
    paths: Sequence[str] = (),
    per_file: int | None = None,
    limit: int = 200,
) -> Hits:
    """The lines that match any pattern, but none of an ignored, binary or secret file.

    `paths` are git pathspecs: files, folders or globs. A bad `regex` raises GitError.
    """
    if not patterns:
        return Hits((), truncated=False)
    reader = _HitReader(_prefix(repository), limit)
    options = [
        "-n",
        *(["-i"] if ignore_case else []),
        *([f"--max-count={per_file}"] if per_file else []),
        *(part for pattern in patterns for part in ("-e", pattern)),
    ]
    output = await _run(repository, "-P" if regex else "-F", options, paths, reader.take)
    return Hits(tuple(reader.hits), output.truncated)


def any_of(words: Sequence[str]) -> str:
    """One pattern, which git runs several times faster than one for each word."""
    return "|".join(map(re.escape, sorted(words, key=len, reverse=True)))


async def count_words(repository: Repository, words: Sequence[str]) -> dict[str, dict[str, int]]:
    """For each of the lower-case `words`, how often each file holds it, in any case."""
    matches: Counter[bytes] = Counter()
    pending = b""

    def take(data: bytes) -> None:
        nonlocal pending
        # A path may hold a newline, but the first one after a zero byte ends a match.
        data = pending + data
        zero = data.rfind(b"\0", 0, max(0, data.rfind(b"\n")))
        end = data.find(b"\n", zero) + 1 if zero >= 0 else 0
        matches.update(_MATCH.findall(data, 0, end))
        pending = data[end:]

    def by_word() -> dict[str, dict[str, int]]:
        counts: dict[str, dict[str, int]] = {word: {} for word in words}
        # A match of `retry_hook` is one of `retry` too.
        within = cache(lambda text: [counts[it] for it in counts if it in decode(text).lower()])
        path_of = cache(lambda name: os.fsdecode(name).removeprefix(_prefix(repository)))
        for match, times in matches.items():
            name, _, text = match.partition(b"\0")
            path = path_of(name)
            for files in within(text):
                files[path] = files.get(path, 0) + times
        return counts

    if words:
        options = ["-o", "-i", "--no-line-number", "-e", any_of(words)]
        await _run(repository, "-P", options, (), take)
    return await asyncio.to_thread(by_word)


async def count_lines(repository: Repository, paths: Sequence[str]) -> dict[str, int]:
    """Of the text files among `paths`, which are pathspecs."""
    counts = _MATCH.findall((await _run(repository, "-F", ["-c", "-e", ""], paths)).stdout)
    pairs = (os.fsdecode(entry).removeprefix(_prefix(repository)).split("\0") for entry in counts)
    return {path: int(lines) for path, lines in pairs}


def _prefix(repository: Repository) -> str:
    return f"{repository.revision}:" if repository.revision not in (None, INDEX) else ""


async def _run(
    repository: Repository,
    syntax: str,
    options: list[str],
    paths: Sequence[str],
    take: Consumer | None = None,
) -> Output:
    where = "--cached" if repository.revision == INDEX else repository.revision or "--untracked"
    arguments = [*_OPTIONS, *options, where, "--", *paths]
    try:
        return await repository.git("grep", syntax, *arguments, ok=(0, 1), consume=take)
    except GitError as error:
        if "USE_LIBPCRE" not in str(error):
            raise
        return await repository.git("grep", "-E", *arguments, ok=(0, 1), consume=take)


class _HitReader:
    r"""Parses `path\0line\0text\n` as it arrives, keeping only the start of a long line."""

    def __init__(self, prefix: str, limit: int) -> None:
        self.hits: list[Hit] = []
        self._prefix = prefix
        self._limit = limit
        self._pending = b""

    def take(self, data: bytes) -> bool:
        data = self._pending + data
        start = 0
        while True:
            path_end = data.find(b"\0", start)
            number_end = data.find(b"\0", path_end + 1) if path_end >= 0 else -1
            if number_end < 0:
                self._pending = data[start:]
                return True
            text_limit = number_end + 1 + MAX_LINE_BYTES
            end = data.find(b"\n", number_end)
            if end < 0:
                self._pending = data[start:text_limit]
                return True
            path = os.fsdecode(data[start:path_end]).removeprefix(self._prefix)
            if not is_secret_file(path):
                if len(self.hits) == self._limit:
                    return False
                text = data[number_end + 1 : min(end, text_limit)].decode("utf-8-sig", "replace")
                self.hits.append(Hit(path, int(data[path_end + 1 : number_end]), text.rstrip("\r")))
            start = end + 1
