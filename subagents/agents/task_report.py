"""The JSON that the `task` tool gives an agent about the subagents that it ran."""

import json
from collections import Counter
from statistics import fmean
from typing import Any

from subagents.agents.result import AgentResult
from subagents.base.text import shorten
from subagents.core.usage import Usage

LONGEST_REPORT = 20_000
_MOST_FILES_LISTED = 40


def single_task_report(result: AgentResult) -> str:
    """Return one subagent's result as JSON."""
    return _compact_json(_describe_result(result))


def parallel_tasks_report(results: list[AgentResult], seconds: float) -> str:
    """Return, as JSON, the results of subagents that ran side by side, and their totals."""
    described = [_describe_result(result) for result in results]
    return _compact_json({"results": described, "synthesis": _synthesize(results, seconds)})


def _describe_result(result: AgentResult) -> dict[str, Any]:
    """Return a result's fields. The empty ones are left out, except for what it cost."""
    text_key = "report" if result.ok else "partial_findings"
    fields = {
        "agent_type": result.agent,
        "label": result.label,
        "status": result.status,
        "error": result.error,
        text_key: shorten(result.text, LONGEST_REPORT),
        "seconds": round(result.seconds, 1),
        "turns": result.turns,
        "files_referenced": list(result.files_referenced[:_MOST_FILES_LISTED]),
        "files_modified": list(result.files_modified[:_MOST_FILES_LISTED]) or None,
        "tool_calls": result.tool_calls,
        "cached": result.usage.cached or None,
        "notices": list(result.notices) or None,
    }
    filled = {key: value for key, value in fields.items() if value not in (None, "")}
    return filled | {"tokens": result.usage.tokens, "cost_usd": result.usage.cost_usd}


def _synthesize(results: list[AgentResult], seconds: float) -> dict[str, Any]:
    """Return the totals of several results, and the files that their agents have in common."""
    total = Usage()
    for result in results:
        total.add(result.usage)
    readers = Counter(path for result in results for path in result.files_referenced)
    writers = Counter(path for result in results for path in result.files_modified)
    # A task that was refused has no label, and no agent that could touch a file or take time.
    durations = [result.seconds for result in results if result.label]
    agents_that_ran = len(durations)
    touched_by_all = [path for path, agents in readers.items() if agents == agents_that_ran]
    return {
        "completed": sum(result.ok for result in results),
        "failed": sum(not result.ok for result in results),
        "seconds": round(seconds, 1),
        "mean_seconds": round(fmean(durations), 1) if durations else None,
        "turns": sum(result.turns for result in results),
        "tool_calls": sum(sum(result.tool_calls.values()) for result in results),
        "tokens": total.tokens,
        "cost_usd": total.cost_usd,
        "files_touched": _first_paths(sorted(readers)),
        "files_touched_by_all": _first_paths(sorted(touched_by_all)),
        "files_referenced_by_several": _paths_of_several_agents(readers),
        "files_modified_by_several": _paths_of_several_agents(writers),
    }


def _first_paths(paths: list[str]) -> list[str]:
    """Return the first paths, followed by a count of those that are left out."""
    left_out = len(paths) - _MOST_FILES_LISTED
    if left_out <= 0:
        return paths
    return [*paths[:_MOST_FILES_LISTED], f"and {left_out:,} more"]


def _paths_of_several_agents(agents_by_path: Counter[str]) -> list[str]:
    return [path for path, agents in agents_by_path.most_common(_MOST_FILES_LISTED) if agents > 1]


def _compact_json(value: dict[str, Any]) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
