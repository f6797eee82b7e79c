"""Rules: `tool`, `tool(path)` or `bash(command)`; in agent files, `task(agent)`."""

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from subagents.base.globs import covers
from subagents.base.text import shorten
from subagents.permissions.commands import from_subcommand, without_folder
from subagents.permissions.locations import Locations

# The tools that a rule about a path is for.
READING_TOOLS = ("read_file", "list_files", "glob", "grep")
EDITING_TOOLS = ("write_file", "edit_file")
# The names in the agent files and rule lists that teams already have.
_ALIASES = {
    "read": "read_file",
    "ls": "list_files",
    "write": "write_file",
    "edit": "edit_file",
    "multiedit": "edit_file",
    "agent": "task",
}
# The tools of an MCP server are named `mcp_SERVER_TOOL`.
FROM_SERVER = "mcp_"


def tool_name(text: str) -> str:
    name = text.strip().lower()
    if name.startswith("mcp__"):  # Claude Code's `mcp__SERVER__TOOL`, or `mcp__SERVER` for all.
        server, _, tool = name.removeprefix("mcp__").partition("__")
        name = f"{FROM_SERVER}{server}_{tool or '*'}"
    return name.replace(".", "_") if name.startswith(FROM_SERVER) else _ALIASES.get(name, name)


def valid_name(text: str) -> str:
    """With only the characters that both providers take in a tool's name."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", text)


def server_prefix(server: str) -> str:
    return f"{FROM_SERVER}{valid_name(server)}_"


@dataclass(frozen=True)
class Rule:
    # A tool's name, or a glob of names.
    tool: str
    # The paths, commands or agents that it is about; None is every call.
    pattern: str | None = None

    def __str__(self) -> str:
        return self.tool if self.pattern is None else f"{self.tool}({self.pattern})"

    @property
    def is_about_paths(self) -> bool:
        return self.pattern is not None and self.tool not in ("bash", "task")

    @property
    def hides(self) -> bool:
        """Whether, as a rule that restricts, it keeps paths from being read."""
        return self.is_about_paths and self.tool in READING_TOOLS

    def covers_tool(self, tool: str) -> bool:
        return self.pattern is None and fnmatchcase(tool.lower(), self.tool)

    def names(self, tool: str) -> bool:
        """Whether it was plainly written for this tool, as `*` was not and `mcp_docs_*` was."""
        return self.covers_tool(tool) and (self.tool == tool or self.tool.startswith(FROM_SERVER))

    def may_cover_from(self, prefix: str) -> bool:
        """Whether it could cover some tool whose name goes on after `prefix`."""
        start, star, _ = self.tool.partition("*")
        if self.pattern is not None or not (star or len(start) > len(prefix)):
            return False
        return all(
            wanted in (letter, "?") for wanted, letter in zip(start, prefix.lower(), strict=False)
        )

    def allows_path(self, tool: str, path: str) -> bool:
        """As an allow rule, it holds for the tools of its kind, and starts at the workspace."""
        kin = EDITING_TOOLS if self.tool in EDITING_TOOLS else READING_TOOLS
        return self.is_about_paths and tool in kin and covers(self.pattern or "", path)

    def guards_path(self, tool: str, path: str, locations: Locations) -> bool:
        """As a deny or ask rule, it also keeps what may not be read from being edited."""
        is_for_tool = tool in EDITING_TOOLS or (self.hides and tool in READING_TOOLS)
        return self.is_about_paths and is_for_tool and locations.covers(self.pattern or "", path)

    def covers_agent(self, is_it: Callable[[str], bool]) -> bool:
        names = (self.pattern or "").split(",") if self.tool == "task" else ()
        return self.covers_tool("task") or any(is_it(name.strip()) for name in names)

    def covers_command(self, words: Sequence[str], *, restricts: bool) -> bool:
        """Whether a command starts with the pattern's words.

        One that restricts also holds with other words between, as in `git -C api push`.
        """
        if self.pattern is None or self.tool != "bash" or not words:
            return False
        first, *wanted = shlex.split(self.pattern)
        if restricts:
            names_subcommand = first == "git" and wanted and not wanted[0].startswith("-")
            if names_subcommand and not fnmatchcase(from_subcommand(words[1:])[0], wanted[0]):
                return False
            rest = iter(words[1:])
            names = (words[0], words[0].rpartition("/")[2])
            return any(fnmatchcase(name, first) for name in names) and all(
                any(fnmatchcase(word, part) for word in rest) for part in wanted
            )
        return any(
            len(form) > len(wanted) and all(map(fnmatchcase, form, (first, *wanted)))
            for form in (words, without_folder(words))
        )


def parse_rule(text: str) -> Rule:
    """The ValueError's text follows the setting's name in a sentence."""
    shown = shorten(text, 80)
    match = re.fullmatch(r"\s*((?i:mcp_)[\w.*?-]+|[\w*?-]+)\s*(?:\((.+)\))?\s*", text, re.DOTALL)
    if not match:
        raise ValueError(f"cannot take {shown}; write a tool, or a rule such as bash(git status)")
    tool = tool_name(match[1])
    pattern = (match[2] or "*").strip()
    pattern = re.sub(r"""^(["'])([^"']*)\1$""", r"\2", pattern)
    if re.match(r"[^()\"']*\)[\s,;]*\w+\(", pattern):
        raise ValueError(f"cannot take {shown}; list its rules one by one, with commas between")
    if pattern == "*":
        return Rule(tool)
    if tool == "task":
        return Rule(tool, pattern)
    if tool == "bash":
        pattern = re.sub(r"[: ]\*$", "", pattern)
        try:
            words = shlex.split(pattern)
        except ValueError:
            raise ValueError(f"cannot take {shown}; close its quotes") from None
        if not words or any(re.fullmatch(r"[|&<>]+|.*;", word) for word in words):
            raise ValueError(f"cannot take {shown}; name one command, with no pipe or redirection")
    elif tool not in (*READING_TOOLS, *EDITING_TOOLS):
        raise ValueError(f"cannot take {shown}; only bash and the file tools take a pattern")
    elif not pattern or pattern.startswith(("~", "..", "/")):
        raise ValueError(f"cannot take {shown}; give a path relative to the workspace")
    else:
        pattern = pattern.replace("\\", "/")
    return Rule(tool, pattern)
