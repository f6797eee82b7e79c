"""The words that both front ends use for tested merges, as plain text that is not yet escaped."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

from bot.phrases import short_list
from bot.phrases.bisect import effort
from subagents.base.text import count

if TYPE_CHECKING:
    from subagents.testing.breaks.report import TestedRadar
    from subagents.testing.breaks.results import Break, Halt


def headline(report: TestedRadar) -> str:
    """Return the first line of the answer. It says "No breaks" only if all was tested."""
    if report.breaks:
        breaks = count(len(report.breaks), "break")
        return f"{breaks}, and the search stopped" if report.halts else breaks
    if report.halts:
        is_red = any(halt.is_default_red for halt in report.halts)
        return "The default branch is red" if is_red else "The tests gave no verdict"
    if not report.tested:
        return "Nothing was tested"
    if report.uncovered or report.unchecked:
        return "Not everything was tested · the rest has no breaks"
    return "No new failures · the default branch is red" if report.old_failures else "No breaks"


def of_break(broken: Break) -> str:
    """Return the line that names the branches of a break, and whose they are."""
    sides = " and ".join(f"{side.name} ({side.about})" for side in broken.sides)
    verdict = "fails alone" if len(broken.sides) == 1 else "pass alone, and fail together"
    return f"{sides} {verdict} in {broken.repo}"


def of_halt(halt: Halt) -> str:
    """Return the sentences that say where and why a search stopped."""
    return f"Stopped in {halt.repo}. {halt.reason}"


def gaps(report: TestedRadar, most: int) -> list[str]:
    """Return a line for each thing that was not tested or not counted, with up to `most` names."""
    names_by_reason = defaultdict(list)
    for gap in report.uncovered:
        names_by_reason[gap.repo, gap.reason].append(" with ".join(gap.branches))
    lines = []
    for (repo, reason), names in names_by_reason.items():
        subject = f"{short_list(names, most)} in {repo}" if any(names) else repo
        lines.append(f"Not tested: {subject}: {reason}")
    for old in report.old_failures:
        tests = short_list(list(old.tests), most)
        lines.append(f"Failing on the default branch of {old.repo} by itself: {tests}")
    return lines


def coverage(report: TestedRadar) -> str:
    """Return the sentence that says how many lines of work were tested, and in how many runs."""
    lines = count(report.tested, "branch or snapshot", "branches and snapshots")
    # The claim is only "passed together": a merged group that passes does not show that each of
    # its branches, or the default branch, would pass alone.
    is_one_group = any(len(passed) == report.tested for passed in report.passed)
    is_all_well = is_one_group and not (report.breaks or report.halts or report.old_failures)
    outcome = "merged and passed together" if is_all_well else "took part"
    return f"{lines} {outcome}, in {effort(report.runs)}."
