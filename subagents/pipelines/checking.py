"""From a tree to a pipeline, or to every problem that it has."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from subagents.base.errors import UsageError
from subagents.base.text import decode, shorten
from subagents.permissions.rules import FROM_SERVER, parse_rule
from subagents.pipelines.definition import MAX_TEXT, PLACEHOLDER, Pipeline, PipelineTask, Worker
from subagents.pipelines.document import Node
from subagents.pipelines.graph import cycles
from subagents.pipelines.problems import PipelineError, Problem, advice, quoted
from subagents.pipelines.schema import MAX_TASKS, PIPELINE, TASK, errands_by_command
from subagents.pipelines.shapes import Shapes
from subagents.pipelines.sources import MAX_FILE_BYTES, PipelineFolder
from subagents.pipelines.workers import check_worker
from subagents.settings.tool_names import tool_names


def check(root: Node, source: PipelineFolder, found: Iterable[Problem] = ()) -> Pipeline:
    """Raises PipelineError, which also has the problems `found` earlier."""
    checker = _Checker(source)
    pipeline = checker.pipeline(root)
    problems = [*found, *checker.problems]
    if problems:
        raise PipelineError(problems)
    return pipeline


class _Checker(Shapes):
    def __init__(self, source: PipelineFolder) -> None:
        super().__init__()
        self._source = source
        self._inputs: dict[str, str | None] = {}
        self._workers: dict[str, Worker] = {}
        self._names: dict[str, Node] = {}
        self._dependencies: list[tuple[str, Node]] = []
        self._room = MAX_TEXT
        self._errands = errands_by_command()
        self._tool_names = tool_names()

    def pipeline(self, root: Node) -> Pipeline:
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
            self._workers[name] = check_worker(self, name, node, self._source)
            self._placeholders(self._workers[name].prompt, node)
        return Pipeline(
            name=self.name(fields.get("name", root), self.word(fields, "name")),
            description=self.text(fields, "description").strip(),
            inputs=self._inputs,
            workers=self._workers,
            tasks=self._tasks(fields.get("tasks") or Node(None, root.file, root.line)),
        )

    def _tasks(self, listed: Node) -> tuple[PipelineTask, ...]:
        if not isinstance(listed.value, list) or not listed.value:
            self.note(listed, "tasks must be a list of at least one task, each starting with -.")
            return ()
        if len(listed.value) > MAX_TASKS:
            self.note(listed, f"There are over {MAX_TASKS:,} tasks. Split the pipeline.")
            return ()
        tasks = tuple(map(self._task, listed.value))
        for name, node in self._dependencies:
            if name not in self._names:
                self.note(
                    node, f"Unknown task {quoted(name)} in after. {advice(name, self._names)}"
                )
        for cycle in cycles({task.name: task.after for task in tasks if task.name}):
            chain = shorten(" -> ".join(cycle), 1000)
            self.note(self._names[cycle[0]], f"A cycle: {chain}. Remove one of them from after.")
        return tasks

    def _task(self, node: Node) -> PipelineTask:
        fields = self.fields(node, "A task", TASK)
        name = self.name(fields.get("name", node), self.word(fields, "name"))
        if "name" not in fields:
            self.note(node, "This task has no name. Add name:.")
        elif first := self._names.get(name):
            message = f"Duplicate task name {quoted(name)}, first on line {first.line}. Rename one."
            self.note(fields["name"], message)
        elif name:
            self._names[name] = fields["name"]
        called = f"The task {quoted(name)}" if name else "This task"
        worker = self.word(fields, "worker")
        if worker and worker not in self._workers:
            hint = advice(worker, self._workers)
            self.note(fields["worker"], f"Unknown worker {quoted(worker)}. {hint}")
        for key in ("worker", "tools"):
            if key in fields and "errand" in fields:
                self.note(fields[key], f"{called} has both errand and {key}. Keep one.")
        after = self.names(fields, "after")
        self._dependencies += after.items()
        subject = self._line(fields, "subject") or name
        return PipelineTask(
            name=name,
            subject=subject,
            active_form=self._line(fields, "active_form") or subject,
            prompt=self._prompt(node, called, fields),
            worker=worker or None,
            errand=self._errand(fields),
            tools=self._tools(fields),
            after=tuple(after),
        )

    def _line(self, fields: dict[str, Node], key: str) -> str:
        text = self.text(fields, key).strip()
        return text and self._placeholders(text, fields[key])

    def _errand(self, fields: dict[str, Node]) -> str | None:
        typed = self.word(fields, "errand")
        errands = self._errands
        for command, errand in errands.items():
            if _bare(typed) in map(_bare, (command, errand, f"sub_agent_{errand}")):
                return errand
        if typed:
            self.note(fields["errand"], f"Unknown errand {quoted(typed)}. {advice(typed, errands)}")
        return None

    def _tools(self, fields: dict[str, Node]) -> tuple[str, ...] | None:
        rules = []
        known = self._tool_names
        for typed, node in self.names(fields, "tools").items():
            try:
                rule = parse_rule(typed)
            except ValueError as problem:
                self.note(node, f"tools {problem}.")
                continue
            is_known = any(fnmatchcase(tool, rule.tool) for tool in known)
            if not (is_known or rule.tool.startswith(FROM_SERVER)):
                self.note(node, f"Unknown tool {quoted(typed)}. {advice(rule.tool, known)}")
            elif rule.pattern:
                self.note(node, f"tools takes whole tools. Write {quoted(rule.tool)}.")
            rules.append(rule.tool)
        return tuple(dict.fromkeys(rules)) if "tools" in fields else None

    def _prompt(self, node: Node, called: str, fields: dict[str, Node]) -> str:
        if "prompt" in fields and "prompt_file" in fields:
            self.note(node, f"{called} has both prompt and prompt_file. Keep exactly one.")
        elif "prompt" in fields:
            text = self.text(fields, "prompt") if self.word(fields, "prompt") else ""
            return self._placeholders(text, fields["prompt"])
        elif "prompt_file" not in fields:
            self.note(node, f"{called} has neither prompt nor prompt_file. Add exactly one.")
        elif path := self.word(fields, "prompt_file").replace("\\", "/"):
            try:
                text = self._read(path)
            except UsageError as error:
                self.note(fields["prompt_file"], str(error))
            else:
                return self._placeholders(text, Node(text, self._source.name_of(path), 0))
        return ""

    def _read(self, path: str) -> str:
        if self._room < 0:
            return ""
        data = self._source.read(path)
        if data is None:
            hint = "Paths start at the pipeline file."
            raise UsageError(f"Cannot find the prompt file {quoted(path)}. {hint}")
        self._room -= len(data)
        if len(data) > MAX_FILE_BYTES:
            raise UsageError(f"{quoted(path)} is over {MAX_FILE_BYTES // 10**6} MB. Shorten it.")
        if self._room < 0:
            raise UsageError(f"The prompt files add up to over {MAX_TEXT // 10**6} MB.")
        text = decode(data)
        if not text.strip() or "\0" in text:
            raise UsageError(f"{quoted(path)} is empty or not text. Write the prompt in it.")
        return text

    def _placeholders(self, text: str, node: Node) -> str:
        """Note each unknown input once. A node at line 0 is a whole file."""
        seen = set(self._inputs) if "{{" in text else set()
        line = 1
        counted = 0
        for match in PLACEHOLDER.finditer(text):
            if not match["escape"] and (name := match["name"]) not in seen:
                seen.add(name)
                line = line + text.count("\n", counted, match.start())
                counted = match.start()
                hint = f"{advice(name, self._inputs)} For the braces themselves, write \\{{{{."
                message = f"Unknown input {quoted(name)}. {hint}"
                self.problems.append(Problem(node.file, node.line or line, message))
        return text


def _bare(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())
