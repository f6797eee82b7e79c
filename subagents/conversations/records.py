"""Stored conversations as people see them, and the runs that a crash left behind."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from subagents.base.text import shorten
from subagents.conversations.sight import may_see
from subagents.core.usage import Usage
from subagents.engine import Context, Engine
from subagents.monitoring.presence import census, remove_dead_processes
from subagents.settings import Settings
from subagents.store.turns import TurnRow


@dataclass(frozen=True)
class Conversation:
    key: str
    # The start of the caller's first message in it.
    title: str
    turns: int
    updated_at: datetime


@dataclass(frozen=True)
class StoredTurn:
    author: str
    prompt: str
    reply: str
    # `success`, `error`, `stopped`, `interrupted` or `running`.
    status: str
    error: str | None
    usage: Usage
    at: datetime


@dataclass(frozen=True)
class Interrupted:
    run_id: str
    guild_id: str | None
    place: dict[str, Any]


async def list_conversations(context: Context, limit: int = 20) -> list[Conversation]:
    """Those that the caller spoke in, in this server and workspace. The latest comes first."""
    if not context.database.exists:
        return []
    database = context.database
    caller = context.caller

    def find(session: Session) -> list[Conversation]:
        query = select(
            TurnRow.conversation,
            func.substr(TurnRow.prompt, 1, 400),
            TurnRow.sight,
            TurnRow.created_at,
        ).where(
            TurnRow.guild_id == caller.guild_id,
            TurnRow.user_id == caller.user_id,
            TurnRow.workspace == str(context.settings.workspace),
        )
        found: dict[str, Conversation] = {}
        for key, prompt, sight, at in session.execute(query.order_by(TurnRow.created_at)):
            if may_see(context.scope, sight):
                known = found.pop(key, None) or Conversation(key, " ".join(prompt.split()), 0, at)
                found[key] = Conversation(key, shorten(known.title, 80), known.turns + 1, at)
        return list(reversed(found.values()))[:limit]

    return await database.read(find)


async def transcript(context: Context, key: str) -> list[StoredTurn]:
    """The turns that the caller may see, oldest first. Compaction takes none of them away."""
    if not context.database.exists:
        return []

    def read(session: Session) -> list[StoredTurn]:
        _mark_interrupted(session, context.settings)
        query = select(TurnRow).filter_by(conversation=key, guild_id=context.caller.guild_id)
        return [
            StoredTurn(
                row.author,
                row.prompt,
                row.reply,
                row.status,
                row.error,
                Usage(**row.usage),
                row.created_at,
            )
            for row in session.scalars(query.order_by(TurnRow.created_at))
            if may_see(context.scope, row.sight)
        ]

    return await context.database.write(read)


async def claim_interrupted(
    engine: Engine, is_mine: Callable[[str | None], bool] = lambda guild_id: True
) -> list[Interrupted]:
    """Mark the runs of dead processes, and give those that are still shown as running, once."""
    if not engine.database.exists:
        return []

    def claim(session: Session) -> list[Interrupted]:
        _mark_interrupted(session, engine.settings)
        query = select(TurnRow).filter_by(status="interrupted").where(TurnRow.place.is_not(None))
        claimed = []
        for row in session.scalars(query):
            if is_mine(row.guild_id):
                claimed.append(Interrupted(row.id, row.guild_id, row.place or {}))
                row.place = None
        return claimed

    return await engine.database.write(claim)


def _mark_interrupted(session: Session, settings: Settings) -> None:
    living, _ = census(session, settings)
    running = select(TurnRow).filter_by(status="running").where(TurnRow.process.not_in(living))
    for row in session.scalars(running).all():
        row.status = "interrupted"
        remove_dead_processes(session, settings, [row.process])
