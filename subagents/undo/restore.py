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
from subagents.core.context import BaseContext
from subagents.git.position import GitPosition, go_back, position_of
from subagents.git.saved_refs import ref_label, restore_ref, saved_refs
from subagents.store.checkpoints import CheckpointRow
from subagents.undo.checkpoint import checkout_in, record_killed_runs
from subagents.undo.copies import MISSING, CheckpointFolder, fingerprint

_EDITED = "it has been edited since"


@dataclass(frozen=True)
class UndoResult:
    """What was put back or, unless it `is_done`, would be."""

    id: str
    author: str
    at: datetime
    is_done: bool
    files: list[str] = field(default_factory=list)
    # Those whose branch, commit or staged changes go back.
    checkouts: list[str] = field(default_factory=list)
    # By path, why it stays as it is.
    left: dict[str, str] = field(default_factory=dict)
    # The other branches, tags and stash entries that come back, as `api: branch fix`.
    refs: list[str] = field(default_factory=list)


async def undo(context: BaseContext, id: str | None = None, *, confirmed: bool) -> UndoResult:
    """Undo the run with that checkpoint, or else the last in this workspace that changed any."""
    await finish_even_if_cancelled(record_killed_runs(context))
    row = await _find(context, id)
    copies = CheckpointFolder(context.settings, row.id)
    caller = context.caller
    is_starter = (caller.guild_id, caller.user_id) == (row.guild_id, row.user_id)
    is_admin = caller.is_admin and (caller.at_terminal or caller.guild_id == row.guild_id)
    if not (is_starter or is_admin):
        raise Denied("Only whoever started the run, or an admin, can undo it.")
    if is_locked(copies.lock):
        raise GoferError("That run is still going. Stop it, or wait for its end.")
    result = UndoResult(row.id, row.author, row.created_at, confirmed)
    await finish_even_if_cancelled(_carry_out(context, row, copies, result))
    return result


async def _find(context: BaseContext, id: str | None) -> CheckpointRow:
    def has_changes(row: CheckpointRow) -> bool:
        is_writing = CheckpointFolder(context.settings, row.id).journal.exists()
        return bool(row.files or row.checkouts or is_writing)

    def find(session: Session) -> CheckpointRow | None:
        query = select(CheckpointRow).filter_by(workspace=str(context.settings.workspace))
        query = query.filter_by(id=id) if id else query.order_by(CheckpointRow.created_at.desc())
        return next(filter(has_changes, session.scalars(query)), None)

    if context.database.exists and (row := await context.database.read(find)):
        return row
    if id:
        raise GoferError("That run has been undone already, or is too old: a week is the limit.")
    raise GoferError(
        "There is nothing to undo: no run of the last week has changed this workspace."
    )


async def _carry_out(
    context: BaseContext, row: CheckpointRow, copies: CheckpointFolder, result: UndoResult
) -> None:
    files = await asyncio.to_thread(_undo_files, copies, row.files, result)
    for name, change in row.checkouts.items():
        await _undo_git(copies, name, change, result)
    # Linked worktrees share their branches, so each has gone back to its own by now.
    for name, change in row.checkouts.items():
        await _undo_refs(copies, name, change.get("refs", {}), result)
    if not result.is_done:
        return
    # What has been edited stays on record, so that it can be undone once the edit is.
    rest = CheckpointRow(id=row.id, files=files, checkouts={})
    entry = audit_row(
        context, "undid", f"a run of {row.author}, {count(len(result.files), 'file')}"
    )
    await context.database.write(lambda session: session.merge_all([rest, entry]))


def _undo_files(
    copies: CheckpointFolder, files: dict[str, Any], result: UndoResult
) -> dict[str, Any]:
    """Gives those that another try could still put back."""
    rest = {}
    # New files go first: one may stand where a folder was, or in a folder where a file was.
    for path in sorted(files, key=lambda path: (files[path][0] != MISSING, path)):
        before, after, *reason = files[path]
        name = readable(path)
        if before is None:
            result.left[name] = reason[0] if reason else "no copy of it could be kept"
            continue
        try:
            now = fingerprint(copies.settings.workspace / path)
            if now == before:
                continue
            if now != after:
                result.left[name] = _EDITED
                rest[path] = files[path]
            else:
                if result.is_done:
                    _put_back(copies, path, before, after)
                result.files.append(name)
        except (OSError, GoferError) as error:
            result.left[name] = str(getattr(error, "strerror", None) or error).rstrip(".").lower()
            rest[path] = files[path]
    return rest


def _put_back(copies: CheckpointFolder, path: str, before: str, after: str) -> None:
    if before != MISSING and fingerprint(copies.earlier(path)) != before:
        raise GoferError("its copy is gone")
    if after != MISSING:
        copies.remove(path)
    if before != MISSING:
        copies.put_back(path)
        return
    with suppress(OSError):  # The folders that are empty without it.
        while path := os.path.dirname(path):
            (copies.settings.workspace / path).rmdir()


async def _undo_git(
    copies: CheckpointFolder, name: str, change: dict[str, Any], result: UndoResult
) -> None:
    if change["before"] == change["after"]:
        return
    before = GitPosition(**change["before"])
    checkout = checkout_in(copies, name)
    try:
        now = await position_of(checkout)
        if now == before:
            return
        if now != GitPosition(**change["after"]):
            raise GoferError("its branch, commit or staged changes have moved on since")
        if result.is_done:
            await go_back(checkout, before, change["tip"], copies.index(name))
        result.checkouts.append(_shown_name(copies, name))
    except (OSError, GoferError) as error:
        reason = getattr(error, "strerror", None) or error
        result.left[readable(os.path.normpath(f"{name}/.git"))] = str(reason)


async def _undo_refs(
    copies: CheckpointFolder, name: str, refs: dict[str, list[str]], result: UndoResult
) -> None:
    checkout = checkout_in(copies, name)
    for ref, (before, after) in refs.items():
        label = f"{_shown_name(copies, name)}: {readable(ref_label(ref))}"
        try:
            now = (await saved_refs(checkout)).get(ref, "")
            if now == before:
                continue
            if now != after:
                raise GoferError(f"it has moved on since; it was at {before[:10]}")
            if result.is_done:
                await restore_ref(checkout, ref, before, now)
            result.refs.append(label)
        except GoferError as error:
            result.left[label] = str(error)


def _shown_name(copies: CheckpointFolder, name: str) -> str:
    return readable(copies.settings.workspace.name if name == "." else name)
