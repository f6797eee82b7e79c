"""Starting a subagent, and the tools by which agents hand work to each other."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from subagents.agents.catalog import Catalog, load_catalog
from subagents.agents.result import AgentResult
from subagents.agents.subagent_run import Assignment, SubagentRun, delegate
from subagents.agents.task_report import LONGEST_REPORT, parallel_tasks_report, single_task_report
from subagents.agents.team import NewNote, NoArguments, Position, Team
from subagents.agents.types import DELEGATION, STATELESS, AgentType
from subagents.base.errors import GoferError, UsageError
from subagents.base.text import shorten
from subagents.engine import Context
from subagents.permissions.chain import Effect, Permissions
from subagents.permissions.rules import server_prefix
from subagents.settings.schema import Settings
from subagents.tools.catalog import builtin_tools
from subagents.tools.tool import Tool

# A list of parallel tasks is refused outright if it is over this many times a run's limit of calls.
_TASK_LIST_FACTOR = 5


@dataclass(frozen=True)
class SubagentCall:
    prompt: str = field(metadata={"description": "The whole task: it sees nothing else."})


@dataclass(frozen=True)
class OneTask:
    agent_type: str
    task: str
    max_turns: int | None = None


@dataclass(frozen=True)
class TaskCall:
    agent_type: str | None = None
    task: str | None = field(
        default=None, metadata={"description": "The whole task: the agent sees nothing else."}
    )
    max_turns: int | None = None
    parallel_tasks: list[OneTask] | None = None


def tools_for(settings: Settings, position: Position) -> list[Tool[Any]]:
    """Return every tool, bound to an agent's position.

    The agent's permissions decide later which of the tools it is offered. The tools that delegate
    count as reading, because each call that the subagent then makes is checked by itself.
    """
    board = position.team.board
    agent_types = "\n".join(
        f"- {agent.name}: {shorten(' '.join(agent.description.split()), 200)}"
        for agent in position.team.catalog.agents.values()
    )
    return [
        *builtin_tools(settings),
        Tool(
            name="subagent",
            description="Hand one self-contained task to a fresh agent with your tools, and get a "
            "short report. What it reads stays out of your context.",
            arguments=SubagentCall,
            effect="reads",
            function=partial(call_subagent, position),
        ),
        Tool(
            name="task",
            description="Run an agent (agent_type and task), or several independent ones at once "
            f"(parallel_tasks), never both. Only `completed` is a success. Types:\n{agent_types}",
            arguments=TaskCall,
            effect="reads",
            function=partial(call_task, position),
        ),
        Tool(
            name="post_note",
            description="Leave a short note for the agents working beside you.",
            arguments=NewNote,
            effect="reads",
            function=board.post,
        ),
        Tool(
            name="read_notes",
            description="Read the notes left by the agents working beside you.",
            arguments=NoArguments,
            effect="reads",
            function=board.read,
        ),
    ]


def effects(settings: Settings, permissions: Permissions | None = None) -> dict[str, Effect]:
    """Return the effect of every tool, by the tool's name.

    No MCP server is started for this. With `permissions`, patterns stand for the servers' tools.
    """
    position = Position(Team(settings, Catalog(), tools_for))
    by_name = {tool.name: tool.effect for tool in tools_for(settings, position)}
    if permissions and settings.mcp:
        patterns = [f"{server_prefix(server)}*" for server in settings.mcp]
        for name in (*patterns, *permissions.granted_from_servers):
            by_name[name] = "outside"
    return by_name


async def call_subagent(caller: Position, context: Context, call: SubagentCall) -> str:
    """Run the `subagent` tool: return a fresh agent's report, or raise if it did not finish."""
    if not call.prompt.strip():
        raise UsageError("The prompt is empty. Say what the subagent should do.")
    result = await delegate(context, caller, Assignment(STATELESS, call.prompt))
    if not result.ok:
        findings = f"\n\nIt had got this far:\n{result.text}" if result.text else ""
        raise GoferError(f"The subagent did not finish. {result.error}{findings}")
    return shorten(result.text, LONGEST_REPORT)


async def call_task(caller: Position, context: Context, call: TaskCall) -> str:
    """Run the `task` tool: one agent or several at once, with their reports."""
    is_single = bool(call.agent_type or call.task)
    has_both_or_neither = is_single == bool(call.parallel_tasks)
    if has_both_or_neither:
        raise UsageError("Give either agent_type and task, or parallel_tasks: exactly one of them.")
    if call.parallel_tasks:
        return await _run_parallel_tasks(caller, context, call.parallel_tasks)
    task = OneTask(call.agent_type or "", call.task or "", call.max_turns)
    result = await _run_task(caller, context, task)
    report = single_task_report(result)
    if not result.ok:
        raise GoferError(report)
    return report


async def _run_parallel_tasks(caller: Position, context: Context, tasks: list[OneTask]) -> str:
    """Run the tasks side by side, and return all their reports, failures included."""
    most_calls = context.settings.max_subagent_calls
    # A list that is only somewhat too long is run, and each task past the limit fails by itself.
    if len(tasks) > _TASK_LIST_FACTOR * most_calls:
        raise UsageError(f"A run has {most_calls} subagent calls in all. Give fewer tasks.")
    started = time.monotonic()
    async with asyncio.TaskGroup() as group:
        runs = [group.create_task(_run_task(caller, context, task)) for task in tasks]
    return parallel_tasks_report([run.result() for run in runs], time.monotonic() - started)


async def _run_task(caller: Position, context: Context, task: OneTask) -> AgentResult:
    """Run one task as a child of `caller`. A task that is refused gives a failed result."""
    try:
        assignment = _checked_assignment(caller.team.catalog, context.permissions, task)
    except UsageError as error:
        name = shorten(task.agent_type, 64)
        return AgentResult(agent=name, label="", status="error", error=str(error))
    return await delegate(context, caller, assignment)


def _checked_assignment(catalog: Catalog, permissions: Permissions, task: OneTask) -> Assignment:
    """Return a model's task as an assignment, or raise UsageError if it may not be run."""
    if not task.task.strip():
        raise UsageError("The task is empty. Say what the agent should do.")
    if task.max_turns is not None and task.max_turns < 1:
        raise UsageError("max_turns must be 1 or more.")
    agent = catalog.find(task.agent_type)
    # A rule may name the agent by an alias or in another case, so its name is looked up too.
    if not permissions.offers_agent(lambda name: catalog.get(name) is agent):
        raise UsageError(f"Denied: {agent.name} is not among the agents allowed here.")
    return Assignment(agent, task.task, task.max_turns)


async def run_agent(
    context: Context,
    agent: AgentType,
    prompt: str,
    *,
    instructions: str = "",
    tools: Sequence[str] | None = None,
    max_turns: int | None = None,
    label: str = "",
) -> AgentResult:
    """Run an agent that leads a team of its own, and return its result, even if it failed.

    `instructions` are added to those of the type `agent`. `tools` narrows the agent's tools, and
    None keeps all but those that delegate: the agent can delegate only if `tools` names `subagent`
    or `task`. `context.model` overrides the agent's model.
    """
    if tools is None:
        permissions = context.permissions.narrowed(deny=DELEGATION)
    else:
        permissions = context.permissions.narrowed(tools=tools)
    catalog = await load_catalog(context) if permissions.offers("task", "reads") else Catalog()
    if instructions:
        agent = replace(agent, instructions=f"{agent.instructions}\n\n{instructions}")
    leader = Position(Team(context.settings, catalog, tools_for))
    subagent = SubagentRun(leader, Assignment(agent, prompt, max_turns, label))
    return await subagent.run(replace(context, permissions=permissions))
