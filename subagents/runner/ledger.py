"""Accounting for a call: in the run's totals, in its events and in the database."""

from subagents.context import Context
from subagents.events import ModelCalled
from subagents.store.base import now
from subagents.store.calls import ADD_CALL
from subagents.store.database import Store


def record(store: Store, context: Context, call: ModelCalled) -> None:
    context.span.charge(call.usage)
    context.emit(call)
    caller = context.caller
    row = {
        "created_at": now(),
        "guild_id": caller.guild_id,
        "user_id": caller.user_id,
        "channel_id": caller.channel_id,
        "trace_id": context.span.root.id,
        "task": context.span.name,
        "model": call.model,
        "input_tokens": call.usage.input_tokens,
        "output_tokens": call.usage.output_tokens,
        "cost_usd": call.usage.cost_usd,
        "seconds": call.seconds,
        "cached": call.usage.cached,
        "error": call.error,
    }
    store.write_later(lambda connection: connection.execute(ADD_CALL, row))
