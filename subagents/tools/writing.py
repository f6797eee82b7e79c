"""`write_file` and `edit_file`."""

import asyncio
import codecs
import difflib
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from subagents.base.concurrency import finish_even_if_cancelled
from subagents.base.errors import GitError, GoferError
from subagents.base.files import load, save
from subagents.base.paths import by_holder
from subagents.base.text import one_line, with_newlines
from subagents.core.events import FileTouched
from subagents.engine import Context
from subagents.git.attributes import attribute_of
from subagents.secrets.redaction import REDACTED
from subagents.tools.document import MAX_FILE_BYTES, Document
from subagents.tools.execution import authorize
from subagents.tools.tool import Tool
from subagents.tools.view import Place, View

_TEXT = {"max_length": 1_000_000}
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY[\s\S]{0,12000}?-----END [A-Z ]*-----")
# Checking a file and replacing it are one step, for every run in this process.
_WRITING = threading.Lock()

# Makes the new text from the file, if there is one, and from whether another has changed it.
Change = Callable[[Document | None, bool], str]


@dataclass(frozen=True)
class Write:
    path: str
    content: str = field(metadata=_TEXT)


@dataclass(frozen=True)
class Edit:
    path: str
    old: str = field(metadata=_TEXT | {"description": "Text that occurs once.", "min_length": 1})
    new: str = field(metadata=_TEXT)


async def write_file(context: Context, call: Write) -> str:
    def change(document: Document | None, is_news: bool) -> str:
        if is_news:
            raise GoferError(
                "Someone else has changed that file, so nothing was written. "
                "Read it, and keep their change."
            )
        return document.styled(call.content) if document else call.content

    return await _apply(context, WRITE_FILE, call.path, change)


async def edit_file(context: Context, call: Edit) -> str:
    def change(document: Document | None, is_news: bool) -> str:
        if document is None:
            raise GoferError("There is no such file. To create it, use write_file.")
        text = document.text
        old = r"\r?\n".join(map(re.escape, call.old.replace("\r\n", "\n").split("\n")))
        found = re.search(old, text)
        if not found and REDACTED in call.old:
            raise GoferError(f"{REDACTED} stands for a secret. Edit the text around it.")
        if not found:
            cause = (
                "Someone else has changed the file" if is_news else "That text is not in the file"
            )
            raise GoferError(f"{cause}. Read it, and copy `old` exactly, without line numbers.")
        if re.compile(old).search(text, found.start() + 1 + found[0].startswith("\r\n")):
            raise GoferError("That text occurs more than once. Give more of the lines around it.")
        return text[: found.start()] + document.styled(call.new) + text[found.end() :]

    return await _apply(context, EDIT_FILE, call.path, change)


async def _apply(context: Context, tool: Tool[Any], path: str, change: Change) -> str:
    view = await View.of(context, to_write=True)
    place = await asyncio.to_thread(view.locate, path)
    answer = context.permissions.decide(tool.action(path=place.path)).answer
    if place.mirror and answer != "deny":
        await view.workbench.check_out(place.mirror)
        place = await asyncio.to_thread(view.locate, path)
    action = tool.action(path=place.path)
    draft = _Draft(view, place, change, await _declared_encoding(view, place))
    asks = context.permissions.decide(action).answer == "ask"
    diff = await asyncio.to_thread(draft.diff) if asks else ""
    verb = "Write" if tool is WRITE_FILE else "Edit"
    await authorize(context, action, f"{verb} {place.path}", diff, "diff")
    if not await finish_even_if_cancelled(_save(view, place, draft)):
        return f"{place.path} already has that content."
    context.emit(FileTouched(context.span, place.path, modified=True))
    if place.mirror:
        return f"Wrote {place.path} in Gofer's own checkout."
    return f"Wrote {place.path}."


async def _declared_encoding(view: View, place: Place) -> str:
    """Return the encoding that the file's `working-tree-encoding` attribute names, or UTF-8."""
    holders = {view.relative(path): checkout for path, checkout in view.checkouts.items()}
    holders |= {folder: own.git for folder, own in view.workbench.own.items()}
    named = "utf-8"
    for folder, inside in by_holder([place.path], holders)[0].items():
        with suppress(GitError):  # Then git converts nothing there.
            found = await attribute_of(holders[folder].git, "working-tree-encoding", inside)
            named = next(iter(found.values()), named)
    # Git's UTF-16LE-BOM is what Python's UTF-16 writes.
    encoding = named.upper().removesuffix("LE-BOM")
    try:
        "text".encode(encoding)  # Some of Python's codecs are not for text.
        return codecs.lookup(encoding).name
    except (LookupError, UnicodeError):
        raise GoferError(
            f"That file is in {one_line(named)}, an encoding that Gofer cannot write."
        ) from None


async def _save(view: View, place: Place, draft: "_Draft") -> bool:
    if place.mirror:
        await view.workbench.store.require_room()
        own = view.workbench.own[place.top]
        await own.require_outside_submodules(place.in_mirror)
        is_changed = await asyncio.to_thread(draft.save)
        own.on_purpose.add(place.in_mirror)
        return is_changed
    checkpoint = view.workbench.checkpoint
    was = await checkpoint.prepare_file(place.path)
    try:
        return await asyncio.to_thread(draft.save)
    finally:
        await checkpoint.record({place.path: was}, set(), with_git=False)


@dataclass(frozen=True)
class _Draft:
    """A change that is worked out anew when it is saved: approval may have taken minutes."""

    view: View
    place: Place
    change: Change
    encoding: str

    def diff(self) -> str:
        document, text, _ = self._work_out()
        name = one_line(self.place.path)
        old = document.text if document else ""
        redact = self.view.context.redact
        # A few of a key's lines beside the change would no longer be recognised.
        for key in _PRIVATE_KEY.findall(old):
            old = old.replace(key, redact(key))
            text = text.replace(key, redact(key))
        # A file's own line endings are kept, and need no showing. Any other shows as `\r`.
        ending = document.styled("\n") if document else "\n"
        before, after = (
            [line[0] for line in re.finditer(r".*\n|.+", with_newlines(side, ending))]
            for side in (old, text)
        )
        source = f"a/{name}" if document else "/dev/null"
        lines = difflib.unified_diff(before, after, source, f"b/{name}")
        unended = "\n\\ No newline at end of file\n"
        return "".join(line if line.endswith("\n") else line + unended for line in lines) or name

    def save(self) -> bool:
        """Whether the file changed."""
        changes = self.view.workbench.changes
        agent = self.view.context.span
        with _WRITING:
            document, text, is_news = self._work_out()
            if document and document.text == text:
                return False
            assert self.place.on_disk
            stamp = save(
                self.place.on_disk, (document or Document(encoding=self.encoding)).encode(text)
            )
            changes.wrote(agent, self.place.path, stamp, unseen=is_news)
            changes.on_purpose.add(self.place.path)
        return True

    def _work_out(self) -> tuple[Document | None, str, bool]:
        context = self.view.context
        workbench = self.view.workbench
        place = self.place
        if place.on_disk is None:
            raise GoferError("That is a folder. Name a file in one of the repositories.")
        data, stamp = load(place.on_disk, MAX_FILE_BYTES + 1) or (None, None)
        document = None if data is None else Document.parse(data, self.encoding)
        since = workbench.own[place.top].since if place.mirror else workbench.changes.started
        is_news = workbench.changes.is_news(context.span, place.path, stamp, since)
        text = self.change(document, is_news)
        old = document.text if document else ""
        if document:
            document.require_same_encoding(text)
        if text.count(REDACTED) > old.count(REDACTED):
            raise GoferError(
                f"That would write {REDACTED} in the place of a secret, so nothing was written. "
                "Use edit_file on the text around it, or leave the secret to a person."
            )
        return document, text, is_news


WRITE_FILE = Tool(
    name="write_file",
    description="Create a text file, or replace all of one. To change a part, use edit_file.",
    arguments=Write,
    function=write_file,
    effect="writes",
    authorizes=True,
)
EDIT_FILE = Tool(
    name="edit_file",
    description="Replace one exact piece of a text file.",
    arguments=Edit,
    function=edit_file,
    effect="writes",
    authorizes=True,
)
