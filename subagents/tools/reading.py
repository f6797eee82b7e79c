"""The `read_file` and `list_files` tools."""

import asyncio
import os
from dataclasses import dataclass, field
from typing import Any

from subagents.base.errors import GoferError
from subagents.base.files import load
from subagents.base.text import Lines, count, one_line, with_newlines
from subagents.core.events import FileTouched
from subagents.engine import Context
from subagents.inputs.files import require_no_secret_file
from subagents.secrets.redaction import Redactor
from subagents.tools.document import MAX_FILE_BYTES, Document
from subagents.tools.execution import authorize
from subagents.tools.tool import Tool
from subagents.tools.view import ResolvedPath, WorkspaceView

MAX_CHARACTERS = 30_000
MAX_LINE = 2000
MAX_ENTRIES = 300
# A private key that starts this many lines before an excerpt is still recognised.
_MARGIN_LINES = 200


@dataclass(frozen=True)
class ReadCall:
    path: str
    offset: int = field(default=1, metadata={"description": "The first line.", "ge": 0})
    limit: int = field(default=500, metadata={"description": "How many lines.", "ge": 1})
    column: int = field(default=1, metadata={"description": "In the first line."})


@dataclass(frozen=True)
class ListCall:
    path: str = "."


async def open_for_reading(
    context: Context, tool: Tool[Any], path: str
) -> tuple[WorkspaceView, ResolvedPath]:
    """Return the run's view and where `path` leads in it, once `tool` is allowed to read there."""
    view = await WorkspaceView.of(context)
    target = await view.locate(path)
    await authorize(
        context, tool.action(path=target.path), f"Read {target.path}", f"{tool.name} {target.path}"
    )
    return view, target


def may_show(view: WorkspaceView, start: ResolvedPath, path: str) -> bool:
    """Return whether the rules let a listing or a search that began at `start` show `path`."""
    ruling_on_path = view.context.permissions.ruling_on_path
    ruling = ruling_on_path("read_file", path)
    if ruling == "ask":  # An approval to read `start` covers what lies below it.
        return ruling_on_path("read_file", start.path) == "ask"
    return ruling == "allow"


async def read_file(context: Context, call: ReadCall) -> str:
    """Run the `read_file` tool: return numbered lines of a file, and note that it was seen."""
    view, target = await open_for_reading(context, READ_FILE, call.path)
    data = None
    stamp = None
    if target.on_disk:
        loaded = await asyncio.to_thread(load, target.on_disk, MAX_FILE_BYTES + 1)
        if loaded:
            data, stamp = loaded
    elif target.mirror:
        mirror = await view.workbench.pinned(target.mirror)
        data = await mirror.read(target.path_in_mirror, MAX_FILE_BYTES + 1)
    if data is None:
        if await _names_in_folder(view, target):
            raise GoferError("That is a folder. Use list_files.")
        raise view.not_found(target.path)
    require_no_secret_file(target.path, data)
    text = await asyncio.to_thread(
        excerpt, data, call.offset, call.limit, context.redact, call.column
    )
    if stamp:
        view.workbench.changes.note_seen(context.span, target.path, stamp)
    context.emit(FileTouched(context.span, target.path, modified=False))
    return text


def excerpt(data: bytes, offset: int, limit: int, redact: Redactor, column: int = 1) -> str:
    """Return up to `limit` numbered, redacted lines of a file, from the line number `offset` on.

    The first line starts at `column`. Wherever text is left, a note says how to read on.
    """
    text = with_newlines(Document.parse(data).text)
    if not text:
        return "The file is empty."
    lines = Lines(text.removesuffix("\n"))
    start = max(offset, 1) - 1
    if start >= len(lines):
        raise GoferError(f"The file has only {count(len(lines), 'line')}.")
    # Each line takes at least one character, so more lines than that could never be shown.
    end = start + min(limit, MAX_CHARACTERS)
    redacted = redacted_lines(lines, start, end, redact)
    if column > max(len(redacted[0]), 1):
        raise GoferError(f"Line {start + 1} has only {count(len(redacted[0]), 'character')}.")
    shown: list[str] = []
    characters_left = MAX_CHARACTERS
    for number, line in enumerate(redacted, start + 1):
        numbered = numbered_line(number, line, 1 if shown else column)
        shown.append(numbered)
        characters_left -= len(numbered)
        if characters_left < 0:
            break
    last = start + len(shown)
    if last < len(lines):
        shown.append(f"[{count(len(lines) - last, 'more line')}: go on with offset {last + 1}]")
    return "\n".join(shown)


def numbered_line(number: int, line: str, column: int = 1) -> str:
    """Return a redacted line with its number, from `column` on and cut if it is long."""
    start = max(column, 1) - 1
    end = start + MAX_LINE
    text = f"…{line[start:end]}" if start else line[:end]
    if end < len(line):
        rest = count(len(line) - end, "more character")
        text += f"… [{rest}: go on with offset {number}, column {end + 1}]"
    return f"{number}\t{text}"


def redacted_lines(lines: Lines, start: int, end: int, redact: Redactor) -> list[str]:
    """Return `lines[start:end]`, redacted together with the lines around, which a key may span."""
    wider_start = max(start - _MARGIN_LINES, 0)
    wider_end = min(end + _MARGIN_LINES, len(lines))
    wider = "\n".join(lines[index] for index in range(wider_start, wider_end))
    return redact(wider).split("\n")[start - wider_start : end - wider_start]


async def list_files(context: Context, call: ListCall) -> str:
    """Run the `list_files` tool: return the names in a folder that the rules let the agent see."""
    view, target = await open_for_reading(context, LIST_FILES, call.path)
    names = await _names_in_folder(view, target)
    folder_exists = names or target.path == "." or (target.on_disk and target.on_disk.is_dir())
    if not folder_exists:
        raise view.not_found(target.path)
    shown = []
    for name in sorted(names):
        if may_show(view, target, os.path.normpath(f"{target.path}/{name}")):
            shown.append(one_line(name))
    return join_entries(shown) or "The folder is empty."


def join_entries(entries: list[str]) -> str:
    """Return the first entries, one on each line, with a note if there are too many to show."""
    lines = entries[:MAX_ENTRIES]
    if len(entries) > MAX_ENTRIES:
        lines.append(f"[{len(entries) - MAX_ENTRIES:,} more: narrow it with glob]")
    return "\n".join(lines)


async def _names_in_folder(view: WorkspaceView, target: ResolvedPath) -> set[str]:
    """Return the names in a folder on disk or in a mirror. A folder's name ends with a slash."""
    names = {f"{name}/" for name in view.names_leading_to_repositories(target.path)}
    if target.on_disk:
        return names | await asyncio.to_thread(_names_on_disk, view, target)
    if target.mirror:
        mirror = await view.workbench.pinned(target.mirror)
        folder = "" if target.path_in_mirror == "." else target.path_in_mirror
        # Git exits with 128, and lists nothing, if the path is not a folder at that revision.
        output = await mirror.git("ls-tree", "-z", f"{mirror.revision}:{folder}", ok=(0, 128))
        for row in output.text.split("\0")[:-1]:
            details, name = row.split("\t", 1)
            names.add(name if " blob " in details else f"{name}/")
    return names


def _names_on_disk(view: WorkspaceView, target: ResolvedPath) -> set[str]:
    """Return the names in a folder on disk, without `.git` and what is outside the run's scope."""
    if not (target.on_disk and target.on_disk.is_dir()):
        return set()
    # A mirror that is on disk is Gofer's own checkout of it, and all of that is in scope.
    is_own_checkout = target.mirror is not None
    return {
        f"{child.name}/" if os.path.isdir(child) else child.name
        for child in target.on_disk.iterdir()
        if child.name != ".git" and (is_own_checkout or view.visibility.get(child, True))
    }


READ_FILE = Tool(
    name="read_file",
    description="Read a text file, with line numbers. Paths are relative to the workspace.",
    arguments=ReadCall,
    function=read_file,
    effect="reads",
    authorizes=True,
)
LIST_FILES = Tool(
    name="list_files",
    description="List one folder. Each repository is a folder under its name.",
    arguments=ListCall,
    function=list_files,
    effect="reads",
    authorizes=True,
)
