"""Stored conversations as people see them."""

from collections.abc import Container
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from subagents.base.text import shorten
from subagents.core.sight import may_see
from subagents.core.usage import Usage
from subagents.engine import Context
from subagents.jobs.presence import living_processes
from subagents.store.turns import TurnRow

_LONGEST_TITLE = 80
# A title is made from this many characters at the start of a prompt.
_TITLE_SOURCE_LENGTH = 400


@dataclass(frozen=True)
class Conversation:
    """A conversation, as a list shows it."""

    key: str
    # The start of the caller's first message in it.
    title: str
    turns: int
    updated_at: datetime


@dataclass(frozen=True)
class StoredTurn:
    """A turn, as a transcript shows it."""

    author: str
    prompt: str
    reply: str
    # `success`, `error`, `stopped`, `interrupted` or `running`.
    status: str
    error: str | None
    usage: Usage
    at: datetime


async def list_conversations(context: Context, limit: int = 20) -> list[Conversation]:
    """Return the caller's conversations in this server and workspace, the latest first."""
    if not context.database.exists:
        return []
    database = context.database
    caller = context.caller

    def find(session: Session) -> list[Conversation]:
        query = select(
            TurnRow.conversation,
            func.substr(TurnRow.prompt, 1, _TITLE_SOURCE_LENGTH),
            TurnRow.sight,
            TurnRow.created_at,
        ).where(
            TurnRow.guild_id == caller.guild_id,
            TurnRow.user_id == caller.user_id,
            TurnRow.workspace == str(context.settings.workspace),
        )
        conversations: dict[str, Conversation] = {}
        for key, prompt, sight, created_at in session.execute(query.order_by(TurnRow.created_at)):
            if not may_see(context.scope, sight):
                continue
            # A conversation is taken out and put back, so that the dict is ordered by last turn.
            earlier = conversations.pop(key, None)
            title = earlier.title if earlier else shorten(" ".join(prompt.split()), _LONGEST_TITLE)
            turns = earlier.turns + 1 if earlier else 1
            conversations[key] = Conversation(key, title, turns, created_at)
        return list(reversed(conversations.values()))[:limit]

    return await database.read(find)


async def transcript(context: Context, key: str) -> list[StoredTurn]:
    """Return a conversation's turns that the caller may see, oldest first.

    Turns that have been compacted into a summary are included.
    """
    if not context.database.exists:
        return []

    def read(session: Session) -> list[StoredTurn]:
        query = select(TurnRow).filter_by(conversation=key, guild_id=context.caller.guild_id)
        rows = session.scalars(query.order_by(TurnRow.created_at)).all()
        living_process_ids = living_processes(session, context.settings)
        return [
            _stored_turn(row, living_process_ids)
            for row in rows
            if may_see(context.scope, row.sight)
        ]

    return await context.database.read(read)


def _stored_turn(row: TurnRow, living_process_ids: Container[str]) -> StoredTurn:
    """Return a row as a turn. A running turn whose process has died counts as interrupted."""
    is_interrupted = row.status == "running" and row.process not in living_process_ids
    return StoredTurn(
        author=row.author,
        prompt=row.prompt,
        reply=row.reply,
        status="interrupted" if is_interrupted else row.status,
        error=row.error,
        usage=Usage(**row.usage),
        at=row.created_at,
    )
