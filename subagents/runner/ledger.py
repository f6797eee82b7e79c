"""Accounting for a call: in the run's totals, in its events and in the database."""

from subagents.cancellation import to_the_end
from subagents.context import Context
from subagents.errors import GoferError
from subagents.events import ModelCalled
from subagents.store.calls import ADD_CALL
from subagents.store.database import Store


async def record(store: Store, context: Context, call: ModelCalled) -> None:
    context.span.charge(call.usage)
    context.emit(call)
    caller = context.caller
    row = {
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
    try:
        await to_the_end(store.write(lambda session: session.connection().execute(ADD_CALL, row)))
    except GoferError as error:  # The answer is paid for, so it is not thrown away.
        context.span.notice(f"This call was not recorded. {error}")
