"""The ledger, summed up for `/usage` and `gofer usage`."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

from subagents.admin.budgets import Budget
from subagents.admin.caps import BudgetBalance
from subagents.base.errors import UsageError
from subagents.base.spreadsheet import to_csv
from subagents.core.context import BaseContext
from subagents.runner.prices import price
from subagents.settings.model_names import ModelName, parse_model
from subagents.settings.models import choose_models

MAX_DAYS = 3650
_CSV_COLUMNS = (
    *("created_at", "guild_id", "channel_id", "user_id", "trace_id", "task", "model"),
    *("input_tokens", "output_tokens", "cost_usd", "seconds", "cached", "error"),
)


@dataclass
class Totals:
    name: str
    # Requests that were sent, failed ones too. Answers from the cache are not among them.
    model_calls: int = 0
    failed_calls: int = 0
    success_rate: float | None = None
    cache_hits: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    # Of the calls whose price is known.
    cost_usd: float = 0.0
    unpriced_calls: int = 0
    chat_model_cost_usd: float | None = 0.0
    # Of the calls that succeeded.
    median_seconds: float | None = None
    p95_seconds: float | None = None
    times: list[float] = field(default_factory=list, repr=False, metadata={"json": False})

    def add(self, other: Totals) -> None:
        self.model_calls += other.model_calls
        self.failed_calls += other.failed_calls
        self.cache_hits += other.cache_hits
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        self.cost_usd += other.cost_usd
        self.unpriced_calls += other.unpriced_calls
        self.times += other.times
        mine = self.chat_model_cost_usd
        theirs = other.chat_model_cost_usd
        self.chat_model_cost_usd = (
            None if mine is None or theirs is None else round(mine + theirs, 9)
        )


@dataclass(frozen=True)
class UsageReport:
    days: int
    chat_model: str | None
    total: Totals
    # Oldest first, from the first day with a call.
    by_day: list[Totals]
    # Dearest first. By errand, or by an agent's type.
    by_task: list[Totals]
    by_model: list[Totals]
    budgets: list[BudgetBalance]


async def usage_report(context: BaseContext, days: int, *, guild_id: str | None) -> UsageReport:
    """The last `days` days of one server, or with None of everything in the database."""
    since = _since(days)
    chat = _chat_model(context)
    chat_name = chat.name if chat else None
    # The caller's budgets say nothing about another server.
    limits = context.limits if guild_id == context.caller.guild_id else ()
    budgets = [limit for limit in limits if isinstance(limit, Budget)]
    if not context.database.exists:
        return UsageReport(days, chat_name, Totals("total"), [], [], [], [])
    standings = [standing for budget in budgets for standing in await budget.standings()]
    database = await context.database.load()
    from subagents.store.calls import calls_since

    def summarise(calls: Iterable[Any]) -> UsageReport:
        cells = _tally(calls, chat)

        def by(part: int) -> list[Totals]:
            groups = defaultdict(list)
            for key, cell in cells.items():
                groups[key[part]].append(cell)
            summed = (_summed(name, group) for name, group in groups.items())
            return sorted(summed, key=lambda one: (-one.cost_usd, -one.model_calls, one.name))

        total = _summed("total", cells.values())
        return UsageReport(days, chat_name, total, _every_day(by(0)), by(1), by(2), standings)

    return await database.read(lambda s: summarise(calls_since(s, since, guild_id=guild_id)))


async def usage_csv(
    context: BaseContext,
    days: int,
    *,
    guild_id: str | None,
    user_id: str | None = None,
    limit: int | None = None,
) -> str:
    """A row for each call, newest first."""
    since = _since(days)
    database = await context.database.load()
    from subagents.store.calls import calls_since

    return await database.read(
        lambda session: to_csv(
            _CSV_COLUMNS,
            islice(calls_since(session, since, guild_id=guild_id, user_id=user_id), limit),
        )
    )


def _since(days: int) -> datetime:
    if not 1 <= days <= MAX_DAYS:
        raise UsageError(f"The number of days must be from 1 to {MAX_DAYS:,}.")
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    return midnight - timedelta(days=days - 1)


def _chat_model(context: BaseContext) -> ModelName | None:
    wanted = context.models.get("chat") or context.settings.model
    try:
        return parse_model(wanted) if wanted else choose_models(context.settings, "chat")[0]
    except UsageError:
        return None


def _tally(calls: Iterable[Any], chat: ModelName | None) -> dict[tuple[str, str, str], Totals]:
    """Totals by day, task and model together."""
    cells: dict[tuple[str, str, str], Totals] = defaultdict(lambda: Totals(""))
    for call in calls:
        cell = cells[call.created_at.date().isoformat(), call.task, call.model]
        if call.cached:
            cell.cache_hits += 1
            continue
        cell.model_calls += 1
        cell.input_tokens += call.input_tokens
        cell.output_tokens += call.output_tokens
        cell.cost_usd += call.cost_usd or 0
        cell.unpriced_calls += call.cost_usd is None
        if call.error:
            cell.failed_calls += 1
        else:
            cell.times.append(call.seconds)
    on_chat_model = _repricer(chat if cells else None)
    for (_, _, model), cell in cells.items():
        cell.chat_model_cost_usd = on_chat_model(model, cell)
    return cells


def _repricer(chat: ModelName | None) -> Callable[[str, Totals], float | None]:
    # Rates come from a small request: a sum of tokens would be priced as one very long prompt.
    reading, writing = (price(chat, 1000, 0), price(chat, 0, 1000)) if chat else (None, None)

    def reprice(model: str, cell: Totals) -> float | None:
        if chat is None or reading is None or writing is None:
            return None
        if model == chat.name:  # Its own calls had the discount for cached prompts.
            return cell.cost_usd
        return (cell.input_tokens * reading + cell.output_tokens * writing) / 1000

    return reprice


def _summed(name: str, cells: Iterable[Totals]) -> Totals:
    totals = Totals(name)
    for cell in cells:
        totals.add(cell)
    totals.cost_usd = round(totals.cost_usd, 9)
    if totals.model_calls:
        totals.success_rate = 1 - totals.failed_calls / totals.model_calls
    times = sorted(totals.times)
    if times:
        totals.median_seconds = round(statistics.median(times), 3)
        totals.p95_seconds = round(times[math.ceil(len(times) * 95 / 100) - 1], 3)
    return totals


def _every_day(busy: list[Totals]) -> list[Totals]:
    found = {totals.name: totals for totals in busy}
    if not found:
        return []
    first = datetime.fromisoformat(min(found)).date()
    last = max(datetime.fromisoformat(max(found)).date(), datetime.now(UTC).date())
    names = ((first + timedelta(days=n)).isoformat() for n in range((last - first).days + 1))
    return [found.get(name) or Totals(name) for name in names]
