"""Usage in words and bars, at most 28 characters wide where a line must not wrap."""

import math
from collections.abc import Callable, Sequence
from datetime import date
from typing import NamedTuple

from bot.phrases import dollars
from subagents.admin.accounting import UsageReport, UsageTotals
from subagents.admin.budgets import WARN_AT
from subagents.admin.caps import BudgetBalance, money
from subagents.base.text import count, one_line, percent, shorten

WIDTH = 28
_MAX_BARS = 14
_LONGEST_BAR_NAME = 14
# The smallest cost that four decimals can show.
_SMALLEST_SHOWN_USD = 0.0001
# The character at index n fills n eighths of a cell.
_EIGHTHS = " ▏▎▍▌▋▊▉"


class UsageSection(NamedTuple):
    """One titled part of a usage report. A chart needs a fixed-width font."""

    title: str
    lines: list[str]
    is_chart: bool = False


def headline(report: UsageReport) -> str:
    period = "today" if report.days == 1 else f"in the last {report.days:,} days"
    total = report.total
    if not total.model_calls and not total.cache_hits:
        return f"No model calls {period}"
    return f"{_cost_in_words(total).capitalize()} {period}"


def sections(report: UsageReport, most_tasks: int | None = None) -> list[UsageSection]:
    """Return a report's sections: spending under the headline, then charts, then the calls.

    The chart of tasks has at most `most_tasks` bars, or with None a bar for every task.
    """
    total = report.total
    spending = []
    if total.unpriced_calls:
        unpriced = count(total.unpriced_calls, "call")
        spending.append(f"Not in the cost: {unpriced} with no known price")
    spending += [budget_line(balance) for balance in report.budgets]
    if total.model_calls and report.chat_model:
        cost = _dollars(total.chat_model_cost_usd)
        spending.append(f"The same tokens on {one_line(report.chat_model)}: {cost}")
    calls = []
    if total.model_calls or total.cache_hits:
        calls = call_figures(total)
        calls.append(f"{total.input_tokens:,} tokens in · {total.output_tokens:,} out")
    details = [task_chart(report, most_tasks), day_chart(report), UsageSection("Calls", calls)]
    return [UsageSection(headline(report), spending), *(part for part in details if part.lines)]


def call_figures(totals: UsageTotals) -> list[str]:
    """Return a line that counts calls and cache hits, and a line of their times."""
    counts = [count(totals.model_calls, "call")]
    if totals.model_calls:
        succeeded = totals.model_calls - totals.failed_calls
        counts.append(f"{percent(succeeded, totals.model_calls)} ok")
    counts.append(count(totals.cache_hits, "cache hit"))
    if totals.median_seconds is None:
        return [" · ".join(counts)]
    times = f"median {totals.median_seconds:.1f} s · p95 {totals.p95_seconds:.1f} s"
    return [" · ".join(counts), times]


def day_chart(report: UsageReport) -> UsageSection:
    """Chart the cost by day. In a long period each bar covers several days."""
    days = report.by_day
    days_per_bar = math.ceil(len(days) / _MAX_BARS) or 1
    bars = []
    # The bars are counted back from today, so that only the oldest can be short.
    for end in reversed(range(len(days), 0, -days_per_bar)):
        group = days[max(end - days_per_bar, 0) : end]
        bar = UsageTotals(f"{date.fromisoformat(group[0].name):%b %d}")
        for day in group:
            bar.add(day)
        bars.append(bar)
    title = "By day (UTC)" if days_per_bar == 1 else f"By {days_per_bar} days from each date (UTC)"
    return UsageSection(title, _bar_chart(bars, details=lambda totals: []), is_chart=True)


def task_chart(report: UsageReport, limit: int | None = None) -> UsageSection:
    """Chart the cost of the first `limit` tasks and agent types, and sum up the rest."""
    shown = report.by_task[:limit]
    lines = _bar_chart(shown, details=call_figures)
    rest = report.by_task[len(shown) :]
    if rest:
        lines.append(f"and {len(rest):,} more: {_dollars(sum(task.cost_usd for task in rest))}")
    return UsageSection("By task and agent type", lines, is_chart=True)


def budget_line(balance: BudgetBalance) -> str:
    cap = balance.cap
    whose = "You" if cap.is_personal else "Everyone"
    when = "today" if cap.period == "daily" else "this month"
    is_past_warning_level = balance.spent >= WARN_AT * cap.usd > 0
    warning = f" · over {WARN_AT:.0%}" if is_past_warning_level else ""
    return f"{whose} {when}: {money(balance.spent)} of {money(cap.usd)}{warning}"


def _bar_chart(
    rows: Sequence[UsageTotals], details: Callable[[UsageTotals], list[str]]
) -> list[str]:
    """Draw each row's name, cost and bar, with the lines of `details` under it."""
    names = [shorten(one_line(row.name), _LONGEST_BAR_NAME) for row in rows]
    costs = [_short_cost(row) for row in rows]
    name_width = max(map(len, names), default=0)
    cost_width = max(map(len, costs), default=0)
    bar_width = WIDTH - name_width - cost_width - 2  # Two spaces part the three columns.
    highest_cost = max((row.cost_usd for row in rows), default=0)
    lines = []
    for row, name, cost in zip(rows, names, costs, strict=True):
        # A bar is measured in eighths of a cell. `round` keeps a floating-point error from being
        # taken up to a further eighth.
        eighths = (
            math.ceil(round(row.cost_usd / highest_cost * bar_width * 8, 6)) if highest_cost else 0
        )
        # The bar is last, since a phone's font may draw its blocks wider than letters.
        bar = "█" * (eighths // 8) + _EIGHTHS[eighths % 8]
        lines.append(f"{name:<{name_width}} {cost:>{cost_width}} {bar}".rstrip())
        lines += [f"  {part}" for line in details(row) for part in _fit_to_width(line)]
    return lines


def _fit_to_width(line: str) -> list[str]:
    """Shorten a line of figures, and break it in two if it is still too wide."""
    short = line.replace("cache hits", "cached").replace("cache hit", "cached")
    fits = len(short) <= WIDTH - 2  # The chart indents the line by two spaces.
    return [short] if fits else short.rsplit(" · ", 1)


def _cost_in_words(totals: UsageTotals) -> str:
    """Format a total cost, saying so if some calls have no known price."""
    if not totals.unpriced_calls:
        return _dollars(totals.cost_usd)
    return (
        f"over {_dollars(totals.cost_usd)}"
        if totals.cost_usd >= _SMALLEST_SHOWN_USD
        else "cost unknown"
    )


def _dollars(cost: float | None) -> str:
    """Format a cost as budgets are formatted, so that one sum reads the same in both."""
    return money(cost) if cost and cost >= _SMALLEST_SHOWN_USD else dollars(cost)


def _short_cost(totals: UsageTotals) -> str:
    """Format a total cost for a chart. A `+` means that some calls have no known price."""
    if totals.unpriced_calls:
        return f"{money(totals.cost_usd)}+" if totals.cost_usd else "unknown"
    return money(totals.cost_usd)
