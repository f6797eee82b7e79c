"""Compiles a pipeline into a Markdown command for Claude Code."""

import json
import re
from collections.abc import Iterator, Mapping

from subagents.base.text import fenced, printable, shorten
from subagents.pipelines.definition import Pipeline, PipelineTask, Worker

DESCRIPTION_WIDTH = 80

_CLAUDE_CODE_TYPES = {
    "explore": "Explore",
    "plan": "Plan",
    "build": "general-purpose",
    "general": "general-purpose",
}
_CLAUDE_CODE_TOOLS = {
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

_CREATE_INSTRUCTIONS = """\
Create these tasks in this order, and note the id that each one gets. If you have no task tools, \
keep the same list, dependencies and states in your own notes, and go on."""
_DEPEND_INSTRUCTIONS = "Then set what each task waits for. Replace each <name> with that task's id."
_RUN_INSTRUCTIONS = """\
Start every task that is not blocked, together, each in a subagent of its worker's \
`subagent_type`. Give the subagent the worker's standing `prompt`, the task's description, the \
inputs, and the results of the tasks that blocked it. Mark a task `in_progress` when it starts and \
`completed` when it succeeds. If one fails, skip those that depend on it. End with a report that \
says what completed, failed or was skipped."""


def compile_pipeline(pipeline: Pipeline, inputs: Mapping[str, str] | None = None) -> str:
    """Return the pipeline as a Markdown command. The same inputs always give the same text."""
    pipeline = pipeline.filled(inputs or {})
    description = pipeline.description or f"Run the {pipeline.name} pipeline"
    blocks = [
        f"---\ndescription: {_json_literal(description)}\n---",
        f"# {_escape_markdown(pipeline.name)}",
        *_inputs_section(pipeline),
        *_workers_section(pipeline),
        *_tasks_section(pipeline),
        "## Run",
        _RUN_INSTRUCTIONS,
        "\n".join(_assignment(pipeline, task) for task in pipeline.tasks),
        "## Graph",
        _mermaid_graph(pipeline),
        "## Summary",
        _summary_table(pipeline),
    ]
    return "\n\n".join(blocks) + "\n"


def _inputs_section(pipeline: Pipeline) -> Iterator[str]:
    if pipeline.inputs:
        yield "## Inputs"
        yield _js_block(
            _js_object({_json_literal(name): value for name, value in pipeline.inputs.items()})
        )


def _workers_section(pipeline: Pipeline) -> Iterator[str]:
    """Yield the Markdown blocks that declare the workers, if there are any."""
    if pipeline.workers:
        yield "## Workers"
    for name, worker in pipeline.workers.items():
        fields = {"name": name, "subagent_type": _subagent_type(worker)}
        if worker.description:
            fields["description"] = worker.description
        if worker.prompt:
            fields["prompt"] = worker.prompt
        yield _js_block(_js_object(fields))


def _tasks_section(pipeline: Pipeline) -> Iterator[str]:
    """Yield the Markdown blocks that create the tasks, and then set their dependencies."""
    yield "## Tasks"
    yield _CREATE_INSTRUCTIONS
    updates = []
    for task in pipeline.tasks:
        fields = {
            "subject": task.subject,
            "description": task.prompt,
            "activeForm": task.active_form,
        }
        yield f"### {_escape_markdown(task.name)}"
        yield _js_block(f"TaskCreate({_js_object(fields)})")
        if task.after:
            task_id = _json_literal(f"<{task.name}>")
            blockers = _json_literal([f"<{name}>" for name in task.after])
            updates.append(f"TaskUpdate({{ taskId: {task_id}, addBlockedBy: {blockers} }})")
    if updates:
        yield "## Dependencies"
        yield _DEPEND_INSTRUCTIONS
        yield _js_block("\n".join(updates))


def _assignment(pipeline: Pipeline, task: PipelineTask) -> str:
    """Return the list item that says which subagent does a task, and with which tools."""
    worker = f"worker `{task.worker}`, " if task.worker else ""
    subagent_type = _json_literal(_subagent_type(pipeline.worker_of(task)))
    line = f"- `{task.name}`: {worker}subagent_type: {subagent_type}."
    if task.errand:
        tool = f"`sub_agent_{task.errand}`"
        return f"{line} Have it call {tool} if `gofer mcp` is connected, else do the same job."
    if task.tools is None:
        return line
    names = ", ".join(dict.fromkeys(map(_tool_name, task.tools)))
    allowed = f"only {names}" if names else "no tools"
    return f"{line} Tell it to use {allowed}."


def _mermaid_graph(pipeline: Pipeline) -> str:
    # Numbers stand for the names, some of which (`end`) Mermaid would read as keywords.
    ids = {task.name: f"t{number}" for number, task in enumerate(pipeline.tasks, 1)}
    nodes = [f'  {node_id}["{_escape_mermaid(name)}"]' for name, node_id in ids.items()]
    edges = [
        f"  {ids[name]} --> {ids[task.name]}" for task in pipeline.tasks for name in task.after
    ]
    return "\n".join(["```mermaid", "flowchart TD", *nodes, *edges, "```"])


def _summary_table(pipeline: Pipeline) -> str:
    rows = [("Task", "Subject", "Worker", "After", "Description"), ("---",) * 5]
    for task in pipeline.tasks:
        prompt_start = shorten(" ".join(task.prompt.split()), DESCRIPTION_WIDTH)
        assignee = task.worker or task.errand or "general"
        rows.append((task.name, task.subject, assignee, ", ".join(task.after), prompt_start))
    return "\n".join(f"| {' | '.join(map(_escape_markdown, row))} |" for row in rows)


def _subagent_type(worker: Worker) -> str:
    """Return Claude Code's name for a worker's type."""
    # An agent file's name stays as it is, even if a built-in type has the same name.
    return worker.type if worker.agent else _CLAUDE_CODE_TYPES.get(worker.type, worker.type)


def _tool_name(tool: str) -> str:
    """Return Claude Code's name for a tool, escaped for Markdown."""
    name, bracket, rest = tool.partition("(")
    return _escape_markdown(_CLAUDE_CODE_TOOLS.get(name, name) + bracket + rest)


def _js_object(fields: Mapping[str, str | None]) -> str:
    """Return a JavaScript object with one field on each line. The keys are written as they are."""
    lines = [f"  {key}: {_json_literal(text)}" for key, text in fields.items()]
    return "{\n" + ",\n".join(lines) + "\n}"


def _json_literal(value: object) -> str:
    """Return JSON on one line, in which nothing is Claude Code's to run or replace.

    In a command, a backtick after `!` starts a shell command, and `$1` stands for an argument.
    These are written as Unicode escapes, as are control characters, line separators, marks of text
    direction and surrogates.
    """
    return re.sub(
        r"(?<=!)`|(?<=```)!|\$(?=\d|ARGUMENTS)|[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]",
        lambda match: f"\\u{ord(match[0]):04x}",
        json.dumps(value, ensure_ascii=False),
    )


def _js_block(text: str) -> str:
    return fenced(text, "js")


def _escape_markdown(text: str) -> str:
    """Return `text` as one line for a heading or a table, with nothing that Claude Code runs."""
    line = printable(" ".join(text.split()))
    line = re.sub(r"[\\|<]|(?<=!)`|(?<=```)!", r"\\\g<0>", line)
    return re.sub(r"\$(?=\d|ARGUMENTS)", "&#36;", line)


def _escape_mermaid(text: str) -> str:
    return re.sub(r"[^\w .-]", lambda match: f"#{ord(match[0])};", text)
