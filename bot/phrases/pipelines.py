"""The words that both front ends use for a pipeline's run. Plain text, not yet escaped."""

from collections import Counter

from subagents.pipelines.report import RunReport, TaskState

_MOST_TASKS_LISTED = 5

WORDS: dict[TaskState, str] = {
    "completed": "completed",
    "running": "running",
    "pending": "pending",
    "error": "failed",
    "interrupted": "interrupted",
    "stopped": "stopped",
    "skipped": "skipped",
}


def tally(report: RunReport) -> str:
    """Count a run's tasks by state: `2 completed, 1 failed, 1 skipped`."""
    counts = Counter(task.status for task in report.tasks)
    return ", ".join(f"{counts[state]:,} {word}" for state, word in WORDS.items() if counts[state])


def headline(report: RunReport) -> str:
    return f"{report.name} {WORDS[report.status]} · {tally(report)}"


def next_step(report: RunReport, resume: str, repeat: str) -> str:
    """Say how to go on with a run that did not finish, or return "" for any other run.

    `resume` is this front end's command for resuming, and `repeat` its option for running a task
    again that may have changed files.
    """
    if report.status in ("completed", "running"):
        return ""
    risky_tasks = [task.name for task in report.tasks if task.needs_repeat]
    if risky_tasks:
        names = ", ".join(risky_tasks[:_MOST_TASKS_LISTED])
        return (
            f"{names} may have changed files. Check them, and to run that again: {resume} {repeat}"
        )
    return f"To go on from here: {resume}"
