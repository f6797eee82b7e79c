"""The audit log, which records changes of settings, approvals and other lasting actions."""

from __future__ import annotations

from dataclasses import dataclass, fields
from datetime import datetime
from typing import TYPE_CHECKING

from subagents.base.concurrency import finish_even_if_cancelled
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
    """One entry of the audit log, as it is shown."""

    time: datetime
    guild_id: str | None
    channel_id: str | None
    # Whose command or run it was.
    user_id: str | None
    # Who decided. None if nobody did, or if they have been forgotten.
    by_user_id: str | None
    # `set`, `reset`, `forgot`, `undid`, `posted`, or how an approval ended.
    action: str
    # What a setting is for: `server`, `channel:ID` or `role:ID`.
    target: str | None
    detail: str
    # What each `user:ID`, `server:ID`, `channel:ID` and `role:ID` in it was called at the time.
    names: dict[str, str]


def audit_row(
    context: BaseContext, action: str, detail: str, target: str | None = None
) -> AuditRow:
    """Build the row that logs an action of the caller's, with its detail redacted.

    For a setting, `target` says what it applies to: `server`, `channel:ID` or `role:ID`.
    """
    from subagents.store.audit import AuditRow

    caller = context.caller
    # The row keeps the present name of each place, and any word of `detail` may be one: `role:ID`.
    places = (f"server:{caller.guild_id}", f"channel:{caller.channel_id}", target, *detail.split())
    return AuditRow(
        guild_id=caller.guild_id,
        channel_id=caller.channel_id,
        user_id=caller.user_id,
        by_user_id=caller.user_id,
        action=action,
        target=target,
        detail=shorten(context.redact(detail), _MAX_DETAIL),
        user_name=caller.name,
        by_user_name=caller.name,
        names={place: context.names[place] for place in places if place and place in context.names},
    )


async def record_approval(context: BaseContext, request: ApprovalRequest, verdict: Verdict) -> None:
    """Log how a request ended. Of a diff only the summary is kept, since the rest is code."""
    subject = request.summary if request.kind == "diff" else request.detail
    database = await context.database.load()
    row = audit_row(context, verdict.outcome, f"{request.tool}: {subject}")
    row.by_user_id = verdict.by.user_id if verdict.by else None
    row.by_user_name = verdict.by.name if verdict.by else None
    try:
        await finish_even_if_cancelled(database.write(lambda session: session.add(row)))
    except GoferError as error:
        context.span.notice(f"An approval is missing from the audit log. {error}")


async def read_audit(database: Database, guild_id: str | None, limit: int) -> list[AuditEntry]:
    """Return the newest entries of one server, or of all servers if `guild_id` is None."""
    if not database.exists:
        return []
    await database.load()
    from subagents.store.audit import newest_entries

    columns = [item.name for item in fields(AuditEntry) if item.name not in ("time", "names")]
    rows = await database.read(lambda session: newest_entries(session, guild_id, limit))
    return [
        AuditEntry(
            time=row.created_at,
            names=_names_in(row),
            **{name: getattr(row, name) for name in columns},
        )
        for row in rows
    ]


def _names_in(row: AuditRow) -> dict[str, str]:
    """Return the names of the people and places in a row, by keys such as `user:ID`."""
    people = ((row.user_id, row.user_name), (row.by_user_id, row.by_user_name))
    return {f"user:{user_id}": name for user_id, name in people if name} | (row.names or {})
