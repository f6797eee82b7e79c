"""`read_file` and `list_files`."""

import asyncio
import os
from dataclasses import dataclass, field
from typing import Any

from subagents.base.errors import GoferError
from subagents.base.files import load
from subagents.base.text import Lines, count, one_line, shorten, with_newlines
from subagents.core.events import FileTouched
from subagents.engine import Context
from subagents.secrets.redaction import Redactor
from subagents.tools.document import MAX_FILE_BYTES, Document
from subagents.tools.execution import authorize
from subagents.tools.tool import Tool
from subagents.tools.view import Place, View

MAX_CHARACTERS = 30_000
MAX_LINE = 2000
MAX_ENTRIES = 300
# A private key that starts this many lines before an excerpt is still recognised.
_MARGIN = 200


@dataclass(frozen=True)
class Read:
    path: str
    offset: int = field(default=1, metadata={"description": "The first line.", "ge": 0})
    limit: int = field(default=500, metadata={"description": "How many lines.", "ge": 1})


@dataclass(frozen=True)
class Listing:
    path: str = "."


async def enter(context: Context, tool: Tool[Any], path: str) -> tuple[View, Place]:
    """The place that `path` means, once `tool` is allowed to read there."""
    view = await View.of(context)
    place = await asyncio.to_thread(view.locate, path)
    await authorize(
        context, tool.action(path=place.path), f"Read {place.path}", f"{tool.name} {place.path}"
    )
    return view, place


def may_show(view: View, start: Place, path: str) -> bool:
    """Whether the rules let a listing or a search that began at `start` show `path`."""
    rule_on = view.context.permissions.rule_on
    answer = rule_on("read_file", path)
    return answer == "allow" or answer == "ask" == rule_on("read_file", start.path)


async def read_file(context: Context, call: Read) -> str:
    view, place = await enter(context, READ_FILE, call.path)
    data = None
    stamp = None
    if place.on_disk:
        data, stamp = await asyncio.to_thread(load, place.on_disk, MAX_FILE_BYTES + 1) or (
            None,
            None,
        )
    elif place.mirror:
        mirror = await view.workbench.pinned(place.mirror)
        data = await mirror.read(place.in_mirror, MAX_FILE_BYTES + 1)
    if data is None:
        if await _entries(view, place):
            raise GoferError("That is a folder. Use list_files.")
        raise view.missing(place.path)
    text = await asyncio.to_thread(excerpt, data, call, context.redact)
    if stamp:
        view.workbench.changes.saw(context.span, place.path, stamp)
    context.emit(FileTouched(context.span, place.path, modified=False))
    return text


def excerpt(data: bytes, call: Read, redact: Redactor) -> str:
    text = with_newlines(Document.parse(data).text)
    if not text:
        return "The file is empty."
    lines = Lines(text.removesuffix("\n"))
    first = max(call.offset, 1) - 1
    if first >= len(lines):
        raise GoferError(f"The file has only {count(len(lines), 'line')}.")
    start = max(first - _MARGIN, 0)
    end = first + min(call.limit, MAX_CHARACTERS)
    numbers = range(start, min(end + _MARGIN, len(lines)))
    around = redact("\n".join(lines[number][: MAX_LINE * 8] for number in numbers))
    shown = []
    room = MAX_CHARACTERS
    for number, line in enumerate(around.split("\n")[first - start : end - start], first + 1):
        shown.append(f"{number}\t{shorten(line, MAX_LINE)}")
        room = room - len(shown[-1])
        if room < 0:
            break
    last = first + len(shown)
    if last < len(lines):
        shown.append(f"[{count(len(lines) - last, 'more line')}: go on with offset {last + 1}]")
    return "\n".join(shown)


async def list_files(context: Context, call: Listing) -> str:
    view, place = await enter(context, LIST_FILES, call.path)
    names = await _entries(view, place)
    if not names and place.path != "." and not (place.on_disk and place.on_disk.is_dir()):
        raise view.missing(f"folder {place.path}")
    paths = {name: os.path.normpath(f"{place.path}/{name}") for name in sorted(names)}
    shown = [one_line(name) for name, path in paths.items() if may_show(view, place, path)]
    return listed(shown) or "The folder is empty."


def listed(lines: list[str]) -> str:
    rest = len(lines) - MAX_ENTRIES
    more = [f"[{rest:,} more: narrow it with glob]"] if rest > 0 else []
    return "\n".join([*lines[:MAX_ENTRIES], *more])


async def _entries(view: View, place: Place) -> set[str]:
    names = {f"{name}/" for name in view.entrances(place.path)}
    if place.on_disk:
        return names | await asyncio.to_thread(_on_disk, view, place)
    if place.mirror:
        mirror = await view.workbench.pinned(place.mirror)
        folder = "" if place.in_mirror == "." else place.in_mirror
        output = await mirror.git("ls-tree", "-z", f"{mirror.revision}:{folder}", ok=(0, 128))
        rows = (row.split("\t", 1) for row in output.text.split("\0")[:-1])
        names |= {name if " blob " in facts else f"{name}/" for facts, name in rows}
    return names


def _on_disk(view: View, place: Place) -> set[str]:
    if not (place.on_disk and place.on_disk.is_dir()):
        return set()
    return {
        f"{child.name}/" if os.path.isdir(child) else child.name
        for child in place.on_disk.iterdir()
        if child.name != ".git" and (place.mirror or view.marks.get(child, True))
    }


READ_FILE = Tool(
    name="read_file",
    description="Read a text file, with line numbers. Paths are relative to the workspace.",
    arguments=Read,
    function=read_file,
    effect="reads",
    authorizes=True,
)
LIST_FILES = Tool(
    name="list_files",
    description="List one folder. Each repository is a folder under its name.",
    arguments=Listing,
    function=list_files,
    effect="reads",
    authorizes=True,
)
