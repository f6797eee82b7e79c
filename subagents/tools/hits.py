"""How the `grep` tool shows its hits in one file: redacted, and with what is around them."""

import asyncio
import os
import re
from dataclasses import dataclass, field

from subagents.base.text import Lines, decode, one_line, shorten
from subagents.git.grep import GrepHit
from subagents.git.repository import Repository
from subagents.secrets.redaction import Redactor
from subagents.tools.document import MAX_FILE_BYTES
from subagents.tools.reading import redacted_lines

_MOST_LINES_AROUND = 100
# This many characters of a line are shown.
_WIDTH = 240
# This matches a run of base64, as a line in the middle of a private key is.
_MAYBE_PART_OF_A_KEY = re.compile(r"[A-Za-z0-9+/=]{40}|^\W*[A-Za-z0-9+/=]{16,}\W*$")


@dataclass(frozen=True)
class FileHits:
    """The hits in one file of a repository, in order. `path` starts at the workspace."""

    path: str
    repository: Repository
    hits: list[GrepHit] = field(default_factory=list)


async def show_hits(file: FileHits, lines_around: int, redact: Redactor) -> list[str]:
    """Return each hit as `path:line: text`, and the lines around it as `path-line- text`."""
    data = b""
    if lines_around or any(map(_needs_its_file, file.hits)):
        data = await file.repository.read(file.hits[0].path, MAX_FILE_BYTES) or b""
    if len(data) == MAX_FILE_BYTES:  # The last line is cut, perhaps in the middle of a secret.
        data = data[: data.rfind(b"\n") + 1]
    lines_around = min(lines_around, _MOST_LINES_AROUND)
    return await asyncio.to_thread(_show_lines, file, data, lines_around, redact)


def _needs_its_file(hit: GrepHit) -> bool:
    """Return whether a hit's own text is too little to show it safely.

    It is only the start of a long line, and a line of a private key is known by the lines around.
    """
    return len(hit.text) > _WIDTH or bool(_MAYBE_PART_OF_A_KEY.search(hit.text))


def _show_lines(file: FileHits, data: bytes, lines_around: int, redact: Redactor) -> list[str]:
    """Return the lines to show. `data` is as much of the file as was read, which may be nothing."""
    first = max(file.hits[0].line - lines_around, 1)
    last = file.hits[-1].line + lines_around
    redacted: dict[int, str] = {}
    if data:
        lines = Lines(decode(data).removesuffix("\n"))
        redacted = dict(enumerate(redacted_lines(lines, first - 1, last, redact), first))
    raw_lines = data.split(b"\n", last)
    path = one_line(file.path)
    shown: dict[int, str] = {}
    for hit in file.hits:
        for number in range(hit.line - lines_around, hit.line + lines_around + 1):
            if number in redacted:
                shown.setdefault(number, f"{path}-{number}- {shorten(redacted[number], _WIDTH)}")
        if hit.line in redacted:
            before_match = raw_lines[hit.line - 1][: hit.match_offset]
            text = _around_match(redacted[hit.line], before_match, redact)
        else:
            text = shorten(redact(hit.text), _WIDTH)
        shown[hit.line] = f"{path}:{hit.line}: {text}"
    result = [shown[number] for number in sorted(shown)]
    if data and file.hits[-1].line not in redacted:
        result.append(f"[{path} is too large to show what is around its later matches]")
    return result


def _around_match(line: str, before_match: bytes, redact: Redactor) -> str:
    """Return the part of a redacted line that holds its match, with its column if it is far in."""
    if len(line) <= _WIDTH:
        return line
    # Redaction has moved the match. It is now where the redacted text before it ends.
    redacted_before = redact(before_match.decode("utf-8-sig", "replace"))
    position = len(os.path.commonprefix([line, redacted_before]))  # noqa: RUF071
    if position < _WIDTH // 2:
        return shorten(line, _WIDTH)
    start = position - _WIDTH // 3
    return f"…{shorten(line[start:], _WIDTH)} [from column {start + 1}]"
