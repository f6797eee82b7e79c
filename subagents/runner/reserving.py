"""The accounting of a request to a model: what it may cost, its reservation, and what it did."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from pydantic_ai.usage import RequestUsage

from subagents.core.context import BaseContext
from subagents.core.limits import PlannedCall
from subagents.core.usage import Usage
from subagents.runner.prices import price
from subagents.runner.window import within_window
from subagents.settings.model_names import ModelName
from subagents.settings.models import window_of


def plan_call(
    context: BaseContext, name: ModelName, input_tokens: int, room: int, *, can_shrink: bool
) -> PlannedCall:
    """Return the most that a request can use, if its reply has `room` for that many tokens."""
    call = PlannedCall(
        model=name.name,
        estimated_input_tokens=input_tokens,
        max_output_tokens=room,
        max_cost_usd=price(name, input_tokens, room),
        span=context.span,
        can_shrink=can_shrink,
    )
    return within_window(call, window_of(context.settings, name))


@asynccontextmanager
async def reserved(context: BaseContext, call: PlannedCall) -> AsyncIterator[None]:
    """Hold room for `call` under every limit, or raise LimitError. On leaving, `call.used` counts.

    If the call can shrink, a limit that would hold a shorter reply raises NoRoomForReply.
    """
    async with AsyncExitStack() as reservations:
        for limit in context.limits:
            await reservations.enter_async_context(limit.hold(call))
        yield


def usage_of(name: ModelName, reported: RequestUsage) -> Usage:
    """Return the tokens that a provider has reported, with their price."""
    cost = price(
        name,
        reported.input_tokens,
        reported.output_tokens,
        cache_read_tokens=reported.cache_read_tokens,
        cache_write_tokens=reported.cache_write_tokens,
    )
    # A server that reports no tokens has not said that the call was free.
    return Usage(
        model=name.name,
        model_calls=1,
        input_tokens=reported.input_tokens,
        output_tokens=reported.output_tokens,
        cost_usd=cost if reported.input_tokens else None,
    )


def estimated_usage(
    name: ModelName, call: PlannedCall, reported: RequestUsage, tokens_so_far: int
) -> Usage:
    """Estimate the usage of a request that ended before the provider had reported all of it."""
    estimate = RequestUsage(
        input_tokens=reported.input_tokens or call.estimated_input_tokens,
        output_tokens=max(reported.output_tokens, min(tokens_so_far, call.max_output_tokens)),
        cache_read_tokens=reported.cache_read_tokens,
        cache_write_tokens=reported.cache_write_tokens,
    )
    return usage_of(name, estimate)
