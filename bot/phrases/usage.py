"""Usage in words and bars, at most 28 characters wide where a line must not wrap."""

import math
from collections.abc import Callable, Sequence
from datetime import date
from typing import NamedTuple

from bot.phrases import dollars
from subagents.admin.accounting import Totals, UsageReport
from subagents.admin.budgets import WARN_AT
from subagents.admin.caps import BudgetBalance, money
from subagents.base.text import count, one_line, percent, shorten

WIDTH = 28
_MAX_BARS = 14
_EIGHTHS = " ▏▎▍▌▋▊▉"


class UsageSection(NamedTuple):
    title: str
    lines: list[str]
    is_chart: bool = False


def headline(report: UsageReport) -> str:
    period = "today" if report.days == 1 else f"in the last {report.days:,} days"
    total = report.total
    if not total.model_calls and not total.cache_hits:
        return f"No model calls {period}"
    return f"{_cost(total).capitalize()} {period}"


def sections(report: UsageReport, most_tasks: int | None = None) -> list[UsageSection]:
    """The money first, under the headline; then where it went; then how the calls did."""
    total = report.total
    spending = list(map(budget_line, report.budgets))
    calls = []
    if total.unpriced_calls:
        unpriced = count(total.unpriced_calls, "call")
        spending.insert(0, f"Not in the cost: {unpriced} with no known price")
    if total.model_calls and report.chat_model:
        cost = _dollars(total.chat_model_cost_usd)
        spending.append(f"The same tokens on {one_line(report.chat_model)}: {cost}")
    if total.model_calls or total.cache_hits:
        calls = [*figures(total), f"{total.input_tokens:,} tokens in · {total.output_tokens:,} out"]
    others = [
        UsageSection(*task_chart(report, most_tasks), is_chart=True),
        UsageSection(*day_chart(report), is_chart=True),
        UsageSection("Calls", calls),
    ]
    return [UsageSection(headline(report), spending), *(one for one in others if one.lines)]


def figures(totals: Totals) -> list[str]:
    counts = [count(totals.model_calls, "call")]
    if totals.model_calls:
        succeeded = totals.model_calls - totals.failed_calls
        counts.append(f"{percent(succeeded, totals.model_calls)} ok")
    counts.append(count(totals.cache_hits, "cache hit"))
    if totals.median_seconds is None:
        return [" · ".join(counts)]
    times = f"median {totals.median_seconds:.1f} s · p95 {totals.p95_seconds:.1f} s"
    return [" · ".join(counts), times]


def day_chart(report: UsageReport) -> tuple[str, list[str]]:
    """A title and its bars. A long period puts several days in each."""
    days = report.by_day
    step = math.ceil(len(days) / _MAX_BARS) or 1
    bars = []
    for end in reversed(range(len(days), 0, -step)):
        group = days[max(end - step, 0) : end]
        bars.append(Totals(f"{date.fromisoformat(group[0].name):%b %d}"))
        for day in group:
            bars[-1].add(day)
    title = "By day (UTC)" if step == 1 else f"By {step} days from each date (UTC)"
    return title, _chart(bars, lambda totals: [])


def task_chart(report: UsageReport, limit: int | None = None) -> tuple[str, list[str]]:
    shown = report.by_task[:limit]
    lines = _chart(shown, figures)
    rest = report.by_task[len(shown) :]
    if rest:
        lines.append(f"and {len(rest):,} more: {_dollars(sum(one.cost_usd for one in rest))}")
    return "By task and agent type", lines


def budget_line(standing: BudgetBalance) -> str:
    cap = standing.cap
    whose = "You" if cap.is_personal else "Everyone"
    when = "today" if cap.period == "daily" else "this month"
    warning = f" · over {WARN_AT:.0%}" if standing.spent >= WARN_AT * cap.usd > 0 else ""
    return f"{whose} {when}: {money(standing.spent)} of {money(cap.usd)}{warning}"


def _chart(rows: Sequence[Totals], details: Callable[[Totals], list[str]]) -> list[str]:
    names = [shorten(one_line(row.name), 14) for row in rows]
    costs = [_short_cost(row) for row in rows]
    left = max(map(len, names), default=0)
    right = max(map(len, costs), default=0)
    room = WIDTH - left - right - 2
    top = max((row.cost_usd for row in rows), default=0)
    lines = []
    for row, name, cost in zip(rows, names, costs, strict=True):
        eighths = math.ceil(round(row.cost_usd / top * room * 8, 6)) if top else 0
        # The bar is last, since a phone's font may draw its blocks wider than letters.
        bar = "█" * (eighths // 8) + _EIGHTHS[eighths % 8]
        lines.append(f"{name:<{left}} {cost:>{right}} {bar}".rstrip())
        lines += [f"  {part}" for line in details(row) for part in _folded(line)]
    return lines


def _folded(line: str) -> list[str]:
    short = line.replace("cache hits", "cached").replace("cache hit", "cached")
    return [short] if len(short) <= WIDTH - 2 else short.rsplit(" · ", 1)


def _cost(totals: Totals) -> str:
    if not totals.unpriced_calls:
        return _dollars(totals.cost_usd)
    return f"over {_dollars(totals.cost_usd)}" if totals.cost_usd >= 0.0001 else "cost unknown"


def _dollars(cost: float | None) -> str:
    """As budgets are written, so that one sum reads the same in both."""
    return money(cost) if cost and cost >= 0.0001 else dollars(cost)


def _short_cost(totals: Totals) -> str:
    if totals.unpriced_calls:
        return f"{money(totals.cost_usd)}+" if totals.cost_usd else "unknown"
    return money(totals.cost_usd)
