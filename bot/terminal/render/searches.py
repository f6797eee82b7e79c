"""`gofer bisect` and `gofer radar --test` as text."""

from textwrap import indent

from typer import style

from bot.phrases import bisect, breaks
from bot.terminal.console.output import as_text
from bot.terminal.render.radar import render_radar
from subagents.base.text import one_line
from subagents.inputs.logs import failing_lines
from subagents.secrets.redaction import Redactor
from subagents.testing.bisect.report import BisectReport
from subagents.testing.breaks.report import TestedRadar

_OUTPUT_TOKENS = 600


def render_bisect(report: BisectReport) -> str:
    lines = []
    culprit = report.culprit
    if culprit:
        pull = culprit.pull and (culprit.pull_url or f"#{culprit.pull}")
        lines += [f"{report.commit} {culprit.subject}", f"Author: {culprit.author}"]
        lines += [f"Pull request: {pull}"] if pull else []
    lines += filter(None, (report.reason, bisect.what_is_left(report)))
    sections = [
        "\n".join([style(one_line(bisect.headline(report)), bold=True), *map(one_line, lines)]),
        _failure(report.ending, report.output),
        f"It took {bisect.effort(report.runs)}.",
    ]
    return "\n\n".join(filter(None, sections))


def render_tested(report: TestedRadar, *, with_clean: bool) -> str:
    found = [(breaks.of_break(one), one.ending, one.output) for one in report.breaks]
    found += [(breaks.of_halt(one), one.ending, one.output) for one in report.halts]
    sections = [
        style(breaks.headline(report), bold=True),
        *(f"{one_line(title)}\n{_failure(*said)}".strip() for title, *said in found),
        "\n".join(map(one_line, [*breaks.gaps(report, 20), breaks.coverage(report)])),
        render_radar(report, with_clean=with_clean),
    ]
    return "\n\n".join(sections)


def _failure(ending: str, output: str) -> str:
    lines = as_text(failing_lines(output, Redactor(), _OUTPUT_TOKENS))
    return f"{one_line(ending)}\n{indent(lines, '  ')}".strip()
