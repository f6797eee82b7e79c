"""Doing one task: by its worker, or as an errand."""

from collections.abc import Mapping
from dataclasses import replace

from subagents.agents.catalog import load_catalog
from subagents.agents.delegation import run_agent
from subagents.agents.inheritance import inherit
from subagents.agents.result import AgentResult
from subagents.agents.types import BUILT_IN, AgentType
from subagents.base.errors import UsageError
from subagents.base.serial import to_yaml
from subagents.engine import Context
from subagents.errands import Upstream, all_errands
from subagents.permissions import Permissions
from subagents.permissions.chain import Action
from subagents.pipelines.definition import Pipeline, PipelineTask, Worker
from subagents.pipelines.problems import quoted
from subagents.tools.execution import authorize


async def with_agents(context: Context, pipeline: Pipeline) -> Pipeline:
    """Return the pipeline with the definition of each custom agent that its workers name.

    Raise UsageError if there is no such agent.
    """
    used = {task.worker for task in pipeline.tasks}
    custom = {
        name: worker
        for name, worker in pipeline.workers.items()
        if name in used and not worker.agent and worker.type not in BUILT_IN
    }
    if not custom:
        return pipeline
    catalog = await load_catalog(context)
    defined = {
        name: replace(worker, agent=catalog.get(worker.type)) for name, worker in custom.items()
    }
    missing = [
        f"{name} ({quoted(worker.type)})" for name, worker in defined.items() if not worker.agent
    ]
    if missing:
        raise UsageError(
            f"Gofer has no agent of the type of {', '.join(missing)}, so nothing was run. "
            f"Use one of {', '.join(catalog.agents)}, import an agent file, "
            "or compile the pipeline for Claude Code."
        )
    return replace(pipeline, workers={**pipeline.workers, **defined})


def permissions_for(context: Context, pipeline: Pipeline, task: PipelineTask) -> Permissions:
    """Return the most that a task will be allowed."""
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
    """Have a task's agent do it, given the pipeline's inputs and the `earlier` tasks' results.

    `repository` holds the pipeline's file, and is what the task is about unless it names another.
    """
    worker = pipeline.worker_of(task)
    parts = [task.prompt.strip()]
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
        instructions=worker.prompt,
        tools=task.tools,
        label=task.name,
    )


def results_of(earlier: Mapping[str, str]) -> str:
    """Return the results of earlier tasks as one text, each in a tag with its task's name."""
    return "\n\n".join(
        f"<result task={quoted(name)}>\n{text}\n</result>" for name, text in earlier.items()
    )


def _agent_of(worker: Worker) -> AgentType:
    return worker.agent or BUILT_IN[worker.type]


async def run_errand(
    context: Context, task: PipelineTask, earlier: Mapping[str, str], repository: str | None
) -> str:
    """Run a task's errand, and return its result as text. Its warnings become notices."""
    errand = all_errands()[task.errand or ""]
    request = errand.from_text(task.prompt.strip())
    if errand.with_upstream:
        request = errand.with_upstream(request, Upstream(earlier, results_of(earlier), repository))
    async with context.step(errand.name, task.name) as step:
        action = Action(errand.tool_name, errand.effect)
        await authorize(step, action, errand.tool_name, task.prompt)
        result = await errand.function(step, request)
        unread = getattr(result, "unread", None)
        if unread:
            step.span.notice(f"{task.name} did not read {unread.what}.")
        for warning in getattr(result, "warnings", ()):
            step.span.notice(warning)
        return errand.to_text(result) if errand.to_text else to_yaml(result)
