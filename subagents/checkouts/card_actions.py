"""The actions behind a change card's buttons: showing a turn's diff, and undoing the turn."""

import asyncio
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Self

from subagents.admin.audit import audit_row
from subagents.base.concurrency import finish_even_if_cancelled
from subagents.base.errors import Denied, GoferError
from subagents.base.text import count, readable
from subagents.checkouts.cards import MAX_PATCH_BYTES, ChangeCard, compare_copies
from subagents.checkouts.keeping import LAST_PATCH, CheckoutStore
from subagents.checkouts.patches import unpushed_patch
from subagents.checkouts.topic import TopicWork, WorkState
from subagents.core.context import BaseContext
from subagents.core.events import Span
from subagents.git.queries import has_object
from subagents.secrets.files import redact_file
from subagents.undo.copies import CheckpointFolder
from subagents.undo.restore import UndoResult, undo

_CHECKOUT_GONE = (
    "That checkout is gone: it expired, or was left with no change. Ask for the change again."
)


@dataclass(frozen=True)
class WorkRecord:
    """What a turn changed in one repository, as it is stored for the card's buttons."""

    repo: str
    # These are the repository's key, the commit that the change is compared with, and the tree that
    # the turn left. All three are empty for edits in place.
    key: str
    start: str
    tree: str
    # The states before and after the turn, if it can be undone.
    moments: tuple[WorkState, WorkState] | None
    is_pushed: bool


@dataclass(frozen=True)
class TurnRecord:
    """What is stored of a turn, so that its card's buttons still work after a restart."""

    conversation: str
    user_id: str
    checkpoint: str
    works: list[WorkRecord]

    @classmethod
    def of(cls, conversation: str, user_id: str, checkpoint: str, cards: list[ChangeCard]) -> Self:
        """Return the record of a turn that has made these cards."""
        works = [
            WorkRecord(
                card.repo, card.key, card.start, card.tree, card.moments, is_pushed=bool(card.url)
            )
            for card in cards
        ]
        return cls(conversation, user_id, checkpoint, works)


async def read_turn_diff(context: BaseContext, record: TurnRecord) -> str:
    """Return the redacted diff of the changes that a turn's card has counted."""
    parts = []
    if record.checkpoint:
        parts.append(await compare_copies(CheckpointFolder(context.settings, record.checkpoint)))
    store = CheckoutStore(context, record.conversation)
    for change in record.works:
        if change.key:
            work = await _find_work(store, change)
            parts.append(await work.diff(change.start, change.tree, most=MAX_PATCH_BYTES))
    text = b"".join(parts).decode(errors="backslashreplace")
    return await asyncio.to_thread(redact_file, "change.diff", text)


async def undo_turn(context: BaseContext, record: TurnRecord) -> UndoResult:
    """Take back a turn's changes, both in Gofer's own checkouts and in the workspace."""
    caller = context.caller
    if not (caller.is_admin or caller.user_id == record.user_id):
        raise Denied("Only whoever started the run, or an admin, can undo it.")
    result = UndoResult(record.checkpoint, caller.name, datetime.now(UTC), is_done=True)
    async with CheckoutStore(context, record.conversation).borrowed() as store:
        for change in record.works:
            if change.moments:
                before, after = change.moments
                undoing = _undo_in_checkout(store, change, before, after)
                result.files.extend(await finish_even_if_cancelled(undoing))
    entry = audit_row(context, "undid", f"a turn, {count(len(result.files), 'file')}")
    await context.database.write(lambda session: session.add(entry))
    if not record.checkpoint:
        return result
    in_place = await undo(context, record.checkpoint, confirmed=True)
    return replace(in_place, files=[*result.files, *in_place.files])


async def _undo_in_checkout(
    store: CheckoutStore, record: WorkRecord, before: WorkState, after: WorkState
) -> list[str]:
    """Undo what happened between two states of a checkout, and return the changed paths."""
    work = await _find_work(store, record)
    old_tree = await work.snapshot()
    await work.undo_between(before, after)
    await store.save(work)
    tree = await work.snapshot()
    patch = await unpushed_patch(Span("undo"), work, tree)
    (work.git.scratch / LAST_PATCH).write_bytes(patch.data)
    changes = await work.git.changes(old_tree, tree)
    return [readable(f"{record.repo}/{change.path}") for change in changes]


async def _find_work(store: CheckoutStore, record: WorkRecord) -> TopicWork:
    """Return the stored checkout that still has the record's tree, or raise GoferError."""
    for repository, row in await store.stored():
        if row.repository != record.key:
            continue
        work = store.load_work(repository, row)
        if work and await has_object(work.git.git, record.tree):
            return work
    raise GoferError(_CHECKOUT_GONE)
