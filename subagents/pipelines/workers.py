"""Checking a pipeline's workers."""

from subagents.agents.definitions import AgentFileNotFound, parse_agent
from subagents.agents.types import BUILT_IN, AgentType
from subagents.base.errors import UsageError
from subagents.pipelines.definition import Worker
from subagents.pipelines.document import Node
from subagents.pipelines.problems import quoted
from subagents.pipelines.schema import WORKER
from subagents.pipelines.shapes import Shapes
from subagents.pipelines.sources import PipelineFolder


def check_worker(shapes: Shapes, name: str, node: Node, source: PipelineFolder) -> Worker:
    shapes.name(node, name)
    fields = shapes.fields(node, f"The worker {quoted(name)}", WORKER)
    kind = shapes.word(fields, "type")
    path = shapes.word(fields, "agent")
    agent = None
    if kind and path:
        shapes.note(node, f"The worker {quoted(name)} has both type and agent. Keep one.")
    if path:
        try:
            agent = _import_agent(path, source)
        except UsageError as error:
            shapes.note(fields["agent"], str(error))
    return Worker(
        type=agent.name if agent else _type_name(kind),
        description=shapes.text(fields, "description") or (agent.description if agent else ""),
        prompt=shapes.text(fields, "prompt"),
        agent=agent,
    )


def _import_agent(path: str, source: PipelineFolder) -> AgentType:
    data = source.read(path.replace("\\", "/"))
    if data is None:
        stem = path.rpartition("/")[2].removesuffix(".md")
        raise AgentFileNotFound(
            f"Cannot find the agent file {quoted(path)}. Paths start at the pipeline file. "
            f"For an agent that is installed elsewhere, use a string instead: type: {quoted(stem)}."
        )
    return parse_agent(data, quoted(path))


def _type_name(typed: str) -> str:
    folded = typed.lower()
    if folded in ("", "general-purpose"):
        return "general"
    return folded if folded in BUILT_IN else typed
