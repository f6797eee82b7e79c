"""Watching a pipeline's run from the terminal."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bot.phrases import footer
from bot.phrases.pipelines import headline, next_step
from bot.terminal.output import print_json, print_note, print_result
from bot.terminal.render.pipelines import render_report, task_line
from subagents.context import Context
from subagents.pipelines.report import RunReport
from subagents.serial import to_json

if TYPE_CHECKING:
    from subagents.pipelines.runs.run import Run


async def watch(context: Context, run: Run) -> RunReport:
    """Follow a run, with a line on standard error for each change."""
    shown: dict[str, str] = {}

    def changed(report: RunReport) -> None:
        for task in report.tasks:
            if shown.get(task.name, "pending") != task.status:
                shown[task.name] = task.status
                print_note(task_line(task))
        if report.status == "stopped":
            print_note(_next_step(report))

    print_note(f"{'Starting' if run.is_new else 'Going on with'} run {run.id}.")
    return await run.follow(context, changed)


def show_report(report: RunReport, *, as_json: bool) -> None:
    if as_json:
        patches = {name: data.decode(errors="replace") for name, data in report.files.items()}
        has_failed = report.status not in ("completed", "running")
        error = {"error": headline(report)} if has_failed else {}
        print_json(to_json(report) | {"patches": patches} | error)
        return
    print_result(render_report(report))
    for note in filter(None, (*report.notices, footer(report.usage, report.seconds))):
        print_note(note)
    if advice := _next_step(report):
        print_note(advice)


def _next_step(report: RunReport) -> str:
    return next_step(report, f"gofer pipeline resume {report.id}", "--repeat")
