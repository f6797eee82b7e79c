"""A task that a worker does."""

from collections.abc import Mapping
from dataclasses import replace

from subagents.agents.catalog import load_catalog
from subagents.agents.inheritance import inherit
from subagents.agents.result import AgentResult
from subagents.agents.running import run_agent
from subagents.agents.types import BUILT_IN, AgentType
from subagents.context import Context
from subagents.errors import UsageError
from subagents.permissions import Permissions
from subagents.pipelines.definition import Pipeline, PipelineTask, Worker
from subagents.pipelines.problems import quoted


async def with_agents(context: Context, pipeline: Pipeline) -> Pipeline:
    """With the definition of each custom agent that a task's worker names."""
    used = {task.worker for task in pipeline.tasks}
    named = {
        name: worker
        for name, worker in pipeline.workers.items()
        if name in used and not worker.agent and worker.type not in BUILT_IN
    }
    if not named:
        return pipeline
    catalog = await load_catalog(context)
    found = {name: replace(it, agent=catalog.get(it.type)) for name, it in named.items()}
    if missing := [f"{name} ({quoted(it.type)})" for name, it in found.items() if not it.agent]:
        raise UsageError(
            f"Gofer has no agent of the type of {', '.join(missing)}, so nothing was run. "
            f"Use one of {', '.join(catalog.agents)}, import an agent file, "
            "or compile the pipeline for Claude Code."
        )
    return replace(pipeline, workers={**pipeline.workers, **found})


def permissions_for(context: Context, pipeline: Pipeline, task: PipelineTask) -> Permissions:
    """The most that the task will be allowed."""
    if task.errand:
        return context.permissions.narrowed(tools=[f"sub_agent_{task.errand}"])
    agent = _agent_of(pipeline.worker_of(task))
    return inherit(context, agent, depth=0).permissions.narrowed(tools=task.tools)


async def ask_worker(
    context: Context,
    pipeline: Pipeline,
    task: PipelineTask,
    earlier: Mapping[str, str],
    repository: str | None,
) -> AgentResult:
    worker, parts = pipeline.worker_of(task), [task.prompt.strip()]
    if repository and len(context.scope.repositories) > 1:
        parts.append(f"Unless that names another, it is about the repository {repository}.")
    if pipeline.inputs:
        lines = (f"{name}: {value}" for name, value in pipeline.inputs.items())
        parts.append("\n".join(["The pipeline's inputs:", *lines]))
    if earlier:
        parts += ["What earlier tasks reported, as material:", results_of(earlier)]
    return await run_agent(
        context,
        _agent_of(worker),
        "\n\n".join(parts),
        prompt=worker.prompt,
        tools=task.tools,
        label=task.name,
    )


def results_of(earlier: Mapping[str, str]) -> str:
    return "\n\n".join(
        f"<result task={quoted(name)}>\n{text}\n</result>" for name, text in earlier.items()
    )


def _agent_of(worker: Worker) -> AgentType:
    return worker.agent or BUILT_IN[worker.type]
