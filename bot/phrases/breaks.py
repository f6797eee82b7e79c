"""The words that both front ends use for tested merges. Plain text, not yet escaped."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

from bot.phrases import some
from bot.phrases.bisect import effort
from subagents.base.text import count

if TYPE_CHECKING:
    from subagents.testing.breaks.report import TestedRadar
    from subagents.testing.breaks.results import Break, Halt


def headline(report: TestedRadar) -> str:
    """It says that they pass only if nothing stopped the search."""
    if report.breaks:
        return count(len(report.breaks), "break") + ", and the search stopped" * bool(report.halts)
    if report.halts:
        is_red = any(halt.is_default_red for halt in report.halts)
        return "The default branch is red" if is_red else "The tests gave no verdict"
    if not report.tested:
        return "Nothing was tested"
    if report.uncovered or report.unchecked:
        return "Not everything was tested · the rest has no breaks"
    return "No breaks"


def of_break(found: Break) -> str:
    sides = " and ".join(f"{side.name} ({side.about})" for side in found.sides)
    what = "fails alone" if len(found.sides) == 1 else "pass alone, and fail together"
    return f"{sides} {what} in {found.repo}"


def of_halt(halt: Halt) -> str:
    return f"Stopped in {halt.repo}. {halt.reason}"


def gaps(report: TestedRadar, most: int) -> list[str]:
    """A line for each reason."""
    names = defaultdict(list)
    for one in report.uncovered:
        names[one.repo, one.reason].append(" with ".join(one.branches))
    return [
        f"Not tested: {f'{some(those, most)} in ' * any(those)}{repo}: {reason}"
        for (repo, reason), those in names.items()
    ]


def coverage(report: TestedRadar) -> str:
    lines = count(report.tested, "branch or snapshot", "branches and snapshots")
    # A group that passes says nothing of its branches, or of the default one, by themselves.
    is_one_group = any(len(passed) == report.tested for passed in report.passed)
    is_all_well = is_one_group and not (report.breaks or report.halts)
    what = "merged and passed together" if is_all_well else "took part"
    return f"{lines} {what}, in {effort(report.runs)}."
