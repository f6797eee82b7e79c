"""Searching a repository's files, in its working tree or at its revision."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from subagents.base.errors import GitError
from subagents.git.repository import Repository
from subagents.secrets.redaction import is_secret_file

MAX_LINE_BYTES = 2000
# Settings in the repository's own config must not change the shape of the output.
_OPTIONS = ("-z", "-n", "-I", "--no-column", "--no-textconv", "--no-recurse-submodules")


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
    reader = _HitReader(f"{repository.revision}:" if repository.revision else "", limit)
    arguments = [
        *_OPTIONS,
        *(["-i"] if ignore_case else []),
        *([f"--max-count={per_file}"] if per_file else []),
        *(part for pattern in patterns for part in ("-e", pattern)),
        repository.revision or "--untracked",
        "--",
        *paths,
    ]

    async def run(syntax: str) -> Hits:
        output = await repository.git("grep", syntax, *arguments, ok=(0, 1), consume=reader.take)
        return Hits(tuple(reader.hits), output.truncated)

    try:
        return await run("-P" if regex else "-F")
    except GitError as error:
        if "USE_LIBPCRE" not in str(error):
            raise
        return await run("-E")


class _HitReader:
    r"""Parses `path\0line\0text\n` as it arrives, keeping only the start of a long line."""

    def __init__(self, prefix: str, limit: int) -> None:
        self.hits: list[Hit] = []
        self._prefix, self._limit = prefix, limit
        self._pending = b""

    def take(self, data: bytes) -> bool:
        data, start = self._pending + data, 0
        while True:
            path_end = data.find(b"\0", start)
            number_end = data.find(b"\0", path_end + 1) if path_end >= 0 else -1
            if number_end < 0:
                self._pending = data[start:]
                return True
            text_limit = number_end + 1 + MAX_LINE_BYTES
            if (end := data.find(b"\n", number_end)) < 0:
                self._pending = data[start:text_limit]
                return True
            path = os.fsdecode(data[start:path_end]).removeprefix(self._prefix)
            if not is_secret_file(path):
                if len(self.hits) == self._limit:
                    return False
                text = data[number_end + 1 : min(end, text_limit)].decode("utf-8-sig", "replace")
                self.hits.append(Hit(path, int(data[path_end + 1 : number_end]), text.rstrip("\r")))
            start = end + 1
