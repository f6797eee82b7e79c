"""The tools that Gofer brings: the errands, the file tools, the shell and the forge's."""

from typing import Any

from subagents.forges.hosts import has_forge
from subagents.settings import Settings
from subagents.tools.errands import errand_tools
from subagents.tools.forge.tools import FORGE_TOOLS
from subagents.tools.reading import LIST_FILES, READ_FILE
from subagents.tools.searching import GLOB, GREP
from subagents.tools.shell import BASH
from subagents.tools.team import BISECT, RADAR
from subagents.tools.tool import Tool
from subagents.tools.work import WORK_TOOLS
from subagents.tools.writing import EDIT_FILE, WRITE_FILE


def builtin_tools(settings: Settings) -> tuple[Tool[Any], ...]:
    """All of them: `Permissions.offers` tells which a caller gets."""
    errands = errand_tools(settings)
    forge = FORGE_TOOLS if has_forge(settings) else ()
    return (
        *errands,
        READ_FILE,
        LIST_FILES,
        GLOB,
        GREP,
        WRITE_FILE,
        EDIT_FILE,
        BASH,
        *WORK_TOOLS,
        RADAR,
        BISECT,
        *forge,
    )
