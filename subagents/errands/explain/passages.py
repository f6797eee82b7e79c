"""The code around an error's frames."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from subagents.base.errors import UsageError
from subagents.engine import Context
from subagents.errands.explain.frames import Located, frames_in, locate
from subagents.git.repository import MAX_FILE_BYTES, Repository
from subagents.inputs.files import Files
from subagents.inputs.lines import quote
from subagents.inputs.sources import in_each, read_material
from subagents.secrets.redaction import is_secret_file

MAX_PASSAGES = 6
_BEFORE = 10
_AFTER = 5
_WIDTH = 200


@dataclass(frozen=True)
class Passage:
    path: str
    line: int
    # The lines shown, and their redacted text under a heading.
    lines: range = field(metadata={"json": False})
    text: str = field(metadata={"json": False})


async def passages_for(
    context: Context, error: str, repositories: Sequence[Repository]
) -> list[Passage]:
    """Code for the frames that are in `repositories`, the nearest to the failure first."""
    frames = await asyncio.to_thread(frames_in, error)
    if not frames:
        return []
    listings = await in_each(context, repositories, lambda one: one.files())
    passages: list[Passage] = []
    for place in (await asyncio.to_thread(locate, frames, listings))[: MAX_PASSAGES * 4]:
        path = Files.of(context, place.repository).name_of(place.path)
        is_shown = any(one.path == path and place.line in one.lines for one in passages)
        if len(passages) < MAX_PASSAGES and not is_shown and not is_secret_file(path):
            with suppress(UsageError):  # It is binary.
                passages += await _read(context, place, path)
    return passages


async def _read(context: Context, place: Located, path: str) -> list[Passage]:
    file = await read_material(Files.of(context, place.repository), place.path, MAX_FILE_BYTES)
    if (file) is None:
        return []
    lines = file.text.removesuffix("\n").split("\n")
    if not 0 < place.line <= len(lines):
        context.span.notice(f"{path} has no line {place.line} here, so it is another version.")
        return []
    shown = range(max(1, place.line - _BEFORE), min(len(lines), place.line + _AFTER) + 1)
    rows = (
        f"{'>' if n == place.line else ' '}{n} {quote(lines[n - 1], context.redact, _WIDTH)}"
        for n in shown
    )
    return [Passage(path, place.line, shown, "\n".join([f"Code of {path}:", *rows]))]
