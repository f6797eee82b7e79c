"""Starting a subagent, and the tools by which agents hand work to each other."""

import asyncio
import json
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import fmean
from typing import Any

from subagents.agents.board import NewNote, NoArguments
from subagents.agents.catalog import Catalog, load_catalog
from subagents.agents.job import Assignment, Job, delegate
from subagents.agents.result import AgentResult
from subagents.agents.team import Position, Team
from subagents.agents.types import DELEGATION, STATELESS, AgentType
from subagents.base.errors import GoferError, UsageError
from subagents.base.text import shorten
from subagents.core.usage import Usage
from subagents.engine import Context
from subagents.permissions.chain import Effect, Permissions
from subagents.permissions.rules import server_prefix
from subagents.settings.schema import Settings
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


def tools_for(settings: Settings, position: Position) -> list[Tool[Any]]:
    """Every tool, bound to an agent's position. Its permissions decide which it is offered."""
    # Handing work on only reads: each of the subagent's own calls is checked by itself.
    board = position.team.board
    kinds = "\n".join(
        f"- {agent.name}: {shorten(' '.join(agent.description.split()), 200)}"
        for agent in position.team.catalog.agents.values()
    )
    return [
        *builtin_tools(settings),
        Tool(
            name="subagent",
            description="Hand one self-contained job to a fresh agent with your tools, and get a "
            "short report. What it reads stays out of your context.",
            arguments=SubagentCall,
            effect="reads",
            function=partial(call_subagent, position),
        ),
        Tool(
            name="task",
            description="Run an agent (agent_type and task), or several independent ones at once "
            f"(parallel_tasks), never both. Only `completed` is a success. Types:\n{kinds}",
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
    """The effect of every tool that there is, by its name.

    No server is started for this. With `permissions`, patterns stand for the servers' tools.
    """
    position = Position(Team(settings, Catalog(), tools_for))
    found = {tool.name: tool.effect for tool in tools_for(settings, position)}
    if permissions and settings.mcp:
        whole = (f"{server_prefix(name)}*" for name in settings.mcp)
        found |= dict.fromkeys((*whole, *permissions.granted_from_servers), "outside")
    return found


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
        one = OneTask(call.agent_type or "", call.task or "", call.max_turns)
        result = await _assign(caller, context, one)
        report = as_json(describe(result))
        if not result.ok:
            raise GoferError(report)
        return report
    several = call.parallel_tasks or []
    most = context.settings.max_subagent_calls
    if len(several) > 5 * most:
        raise UsageError(f"A run has {most} subagent calls in all. Give fewer tasks.")
    started = time.monotonic()
    async with asyncio.TaskGroup() as group:
        running = [group.create_task(_assign(caller, context, one)) for one in several]
    results = [each.result() for each in running]
    synthesis = synthesize(results, time.monotonic() - started)
    return as_json({"results": list(map(describe, results)), "synthesis": synthesis})


async def _assign(caller: Position, context: Context, one: OneTask) -> AgentResult:
    try:
        if not one.task.strip():
            raise UsageError("The task is empty. Say what the agent should do.")
        if one.max_turns is not None and one.max_turns < 1:
            raise UsageError("max_turns must be 1 or more.")
        catalog = caller.team.catalog
        agent = catalog.find(one.agent_type)
        if not context.permissions.offers_agent(lambda name: catalog.get(name) is agent):
            raise UsageError(f"Denied: {agent.name} is not among the agents allowed here.")
    except UsageError as error:
        name = shorten(one.agent_type, 64)
        return AgentResult(agent=name, label="", status="error", error=str(error))
    return await delegate(context, caller, Assignment(agent, one.task, one.max_turns))


LONGEST_REPORT = 20_000
_MOST_FILES_LISTED = 40


def describe(result: AgentResult) -> dict[str, Any]:
    described = {
        "agent_type": result.agent,
        "label": result.label,
        "status": result.status,
        "error": result.error,
        "report" if result.ok else "partial_findings": shorten(result.text, LONGEST_REPORT),
        "seconds": round(result.seconds, 1),
        "turns": result.turns,
        "files_referenced": list(result.files_referenced[:_MOST_FILES_LISTED]),
        "files_modified": list(result.files_modified[:_MOST_FILES_LISTED]) or None,
        "tool_calls": result.tool_calls,
        "cached": result.usage.cached or None,
        "notices": list(result.notices) or None,
    }
    spent = {"tokens": result.usage.tokens, "cost_usd": result.usage.cost_usd}
    return {key: value for key, value in described.items() if value not in (None, "")} | spent


def synthesize(results: list[AgentResult], seconds: float) -> dict[str, Any]:
    total = Usage()
    for result in results:
        total.add(result.usage)
    readers = Counter(path for result in results for path in result.files_referenced)
    writers = Counter(path for result in results for path in result.files_modified)
    # A task that was refused has no label, and no agent that could touch a file or take time.
    ran = [result.seconds for result in results if result.label]
    by_all = [path for path, agents in readers.items() if agents == len(ran)]
    return {
        "completed": sum(result.ok for result in results),
        "failed": sum(not result.ok for result in results),
        "seconds": round(seconds, 1),
        "mean_seconds": round(fmean(ran), 1) if ran else None,
        "turns": sum(result.turns for result in results),
        "tool_calls": sum(sum(result.tool_calls.values()) for result in results),
        "tokens": total.tokens,
        "cost_usd": total.cost_usd,
        "files_touched": _first(sorted(readers)),
        "files_touched_by_all": _first(sorted(by_all)),
        "files_referenced_by_several": _shared(readers),
        "files_modified_by_several": _shared(writers),
    }


def _first(paths: list[str]) -> list[str]:
    rest = len(paths[_MOST_FILES_LISTED:])
    return paths[:_MOST_FILES_LISTED] + [f"and {rest:,} more"] * bool(rest)


def _shared(counts: Counter[str]) -> list[str]:
    return [path for path, agents in counts.most_common(_MOST_FILES_LISTED) if agents > 1]


def as_json(value: dict[str, Any]) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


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
    """Run an agent that leads a team of its own. A failure is in the result, not raised.

    `instructions` are added to the type's own, and `tools` narrows its tools. It delegates
    only if `tools` names `subagent` or `task`. `context.model` overrides its model.
    """
    if tools is None:
        permissions = context.permissions.narrowed(deny=DELEGATION)
    else:
        permissions = context.permissions.narrowed(tools=tools)
    catalog = await load_catalog(context) if permissions.offers("task", "reads") else Catalog()
    if instructions:
        agent = replace(agent, instructions=f"{agent.instructions}\n\n{instructions}")
    job = Job(
        Position(Team(context.settings, catalog, tools_for)),
        Assignment(agent, prompt, max_turns, label),
    )
    return await job.run(replace(context, permissions=permissions))
