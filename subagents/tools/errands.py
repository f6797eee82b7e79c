"""Each errand as a tool."""

import asyncio
import json
import os
from contextlib import suppress
from copy import copy
from dataclasses import field, fields, make_dataclass, replace
from typing import Any, Literal, get_type_hints

from subagents.context import Context
from subagents.errors import GitError
from subagents.git.repository import Repository
from subagents.registry import Task
from subagents.serial import to_json
from subagents.tools.tool import Tool

# These read no file, or leave out the guarded ones by themselves.
_HEED_PATH_RULES = ("git_status", "file_search", "summarize", "explain")


def errand_tool(task: Task[Any, Any], models: tuple[str, ...]) -> Tool[Any]:
    types = get_type_hints(task.request, include_extras=True)
    shown = [item for item in fields(task.request) if item.metadata.get("tool", True)]
    arguments: list[tuple[str, Any, Any]] = [(it.name, types[it.name], copy(it)) for it in shown]
    if models:
        about = {"description": "Leave out for the default."}
        choice: Any = Literal[models]
        arguments.append(("model", choice | None, field(default=None, metadata=about)))

    async def guarded(context: Context, request: Any) -> Any:
        return await task.function(await _without_guarded(context), request)

    async def run(context: Context, given: Any) -> str:
        request = task.request(**{item.name: getattr(given, item.name) for item in shown})
        # The caller's own model is not the errand's.
        context = replace(context, model=getattr(given, "model", None))
        if context.permissions.guards_reading and task.name not in _HEED_PATH_RULES:
            outcome = await replace(task, function=guarded).run(context, request)
        else:
            outcome = await task.run(context, request)
        answer = to_json(outcome.result) | {"notices": list(outcome.notices) or None}
        # Once it is JSON, a secret's quotes and line breaks are escaped and not recognised.
        answer = context.engine.redact.deep(_compact(answer))
        return json.dumps(answer, ensure_ascii=False, separators=(",", ":"))

    return Tool(
        name=task.tool_name,
        description=task.description,
        arguments=make_dataclass(task.request.__name__, arguments, kw_only=True),
        function=run,
    )


async def _without_guarded(context: Context) -> Context:
    """The context without the repositories in which a rule guards a file."""
    root, rule_on = context.settings.workspace, context.permissions.rule_on

    def is_guarded(repository: Repository, files: list[str]) -> bool:
        folder = "." if repository.path == root else repository.name
        return any(
            rule_on("read_file", os.path.normpath(f"{folder}/{file}")) != "allow" for file in files
        )

    kept = []
    for repository in context.scope.repositories:
        with suppress(GitError):
            if not await asyncio.to_thread(is_guarded, repository, await repository.files()):
                kept.append(repository)
                continue
        context.span.notice(f"Left out {repository.name}: a rule guards files in it.")
    advice = "A rule guards files in every repository here. Use the file tools instead."
    scope = replace(
        context.scope, repositories=tuple(kept), whole_workspace=False, empty_advice=advice
    )
    return replace(context, scope=scope)


def _compact(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _compact(item) for key, item in value.items() if item not in (None, "")}
    return [_compact(item) for item in value] if isinstance(value, list) else value
