"""A checked pipeline. It holds the text of every file that it named, so it can travel."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from subagents.agents.types import AgentType
from subagents.base.errors import UsageError
from subagents.pipelines.problems import advice, quoted

MAX_TEXT = 8_000_000
# A backslash keeps the braces as they are, and so does the dollar of `${{ secrets }}`.
PLACEHOLDER = re.compile(r"(?P<escape>\\?)(?<!\$)\{\{ *(?P<name>[^\W\d][\w-]*) *\}\}")


@dataclass(frozen=True, kw_only=True)
class Worker:
    type: str
    description: str = ""
    # The standing prompt, which goes with each of its tasks.
    prompt: str = ""
    # What an agent file declared. Any other type is known by its name alone.
    agent: AgentType | None = None


@dataclass(frozen=True, kw_only=True)
class PipelineTask:
    name: str
    subject: str
    active_form: str
    prompt: str
    worker: str | None = None
    errand: str | None = None
    # None leaves the worker all the tools of its type.
    tools: tuple[str, ...] | None = None
    after: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Pipeline:
    name: str
    description: str = ""
    # An input with no default is None.
    inputs: Mapping[str, str | None] = field(default_factory=dict)
    workers: Mapping[str, Worker] = field(default_factory=dict)
    tasks: tuple[PipelineTask, ...]

    def worker_of(self, task: PipelineTask) -> Worker:
        return self.workers[task.worker] if task.worker else Worker(type="general")

    def filled(self, given: Mapping[str, str]) -> "Pipeline":
        """With each `{{ input }}` replaced. A value is text: braces in it are not read again."""
        for name in sorted(given.keys() - self.inputs.keys()):
            raise UsageError(
                f"{self.name} has no input {quoted(name)}. {advice(name, self.inputs)}"
            )
        inputs = {**self.inputs, **given}
        missing = [f"{name}=…" for name, value in inputs.items() if value is None]
        if missing:
            raise UsageError(f"{self.name} needs the input {', '.join(missing)}")
        room = MAX_TEXT

        def value_of(match: re.Match[str]) -> str:
            nonlocal room
            value = match[0][1:] if match["escape"] else inputs[match["name"]] or ""
            room = room - len(value)
            if room < 0:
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
