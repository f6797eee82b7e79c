"""A checked pipeline. It holds the text of every file that it named, so it can travel."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from subagents.agents.types import AgentType
from subagents.base.errors import UsageError
from subagents.pipelines.problems import quoted, suggest_choice

MAX_TEXT = 8_000_000
# A backslash keeps the braces as they are, and so does the dollar of `${{ secrets }}`.
PLACEHOLDER = re.compile(r"(?P<escape>\\?)(?<!\$)\{\{ *(?P<name>[^\W\d][\w-]*) *\}\}")


@dataclass(frozen=True, kw_only=True)
class Worker:
    """A subagent that does a pipeline's tasks."""

    type: str
    description: str = ""
    # The standing prompt, which goes with each of its tasks.
    prompt: str = ""
    # What an agent file declared. Any other type is known by its name alone.
    agent: AgentType | None = None


@dataclass(frozen=True, kw_only=True)
class PipelineTask:
    """One task of a pipeline. It is done by a worker, an errand, or else a general agent."""

    name: str
    subject: str
    active_form: str
    prompt: str
    worker: str | None = None
    errand: str | None = None
    # None leaves the worker all the tools of its type.
    tools: tuple[str, ...] | None = None
    # The names of the tasks that must complete first.
    after: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Pipeline:
    """A checked pipeline: its inputs, workers and tasks."""

    name: str
    description: str = ""
    # An input with no default is None.
    inputs: Mapping[str, str | None] = field(default_factory=dict)
    workers: Mapping[str, Worker] = field(default_factory=dict)
    tasks: tuple[PipelineTask, ...]

    def worker_of(self, task: PipelineTask) -> Worker:
        """Return the task's worker, or a general agent if it names none."""
        return self.workers[task.worker] if task.worker else Worker(type="general")

    def filled(self, given: Mapping[str, str]) -> "Pipeline":
        """Return the pipeline with each `{{ input }}` replaced by its given or default value.

        A value is plain text: braces in it are not read again. Raises UsageError for an input that
        is unknown or missing.
        """
        unknown = given.keys() - self.inputs.keys()
        if unknown:
            name = min(unknown)
            raise UsageError(
                f"{self.name} has no input {quoted(name)}. {suggest_choice(name, self.inputs)}"
            )
        inputs = {**self.inputs, **given}
        missing = [f"{name}=…" for name, value in inputs.items() if value is None]
        if missing:
            raise UsageError(f"{self.name} needs the input {', '.join(missing)}")
        characters_left = MAX_TEXT

        def value_of(match: re.Match[str]) -> str:
            nonlocal characters_left
            given_value = inputs.get(match["name"]) or ""
            value = match[0].removeprefix("\\") if match["escape"] else given_value
            characters_left -= len(value)
            if characters_left < 0:
                raise UsageError(f"The inputs add over {MAX_TEXT:,} characters. Shorten them.")
            return value

        def fill(text: str) -> str:
            return PLACEHOLDER.sub(value_of, text)

        return replace(
            self,
            inputs=inputs,
            workers={
                name: replace(worker, prompt=fill(worker.prompt))
                for name, worker in self.workers.items()
            },
            tasks=tuple(
                replace(
                    task,
                    subject=fill(task.subject),
                    active_form=fill(task.active_form),
                    prompt=fill(task.prompt),
                )
                for task in self.tasks
            ),
        )
