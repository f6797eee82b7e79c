"""The words that both front ends use for a bisect, as plain text that is not yet escaped."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bot.phrases import short_list
from subagents.base.text import count

if TYPE_CHECKING:
    from subagents.testing.bisect.report import BisectReport

_MOST_SUSPECTS_LISTED = 8
_HEADLINES = {
    "flaky": "Flaky",
    "not_reproduced": "Not reproduced here",
    "inconclusive": "Inconclusive",
}


def headline(report: BisectReport) -> str:
    """Return the first line of a bisect's answer: the culprit, or else the verdict."""
    if report.other_culprits:
        return f"{len(report.other_culprits) + 1} commits broke {report.repo}"
    if report.commit:
        return f"{report.commit[:7]} broke {report.repo}"
    return f"{_HEADLINES[report.verdict]} in {report.repo}"


def what_is_left(report: BisectReport) -> str:
    """Return the commits that an inconclusive search still suspects, or "" if there are none."""
    if not report.range:
        return ""
    commits = short_list([sha[:7] for sha in report.range], _MOST_SUSPECTS_LISTED)
    return f"{count(len(report.range), 'commit')} left, the newest first: {commits}"


def other_failures(report: BisectReport) -> list[str]:
    """Return a sentence for each kind of failing test that no culprit explains."""
    sentences = []
    if report.older_failures:
        tests = short_list(list(report.older_failures))
        sentences.append(f"Already failing on the good commit: {tests}")
    if report.unexplained_failures:
        tests = short_list(list(report.unexplained_failures))
        sentences.append(f"Also failing, and not traced to a commit: {tests}")
    return sentences


def effort(runs: int) -> str:
    """Return the number of runs that a search made, in words such as "15 test runs"."""
    return count(runs, "test run") if runs else "no new test run"
