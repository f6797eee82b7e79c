"""A pipeline as a Markdown command for Claude Code."""

import json
import re
from collections.abc import Iterator, Mapping

from subagents.base.text import printable, shorten
from subagents.pipelines.definition import Pipeline, PipelineTask, Worker

DESCRIPTION_WIDTH = 80

_TYPES = {
    "explore": "Explore",
    "plan": "Plan",
    "build": "general-purpose",
    "general": "general-purpose",
}
_TOOLS = {
    "read_file": "Read",
    "list_files": "Glob",
    "glob": "Glob",
    "grep": "Grep",
    "write_file": "Write",
    "edit_file": "Edit",
    "bash": "Bash",
    "subagent": "Agent",
    "task": "Agent",
}

_CREATE = """\
Create these tasks in this order, and note the id that each one gets. If you have no task tools, \
keep the same list, dependencies and states in your own notes, and go on."""
_DEPEND = "Then set what each task waits for. Replace each <name> with that task's id."
_RUN = """\
Start every task that is not blocked, together, each in a subagent of its worker's \
`subagent_type`. Give the subagent the worker's standing `prompt`, the task's description, the \
inputs, and the results of the tasks that blocked it. Mark a task `in_progress` when it starts and \
`completed` when it succeeds. If one fails, skip those that depend on it. End with a report that \
says what completed, failed or was skipped."""


def compile_pipeline(pipeline: Pipeline, inputs: Mapping[str, str] | None = None) -> str:
    """The same pipeline and inputs always give the same text."""
    pipeline = pipeline.filled(inputs or {})
    description = pipeline.description or f"Run the {pipeline.name} pipeline"
    blocks = [
        f"---\ndescription: {_literal(description)}\n---",
        f"# {_cell(pipeline.name)}",
        *_inputs(pipeline),
        *_workers(pipeline),
        *_tasks(pipeline),
        *("## Run", _RUN, *_assignments(pipeline)),
        *("## Graph", _graph(pipeline)),
        *("## Summary", _summary(pipeline)),
    ]
    return "\n\n".join(blocks) + "\n"


def _inputs(pipeline: Pipeline) -> Iterator[str]:
    if pipeline.inputs:
        yield "## Inputs"
        yield _code(_object({_literal(name): value for name, value in pipeline.inputs.items()}))


def _workers(pipeline: Pipeline) -> Iterator[str]:
    if pipeline.workers:
        yield "## Workers"
    for name, worker in pipeline.workers.items():
        fields = {"name": name, "subagent_type": _type_of(worker)}
        optional = {"description": worker.description, "prompt": worker.prompt}
        yield _code(_object(fields | {key: text for key, text in optional.items() if text}))


def _tasks(pipeline: Pipeline) -> Iterator[str]:
    yield from ("## Tasks", _CREATE)
    for task in pipeline.tasks:
        fields = {"subject": task.subject, "description": task.prompt}
        yield f"### {_cell(task.name)}"
        yield _code(f"TaskCreate({_object(fields | {'activeForm': task.active_form})})")
    updates = [
        f"TaskUpdate({{ taskId: {_literal(f'<{task.name}>')}, "
        f"addBlockedBy: {_literal([f'<{name}>' for name in task.after])} }})"
        for task in pipeline.tasks
        if task.after
    ]
    if updates:
        yield from ("## Dependencies", _DEPEND, _code("\n".join(updates)))


def _assignments(pipeline: Pipeline) -> Iterator[str]:
    def assignment(task: PipelineTask) -> str:
        worker = f"worker `{task.worker}`, " if task.worker else ""
        kind = _literal(_type_of(pipeline.worker_of(task)))
        line = f"- `{task.name}`: {worker}subagent_type: {kind}."
        if task.errand:
            tool = f"`sub_agent_{task.errand}`"
            return f"{line} Have it call {tool} if `gofer mcp` is connected, else do the same job."
        if task.tools is not None:
            names = ", ".join(dict.fromkeys(map(_tool_name, task.tools)))
            return f"{line} Tell it to use {f'only {names}' if names else 'no tools'}."
        return line

    yield "\n".join(map(assignment, pipeline.tasks))


def _graph(pipeline: Pipeline) -> str:
    # Numbers stand for the names, some of which (`end`) Mermaid would read as keywords.
    ids = {task.name: f"t{number}" for number, task in enumerate(pipeline.tasks, 1)}
    nodes = [f'  {id}["{_mermaid(name)}"]' for name, id in ids.items()]
    edges = [f"  {ids[name]} --> {ids[it.name]}" for it in pipeline.tasks for name in it.after]
    return "\n".join(["```mermaid", "flowchart TD", *nodes, *edges, "```"])


def _summary(pipeline: Pipeline) -> str:
    rows = [("Task", "Subject", "Worker", "After", "Description"), ("---",) * 5]
    for task in pipeline.tasks:
        start = shorten(" ".join(task.prompt.split()), DESCRIPTION_WIDTH)
        doer = task.worker or task.errand or "general"
        rows.append((task.name, task.subject, doer, ", ".join(task.after), start))
    return "\n".join(f"| {' | '.join(map(_cell, row))} |" for row in rows)


def _type_of(worker: Worker) -> str:
    return worker.type if worker.agent else _TYPES.get(worker.type, worker.type)


def _tool_name(tool: str) -> str:
    name, bracket, rest = tool.partition("(")
    return _cell(_TOOLS.get(name, name) + bracket + rest)


def _object(fields: Mapping[str, str | None]) -> str:
    return "{\n" + ",\n".join(f"  {key}: {_literal(text)}" for key, text in fields.items()) + "\n}"


def _literal(value: object) -> str:
    """JSON on one line, in which nothing is Claude Code's to run or replace.

    In a command, a backtick after `!` starts a shell command, and `$1` stands for an argument.
    """
    return re.sub(
        r"(?<=!)`|(?<=```)!|\$(?=\d|ARGUMENTS)|[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]",
        lambda match: f"\\u{ord(match[0]):04x}",
        json.dumps(value, ensure_ascii=False),
    )


def _code(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}js\n{text}\n{fence}"


def _cell(text: str) -> str:
    line = printable(" ".join(text.split()))
    line = re.sub(r"[\\|<]|(?<=!)`|(?<=```)!", r"\\\g<0>", line)
    return re.sub(r"\$(?=\d|ARGUMENTS)", "&#36;", line)


def _mermaid(text: str) -> str:
    return re.sub(r"[^\w .-]", lambda match: f"#{ord(match[0])};", text)
