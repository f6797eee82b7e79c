"""The tools that Gofer brings: errands, files, history, the shell, the forge and the channel."""

from typing import Any

from subagents.base.concurrency import together
from subagents.checkouts.repo_settings import settings_of
from subagents.engine import Context
from subagents.forges.hosts import forge_host_of, has_forge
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
from subagents.tools.testing import FLAKY, PROVE, RUN_TESTS
from subagents.tools.tool import Tool
from subagents.tools.work import WORK_TOOLS
from subagents.tools.writing import EDIT_FILE, WRITE_FILE

# Every request describes these tools. An agent loads any other when it needs it.
EVERYDAY_TOOLS = frozenset(
    {
        *("read_file", "list_files", "glob", "grep", "git_log", "git_show", "git_diff"),
        *("write_file", "edit_file", "bash", "work_on", "run_tests"),
        *("read_issue", "open_pull_request", "task"),
        *("sub_agent_git_status", "sub_agent_git_commit_msg", "sub_agent_code_review"),
    }
)
# What the tools on demand are for, where the name does not say.
PURPOSES = {
    "sub_agent_explain": "an error, a log or a pull request",
    "sub_agent_file_search": "where is X handled",
    "radar": "conflicts with others' work",
    "bisect": "which commit broke the tests",
    "prove": "is it safe to merge",
    "remember": "keep a note",
    "comment": "or reply in a thread",
    "update_pull_request": "title, ready, reviewers",
    "post_note": "for other agents",
}
_HISTORY_TOOLS = (GIT_LOG, GIT_SHOW, GIT_BLAME, GIT_DIFF)
_REPOSITORY_TOOLS: tuple[Tool[Any], ...] = (*_HISTORY_TOOLS, *WORK_TOOLS, *FORGE_TOOLS, RADAR)
_MOST_REMOTES_READ = 8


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
        *_HISTORY_TOOLS,
        WRITE_FILE,
        EDIT_FILE,
        BASH,
        *installing,
        *WORK_TOOLS,
        RUN_TESTS,
        RADAR,
        BISECT,
        FLAKY,
        PROVE,
        *forge,
        READ_CHANNEL,
        REMEMBER,
    )


async def useless_tools(context: Context) -> set[str]:
    """Return the names of the tools that could only refuse here, and would only cost tokens."""
    settings = context.settings
    repositories = context.scope.repositories
    commands = [settings_of(settings, repository) for repository in repositories]
    has_sandbox = await context.engine.sandbox.problem() is None
    useless = set()
    if not context.channel:
        useless.add(READ_CHANNEL.name)
    if context.own_words is None:
        useless.add(REMEMBER.name)
    if not repositories:
        useless.update(tool.name for tool in _REPOSITORY_TOOLS)
    if not (has_sandbox and any(command.test for command in commands)):
        useless.update([RUN_TESTS.name, BISECT.name, FLAKY.name, PROVE.name])
    if not (has_sandbox and any(command.setup for command in commands)):
        useless.add(INSTALL_PACKAGES.name)
    if not (has_sandbox or context.caller.at_terminal or settings.unconfined_shell):
        useless.add(BASH.name)
    if not context.permissions.offers("open_pull_request", "outside"):
        useless.add("update_pull_request")
    if not await _has_repository_on_a_forge(context):
        useless.update(tool.name for tool in FORGE_TOOLS)
    return useless


async def _has_repository_on_a_forge(context: Context) -> bool:
    """Return whether a repository in scope is on a forge. Among many, one is taken to be."""
    repositories = context.scope.repositories
    if not has_forge(context.settings):
        return False
    if len(repositories) > _MOST_REMOTES_READ:
        return True
    remotes = await together(*(repository.remote() for repository in repositories))
    return any(forge_host_of(remote, context.settings) for remote in remotes)
