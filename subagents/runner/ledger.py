"""Accounting for a call: in the run's totals, in its events and in the database."""

from sqlalchemy.orm import Session

from subagents.context import Context
from subagents.events import ModelCalled
from subagents.store.base import now
from subagents.store.calls import CallRow
from subagents.store.database import Store


def record(store: Store, context: Context, call: ModelCalled) -> None:
    """The row follows the reply. Budgets do not depend on it: they count a call before that."""
    context.span.charge(call.usage)
    context.emit(call)
    caller, ended = context.caller, now()

    def write(session: Session) -> None:
        row = CallRow(
            created_at=ended,
            guild_id=caller.guild_id,
            user_id=caller.user_id,
            channel_id=caller.channel_id,
            trace_id=context.span.root.id,
            task=context.span.name,
            model=call.model,
            input_tokens=call.usage.input_tokens,
            output_tokens=call.usage.output_tokens,
            cost_usd=call.usage.cost_usd,
            seconds=call.seconds,
            cached=call.usage.cached,
            error=call.error,
        )
        session.add(row)

    store.write_later("A call's record", write)
