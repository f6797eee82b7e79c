"""Summaries of the ledger of model calls, for `/usage` and `gofer usage`."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple

from subagents.admin.budgets import Budget
from subagents.admin.caps import BudgetBalance
from subagents.base.errors import UsageError
from subagents.base.spreadsheet import to_csv
from subagents.core.context import BaseContext
from subagents.runner.prices import price
from subagents.settings.model_names import ModelName, parse_model
from subagents.settings.models import choose_models

MAX_DAYS = 3650
# Sums of dollars are rounded to this many decimals, which drops the errors of floating point.
_COST_DECIMALS = 9
# The chat model's rates are those of a request with this many tokens.
_SAMPLE_TOKENS = 1000
_CSV_COLUMNS = (
    "created_at",
    "guild_id",
    "channel_id",
    "user_id",
    "trace_id",
    "task",
    "model",
    "input_tokens",
    "output_tokens",
    "cost_usd",
    "seconds",
    "cached",
    "error",
)


class _TallyKey(NamedTuple):
    day: str
    task: str
    model: str


@dataclass
class UsageTotals:
    """The sums for a group of model calls. `name` is the group's day, task or model."""

    name: str
    # Requests that were sent, failed ones too. Answers from the cache are not among them.
    model_calls: int = 0
    failed_calls: int = 0
    success_rate: float | None = None
    cache_hits: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    # The cost of the calls whose price is known.
    cost_usd: float = 0.0
    unpriced_calls: int = 0
    # What the same tokens would have cost on the chat model; None if its price is unknown.
    chat_model_cost_usd: float | None = 0.0
    # The durations are those of the calls that succeeded.
    median_seconds: float | None = None
    p95_seconds: float | None = None
    times: list[float] = field(default_factory=list, repr=False, metadata={"json": False})

    def add(self, other: UsageTotals) -> None:
        """Add the counts of `other`. The success rate and the percentiles are not updated."""
        self.model_calls += other.model_calls
        self.failed_calls += other.failed_calls
        self.cache_hits += other.cache_hits
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        self.cost_usd += other.cost_usd
        self.unpriced_calls += other.unpriced_calls
        self.times += other.times
        if self.chat_model_cost_usd is None or other.chat_model_cost_usd is None:
            self.chat_model_cost_usd = None
        else:
            cost = self.chat_model_cost_usd + other.chat_model_cost_usd
            self.chat_model_cost_usd = round(cost, _COST_DECIMALS)


@dataclass(frozen=True)
class UsageReport:
    """The model usage of the last `days` days, and how the caller's budgets stand."""

    days: int
    chat_model: str | None
    total: UsageTotals
    # The oldest day comes first, starting with the first one that had a call.
    by_day: list[UsageTotals]
    # The dearest comes first. A task is an errand or an agent's type.
    by_task: list[UsageTotals]
    by_model: list[UsageTotals]
    budgets: list[BudgetBalance]


async def usage_report(context: BaseContext, days: int, *, guild_id: str | None) -> UsageReport:
    """Report the last `days` days of one server, or of all servers if `guild_id` is None."""
    since = _start_of_period(days)
    chat_model = _chat_model(context)
    chat_name = chat_model.name if chat_model else None
    if not context.database.exists:
        return UsageReport(
            days, chat_name, UsageTotals("total"), by_day=[], by_task=[], by_model=[], budgets=[]
        )
    # The caller's budgets say nothing about another server.
    balances = await _balances(context) if guild_id == context.caller.guild_id else []
    database = await context.database.load()
    from subagents.store.calls import calls_since

    def summarise(calls: Iterable[Any]) -> UsageReport:
        tallies = _tally(calls)
        _price_on_chat_model(tallies, chat_model)
        return UsageReport(
            days,
            chat_name,
            total=_sum_totals("total", tallies.values()),
            by_day=_fill_in_days(_group_by(tallies, lambda key: key.day)),
            by_task=_group_by(tallies, lambda key: key.task),
            by_model=_group_by(tallies, lambda key: key.model),
            budgets=balances,
        )

    return await database.read(
        lambda session: summarise(calls_since(session, since, guild_id=guild_id))
    )


async def usage_csv(
    context: BaseContext,
    days: int,
    *,
    guild_id: str | None,
    user_id: str | None = None,
    limit: int | None = None,
) -> str:
    """Return CSV with a row for each model call of the last `days` days, newest first.

    `guild_id` and `user_id` narrow the calls, and `limit` caps the rows. None means all.
    """
    since = _start_of_period(days)
    database = await context.database.load()
    from subagents.store.calls import calls_since

    return await database.read(
        lambda session: to_csv(
            _CSV_COLUMNS,
            islice(calls_since(session, since, guild_id=guild_id, user_id=user_id), limit),
        )
    )


def _start_of_period(days: int) -> datetime:
    """Return the UTC midnight that starts the last `days` days, of which today is one."""
    if not 1 <= days <= MAX_DAYS:
        raise UsageError(f"The number of days must be from 1 to {MAX_DAYS:,}.")
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    return midnight - timedelta(days=days - 1)


def _chat_model(context: BaseContext) -> ModelName | None:
    """Return the model that answers chat, or None if none is set up."""
    wanted = context.models.get("chat") or context.settings.model
    try:
        return parse_model(wanted) if wanted else choose_models(context.settings, "chat")[0]
    except UsageError:
        return None


async def _balances(context: BaseContext) -> list[BudgetBalance]:
    """Return how each cap of the caller's budgets stands."""
    balances = []
    for limit in context.limits:
        if isinstance(limit, Budget):
            balances += await limit.balances()
    return balances


def _tally(calls: Iterable[Any]) -> dict[_TallyKey, UsageTotals]:
    """Add up the ledger's rows for each combination of day, task and model."""
    # The keys are plain tuples here, because this loop may see a million rows.
    tallies: dict[tuple[str, str, str], UsageTotals] = defaultdict(lambda: UsageTotals(""))
    for call in calls:
        totals = tallies[call.created_at.date().isoformat(), call.task, call.model]
        if call.cached:
            totals.cache_hits += 1
            continue
        totals.model_calls += 1
        totals.input_tokens += call.input_tokens
        totals.output_tokens += call.output_tokens
        if call.cost_usd is None:
            totals.unpriced_calls += 1
        else:
            totals.cost_usd += call.cost_usd
        if call.error:
            totals.failed_calls += 1
        else:
            totals.times.append(call.seconds)
    return {_TallyKey(*key): totals for key, totals in tallies.items()}


def _price_on_chat_model(tallies: Mapping[_TallyKey, UsageTotals], chat: ModelName | None) -> None:
    """Set in each of `tallies` what its tokens would have cost on the chat model."""
    if not tallies:
        return
    # Rates come from a small request: a sum of tokens would be priced as one very long prompt.
    input_rate = price(chat, _SAMPLE_TOKENS, 0) if chat else None
    output_rate = price(chat, 0, _SAMPLE_TOKENS) if chat else None
    for key, totals in tallies.items():
        if chat is None or input_rate is None or output_rate is None:
            totals.chat_model_cost_usd = None
        elif key.model == chat.name:
            # The chat model's own calls keep their real cost, which has the discount for cached
            # prompts.
            totals.chat_model_cost_usd = totals.cost_usd
        else:
            cost = totals.input_tokens * input_rate + totals.output_tokens * output_rate
            totals.chat_model_cost_usd = cost / _SAMPLE_TOKENS


def _group_by(
    tallies: Mapping[_TallyKey, UsageTotals], group_name: Callable[[_TallyKey], str]
) -> list[UsageTotals]:
    """Sum up the tallies that have the same `group_name`, and return the dearest first."""
    groups = defaultdict(list)
    for key, totals in tallies.items():
        groups[group_name(key)].append(totals)
    sums = (_sum_totals(name, group) for name, group in groups.items())
    return sorted(sums, key=lambda totals: (-totals.cost_usd, -totals.model_calls, totals.name))


def _sum_totals(name: str, parts: Iterable[UsageTotals]) -> UsageTotals:
    """Add up `parts`, and work out the success rate and the percentiles of their sum."""
    totals = UsageTotals(name)
    for part in parts:
        totals.add(part)
    totals.cost_usd = round(totals.cost_usd, _COST_DECIMALS)
    if totals.model_calls:
        totals.success_rate = 1 - totals.failed_calls / totals.model_calls
    times = sorted(totals.times)
    if times:
        totals.median_seconds = round(statistics.median(times), 3)
        totals.p95_seconds = round(times[math.ceil(len(times) * 95 / 100) - 1], 3)
    return totals


def _fill_in_days(busy_days: list[UsageTotals]) -> list[UsageTotals]:
    """Return totals for every day from the first of `busy_days` to today, in order."""
    by_date = {date.fromisoformat(totals.name): totals for totals in busy_days}
    if not by_date:
        return []
    day = min(by_date)
    last_day = max(*by_date, datetime.now(UTC).date())
    every_day = []
    while day <= last_day:
        every_day.append(by_date.get(day) or UsageTotals(day.isoformat()))
        day += timedelta(days=1)
    return every_day
