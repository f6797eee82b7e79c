"""The tools by which agents hand work to each other."""

import asyncio
import time
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from subagents.agents.board import NewNote, NoArguments
from subagents.agents.job import Assignment
from subagents.agents.reports import LONGEST_REPORT, as_json, describe, synthesize
from subagents.agents.result import AgentResult
from subagents.agents.running import delegate
from subagents.agents.team import Position
from subagents.agents.types import STATELESS
from subagents.context import Context
from subagents.errors import GoferError, UsageError
from subagents.text import shorten
from subagents.tools.catalog import builtin_tools
from subagents.tools.tool import Tool


@dataclass(frozen=True)
class SubagentCall:
    prompt: str = field(metadata={"description": "The whole job: it sees nothing else."})


@dataclass(frozen=True)
class OneTask:
    agent_type: str
    task: str
    max_turns: int | None = None


@dataclass(frozen=True)
class TaskCall:
    agent_type: str | None = None
    task: str | None = field(
        default=None, metadata={"description": "The whole job: the agent sees nothing else."}
    )
    max_turns: int | None = None
    parallel_tasks: list[OneTask] | None = None


def tools_for(context: Context, position: Position) -> list[Tool[Any]]:
    """Every tool, bound to an agent's position. Its permissions decide which it is offered."""
    board = position.team.board
    kinds = "\n".join(
        f"- {agent.name}: {shorten(' '.join(agent.description.split()), 200)}"
        for agent in position.team.catalog.agents.values()
    )
    return [
        *builtin_tools(context.settings),
        Tool(
            name="subagent",
            description="Hand one self-contained job to a fresh agent with your tools, and get a "
            "short report. What it reads stays out of your context.",
            arguments=SubagentCall,
            function=partial(call_subagent, position),
        ),
        Tool(
            name="task",
            description="Run an agent (agent_type and task), or several independent ones at once "
            f"(parallel_tasks), never both. Only `completed` is a success. Types:\n{kinds}",
            arguments=TaskCall,
            function=partial(call_task, position),
        ),
        Tool(
            name="post_note",
            description="Leave a short note for the agents working beside you.",
            arguments=NewNote,
            function=board.post,
        ),
        Tool(
            name="read_notes",
            description="Read the notes left by the agents working beside you.",
            arguments=NoArguments,
            function=board.read,
        ),
    ]


async def call_subagent(caller: Position, context: Context, call: SubagentCall) -> str:
    if not call.prompt.strip():
        raise UsageError("The prompt is empty. Say what the subagent should do.")
    result = await delegate(context, caller, Assignment(STATELESS, call.prompt))
    if not result.ok:
        findings = f"\n\nIt had got this far:\n{result.text}" if result.text else ""
        raise GoferError(f"The subagent did not finish. {result.error}{findings}")
    return shorten(result.text, LONGEST_REPORT)


async def call_task(caller: Position, context: Context, call: TaskCall) -> str:
    is_single = bool(call.agent_type or call.task)
    if is_single == bool(call.parallel_tasks):
        raise UsageError("Give either agent_type and task, or parallel_tasks: exactly one of them.")
    if is_single:
        task = OneTask(call.agent_type or "", call.task or "", call.max_turns)
        result = await _one(caller, context, task)
        report = as_json(describe(result))
        if not result.ok:
            raise GoferError(report)
        return report
    tasks, most = call.parallel_tasks or [], context.settings.max_subagent_calls
    if len(tasks) > 5 * most:
        raise UsageError(f"A run has {most} subagent calls in all. Give fewer tasks.")
    started = time.monotonic()
    async with asyncio.TaskGroup() as group:
        running = [group.create_task(_one(caller, context, task)) for task in tasks]
    results = [each.result() for each in running]
    synthesis = synthesize(results, time.monotonic() - started)
    return as_json({"results": list(map(describe, results)), "synthesis": synthesis})


async def _one(caller: Position, context: Context, task: OneTask) -> AgentResult:
    try:
        if not task.task.strip():
            raise UsageError("The task is empty. Say what the agent should do.")
        if task.max_turns is not None and task.max_turns < 1:
            raise UsageError("max_turns must be 1 or more.")
        agent = caller.team.catalog.find(task.agent_type)
    except UsageError as error:
        name = shorten(task.agent_type, 64)
        return AgentResult(agent=name, label="", status="error", error=str(error))
    return await delegate(context, caller, Assignment(agent, task.task, task.max_turns))
