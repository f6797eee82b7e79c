"""The tools that Gofer brings: the errands, the file tools and the shell."""

from functools import cache
from typing import Any

from subagents.registry import all_tasks
from subagents.settings import Settings
from subagents.tools.errands import errand_tool
from subagents.tools.tool import Tool


def builtin_tools(settings: Settings) -> tuple[Tool[Any], ...]:
    """All of them: `Permissions.offers` tells which a caller gets."""
    return _errands(settings.allowed_models)


@cache
def _errands(models: tuple[str, ...]) -> tuple[Tool[Any], ...]:
    return tuple(errand_tool(task, models) for task in all_tasks().values())
