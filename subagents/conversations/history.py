"""A conversation's past as the model gets it, and a turn's messages as they are stored."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    UserPromptPart,
    repair_messages,
)
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from subagents.base.text import count, estimate_tokens, shorten
from subagents.conversations.message import spoken
from subagents.core.sight import may_see
from subagents.engine import Context
from subagents.runner.messages import text_of
from subagents.secrets.redaction import Redactor
from subagents.store.turns import SummaryRow, TurnRow

_IMAGE_TOKENS = 1600
# A message that no model answered may be the reason why, so it must not come back whole.
_LONGEST_UNANSWERED = 4000
_STEERED = UserPromptPart("[A message that follows this turn arrived here.]")


@dataclass(frozen=True)
class PastTurn:
    """Every tool call in it has its result in it, so history can be cut between any two."""

    id: str
    prompt: str
    messages: list[ModelMessage]
    tokens: int


@dataclass(frozen=True)
class History:
    summary: str
    # The ids of the turns that the summary stands for, and the turns after those.
    covered: list[str]
    turns: list[PastTurn]

    @property
    def tokens(self) -> int:
        return estimate_tokens(self.summary) + sum(turn.tokens for turn in self.turns)

    def messages(self) -> list[ModelMessage]:
        said = [message for turn in self.turns for message in turn.messages]
        if not self.summary:
            return said
        opening = f"A summary of the conversation so far:\n\n{self.summary}"
        return [ModelRequest([UserPromptPart(opening)]), *said]


async def load_history(context: Context, key: str, before: datetime) -> History:
    """The turns that this caller may see. A summary counts only if it is of just those."""
    guild_id = context.caller.guild_id
    scope = context.scope

    def load(session: Session) -> tuple[History, int, list[int]]:
        query = select(TurnRow).filter_by(conversation=key, guild_id=guild_id)
        rows = session.scalars(query.order_by(TurnRow.created_at)).all()
        earlier = [row for row in rows if row.created_at < before]
        visible = [row for row in earlier if may_see(scope, row.sight)]
        ids = [row.id for row in visible]
        existing = {row.id for row in rows}
        found = select(SummaryRow).filter_by(conversation=key, guild_id=guild_id)
        summaries = session.scalars(found.order_by(SummaryRow.id)).all()
        fitting = [
            s for s in summaries if s.turns == ids[: len(s.turns)] and may_see(scope, s.sight)
        ]
        text, covered = (fitting[-1].text, fitting[-1].turns) if fitting else ("", [])
        history = History(text, covered, [_revive(row) for row in visible[len(covered) :]])
        stale = [summary.id for summary in summaries if not existing.issuperset(summary.turns)]
        return history, len(earlier) - len(visible), stale

    database = context.database
    history, hidden, stale = await database.read(load)
    if stale:  # They tell of turns that have aged out, or whose author asked to be forgotten.
        await database.write(
            lambda s: s.execute(delete(SummaryRow).where(SummaryRow.id.in_(stale)))
        )
    if hidden:
        context.span.notice(
            f"Left out {count(hidden, 'earlier turn')} that had other repositories in sight."
        )
    return history


def _revive(row: TurnRow) -> PastTurn:
    messages = ModelMessagesTypeAdapter.validate_python(row.messages) or exchange(
        spoken(row.author, row.user_id, shorten(row.prompt, _LONGEST_UNANSWERED)), ""
    )
    if row.status != "success":
        reason = row.error or "It was interrupted, so part of the work may have been done."
        messages.append(ModelResponse([TextPart(f"[This turn did not finish. {reason}]")]))
    contents = (getattr(part, "content", None) for item in messages for part in item.parts)
    pieces = (piece for content in contents if isinstance(content, list) for piece in content)
    images = sum(isinstance(piece, BinaryContent) for piece in pieces)
    tokens = sum(estimate_tokens(text_of(message)) for message in messages)
    return PastTurn(row.id, row.prompt, messages, tokens + images * _IMAGE_TOKENS)


def exchange(prompt: str, reply: str) -> list[ModelMessage]:
    request = ModelRequest([UserPromptPart(prompt)])
    return [request, ModelResponse([TextPart(reply)])] if reply else [request]


def to_stored(messages: list[ModelMessage], redact: Redactor) -> list[dict[str, Any]]:
    """Valid for any provider, with no secret, no reasoning and no copy of the instructions."""

    def clean(part: Any) -> Any:
        if isinstance(part, ToolCallPart):
            return replace(part, args=redact.deep(part.args_as_dict()))
        return replace(part, content=redact.deep(part.content))

    kept: list[ModelMessage] = []
    for message in messages:
        parts = [clean(part) for part in message.parts if _is_kept(part)]
        # What was said during the run is stored as its author's own turn, and forgotten with them.
        if kept:
            parts = [_STEERED if isinstance(it, UserPromptPart) else it for it in parts]
        if parts:
            kept.append(type(message)(parts))
    if not any(isinstance(message, ModelResponse) for message in kept):
        return []
    stored: list[dict[str, Any]] = ModelMessagesTypeAdapter.dump_python(
        repair_messages(kept), mode="json"
    )
    return stored


def _is_kept(part: Any) -> bool:
    if isinstance(part, TextPart):
        return bool(part.content.strip())
    return part.part_kind in ("user-prompt", "tool-call", "tool-return")
