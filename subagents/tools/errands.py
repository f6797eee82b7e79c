"""Each errand as a tool. An errand leaves out, by itself, the files that a path rule guards."""

import json
from copy import copy
from dataclasses import field, fields, make_dataclass, replace
from typing import Any, Literal, get_type_hints

from subagents.context import Context
from subagents.registry import Task
from subagents.serial import to_json
from subagents.tools.tool import Tool

_LONGEST_RESULT = 40_000


def errand_tool(task: Task[Any, Any], models: tuple[str, ...]) -> Tool[Any]:
    types = get_type_hints(task.request, include_extras=True)
    shown = [item for item in fields(task.request) if item.metadata.get("tool", True)]
    arguments: list[tuple[str, Any, Any]] = [(it.name, types[it.name], copy(it)) for it in shown]
    if models:
        about = {"description": "Leave out for the default."}
        choice: Any = Literal[models]
        arguments.append(("model", choice | None, field(default=None, metadata=about)))

    async def run(context: Context, given: Any) -> str:
        request = task.request(**{item.name: getattr(given, item.name) for item in shown})
        # The caller's own model is not the errand's.
        context = replace(context, model=getattr(given, "model", None))
        outcome = await task.run(context, request)
        answer = to_json(outcome.result) | {"notices": list(outcome.notices) or None}
        # Once it is JSON, a secret's quotes and line breaks are escaped and not recognised.
        return _fitted(context.engine.redact.deep(answer))

    return Tool(
        name=task.tool_name,
        description=task.description,
        arguments=make_dataclass(task.request.__name__, arguments, kw_only=True),
        function=run,
    )


def _fitted(answer: Any) -> str:
    """The answer as JSON, with its lists cut until it is short enough for an agent to read."""
    for most in (1000, 50, 20, 8):
        text = json.dumps(_compact(answer, most), ensure_ascii=False, separators=(",", ":"))
        if len(text) <= _LONGEST_RESULT:
            break
    return text


def _compact(value: Any, most: int) -> Any:
    if isinstance(value, dict):
        return {key: _compact(item, most) for key, item in value.items() if item not in (None, "")}
    if not isinstance(value, list):
        return value
    rest = [f"{len(value) - most} more left out; ask more narrowly"] if value[most:] else []
    return [*(_compact(item, most) for item in value[:most]), *rest]
