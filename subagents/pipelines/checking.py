"""Turns a tree of nodes into a pipeline, or finds every problem that it has."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from subagents.agents.definitions import AgentFileNotFound, parse_agent
from subagents.agents.types import BUILT_IN, AgentType
from subagents.base.errors import UsageError
from subagents.base.text import decode, shorten
from subagents.permissions.rules import FROM_SERVER, parse_rule
from subagents.pipelines.definition import MAX_TEXT, PLACEHOLDER, Pipeline, PipelineTask, Worker
from subagents.pipelines.document import Node
from subagents.pipelines.graph import find_cycles
from subagents.pipelines.node_reader import NodeReader
from subagents.pipelines.problems import PipelineError, Problem, quoted, suggest_choice
from subagents.pipelines.schema import MAX_TASKS, PIPELINE, TASK, WORKER, errands_by_command
from subagents.pipelines.sources import MAX_FILE_BYTES, PipelineFolder
from subagents.settings.tool_names import tool_names


def check_pipeline(
    root: Node, source: PipelineFolder, earlier_problems: Iterable[Problem] = ()
) -> Pipeline:
    """Return the pipeline that `root` declares, or raise PipelineError with all its problems.

    The error also has the `earlier_problems`. Files that the pipeline names are read from `source`.
    """
    checker = _Checker(source)
    pipeline = checker.pipeline(root)
    problems = [*earlier_problems, *checker.problems]
    if problems:
        raise PipelineError(problems)
    return pipeline


class _Checker(NodeReader):
    """Reads one pipeline from its nodes, and notes each problem in `problems`."""

    def __init__(self, source: PipelineFolder) -> None:
        super().__init__()
        self._source = source
        self._inputs: dict[str, str | None] = {}
        self._workers: dict[str, Worker] = {}
        self._task_name_nodes: dict[str, Node] = {}
        # Each name under any task's `after`, with its node. They are checked once all are read.
        self._dependencies: list[tuple[str, Node]] = []
        self._prompt_bytes_left = MAX_TEXT
        self._errands = errands_by_command()
        self._tool_names = tool_names()

    def pipeline(self, root: Node) -> Pipeline:
        """Return the pipeline. It is fit to use only if no problem was noted."""
        if not isinstance(root.value, dict):
            raise PipelineError([root.problem("A pipeline starts with name: and has tasks:.")])
        fields = self.fields(root, "A pipeline", PIPELINE)
        if "name" not in fields:
            self.note(root, "The pipeline has no name. Add name:.")
        inputs = self.mapping(fields.get("inputs"), "inputs")
        for name, node in inputs.items():
            if not re.fullmatch(r"[^\W\d][\w-]*", name):
                self.note(node, f"The input {quoted(name)} needs a name of letters, digits, _, -.")
            self._inputs[name] = None if node.value is None else self.text(inputs, name)
        for name, node in self.mapping(fields.get("workers"), "workers").items():
            self._workers[name] = _read_worker(self, name, node, self._source)
            self._check_placeholders(self._workers[name].prompt, node)
        tasks_node = fields.get("tasks") or Node(None, root.file, root.line)
        return Pipeline(
            name=self.name(fields.get("name", root), self.nonempty_text(fields, "name")),
            description=self.text(fields, "description").strip(),
            inputs=self._inputs,
            workers=self._workers,
            tasks=self._read_tasks(tasks_node),
        )

    def _read_tasks(self, tasks_node: Node) -> tuple[PipelineTask, ...]:
        """Return the tasks in a list, and note unknown dependencies and cycles among them."""
        if not isinstance(tasks_node.value, list) or not tasks_node.value:
            self.note(
                tasks_node, "tasks must be a list of at least one task, each starting with -."
            )
            return ()
        if len(tasks_node.value) > MAX_TASKS:
            self.note(tasks_node, f"There are over {MAX_TASKS:,} tasks. Split the pipeline.")
            return ()
        tasks = tuple(map(self._read_task, tasks_node.value))
        for name, node in self._dependencies:
            if name not in self._task_name_nodes:
                hint = suggest_choice(name, self._task_name_nodes)
                self.note(node, f"Unknown task {quoted(name)} in after. {hint}")
        for cycle in find_cycles({task.name: task.after for task in tasks if task.name}):
            chain = shorten(" -> ".join(cycle), 1000)
            self.note(
                self._task_name_nodes[cycle[0]], f"A cycle: {chain}. Remove one of them from after."
            )
        return tasks

    def _read_task(self, node: Node) -> PipelineTask:
        """Return one task, and remember its name and dependencies for `_read_tasks` to check."""
        fields = self.fields(node, "A task", TASK)
        name = self.name(fields.get("name", node), self.nonempty_text(fields, "name"))
        if "name" not in fields:
            self.note(node, "This task has no name. Add name:.")
        elif first := self._task_name_nodes.get(name):
            message = f"Duplicate task name {quoted(name)}, first on line {first.line}. Rename one."
            self.note(fields["name"], message)
        elif name:
            self._task_name_nodes[name] = fields["name"]
        task_label = f"The task {quoted(name)}" if name else "This task"
        worker = self.nonempty_text(fields, "worker")
        if worker and worker not in self._workers:
            hint = suggest_choice(worker, self._workers)
            self.note(fields["worker"], f"Unknown worker {quoted(worker)}. {hint}")
        for key in ("worker", "tools"):
            if key in fields and "errand" in fields:
                self.note(fields[key], f"{task_label} has both errand and {key}. Keep one.")
        after = self.names(fields, "after")
        self._dependencies += after.items()
        subject = self._read_title(fields, "subject") or name
        return PipelineTask(
            name=name,
            subject=subject,
            active_form=self._read_title(fields, "active_form") or subject,
            prompt=self._read_prompt(node, task_label, fields),
            worker=worker or None,
            errand=self._read_errand(fields),
            tools=self._read_tools(fields),
            after=tuple(after),
        )

    def _read_title(self, fields: dict[str, Node], key: str) -> str:
        """Return a line of text, which may have placeholders, or "" if `key` is missing."""
        text = self.text(fields, key).strip()
        if text:
            self._check_placeholders(text, fields[key])
        return text

    def _read_errand(self, fields: dict[str, Node]) -> str | None:
        """Return the name of the task's errand, which may be given as its command or its tool."""
        typed = self.nonempty_text(fields, "errand")
        errands = self._errands
        for command, errand in errands.items():
            spellings = (command, errand, f"sub_agent_{errand}")
            if _normalise(typed) in map(_normalise, spellings):
                return errand
        if typed:
            self.note(
                fields["errand"],
                f"Unknown errand {quoted(typed)}. {suggest_choice(typed, errands)}",
            )
        return None

    def _read_tools(self, fields: dict[str, Node]) -> tuple[str, ...] | None:
        """Return the tools that a task is limited to, or None if it has no `tools` key."""
        tools = []
        known = self._tool_names
        for typed, node in self.names(fields, "tools").items():
            try:
                rule = parse_rule(typed)
            except ValueError as problem:
                self.note(node, f"tools {problem}.")
                continue
            is_known = any(fnmatchcase(tool, rule.tool) for tool in known)
            if not (is_known or rule.tool.startswith(FROM_SERVER)):
                self.note(node, f"Unknown tool {quoted(typed)}. {suggest_choice(rule.tool, known)}")
            elif rule.pattern:
                self.note(node, f"tools takes whole tools. Write {quoted(rule.tool)}.")
            tools.append(rule.tool)
        return tuple(dict.fromkeys(tools)) if "tools" in fields else None

    def _read_prompt(self, node: Node, task_label: str, fields: dict[str, Node]) -> str:
        """Return a task's prompt, from `prompt` or `prompt_file`.

        After a problem it may be empty.
        """
        if "prompt" in fields and "prompt_file" in fields:
            self.note(node, f"{task_label} has both prompt and prompt_file. Keep exactly one.")
            return ""
        if "prompt" in fields:
            text = self.text(fields, "prompt") if self.nonempty_text(fields, "prompt") else ""
            self._check_placeholders(text, fields["prompt"])
            return text
        if "prompt_file" not in fields:
            self.note(node, f"{task_label} has neither prompt nor prompt_file. Add exactly one.")
            return ""
        path = self.nonempty_text(fields, "prompt_file").replace("\\", "/")
        if not path:
            return ""
        try:
            text = self._read_prompt_file(path)
        except UsageError as error:
            self.note(fields["prompt_file"], str(error))
            return ""
        self._check_placeholders(text, Node(text, self._source.name_of(path), line=0))
        return text

    def _read_prompt_file(self, path: str) -> str:
        """Return a prompt file's text.

        Raises UsageError if it is missing, too large or no text. Once the files together are too
        large, no more are read, and "" is returned.
        """
        if self._prompt_bytes_left < 0:
            return ""
        data = self._source.read(path)
        if data is None:
            hint = "Paths start at the pipeline file."
            raise UsageError(f"Cannot find the prompt file {quoted(path)}. {hint}")
        self._prompt_bytes_left -= len(data)
        if len(data) > MAX_FILE_BYTES:
            raise UsageError(f"{quoted(path)} is over {MAX_FILE_BYTES // 10**6} MB. Shorten it.")
        if self._prompt_bytes_left < 0:
            raise UsageError(
                f"The prompt files add up to over {MAX_TEXT // 10**6} MB. Shorten them."
            )
        text = decode(data)
        if not text.strip() or "\0" in text:
            raise UsageError(f"{quoted(path)} is empty or not text. Write the prompt in it.")
        return text

    def _check_placeholders(self, text: str, node: Node) -> None:
        """Note each unknown `{{ input }}` in `text` once.

        A node at line 0 stands for a whole file, and the problem then gets its line in `text`.
        """
        if "{{" not in text:
            return
        known_or_reported = set(self._inputs)
        line = 1
        counted_to = 0
        for match in PLACEHOLDER.finditer(text):
            name = match["name"]
            if match["escape"] or name in known_or_reported:
                continue
            known_or_reported.add(name)
            line += text.count("\n", counted_to, match.start())
            counted_to = match.start()
            hint = f"{suggest_choice(name, self._inputs)} For the braces themselves, write \\{{{{."
            message = f"Unknown input {quoted(name)}. {hint}"
            self.problems.append(Problem(node.file, node.line or line, message))


def _normalise(name: str) -> str:
    """Return `name` in lower case, without dashes, underscores and spaces."""
    return re.sub(r"[-_ ]", "", name.lower())


def _read_worker(reader: NodeReader, name: str, node: Node, source: PipelineFolder) -> Worker:
    """Return the worker that `node` declares. Its problems are noted in `reader`."""
    reader.name(node, name)
    fields = reader.fields(node, f"The worker {quoted(name)}", WORKER)
    kind = reader.nonempty_text(fields, "type")
    path = reader.nonempty_text(fields, "agent")
    agent = None
    if kind and path:
        reader.note(node, f"The worker {quoted(name)} has both type and agent. Keep one.")
    if path:
        try:
            agent = _import_agent(path, source)
        except UsageError as error:
            reader.note(fields["agent"], str(error))
    description = reader.text(fields, "description")
    if agent and not description:
        description = agent.description
    return Worker(
        type=agent.name if agent else _type_name(kind),
        description=description,
        prompt=reader.text(fields, "prompt"),
        agent=agent,
    )


def _import_agent(path: str, source: PipelineFolder) -> AgentType:
    """Return the agent type that a file defines. Raises UsageError if it cannot be read."""
    data = source.read(path.replace("\\", "/"))
    if data is None:
        stem = path.rpartition("/")[2].removesuffix(".md")
        raise AgentFileNotFound(
            f"Cannot find the agent file {quoted(path)}. Paths start at the pipeline file. "
            f"For an agent that is installed elsewhere, use a string instead: type: {quoted(stem)}."
        )
    return parse_agent(data, quoted(path))


def _type_name(typed: str) -> str:
    """Return a built-in type's proper name, and any other type as it was typed."""
    folded = typed.lower()
    if folded in ("", "general-purpose"):
        return "general"
    return folded if folded in BUILT_IN else typed
