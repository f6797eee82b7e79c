"""A pipeline's run: while it works, and when it is over."""

from collections.abc import Sequence
from dataclasses import replace

from bot.discord.messages.answers import answer_replies
from bot.discord.messages.markup import plain, size, timestamp
from bot.discord.messages.prose import prose
from bot.discord.messages.reply import Reply
from bot.discord.render.progress import activity, duration, undo_button
from bot.phrases import dollars, footer
from bot.phrases.pipelines import WORDS, next_step, tally
from subagents.agents.progress import Progress, Step
from subagents.pipelines.finding import FOLDER
from subagents.pipelines.problems import PipelineError
from subagents.pipelines.report import RunReport, RunSummary, TaskReport, TaskState

# The characters that the list of tasks may take up in a message.
_MAX_TASK_LIST_SIZE = 1400
_MOST_LISTED = 40
_MOST_NOTICES = 10
# The order matters: when not all tasks fit a message, those in the first states are shown.
_ICONS: dict[TaskState, str] = {
    "error": "❌",
    "interrupted": "⚠️",
    "running": "🔄",
    "stopped": "⏹️",
    "skipped": "⏭️",
    "pending": "🕓",
    "completed": "✅",
}


def live_report(report: RunReport, progress: Progress) -> Reply:
    """Return the status of a running pipeline: its tasks, its time and its cost so far.

    `progress` has the turns and tools of the tasks that run in this process.
    """
    steps = {
        step.span.label: step for step in progress.subagents if step.depth == 1 and not step.ended
    }
    # Add what the running tasks have used so far, to a copy of the report's usage.
    usage = replace(report.usage)
    for task in report.tasks:
        if task.status == "running" and task.name in steps:
            usage.add(steps[task.name].usage)
    clock = f"{duration(progress.root.seconds)} · " if progress.root else ""
    cost = f"-# {clock}{dollars(usage.cost_usd)} · run {report.id}"
    return Reply("\n".join([_heading(report), *_task_lines(report, steps), cost]))


def final_report(
    report: RunReport, stopped_by: str | None = None, checkpoint: str = ""
) -> list[Reply]:
    """Return a run's tasks, their results and what to do next, and then each patch.

    `stopped_by` names who stopped the run, if anyone. With a `checkpoint` there is an Undo button.
    """
    blocks = ["\n".join([_heading(report), *_task_lines(report, {})])]
    texts_for_file = []
    for task in report.answers:
        title = task.subject if task.status == "completed" else f"{task.subject} (unfinished)"
        blocks.append(f"### {plain(title, 200)}\n{prose(task.result)}")
        texts_for_file.append(f"## {title}\n\n{task.result}")
    notes = []
    if stopped_by and report.status == "stopped":
        notes.append(f"Stopped by {stopped_by}.")
    notes += [
        *report.notices[:_MOST_NOTICES],
        next_step(report, f"/pipeline resume run:{report.id}", "repeat:True"),
        f"{footer(report.usage, report.seconds)} · run {report.id}",
    ]
    replies = answer_replies(
        "\n".join(blocks),
        [f"-# {plain(note, 500)}" for note in notes if note],
        controls=undo_button(checkpoint),
        original="\n\n".join(texts_for_file),
    )
    patches = (
        Reply(f"{plain(name, 100)}: apply it with `git apply`.", files={name: data})
        for name, data in report.files.items()
    )
    return [*replies, *patches]


def problems_of(error: PipelineError) -> list[Reply]:
    """Return the problems of an invalid pipeline, one on each line."""
    heading, *problems = str(error).split("\n")
    lines = [f"⚠️ {heading}", *(plain(problem, 600) for problem in problems)]
    return answer_replies("\n".join(lines), original=str(error))


def listing(names: Sequence[str], runs: Sequence[RunSummary]) -> list[Reply]:
    """Return the `names` of a channel's pipelines, and a person's recent runs."""
    lines = ["**Pipelines**" if names else f"No pipeline here. Add a YAML file to `{FOLDER}`."]
    lines += [plain(name, 100) for name in names[:_MOST_LISTED]]
    if len(names) > _MOST_LISTED:
        lines.append(f"-# and {len(names) - _MOST_LISTED:,} more")
    if runs:
        lines.append("**Your recent runs**")
    lines += [
        f"{_ICONS[run.status]} {plain(run.name, 40)} · {WORDS[run.status]}\n"
        f"-# {run.id} · {timestamp(run.started_at)}"
        for run in runs
    ]
    return answer_replies("\n".join(lines))


def _heading(report: RunReport) -> str:
    state = f"{_ICONS[report.status]} **{plain(report.name, 80)}** {WORDS[report.status]}"
    return f"{state} · {tally(report)}"


def _task_lines(report: RunReport, steps: dict[str, Step]) -> list[str]:
    """Return the tasks in their order. If not all fit, those that need attention are kept."""
    characters_left = _MAX_TASK_LIST_SIZE
    blocks = {}
    states_by_priority = list(_ICONS)
    for task in sorted(report.tasks, key=lambda task: states_by_priority.index(task.status)):
        block = _task_block(task, steps.get(task.name))
        characters_left -= size(block) + 1
        if characters_left < 0:
            break
        blocks[task.name] = block
    lines = [blocks[task.name] for task in report.tasks if task.name in blocks]
    hidden = len(report.tasks) - len(blocks)
    return [*lines, f"-# and {hidden:,} more"] if hidden else lines


def _task_block(task: TaskReport, step: Step | None) -> str:
    """Return a task's line, with its error or with what its running `step` is doing."""
    title = task.active_form if task.status == "running" else task.subject
    line = f"{_ICONS[task.status]} {plain(title, 60)} · {WORDS[task.status]}"
    if task.status != "running":
        return f"{line}\n-# {plain(task.error, 300)}" if task.error else line
    if step is None:
        return line
    if step.turn:
        line += f" · turn {step.turn}/{step.max_turns}"
    waits_for_approval = any(part.approvals for part in (step, *step.below()))
    if waits_for_approval:
        return f"{line}\n-# waiting for approval"
    return "\n".join([line, *activity(step)])
