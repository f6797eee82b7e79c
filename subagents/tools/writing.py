"""The `write_file` and `edit_file` tools."""

import asyncio
import codecs
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from subagents.base.concurrency import finish_even_if_cancelled
from subagents.base.errors import Denied, GitError, GoferError, UsageError
from subagents.base.files import load, save
from subagents.base.paths import group_by_folder
from subagents.base.text import one_line, with_newlines
from subagents.core.events import FileTouched
from subagents.engine import Context
from subagents.git.attributes import read_attribute
from subagents.git.text_diff import diff_texts
from subagents.inputs.files import require_no_secret_file
from subagents.secrets.redaction import REDACTED, is_secret_file
from subagents.tools.document import MAX_FILE_BYTES, Document
from subagents.tools.edits import Edit, TextNotFound, apply_edits, closest_lines
from subagents.tools.execution import authorize
from subagents.tools.reading import READ_FILE
from subagents.tools.tool import Tool
from subagents.tools.view import ResolvedPath, WorkspaceView

_LONGEST_TEXT = 1_000_000
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY[\s\S]{0,12000}?-----END [A-Z ]*-----")
# Checking a file and replacing it are one step, for every run in this process.
WRITING = threading.Lock()

# A function that returns a file's new text. It is given the file, or None if there is none, and
# whether someone else has changed it since the agent saw it.
TextChange = Callable[[Document | None, bool], str]


@dataclass(frozen=True)
class WriteCall:
    path: str
    content: str = field(metadata={"max_length": _LONGEST_TEXT})


@dataclass(frozen=True)
class EditCall:
    path: str
    old: str = ""
    new: str | None = None
    replace_all: bool = False
    edits: tuple[Edit, ...] = ()

    def all_edits(self) -> list[Edit]:
        """Return the edits that the call asks for, or raise UsageError if one is incomplete."""
        edits = list(self.edits)
        if self.old or self.new or not edits:
            if self.new is None:
                raise UsageError("Give `old` and `new`, or a list of them as `edits`.")
            edits.insert(0, Edit(self.old, self.new))
        if not all(edit.old for edit in edits):
            raise UsageError("`old` is empty. Give the text to replace, or use write_file.")
        if sum(len(edit.new) for edit in edits) > _LONGEST_TEXT:
            raise UsageError(f"One call may write {_LONGEST_TEXT:,} characters. Split the change.")
        if self.replace_all:
            return [replace(edit, replace_all=True) for edit in edits]
        return edits


async def write_file(context: Context, call: WriteCall) -> str:
    """Run the `write_file` tool: replace a whole file, unless it has an unseen change."""

    def change(document: Document | None, is_changed_by_other: bool) -> str:
        if is_changed_by_other:
            raise GoferError(
                "Someone else has changed that file, so nothing was written. "
                "Read it, and keep their change."
            )
        return document.styled(call.content) if document else call.content

    return await _change_file(context, WRITE_FILE, call.path, change)


async def edit_file(context: Context, call: EditCall) -> str:
    """Run the `edit_file` tool: make all of the call's replacements in a file, or none."""
    edits = call.all_edits()

    def change(document: Document | None, is_changed_by_other: bool) -> str:
        if document is None:
            raise GoferError("There is no such file. To create it, use write_file.")
        return apply_edits(document, edits)

    return await _change_file(context, EDIT_FILE, call.path, change)


async def _change_file(context: Context, tool: Tool[Any], path: str, change: TextChange) -> str:
    """Apply `change` to a file once that is allowed, and return the tool's answer.

    A file in a mirror is changed in Gofer's own checkout of it.
    """
    view = await WorkspaceView.of(context, to_write=True)
    target = await view.locate(path)
    if target.on_disk == Path.cwd() / ".env":
        raise Denied(
            f"Denied: Gofer would read its settings from {one_line(target.path)} if git stopped "
            "tracking it, so only a person may change it."
        )
    is_denied = context.permissions.decide(tool.action(path=target.path)).answer == "deny"
    if target.mirror and not is_denied:
        await view.workbench.check_out(target.mirror)
        # The path is located again, since it now leads to a file in the new checkout.
        target = await view.locate(path)
    action = tool.action(path=target.path)
    draft = _Draft(view, target, change, await _declared_encoding(view, target))
    needs_approval = context.permissions.decide(action).answer == "ask"
    diff = await draft.diff() if needs_approval else ""
    verb = "Write" if tool is WRITE_FILE else "Edit"
    await authorize(context, action, f"{verb} {target.path}", diff, "diff")
    is_changed = await finish_even_if_cancelled(_save(view, target, draft))
    if not is_changed:
        return f"{target.path} already has that content."
    context.emit(FileTouched(context.span, target.path, modified=True))
    place = " in Gofer's own checkout" if target.mirror else ""
    answer = f"Wrote {target.path}{place}."
    if is_secret_file(target.path) and not await view.harmless_among([target.path]):
        answer += (
            " It may now hold a secret, so no tool opens it any more, and this edit is left out of"
            " commits and test runs. Tell the person."
        )
    return answer


async def _declared_encoding(view: WorkspaceView, target: ResolvedPath) -> str:
    """Return the encoding that the file's `working-tree-encoding` attribute names, or UTF-8."""
    holders = {view.relative(path): checkout for path, checkout in view.checkouts.items()}
    holders |= {folder: own_checkout.git for folder, own_checkout in view.workbench.own.items()}
    encoding_name = "utf-8"
    by_checkout, _ = group_by_folder([target.path], holders)
    for folder, paths_inside in by_checkout.items():
        with suppress(GitError):  # A git that cannot read the attribute converts nothing.
            values = await read_attribute(
                holders[folder].git, "working-tree-encoding", paths_inside
            )
            encoding_name = next(iter(values.values()), encoding_name)
    # Git's UTF-16LE-BOM is what Python's UTF-16 writes.
    encoding = encoding_name.upper().removesuffix("LE-BOM")
    try:
        "text".encode(encoding)  # Some of Python's codecs are not for text.
        return codecs.lookup(encoding).name
    except (LookupError, UnicodeError):
        raise GoferError(
            f"That file is in {one_line(encoding_name)}, an encoding that Gofer cannot write."
        ) from None


async def _save(view: WorkspaceView, target: ResolvedPath, draft: "_Draft") -> bool:
    """Write a draft, and return whether the file changed. A person's file gets a checkpoint."""
    if target.mirror:
        await view.workbench.store.require_room()
        own_checkout = view.workbench.own[target.mirror_folder]
        await own_checkout.require_outside_submodules(target.path_in_mirror)
        is_changed = await asyncio.to_thread(draft.save)
        own_checkout.written_by_file_tools.add(target.path_in_mirror)
        return is_changed
    checkpoint = view.workbench.checkpoint
    old_version = await checkpoint.prepare_file(target.path)
    try:
        return await asyncio.to_thread(draft.save)
    finally:
        await checkpoint.record({target.path: old_version}, ignored=set(), with_git=False)


@dataclass(frozen=True)
class _Revision:
    """A file as it is now, and the text that a change makes of it."""

    # This is None if there is no such file yet.
    document: Document | None
    new_text: str
    is_changed_by_other: bool


@dataclass(frozen=True)
class _Draft:
    """A change to one file. All its methods but `diff` block.

    The change is worked out anew when it is saved, since an approval may have taken minutes.
    """

    view: WorkspaceView
    target: ResolvedPath
    change: TextChange
    encoding: str

    async def diff(self) -> str:
        """Return the change as a unified diff to approve, or only the path if no line differs."""
        name = one_line(self.target.path)
        old_text, new_text = await asyncio.to_thread(self._texts_to_compare)
        timeout = self.view.context.settings.git_timeout
        return await diff_texts(old_text, new_text, name, timeout=timeout) or name

    def _texts_to_compare(self) -> tuple[str | None, str]:
        """Return the file's text, or None if there is no such file, and its new text."""
        revision = self._work_out()
        document = revision.document
        old_text = document.text if document else ""
        new_text = revision.new_text
        redact = self.view.context.redact
        # Private keys are redacted before the diff is made: it may show only a few lines of a key,
        # and those alone would not be recognised.
        for key in _PRIVATE_KEY.findall(old_text):
            old_text = old_text.replace(key, redact(key))
            new_text = new_text.replace(key, redact(key))
        # The file's usual line ending is left out of the diff. Any other `\r` stays visible.
        ending = document.styled("\n") if document else "\n"
        old_text = with_newlines(old_text, ending)
        return old_text if document else None, with_newlines(new_text, ending)

    def save(self) -> bool:
        """Write the file, and return whether its content changed."""
        changes = self.view.workbench.changes
        agent = self.view.context.span
        with WRITING:
            revision = self._work_out()
            if revision.document and revision.document.text == revision.new_text:
                return False
            assert self.target.on_disk
            document = revision.document or Document(encoding=self.encoding)
            stamp = save(self.target.on_disk, document.encode(revision.new_text))
            changes.note_written(
                agent, self.target.path, stamp, unseen=revision.is_changed_by_other
            )
            changes.written_by_file_tools.add(self.target.path)
        return True

    def _work_out(self) -> _Revision:
        """Read the file and apply the change to its text. Raise if that may not be written."""
        workbench = self.view.workbench
        target = self.target
        if target.on_disk is None:
            raise GoferError("That is a folder. Name a file in one of the repositories.")
        document = None
        stamp = None
        loaded = load(target.on_disk, MAX_FILE_BYTES + 1)
        if loaded:
            data, stamp = loaded
            require_no_secret_file(target.path, data)
            document = Document.parse(data, self.encoding)
        if target.mirror:
            since = workbench.own[target.mirror_folder].run_started_at
        else:
            since = workbench.changes.started
        agent = self.view.context.span
        is_changed_by_other = workbench.changes.is_news(agent, target.path, stamp, since)
        try:
            new_text = self.change(document, is_changed_by_other)
        except TextNotFound as error:
            assert document
            cause = "Someone else has changed the file. " if is_changed_by_other else ""
            raise GoferError(f"{cause}{error} {self._advice(document, error.edit)}") from None
        old_text = document.text if document else ""
        if document:
            document.require_same_encoding(new_text)
        if new_text.count(REDACTED) > old_text.count(REDACTED):
            raise GoferError(
                f"That would write {REDACTED} in the place of a secret, so nothing was written. "
                "Use edit_file on the text around it, or leave the secret to a person."
            )
        return _Revision(document, new_text, is_changed_by_other)

    def _advice(self, document: Document, edit: Edit) -> str:
        """Return how to mend an edit whose text is not found, with the lines that are most like it.

        Nobody has approved the call yet, so lines are shown only if reading them needs no approval.
        """
        context = self.view.context
        reading = context.permissions.decide(READ_FILE.action(path=self.target.path))
        lines = ""
        if reading.answer == "allow":
            lines = closest_lines(document, edit.old, context.redact)
        if not lines:
            return "Read it, and copy `old` exactly, without line numbers."
        return f"Copy `old` exactly, with its spaces and no line numbers. The closest is:\n{lines}"


WRITE_FILE = Tool(
    name="write_file",
    description="Create a text file, or replace all of one. To change a part, use edit_file.",
    arguments=WriteCall,
    function=write_file,
    effect="writes",
    authorizes=True,
)
EDIT_FILE = Tool(
    name="edit_file",
    description="Replace exact text in a file: old by new, or all of edits.",
    arguments=EditCall,
    function=edit_file,
    effect="writes",
    authorizes=True,
)
