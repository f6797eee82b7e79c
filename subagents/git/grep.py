"""Text search in a repository's files, in its working tree or at its revision."""

import asyncio
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

from subagents.base.errors import GitError
from subagents.base.process import Consumer, ProcessOutput
from subagents.base.text import decode
from subagents.git.repository import INDEX, Repository
from subagents.git.secret_files import harmless_paths
from subagents.secrets.redaction import is_secret_file

MAX_LINE_BYTES = 2000
# Settings in the repository's own config must not change the shape of the output.
_OPTIONS = ("-z", "-I", "--no-column", "--no-textconv", "--no-recurse-submodules")
_HIT_HEAD = re.compile(rb"(?P<path>[^\0]+)\0(?P<line>\d+)\0(?P<column>\d+)\0")
_MATCH = re.compile(rb"[^\0]+\0[^\n]*\n")


@dataclass(frozen=True)
class GrepHit:
    """One line that a search has matched."""

    path: str
    line: int
    # The start of the line, not yet redacted.
    text: str
    # How many bytes of the line come before its first match.
    match_offset: int = field(default=0, compare=False)


@dataclass(frozen=True)
class GrepHits:
    """The lines that a search has matched, up to its limit."""

    hits: tuple[GrepHit, ...]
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
    checked_path: str | None = None,
    is_wanted: Callable[[str], bool] = lambda path: True,
) -> GrepHits:
    """Return the lines that match any pattern, but none of an ignored, binary or secret file.

    `paths` are git pathspecs: files, folders or globs. At most `per_file` lines come from one file,
    and `limit` in all. The patterns are plain text, unless `regex`: then a bad one raises GitError.
    `checked_path` is a file that the caller has already found not to be secret. A file whose path
    `is_wanted` refuses is left out, and does not use up the limit.
    """
    if not patterns:
        return GrepHits((), truncated=False)
    reader = _HitReader(_revision_prefix(repository), limit, cache(is_wanted))
    options = ["-n", "--column"]
    if ignore_case:
        options.append("-i")
    if per_file:
        options.append(f"--max-count={per_file}")
    for pattern in patterns:
        options += ["-e", pattern]
    output = await _run_grep(repository, "-P" if regex else "-F", options, paths, reader.consume)
    named = set(reader.hits_by_secret_name)
    secret = named - await harmless_paths(repository, named) - {checked_path}
    hits = [hit for hit in reader.hits if hit.path not in secret]
    return GrepHits(tuple(hits[:limit]), output.truncated or len(hits) > limit)


def pattern_for_words(words: Sequence[str]) -> str:
    """Return a regex that matches any of the words, trying the longest first.

    Git runs one such pattern several times faster than a pattern for each word.
    """
    return "|".join(map(re.escape, sorted(words, key=len, reverse=True)))


async def count_words(repository: Repository, words: Sequence[str]) -> dict[str, dict[str, int]]:
    """Return how often each file holds each of the lower-case `words`, ignoring letter case.

    The counts are by word, and then by path.
    """
    counter = _MatchCounter()
    if words:
        options = ["-o", "-i", "--no-line-number", "-e", pattern_for_words(words)]
        await _run_grep(repository, "-P", options, paths=(), consume=counter.consume)
    return await asyncio.to_thread(counter.counts_by_word, words, _revision_prefix(repository))


async def count_lines(repository: Repository, paths: Sequence[str]) -> dict[str, int]:
    """Return the number of lines of each text file among `paths`, which are pathspecs."""
    # The empty pattern matches every line, so `-c` counts them all.
    output = await _run_grep(repository, "-F", ["-c", "-e", ""], paths)
    prefix = _revision_prefix(repository)
    counts = {}
    for entry in _MATCH.findall(output.stdout):
        path, lines = os.fsdecode(entry).removeprefix(prefix).split("\0")
        counts[path] = int(lines)
    return counts


def _revision_prefix(repository: Repository) -> str:
    """Return what git puts before each path when it searches the repository's revision."""
    return f"{repository.revision}:" if repository.revision not in (None, INDEX) else ""


async def _run_grep(
    repository: Repository,
    syntax: str,
    options: list[str],
    paths: Sequence[str],
    consume: Consumer | None = None,
) -> ProcessOutput:
    """Run `git grep` with the pattern `syntax` `-F` or `-P`, or with `-E` if git lacks PCRE."""
    search_target = repository.revision or "--untracked"
    if search_target == INDEX:
        search_target = "--cached"
    arguments = [*_OPTIONS, *options, search_target, "--", *paths]
    try:
        return await repository.git("grep", syntax, *arguments, ok=(0, 1), consume=consume)
    except GitError as error:
        if "USE_LIBPCRE" not in str(error):
            raise
        return await repository.git("grep", "-E", *arguments, ok=(0, 1), consume=consume)


class _HitReader:
    r"""Parses `path\0line\0column\0text\n` as it arrives, keeping only the start of a long line."""

    def __init__(self, prefix: str, limit: int, is_wanted: Callable[[str], bool]) -> None:
        self.hits: list[GrepHit] = []
        # Hits in a file with a secret's name may be dropped later, so each such file has a limit
        # of its own, and does not use up that of the others.
        self.hits_by_secret_name: Counter[str] = Counter()
        self._other_hits = 0
        self._revision_prefix = prefix
        self._limit = limit
        self._is_wanted = is_wanted
        self._pending = b""

    def consume(self, data: bytes) -> bool:
        """Parse the next piece of git's output, and return False once the limit is passed."""
        data = self._pending + data
        start = 0
        while True:
            head = _HIT_HEAD.match(data, start)
            if head is None:
                self._pending = data[start:]
                return True
            text_limit = head.end() + MAX_LINE_BYTES
            end = data.find(b"\n", head.end())
            if end < 0:
                self._pending = data[start:text_limit]
                return True
            start = end + 1
            path = os.fsdecode(head["path"]).removeprefix(self._revision_prefix)
            if not self._is_wanted(path):
                continue
            if is_secret_file(path):
                self.hits_by_secret_name[path] += 1
            elif self._other_hits == self._limit:
                return False
            else:
                self._other_hits += 1
            # One hit beyond the limit is kept, which shows that there are more.
            if self.hits_by_secret_name[path] <= self._limit + 1:
                text = data[head.end() : min(end, text_limit)].decode("utf-8-sig", "replace")
                match_offset = int(head["column"]) - 1
                self.hits.append(GrepHit(path, int(head["line"]), text.rstrip("\r"), match_offset))


class _MatchCounter:
    r"""Counts the `path\0match\n` records of `git grep -o` as they arrive."""

    def __init__(self) -> None:
        self._records: Counter[bytes] = Counter()
        self._pending = b""

    def consume(self, data: bytes) -> None:
        """Count the complete records in the next piece of git's output, and keep the rest."""
        data = self._pending + data
        # A path may hold a newline, but the first newline after a zero byte ends a record.
        last_newline = max(0, data.rfind(b"\n"))
        last_zero = data.rfind(b"\0", 0, last_newline)
        end = data.find(b"\n", last_zero) + 1 if last_zero >= 0 else 0
        self._records.update(_MATCH.findall(data, 0, end))
        self._pending = data[end:]

    def counts_by_word(self, words: Sequence[str], prefix: str) -> dict[str, dict[str, int]]:
        """Return how often each file holds each word. `prefix` is taken off the paths."""
        counts: dict[str, dict[str, int]] = {word: {} for word in words}

        @cache
        def words_in(match: bytes) -> list[str]:
            # A match of `retry_hook` counts for `retry` too.
            text = decode(match).lower()
            return [word for word in counts if word in text]

        @cache
        def decode_path(name: bytes) -> str:
            return os.fsdecode(name).removeprefix(prefix)

        for record, times in self._records.items():
            name, _, match = record.partition(b"\0")
            path = decode_path(name)
            for word in words_in(match):
                files = counts[word]
                files[path] = files.get(path, 0) + times
        return counts
