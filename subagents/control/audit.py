"""Writing and reading the audit log."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from subagents.cancellation import to_the_end
from subagents.errors import GoferError
from subagents.text import shorten

if TYPE_CHECKING:
    from subagents.approvals import ApprovalRequest, Verdict
    from subagents.context import Caller, Context
    from subagents.engine import Engine
    from subagents.store.audit import AuditRow

_MAX_DETAIL = 4000


@dataclass(frozen=True, kw_only=True)
class Entry:
    time: datetime
    guild_id: str | None
    channel_id: str | None
    # Whose command or run it was.
    user_id: str | None
    # Who decided. None if nobody did, or if they have been forgotten.
    by_user_id: str | None
    # `set`, `reset`, `forgot`, or how an approval ended.
    action: str
    # What a setting is for: `server`, `channel:ID` or `role:ID`.
    target: str | None
    detail: str


def audit_row(
    engine: Engine, caller: Caller, action: str, detail: str, target: str | None = None
) -> AuditRow:
    from subagents.store.audit import AuditRow

    return AuditRow(
        guild_id=caller.guild_id,
        channel_id=caller.channel_id,
        user_id=caller.user_id,
        by_user_id=caller.user_id,
        action=action,
        target=target,
        detail=shorten(engine.redact(detail), _MAX_DETAIL),
    )


async def record(engine: Engine, caller: Caller, action: str, detail: str) -> None:
    store = await engine.store()
    await store.write(lambda session: session.add(audit_row(engine, caller, action, detail)))


async def record_approval(context: Context, request: ApprovalRequest, verdict: Verdict) -> None:
    """Log how a request ended. Of a diff only the summary is kept, since the rest is code."""
    what = request.summary if request.kind == "diff" else request.detail
    store = await context.engine.store()
    row = audit_row(context.engine, request.caller, verdict.outcome, f"{request.tool}: {what}")
    row.by_user_id = verdict.by.user_id if verdict.by else None
    try:
        await to_the_end(store.write(lambda session: session.add(row)))
    except GoferError as error:
        context.span.notice(f"An approval is missing from the audit log. {error}")


async def read_audit(engine: Engine, guild_id: str | None, limit: int) -> list[Entry]:
    """The newest entries of one server, or with None of everything in the database."""
    if not engine.has_store:
        return []
    store = await engine.store()
    from subagents.store.audit import newest_entries

    return await store.read(lambda session: newest_entries(session, guild_id, limit))
