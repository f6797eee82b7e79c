"""Putting back what a run changed, wherever nobody has changed it again."""

import asyncio
import os
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from subagents.admin.audit import audit_row
from subagents.base.concurrency import finish_even_if_cancelled
from subagents.base.errors import Denied, GoferError
from subagents.base.locks import is_locked
from subagents.base.text import count, readable
from subagents.core.caller import Caller
from subagents.core.context import BaseContext
from subagents.git.position import GitPosition, read_position, restore_position
from subagents.git.saved_refs import ref_label, restore_ref, saved_refs
from subagents.store.checkpoints import CheckpointRow
from subagents.undo.copies import MISSING, CheckpointFolder, fingerprint
from subagents.undo.kept_checkouts import checkout_in
from subagents.undo.recovery import record_killed_runs


@dataclass(frozen=True)
class UndoResult:
    """What an undo put back, or what it would put back if `is_done` is false."""

    id: str
    author: str
    at: datetime
    is_done: bool
    files: list[str] = field(default_factory=list)
    # The checkouts whose branch, commit or staged changes go back.
    checkouts: list[str] = field(default_factory=list)
    # For each path that stays as it is, the reason.
    left: dict[str, str] = field(default_factory=dict)
    # The other branches, tags and stash entries that come back, as `api: branch fix`.
    refs: list[str] = field(default_factory=list)


async def undo(context: BaseContext, id: str | None = None, *, confirmed: bool) -> UndoResult:
    """Undo the run with the checkpoint `id`, or else the last run that changed this workspace.

    Unless it is `confirmed`, nothing is changed, and the result says what would be.
    """
    await finish_even_if_cancelled(record_killed_runs(context))
    row = await _find_checkpoint(context, id)
    copies = CheckpointFolder(context.settings, row.id)
    if not _may_undo(context.caller, row):
        raise Denied("Only whoever started the run, or an admin, can undo it.")
    if is_locked(copies.lock):
        raise GoferError("That run is still going. Stop it, or wait for its end.")
    result = UndoResult(row.id, row.author, row.created_at, is_done=confirmed)
    await finish_even_if_cancelled(_carry_out(context, row, copies, result))
    return result


def _may_undo(caller: Caller, row: CheckpointRow) -> bool:
    """Return whether the caller started the run, or is an admin where it was started."""
    is_starter = caller.guild_id == row.guild_id and caller.user_id == row.user_id
    is_admin = caller.is_admin and (caller.at_terminal or caller.guild_id == row.guild_id)
    return is_starter or is_admin


async def _find_checkpoint(context: BaseContext, id: str | None) -> CheckpointRow:
    """Return the checkpoint `id` or, without an `id`, the workspace's newest checkpoint.

    Only a checkpoint that has a change counts. Raise GoferError if there is none.
    """

    def has_changes(row: CheckpointRow) -> bool:
        is_writing = CheckpointFolder(context.settings, row.id).journal.exists()
        return bool(row.files or row.checkouts or is_writing)

    def find(session: Session) -> CheckpointRow | None:
        query = select(CheckpointRow).filter_by(workspace=str(context.settings.workspace))
        query = query.filter_by(id=id) if id else query.order_by(CheckpointRow.created_at.desc())
        return next(filter(has_changes, session.scalars(query)), None)

    row = await context.database.read(find) if context.database.exists else None
    if row:
        return row
    if id:
        raise GoferError("That run has been undone already, or is too old: a week is the limit.")
    raise GoferError(
        "There is nothing to undo: no run of the last week has changed this workspace."
    )


async def _carry_out(
    context: BaseContext, row: CheckpointRow, copies: CheckpointFolder, result: UndoResult
) -> None:
    """Put back a checkpoint's files, positions and refs, and add what happened to `result`.

    Unless `result.is_done`, this only finds out what would happen.
    """
    remaining_files = await asyncio.to_thread(_undo_files, copies, row.files, result)
    for name, change in row.checkouts.items():
        await _undo_position(copies, name, change, result)
    # Refs come after all positions: linked worktrees share their branches, and each worktree must
    # first put back the branch that it has checked out.
    for name, change in row.checkouts.items():
        await _undo_refs(copies, name, change["refs"], result)
    if not result.is_done:
        return
    # A file that was edited since the run stays in the row. Once that edit is taken back, another
    # undo can restore the file.
    remainder = CheckpointRow(id=row.id, files=remaining_files, checkouts={})
    entry = audit_row(
        context, "undid", f"a run of {row.author}, {count(len(result.files), 'file')}"
    )
    await context.database.write(lambda session: session.merge_all([remainder, entry]))


def _undo_files(
    copies: CheckpointFolder, files: dict[str, Any], result: UndoResult
) -> dict[str, Any]:
    """Put back each file that is as the run left it, and add what happened to `result`.

    `files` is as a checkpoint's row stores it. Returns the entries that another try could still
    put back.
    """
    remaining = {}
    # New files go first: one may stand where a folder was, or in a folder where a file was.
    for path in sorted(files, key=lambda path: (files[path][0] != MISSING, path)):
        before, after, *reason = files[path]
        name = readable(path)
        if before is None:  # The checkpoint has no copy of the file.
            result.left[name] = reason[0]
            continue
        try:
            current = fingerprint(copies.settings.workspace / path)
            if current == before:
                continue
            if current != after:
                raise GoferError("it has been edited since")
            if result.is_done:
                _put_back(copies, path, before, after)
            result.files.append(name)
        except (OSError, GoferError) as error:
            result.left[name] = _reason_for(error).rstrip(".").lower()
            remaining[path] = files[path]
    return remaining


def _put_back(copies: CheckpointFolder, path: str, before: str, after: str) -> None:
    """Take a file from the fingerprint `after` back to the fingerprint `before`.

    A file that the run created is removed, with the folders that are empty without it.
    """
    if before != MISSING and fingerprint(copies.copy_of(path)) != before:
        raise GoferError("its copy is gone")
    if after != MISSING:
        copies.remove(path)
    if before != MISSING:
        copies.put_back(path)
        return
    folder = os.path.dirname(path)
    with suppress(OSError):  # The first folder that is not empty ends the loop.
        while folder:
            (copies.settings.workspace / folder).rmdir()
            folder = os.path.dirname(folder)


async def _undo_position(
    copies: CheckpointFolder, name: str, change: dict[str, Any], result: UndoResult
) -> None:
    """Put back a checkout's branch, commit and staged changes, unless they have moved on.

    `change` is what `KeptCheckout.change` stored for the checkout in the folder `name`. The outcome
    goes into `result`, and nothing is changed unless `result.is_done`.
    """
    if change["before"] == change["after"]:
        return
    before = GitPosition(**change["before"])
    checkout = checkout_in(copies, name)
    try:
        current = await read_position(checkout)
        if current == before:
            return
        if current != GitPosition(**change["after"]):
            raise GoferError("its branch, commit or staged changes have moved on since")
        if result.is_done:
            await restore_position(checkout, before, change["tip"], copies.index(name))
        result.checkouts.append(_shown_name(copies, name))
    except (OSError, GoferError) as error:
        result.left[readable(os.path.normpath(f"{name}/.git"))] = _reason_for(error)


async def _undo_refs(
    copies: CheckpointFolder, name: str, refs: dict[str, list[str]], result: UndoResult
) -> None:
    """Put back a checkout's other branches, tags and stash entries, unless they have moved on.

    `refs` has each ref's object before and after the run. The outcome goes into `result`, and
    nothing is changed unless `result.is_done`.
    """
    checkout = checkout_in(copies, name)
    for ref, (before, after) in refs.items():
        label = f"{_shown_name(copies, name)}: {readable(ref_label(ref))}"
        try:
            current = (await saved_refs(checkout)).get(ref, "")
            if current == before:
                continue
            if current != after:
                raise GoferError(f"it has moved on since; it was at {before[:10]}")
            if result.is_done:
                await restore_ref(checkout, ref, before, current)
            result.refs.append(label)
        except GoferError as error:
            result.left[label] = str(error)


def _reason_for(error: OSError | GoferError) -> str:
    """Return an error's text, without the number and the path that an OSError adds."""
    return str(getattr(error, "strerror", None) or error)


def _shown_name(copies: CheckpointFolder, name: str) -> str:
    """Return a checkout's name for people. The workspace itself goes by its folder's name."""
    return readable(copies.settings.workspace.name if name == "." else name)
