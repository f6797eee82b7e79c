"""Writing and reading the audit log."""

from __future__ import annotations

from dataclasses import dataclass, fields
from datetime import datetime
from typing import TYPE_CHECKING

from subagents.base.concurrency import to_the_end
from subagents.base.errors import GoferError
from subagents.base.text import shorten
from subagents.core.approvals import ApprovalRequest, Verdict
from subagents.core.context import BaseContext
from subagents.store.database import Database

if TYPE_CHECKING:
    from subagents.store.audit import AuditRow

_MAX_DETAIL = 4000


@dataclass(frozen=True, kw_only=True)
class AuditEntry:
    time: datetime
    guild_id: str | None
    channel_id: str | None
    # Whose command or run it was.
    user_id: str | None
    # Who decided. None if nobody did, or if they have been forgotten.
    by_user_id: str | None
    # `set`, `reset`, `forgot`, `undid`, or how an approval ended.
    action: str
    # What a setting is for: `server`, `channel:ID` or `role:ID`.
    target: str | None
    detail: str


def audit_row(
    context: BaseContext, action: str, detail: str, target: str | None = None
) -> AuditRow:
    from subagents.store.audit import AuditRow

    caller = context.caller
    return AuditRow(
        guild_id=caller.guild_id,
        channel_id=caller.channel_id,
        user_id=caller.user_id,
        by_user_id=caller.user_id,
        action=action,
        target=target,
        detail=shorten(context.redact(detail), _MAX_DETAIL),
    )


async def record_approval(context: BaseContext, request: ApprovalRequest, verdict: Verdict) -> None:
    """Log how a request ended. Of a diff only the summary is kept, since the rest is code."""
    what = request.summary if request.kind == "diff" else request.detail
    database = await context.database.load()
    row = audit_row(context, verdict.outcome, f"{request.tool}: {what}")
    row.by_user_id = verdict.by.user_id if verdict.by else None
    try:
        await to_the_end(database.write(lambda session: session.add(row)))
    except GoferError as error:
        context.span.notice(f"An approval is missing from the audit log. {error}")


async def read_audit(database: Database, guild_id: str | None, limit: int) -> list[AuditEntry]:
    """The newest entries of one server, or with None of everything in the database."""
    if not database.exists:
        return []
    await database.load()
    from subagents.store.audit import newest_entries

    columns = [item.name for item in fields(AuditEntry) if item.name != "time"]
    return [
        AuditEntry(time=row.created_at, **{name: getattr(row, name) for name in columns})
        for row in await database.read(lambda session: newest_entries(session, guild_id, limit))
    ]
