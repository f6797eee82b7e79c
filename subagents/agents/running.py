"""The two ways to start a subagent: on its own, and as the child of another agent."""

from collections.abc import Sequence
from dataclasses import replace

from subagents.agents.catalog import Catalog, load_catalog
from subagents.agents.job import Assignment, Job
from subagents.agents.result import AgentResult
from subagents.agents.team import Position, Team
from subagents.agents.types import DELEGATION, AgentType
from subagents.context import Context


async def run_agent(
    context: Context,
    agent: AgentType,
    task: str,
    *,
    prompt: str = "",
    tools: Sequence[str] | None = None,
    max_turns: int | None = None,
    label: str = "",
) -> AgentResult:
    """Run an agent that leads a team of its own. A failure is in the result, not raised.

    `prompt` is added to the type's instructions, and `tools` narrows its tools. It delegates
    only if `tools` names `subagent` or `task`. `context.model` overrides its model.
    """
    if tools is None:
        permissions = context.permissions.narrowed(deny=DELEGATION)
    else:
        permissions = context.permissions.narrowed(tools=tools)
    catalog = await load_catalog(context) if permissions.offers("task") else Catalog()
    if prompt:
        agent = replace(agent, instructions=f"{agent.instructions}\n\n{prompt}")
    job = Job(Position(Team(context.settings, catalog)), Assignment(agent, task, max_turns, label))
    return await job.run(replace(context, permissions=permissions))


async def delegate(context: Context, caller: Position, assignment: Assignment) -> AgentResult:
    """Run a child of `caller`. The caller's own choice of model is not the child's."""
    caller.stand()
    return await Job(caller.below(), assignment).run(replace(context, model=None))
