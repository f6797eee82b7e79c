"""The tools that Gofer brings: errands, files, history, the shell, the forge and the channel."""

from collections.abc import Iterable
from typing import Any

from subagents.engine import Context
from subagents.forges.hosts import has_forge
from subagents.settings import Settings
from subagents.tools.channel import READ_CHANNEL
from subagents.tools.errands import errand_tools
from subagents.tools.forge.tools import FORGE_TOOLS
from subagents.tools.history.blame import GIT_BLAME
from subagents.tools.history.diffs import GIT_DIFF, GIT_SHOW
from subagents.tools.history.log import GIT_LOG
from subagents.tools.reading import LIST_FILES, READ_FILE
from subagents.tools.remembering import REMEMBER
from subagents.tools.searching import GLOB, GREP
from subagents.tools.shell.command import BASH, INSTALL_PACKAGES
from subagents.tools.team import BISECT, RADAR
from subagents.tools.tool import Tool
from subagents.tools.work import WORK_TOOLS
from subagents.tools.writing import EDIT_FILE, WRITE_FILE


def builtin_tools(settings: Settings) -> tuple[Tool[Any], ...]:
    """Return all of Gofer's own tools. `Permissions.offers` tells which of them a caller gets."""
    errands = errand_tools(settings)
    forge = FORGE_TOOLS if has_forge(settings) else ()
    installing = [INSTALL_PACKAGES] if any(repo.setup for repo in settings.repos.values()) else []
    return (
        *errands,
        READ_FILE,
        LIST_FILES,
        GLOB,
        GREP,
        GIT_LOG,
        GIT_SHOW,
        GIT_BLAME,
        GIT_DIFF,
        WRITE_FILE,
        EDIT_FILE,
        BASH,
        *installing,
        *WORK_TOOLS,
        RADAR,
        BISECT,
        *forge,
        READ_CHANNEL,
        REMEMBER,
    )


def usable_tools(context: Context, tools: Iterable[Tool[Any]]) -> list[Tool[Any]]:
    """Return `tools` without those that could only refuse here, and would only cost tokens."""
    useless = set()
    if not context.channel:
        useless.add(READ_CHANNEL.name)
    if context.own_words is None:
        useless.add(REMEMBER.name)
    return [tool for tool in tools if tool.name not in useless]
