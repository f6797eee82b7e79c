"""The tools that Gofer brings: the errands, the file tools and the shell."""

from functools import cache
from typing import Any

from subagents.registry import all_tasks
from subagents.settings import Settings
from subagents.tools.errands import errand_tool
from subagents.tools.reading import LIST_FILES, READ_FILE
from subagents.tools.searching import GLOB, GREP
from subagents.tools.shell import BASH
from subagents.tools.tool import Tool
from subagents.tools.writing import EDIT_FILE, WRITE_FILE


def builtin_tools(settings: Settings) -> tuple[Tool[Any], ...]:
    """All of them: `Permissions.offers` tells which a caller gets."""
    errands = _errands(settings.allowed_models)
    return (*errands, READ_FILE, LIST_FILES, GLOB, GREP, WRITE_FILE, EDIT_FILE, BASH)


@cache
def _errands(models: tuple[str, ...]) -> tuple[Tool[Any], ...]:
    return tuple(errand_tool(task, models) for task in all_tasks().values())
