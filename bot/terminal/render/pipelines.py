"""Pipelines and their runs as terminal text."""

from collections.abc import Sequence

from bot.phrases import dollars
from bot.phrases.pipelines import WORDS, headline
from subagents.base.text import one_line, printable
from subagents.pipelines.report import RunReport, RunSummary, TaskReport


def task_line(task: TaskReport) -> str:
    line = f"{WORDS[task.status]:<11} {task.name}"
    if task.status in ("completed", "error"):
        cost = "cached" if task.usage.cached else dollars(task.usage.cost_usd)
        line += f" · {task.seconds:.1f} s · {cost}"
    is_explained = task.error and task.status != "running"
    return one_line(f"{line} · {task.error}" if is_explained else line)


def render_report(report: RunReport) -> str:
    """The answers come last, where the eye rests."""
    heading = one_line(f"{headline(report)} · run {report.id}")
    blocks = ["\n".join([heading, *(f"  {task_line(task)}" for task in report.tasks)])]
    for task in report.answers:
        unfinished = "" if task.status == "completed" else " (unfinished)"
        blocks += [f"## {one_line(task.subject)}{unfinished}", printable(task.result.strip())]
    for name, patch in report.files.items():
        blocks += [f"## {one_line(name)}", printable(patch.decode(errors="replace"))]
    return "\n\n".join(blocks)


def render_list(names: Sequence[str], runs: Sequence[RunSummary]) -> str:
    rows = (
        f"{run.id}  {run.started_at.astimezone():%F %R}  {WORDS[run.status]:<11} {run.name}"
        for run in runs
    )
    return "\n".join(
        [
            "Pipelines" if names else "No pipeline in .gofer/pipelines.",
            *(f"  {one_line(name)}" for name in names),
            "Recent runs" if runs else "No run yet.",
            *(f"  {one_line(row)}" for row in rows),
        ]
    )
