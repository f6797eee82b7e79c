"""The names of all tools, known without loading any, since every command checks the rules."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from importlib.util import find_spec

from subagents.base.fuzzy import nearest
from subagents.permissions.rules import (
    EDITING_TOOLS,
    FROM_SERVER,
    READING_TOOLS,
    Rule,
    server_prefix,
)

_FILE_TOOLS = (*READING_TOOLS, *EDITING_TOOLS)
_SHELL_TOOLS = ("bash", "install_packages")
_BASIC_TOOLS = (*_FILE_TOOLS, *_SHELL_TOOLS, "subagent", "task", "post_note", "read_notes")
_PULL_REQUEST_TOOLS = ("open_pull_request", "update_pull_request")
POSTING_TOOLS = ("post_review", "create_issue", "comment", *_PULL_REQUEST_TOOLS)
_TESTING_TOOLS = ("run_tests", "bisect", "flaky", "prove")
_WORK_TOOLS = ("work_on", "merge_branch", "revert_commit", "radar", *_TESTING_TOOLS)
_HISTORY_TOOLS = ("git_log", "git_show", "git_blame", "git_diff")
_TEAM_TOOLS = ("read_channel", "remember")
_FORGE_TOOLS = ("find_issues", "read_issue", *POSTING_TOOLS)
# No agent has these tools. They are buttons', and rules may name them all the same.
RERUN_TOOL = "rerun_checks"
POST_PROOF_TOOL = "post_proof"


def errand_names() -> list[str]:
    """Return the errands' names, which are those of the modules in `subagents/errands/`."""
    from pkgutil import iter_modules

    package = find_spec("subagents.errands")
    assert package
    return [module.name for module in iter_modules(package.submodule_search_locations)]


def tool_names() -> list[str]:
    """Return the names of all built-in tools, errands included."""
    errands = (f"sub_agent_{name}" for name in errand_names())
    return [*_BASIC_TOOLS, *_WORK_TOOLS, *_HISTORY_TOOLS, *_TEAM_TOOLS, *_FORGE_TOOLS, *errands]


def check_tool_name(pattern: str, servers: Iterable[str]) -> None:
    """Raise ValueError for a misspelt tool, since its rule would silently do nothing.

    `pattern` is a tool's name or a glob, and `servers` are the names of the MCP servers. What tools
    a server has is known only once it runs, so `gofer doctor` checks those.
    """
    known = [*tool_names(), RERUN_TOOL, POST_PROOF_TOOL]
    prefixes = list(map(server_prefix, servers))
    if any(fnmatchcase(name, pattern) for name in known):
        return
    if any(map(Rule(pattern).may_cover_from, prefixes)):
        return
    server_globs = [f"{prefix}*" for prefix in prefixes]
    if pattern.startswith(FROM_SERVER):
        advice = f"write one like {' or '.join(server_globs)}, or " if server_globs else ""
        raise ValueError(
            f"names no tool of a known server, {pattern}; {advice}add [mcp.NAME] to gofer.toml"
        )
    nearest_name = nearest(pattern, [*known, *server_globs])[0]
    raise ValueError(f"names an unknown tool, {pattern}; the nearest is {nearest_name}")
