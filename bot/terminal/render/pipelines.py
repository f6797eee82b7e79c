"""Pipelines and their runs as terminal text."""

from collections.abc import Sequence

from bot.phrases import dollars
from bot.phrases.pipelines import WORDS, headline
from subagents.base.text import one_line, printable
from subagents.pipelines.report import RunReport, RunSummary, TaskReport


def task_line(task: TaskReport) -> str:
    """Return a task's state and name, with its time, cost and error once it has ended."""
    line = f"{WORDS[task.status]:<11} {task.name}"
    if task.status in ("completed", "error"):
        cost = "cached" if task.usage.cached else dollars(task.usage.cost_usd)
        line += f" · {task.seconds:.1f} s · {cost}"
    shows_error = task.error and task.status != "running"
    return one_line(f"{line} · {task.error}" if shows_error else line)


def render_report(report: RunReport) -> str:
    """Return a run's tasks, then its answers and patches, last so that they stay on screen."""
    heading = one_line(f"{headline(report)} · run {report.id}")
    blocks = ["\n".join([heading, *(f"  {task_line(task)}" for task in report.tasks)])]
    for task in report.answers:
        unfinished = "" if task.status == "completed" else " (unfinished)"
        blocks += [f"## {one_line(task.subject)}{unfinished}", printable(task.result.strip())]
    for name, patch in report.files.items():
        blocks += [f"## {one_line(name)}", printable(patch.decode(errors="replace"))]
    return "\n\n".join(blocks)


def render_list(names: Sequence[str], runs: Sequence[RunSummary]) -> str:
    """List the pipelines with these `names`, then the recent runs."""
    lines = ["Pipelines" if names else "No pipeline in .gofer/pipelines."]
    lines += [f"  {one_line(name)}" for name in names]
    lines.append("Recent runs" if runs else "No run yet.")
    for run in runs:
        row = f"{run.id}  {run.started_at.astimezone():%F %R}  {WORDS[run.status]:<11} {run.name}"
        lines.append(f"  {one_line(row)}")
    return "\n".join(lines)
