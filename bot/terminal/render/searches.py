"""`gofer bisect` and `gofer radar --test` as text."""

from typer import style

from bot.phrases import bisect, breaks
from bot.terminal.render.radar import render_radar
from bot.terminal.render.test_runs import failure_text
from subagents.base.text import one_line
from subagents.testing.bisect.report import BisectReport
from subagents.testing.breaks.report import TestedRadar

_MOST_GAPS_LISTED = 20


def render_bisect(report: BisectReport) -> str:
    """Return what a bisect found: the commit, how its tests fail, and the effort."""
    lines = []
    culprit = report.culprit
    if culprit:
        lines += [f"{report.commit} {culprit.subject}", f"Author: {culprit.author}"]
        if culprit.pull:
            pull = culprit.pull_url or f"#{culprit.pull}"
            lines.append(f"Pull request: {pull}")
    lines += filter(None, (report.reason, bisect.what_is_left(report)))
    sections = [
        "\n".join([style(one_line(bisect.headline(report)), bold=True), *map(one_line, lines)]),
        failure_text(report.ending, report.output),
        f"It took {bisect.effort(report.runs)}.",
    ]
    return "\n\n".join(filter(None, sections))


def render_tested(report: TestedRadar, *, with_clean: bool) -> str:
    """Return the merges that break the tests, what could not be tested, and the radar's report."""
    sections = [style(breaks.headline(report), bold=True)]
    for broken in report.breaks:
        title = one_line(breaks.of_break(broken))
        sections.append(f"{title}\n{failure_text(broken.ending, broken.output)}".strip())
    for halt in report.halts:
        title = one_line(breaks.of_halt(halt))
        sections.append(f"{title}\n{failure_text(halt.ending, halt.output)}".strip())
    notes = [*breaks.gaps(report, _MOST_GAPS_LISTED), breaks.coverage(report)]
    sections.append("\n".join(map(one_line, notes)))
    sections.append(render_radar(report, with_clean=with_clean))
    return "\n\n".join(sections)
