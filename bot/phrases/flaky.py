"""The words that both front ends use for flaky tests, as plain text that is not yet escaped."""

from __future__ import annotations

from typing import TYPE_CHECKING

from subagents.base.text import count

if TYPE_CHECKING:
    from subagents.testing.flaky.report import FlakyReport

VERDICTS = {
    "order": "depends on another test",
    "hash_seed": "depends on the hash seed",
    "timezone": "depends on the time zone",
    "random": "fails at random",
    "broken": "always fails",
    "stable": "is stable",
}


def headline(report: FlakyReport) -> str:
    """Return the first line of the answer: one test's verdict, or what a hunt has found."""
    if report.hunted is None:
        return f"The test {VERDICTS[report.tests[0].verdict]}"
    flaky = sum(test.is_flaky for test in report.tests)
    broken = sum(test.verdict == "broken" for test in report.tests)
    parts = []
    if flaky:
        parts.append(count(flaky, "flaky test"))
    if broken:
        parts.append(count(broken, "broken test"))
    if report.unexamined:
        parts.append(f"{count(len(report.unexamined), 'failure')} with no verdict")
    if report.crashes:
        parts.append(count(len(report.crashes), "unexplained failure"))
    return f"{', '.join(parts) or 'No test failed'} in {report.repo}"
