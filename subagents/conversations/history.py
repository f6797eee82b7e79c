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
from subagents.conversations.message import message_tag
from subagents.core.sight import may_see
from subagents.engine import Context
from subagents.runner.messages import text_of
from subagents.secrets.redaction import Redactor
from subagents.store.turns import SummaryRow, TurnRow

_IMAGE_TOKENS = 1600
# A message that no model answered is cut to this length, since its size may have been the cause.
_LONGEST_UNANSWERED = 4000
_STEERED = UserPromptPart("[A message that follows this turn arrived here.]")


@dataclass(frozen=True)
class PastTurn:
    """An earlier turn, as the model gets it.

    Every tool call has its result in the same turn, so a history can be cut between any two turns.
    """

    id: str
    prompt: str
    messages: list[ModelMessage]
    tokens: int


@dataclass(frozen=True)
class History:
    """A conversation so far: a summary of its older turns, which may be empty, and the rest."""

    summary: str
    # The ids of the turns that the summary stands for.
    summarized_ids: list[str]
    # The turns after those.
    turns: list[PastTurn]

    @property
    def tokens(self) -> int:
        return estimate_tokens(self.summary) + sum(turn.tokens for turn in self.turns)

    def messages(self) -> list[ModelMessage]:
        """Return the messages for the model, with the summary as the first."""
        messages = [message for turn in self.turns for message in turn.messages]
        if not self.summary:
            return messages
        opening = f"A summary of the conversation so far:\n\n{self.summary}"
        return [ModelRequest([UserPromptPart(opening)]), *messages]


async def load_history(context: Context, key: str, before: datetime) -> History:
    """Return the history of the conversation `key`, from its turns before the time `before`.

    Turns that had repositories in sight which the caller may not see are left out. A summary is
    used only if it stands for exactly the first turns that remain. Stale summaries are deleted.
    """
    guild_id = context.caller.guild_id
    scope = context.scope

    def load(session: Session) -> tuple[History, int, list[int]]:
        """Return the history, the number of hidden turns, and the ids of stale summaries."""
        turn_query = select(TurnRow).filter_by(conversation=key, guild_id=guild_id)
        rows = session.scalars(turn_query.order_by(TurnRow.created_at)).all()
        earlier = [row for row in rows if row.created_at < before]
        visible = [row for row in earlier if may_see(scope, row.sight)]
        summary_query = select(SummaryRow).filter_by(conversation=key, guild_id=guild_id)
        summaries = session.scalars(summary_query.order_by(SummaryRow.id)).all()
        usable = [summary for summary in summaries if may_see(scope, summary.sight)]
        # A stale summary tells of turns that have aged out, or whose author has been forgotten.
        existing_ids = {row.id for row in rows}
        stale = [summary.id for summary in summaries if not existing_ids.issuperset(summary.turns)]
        return _history_from(visible, usable), len(earlier) - len(visible), stale

    history, hidden_count, stale_ids = await context.database.read(load)
    if stale_ids:
        deletion = delete(SummaryRow).where(SummaryRow.id.in_(stale_ids))
        await context.database.write(lambda session: session.execute(deletion))
    if hidden_count and not context.is_for_forge:
        context.span.notice(
            f"Gofer left out {count(hidden_count, 'earlier turn')} of this conversation that had "
            "access to repositories which are not available here now."
        )
    return history


def _history_from(rows: list[TurnRow], summaries: list[SummaryRow]) -> History:
    """Return these turns as a history, with the newest summary that stands for their start."""
    ids = [row.id for row in rows]
    for summary in reversed(summaries):
        length = len(summary.turns)
        if summary.turns == ids[:length]:
            return History(summary.text, summary.turns, [_past_turn(row) for row in rows[length:]])
    return History("", [], [_past_turn(row) for row in rows])


def _past_turn(row: TurnRow) -> PastTurn:
    """Return a stored turn for the model. A turn that did not finish ends with the reason."""
    messages = ModelMessagesTypeAdapter.validate_python(row.messages)
    if not messages:  # No model answered, so only the prompt was stored.
        prompt = message_tag(row.author, row.user_id, shorten(row.prompt, _LONGEST_UNANSWERED))
        messages = as_model_messages(prompt, reply="")
    if row.status != "success":
        why_unfinished = row.error or "It was interrupted, so part of the work may have been done."
        messages.append(ModelResponse([TextPart(f"[This turn did not finish. {why_unfinished}]")]))
    tokens = sum(_tokens_in(message) for message in messages)
    return PastTurn(row.id, row.prompt, messages, tokens)


def _tokens_in(message: ModelMessage) -> int:
    """Estimate the tokens of a message's text and images."""
    tokens = estimate_tokens(text_of(message))
    for part in message.parts:
        content = getattr(part, "content", None)
        if isinstance(content, list):
            tokens += _IMAGE_TOKENS * sum(isinstance(piece, BinaryContent) for piece in content)
    return tokens


def as_model_messages(prompt: str, reply: str) -> list[ModelMessage]:
    """Return a prompt, and its reply unless that is empty, as messages for a model's history."""
    request = ModelRequest([UserPromptPart(prompt)])
    return [request, ModelResponse([TextPart(reply)])] if reply else [request]


def to_stored(messages: list[ModelMessage], redact: Redactor) -> list[dict[str, Any]]:
    """Return a turn's messages as JSON to store, or an empty list if no model answered.

    The stored messages are valid for any provider, and have no secret, no reasoning and no copy of
    the instructions.
    """

    def redacted(part: Any) -> Any:
        if isinstance(part, ToolCallPart):
            return replace(part, args=redact.deep(part.args_as_dict()))
        return replace(part, content=redact.deep(part.content))

    kept_messages: list[ModelMessage] = []
    for message in messages:
        parts = [redacted(part) for part in message.parts if _is_kept(part)]
        # A prompt after the first message is one that someone sent during the run. It gets only a
        # placeholder here: its text is stored as its author's own turn, and erased with their data.
        if kept_messages:
            parts = [_STEERED if isinstance(part, UserPromptPart) else part for part in parts]
        if parts:
            kept_messages.append(type(message)(parts))
    if not any(isinstance(message, ModelResponse) for message in kept_messages):
        return []
    stored: list[dict[str, Any]] = ModelMessagesTypeAdapter.dump_python(
        repair_messages(kept_messages), mode="json"
    )
    return stored


def _is_kept(part: Any) -> bool:
    """Return whether a part of a message is stored: a prompt, a text, a tool call or its result."""
    if isinstance(part, TextPart):
        return bool(part.content.strip())
    return part.part_kind in ("user-prompt", "tool-call", "tool-return")
