"""Subagents' results as their caller's model reads them."""

import json
from collections import Counter
from typing import Any

from subagents.agents.result import AgentResult
from subagents.text import shorten
from subagents.usage import Usage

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
    return {
        "completed": sum(result.ok for result in results),
        "failed": sum(not result.ok for result in results),
        "seconds": round(seconds, 1),
        "turns": sum(result.turns for result in results),
        "tool_calls": sum(sum(result.tool_calls.values()) for result in results),
        "tokens": total.tokens,
        "cost_usd": total.cost_usd,
        "files_referenced_by_several": _shared(readers),
        "files_modified_by_several": _shared(writers),
    }


def _shared(counts: Counter[str]) -> list[str]:
    return [path for path, agents in counts.most_common(_MOST_FILES_LISTED) if agents > 1]


def as_json(value: dict[str, Any]) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
