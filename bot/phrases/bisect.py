"""The words that both front ends use for a bisect. Plain text, not yet escaped."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bot.phrases import some
from subagents.base.text import count

if TYPE_CHECKING:
    from subagents.testing.bisect.report import BisectReport

_HEADLINES = {
    "flaky": "Flaky",
    "not_reproduced": "Not reproduced here",
    "inconclusive": "Inconclusive",
}


def headline(report: BisectReport) -> str:
    if report.commit:
        return f"{report.commit[:7]} broke {report.repo}"
    return f"{_HEADLINES[report.verdict]} in {report.repo}"


def what_is_left(report: BisectReport) -> str:
    if not report.range:
        return ""
    listed = some([sha[:7] for sha in report.range], 8)
    return f"{count(len(report.range), 'commit')} left, the newest first: {listed}"


def effort(runs: int) -> str:
    return count(runs, "test run") if runs else "no new test run"
