"""What can be done later about a turn's change: see its diff, or undo it."""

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

_GONE = "That checkout is gone: it expired, or was left with no change. Ask for the change again."


@dataclass(frozen=True)
class WorkRecord:
    repo: str
    # These are empty for edits in place.
    key: str
    start: str
    tree: str
    moments: tuple[WorkState, WorkState] | None
    is_pushed: bool


@dataclass(frozen=True)
class TurnRecord:
    """What a card's buttons keep."""

    conversation: str
    user_id: str
    checkpoint: str
    works: list[WorkRecord]

    @classmethod
    def of(cls, conversation: str, user_id: str, checkpoint: str, cards: list[ChangeCard]) -> Self:
        works = [
            WorkRecord(it.repo, it.key, it.start, it.tree, it.moments, bool(it.url)) for it in cards
        ]
        return cls(conversation, user_id, checkpoint, works)


async def diff_of(context: BaseContext, record: TurnRecord) -> str:
    """As the card counted it, redacted."""
    parts = []
    if record.checkpoint:
        parts.append(await compare_copies(CheckpointFolder(context.settings, record.checkpoint)))
    store = CheckoutStore(context, record.conversation)
    for one in (one for one in record.works if one.key):
        parts.append(
            await (await _work(store, one)).diff(one.start, one.tree, most=MAX_PATCH_BYTES)
        )
    text = b"".join(parts).decode(errors="backslashreplace")
    return await asyncio.to_thread(redact_file, "change.diff", text)


async def undo_turn(context: BaseContext, record: TurnRecord) -> UndoResult:
    caller = context.caller
    if not (caller.is_admin or caller.user_id == record.user_id):
        raise Denied("Only whoever started the run, or an admin, can undo it.")
    result = UndoResult(record.checkpoint, caller.name, datetime.now(UTC), is_done=True)
    async with CheckoutStore(context, record.conversation).borrowed() as store:
        for one in record.works:
            if one.moments:
                result.files.extend(
                    await finish_even_if_cancelled(_go_back(store, one, *one.moments))
                )
    entry = audit_row(context, "undid", f"a turn, {count(len(result.files), 'file')}")
    await context.database.write(lambda session: session.add(entry))
    if not record.checkpoint:
        return result
    in_place = await undo(context, record.checkpoint, confirmed=True)
    return replace(in_place, files=[*result.files, *in_place.files])


async def _go_back(
    store: CheckoutStore, one: WorkRecord, before: WorkState, after: WorkState
) -> list[str]:
    work = await _work(store, one)
    was = await work.snapshot()
    await work.go_back(before, after)
    await store.save(work)
    tree = await work.snapshot()
    patch = await unpushed_patch(Span("undo"), work, tree)
    (work.git.scratch / LAST_PATCH).write_bytes(patch.data)
    changes = await work.git.changes(was, tree)
    return [readable(f"{one.repo}/{change.path}") for change in changes]


async def _work(store: CheckoutStore, one: WorkRecord) -> TopicWork:
    for repository, row in await store.stored():
        work = store.revive(repository, row) if row.repository == one.key else None
        if work and await has_object(work.git.git, one.tree):
            return work
    raise GoferError(_GONE)
