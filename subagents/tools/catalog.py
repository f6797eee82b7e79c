"""The tools that Gofer brings: the errands, the file tools and the shell."""

from typing import Any

from subagents.settings import Settings
from subagents.tools.errands import errand_tools
from subagents.tools.reading import LIST_FILES, READ_FILE
from subagents.tools.searching import GLOB, GREP
from subagents.tools.shell import BASH
from subagents.tools.tool import Tool
from subagents.tools.writing import EDIT_FILE, WRITE_FILE


def builtin_tools(settings: Settings) -> tuple[Tool[Any], ...]:
    """All of them: `Permissions.offers` tells which a caller gets."""
    errands = errand_tools(settings)
    return (*errands, READ_FILE, LIST_FILES, GLOB, GREP, WRITE_FILE, EDIT_FILE, BASH)
