"""Completing a checkpoint whose process was killed during a write, from its journal."""

import asyncio
import os
from contextlib import suppress
from dataclasses import replace
from functools import partial

from subagents.base.locks import is_locked, locked
from subagents.base.paths import group_by_folder
from subagents.core.context import BaseContext
from subagents.git.ignored_files import ignored_among
from subagents.git.layout import layout_of
from subagents.undo.copies import CheckpointFolder, checkpoints_with_journal
from subagents.undo.journal import FilesBefore, Journal
from subagents.undo.kept_files import LostChange
from subagents.undo.state import CheckpointState

# These say why a file cannot come back.
_JOURNAL_LOST = "the record of this run was lost in a crash"
_AFTER_THE_KILL = "it changed after Gofer was killed"


async def record_killed_runs(context: BaseContext) -> None:
    """Complete the checkpoints of this workspace whose process died during a write."""
    for copies in checkpoints_with_journal(context.settings):
        if is_locked(copies.lock):  # The run is still going.
            continue
        database = await context.database.load()
        from subagents.store.checkpoints import workspace_of

        workspace = await database.read(partial(workspace_of, id=copies.id))
        if workspace != str(context.settings.workspace):
            continue
        with suppress(FileNotFoundError):  # Another process has just completed the checkpoint.
            async with locked(copies.folder):
                await _complete_checkpoint(context, copies)


async def _complete_checkpoint(context: BaseContext, copies: CheckpointFolder) -> None:
    """Store the write that a dead process's journal describes, and delete the journal."""
    journal = Journal(copies.journal)
    try:
        before, stored_state = await asyncio.to_thread(journal.read)
    except ValueError:  # A power cut can leave the file empty.
        state = CheckpointState.empty(copies)
        state.files.changes["."] = LostChange(_JOURNAL_LOST)
        await state.save(context, set_owner=False)
        journal.delete()
        return
    state = CheckpointState.from_json(copies, stored_state)
    await _record_killed_write(state, before, journal)
    await state.save(context, set_owner=False)
    journal.delete()
    await asyncio.to_thread(state.prune)


async def _record_killed_write(
    state: CheckpointState, before: FilesBefore, journal: Journal
) -> None:
    """Add to `state` what has changed since `before`.

    What changed after the kill is somebody else's work, so an undo must leave it alone.
    """
    workspace = state.copies.settings.workspace
    changed = await asyncio.to_thread(before.changed, workspace)
    checkouts = {name: kept_checkout.checkout for name, kept_checkout in state.checkouts.items()}
    ignored = await ignored_among(changed, checkouts)
    changed_later = {path for path in changed if journal.changed_since_death(workspace / path)}
    by_checkout, _ = group_by_folder(changed, checkouts)
    for name in checkouts:
        has_moved_on = await _record_checkout_after_kill(state, name, journal)
        if has_moved_on:
            # Changing the branch deletes files too, and a deleted file has no time that shows
            # when it went. So every missing file counts as changed after the kill.
            paths = by_checkout.get(name, {}).values()
            changed_later |= {path for path in paths if not os.path.lexists(workspace / path)}
    earlier_changes = dict(state.files.changes)
    recorded = await state.record_files(changed, ignored)
    for path in changed_later & recorded.keys():
        state.files.changes[path] = earlier_changes.get(path, LostChange(_AFTER_THE_KILL))


async def _record_checkout_after_kill(state: CheckpointState, name: str, journal: Journal) -> bool:
    """Record where a checkout stands, and return whether its HEAD has moved since the kill."""
    kept_checkout = state.checkouts[name]
    git_dir = layout_of(kept_checkout.checkout.path).git_dir
    staged_before = kept_checkout.after.staged
    await state.record_checkout(name)
    has_moved_on = journal.changed_since_death(git_dir / "logs/HEAD")
    is_staged_differently = kept_checkout.after.staged != staged_before
    is_restaged = is_staged_differently and journal.changed_since_death(git_dir / "index")
    if has_moved_on or is_restaged:
        # No index has this digest, so an undo leaves the checkout as it is, and says so.
        kept_checkout.after = replace(kept_checkout.after, staged="unknown")
        # Only the refs that were deleted can still be brought back safely.
        kept_checkout.changed_refs = {
            ref: move for ref, move in kept_checkout.changed_refs.items() if not move.after
        }
    return has_moved_on
