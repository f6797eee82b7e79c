"""`gofer bisect`, `gofer flaky` and `gofer radar --test` as text."""

from textwrap import indent

from typer import style

from bot.phrases import bisect, breaks, flaky
from bot.terminal.console.output import as_text
from bot.terminal.render.radar import render_radar
from bot.terminal.render.test_runs import failure_text
from subagents.base.text import one_line
from subagents.testing.bisect.report import BisectReport, Culprit
from subagents.testing.breaks.report import TestedRadar
from subagents.testing.flaky.report import FlakyReport

_MOST_GAPS_LISTED = 20


def render_bisect(report: BisectReport) -> str:
    """Return what a bisect found: the commit, how its tests fail, and the effort."""
    lines = _culprit_lines(report.commit, report.culprit) if report.culprit else []
    lines += filter(None, (report.reason, bisect.what_is_left(report)))
    sections = [
        "\n".join([style(one_line(bisect.headline(report)), bold=True), *map(one_line, lines)]),
        failure_text(report.ending, report.output, report.failed_tests),
    ]
    for other in report.other_culprits:
        lines = [*_culprit_lines(other.commit, other.culprit), other.reason]
        sections.append("\n".join(map(one_line, lines)))
        sections.append(failure_text("It broke:", "", other.failed_tests))
    sections.append("\n".join(map(one_line, bisect.other_failures(report))))
    sections.append(f"It took {bisect.effort(report.runs)}.")
    return "\n\n".join(filter(None, sections))


def _culprit_lines(commit: str | None, culprit: Culprit) -> list[str]:
    lines = [f"{commit} {culprit.subject}", f"Author: {culprit.author}"]
    if culprit.pull:
        pull = culprit.pull_url or f"#{culprit.pull}"
        lines.append(f"Pull request: {pull}")
    return lines


def render_flaky(report: FlakyReport) -> str:
    """Return each test's verdict, with its assertion and the command that reproduces it."""
    sections = [style(one_line(flaky.headline(report)), bold=True)]
    for test in report.tests:
        lines = [one_line(test.reason), indent(as_text(test.message), "  ")]
        lines.append(f"$ {one_line(test.command)}")
        details = indent("\n".join(filter(None, lines)), "  ")
        sections.append(f"{one_line(test.id)}: {test.verdict}\n{details}")
    sections.append("\n".join(map(one_line, [report.summary, *report.unexamined])))
    return "\n\n".join(sections)


def render_tested(report: TestedRadar, *, with_clean: bool) -> str:
    """Return the merges that break the tests, what could not be tested, and the radar's report."""
    sections = [style(breaks.headline(report), bold=True)]
    for broken in report.breaks:
        title = one_line(breaks.of_break(broken))
        cause = failure_text(broken.ending, broken.output, broken.failed_tests)
        sections.append(f"{title}\n{cause}".strip())
    for halt in report.halts:
        title = one_line(breaks.of_halt(halt))
        cause = failure_text(halt.ending, halt.output, halt.failed_tests)
        sections.append(f"{title}\n{cause}".strip())
    notes = [*breaks.gaps(report, _MOST_GAPS_LISTED), breaks.coverage(report)]
    sections.append("\n".join(map(one_line, notes)))
    sections.append(render_radar(report, with_clean=with_clean))
    return "\n\n".join(sections)
