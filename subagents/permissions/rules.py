"""Permission rules: `tool`, `tool(path)` or `bash(command)`; in agent files, `task(agent)`."""

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from subagents.base.globs import covers
from subagents.base.text import shorten
from subagents.permissions.commands import from_subcommand, without_folder
from subagents.permissions.locations import Locations

# A rule about a path applies to these tools.
READING_TOOLS = ("read_file", "list_files", "glob", "grep")
EDITING_TOOLS = ("write_file", "edit_file")
# Teams already have agent files and rule lists with these names for the tools.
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
    """Return Gofer's name for a tool that may be written with an alias or as Claude Code does."""
    name = text.strip().lower()
    # Claude Code writes `mcp__SERVER__TOOL`, or `mcp__SERVER` for all of a server's tools.
    if name.startswith("mcp__"):
        server, _, tool = name.removeprefix("mcp__").partition("__")
        name = f"{FROM_SERVER}{server}_{tool or '*'}"
    if name.startswith(FROM_SERVER):
        return name.replace(".", "_")
    return _ALIASES.get(name, name)


def valid_tool_name(text: str) -> str:
    """Replace each character that a model provider refuses in a tool's name by an underscore."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", text)


def server_prefix(server: str) -> str:
    """Return the text that the names of all of an MCP server's tools start with."""
    return f"{FROM_SERVER}{valid_tool_name(server)}_"


@dataclass(frozen=True)
class Rule:
    """One entry of an allow, ask or deny list, such as `grep` or `bash(git status)`."""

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
        """Tell whether this rule, in a deny or ask list, keeps some paths from being read."""
        return self.is_about_paths and self.tool in READING_TOOLS

    def covers_tool(self, tool: str) -> bool:
        """Tell whether this rule applies to every call of `tool`."""
        return self.pattern is None and fnmatchcase(tool.lower(), self.tool)

    def names(self, tool: str) -> bool:
        """Tell whether this rule was written for `tool`, as `mcp_docs_*` was and `*` was not."""
        return self.covers_tool(tool) and (self.tool == tool or self.tool.startswith(FROM_SERVER))

    def may_cover_from(self, prefix: str) -> bool:
        """Tell whether this rule could cover some tool whose name starts with `prefix`."""
        start, star, _ = self.tool.partition("*")
        may_reach_past_prefix = star or len(start) > len(prefix)
        if self.pattern is not None or not may_reach_past_prefix:
            return False
        return all(
            wanted in (letter, "?") for wanted, letter in zip(start, prefix.lower(), strict=False)
        )

    def allows_path(self, tool: str, path: str) -> bool:
        """Tell whether this rule, in an allow list, lets `tool` use `path`.

        A rule for one reading tool holds for all of them, and likewise for editing tools. Its
        pattern starts at the workspace.
        """
        same_kind = EDITING_TOOLS if self.tool in EDITING_TOOLS else READING_TOOLS
        return self.is_about_paths and tool in same_kind and covers(self.pattern or "", path)

    def guards_path(self, tool: str, path: str, locations: Locations) -> bool:
        """Tell whether this rule, in a deny or ask list, applies to `tool` using `path`.

        A rule that keeps a path from being read also keeps it from being edited.
        """
        is_for_tool = tool in EDITING_TOOLS or (self.hides and tool in READING_TOOLS)
        return self.is_about_paths and is_for_tool and locations.covers(self.pattern or "", path)

    def covers_agent(self, is_agents_name: Callable[[str], bool]) -> bool:
        """Tell whether this rule applies to running the agent that `is_agents_name` recognises."""
        names = (self.pattern or "").split(",") if self.tool == "task" else ()
        return self.covers_tool("task") or any(is_agents_name(name.strip()) for name in names)

    def covers_command(self, words: Sequence[str], *, restricts: bool) -> bool:
        """Tell whether this is a `bash` rule that applies to the command made of `words`.

        An allow rule must match the start of the command. A rule that `restricts` also matches
        with other words between its own, as `git push` does in `git -C api push`.
        """
        if self.pattern is None or self.tool != "bash" or not words:
            return False
        rule_words = shlex.split(self.pattern)
        if restricts:
            return _contains_in_order(words, rule_words)
        return _starts_with(words, rule_words) or _starts_with(without_folder(words), rule_words)


def _starts_with(command: Sequence[str], globs: Sequence[str]) -> bool:
    return len(command) >= len(globs) and all(map(fnmatchcase, command, globs))


def _contains_in_order(command: Sequence[str], globs: Sequence[str]) -> bool:
    """Tell whether the first glob matches the program, and the others its arguments in order."""
    program, *arguments = command
    program_glob, *argument_globs = globs
    if not any(fnmatchcase(name, program_glob) for name in (program, program.rpartition("/")[2])):
        return False
    # A rule about `git push` is not about `git log --grep push`.
    names_git_subcommand = (
        program_glob == "git" and argument_globs and not argument_globs[0].startswith("-")
    )
    if names_git_subcommand:
        subcommand = from_subcommand(arguments)[0]
        if not fnmatchcase(subcommand, argument_globs[0]):
            return False
    # Each search uses up the iterator as far as its match, which keeps the matches in order.
    remaining = iter(arguments)
    return all(any(fnmatchcase(word, glob) for word in remaining) for glob in argument_globs)


def parse_rule(text: str) -> Rule:
    """Parse a rule. Raise ValueError with text that follows a setting's name in a sentence."""
    try:
        return _parse_rule(text)
    except ValueError as advice:
        raise ValueError(f"cannot take {shorten(text, 80)}; {advice}") from None


def _parse_rule(text: str) -> Rule:
    """Parse a rule, or raise ValueError with advice on how to write it."""
    match = re.fullmatch(r"\s*((?i:mcp_)[\w.*?-]+|[\w*?-]+)\s*(?:\((.+)\))?\s*", text, re.DOTALL)
    if not match:
        raise ValueError("write a tool, or a rule such as bash(git status)")
    tool = tool_name(match[1])
    written_pattern = (match[2] or "*").strip()
    # Quotes around the whole pattern are dropped.
    pattern = re.sub(r"""^(["'])([^"']*)\1$""", r"\2", written_pattern)
    holds_several_rules = re.match(r"[^()\"']*\)[\s,;]*\w+\(", pattern)
    if holds_several_rules:
        raise ValueError("list its rules one by one, with commas between")
    if pattern == "*":
        return Rule(tool)
    if tool == "task":
        return Rule(tool, pattern)
    if tool == "bash":
        return Rule(tool, _command_pattern(pattern))
    if tool not in (*READING_TOOLS, *EDITING_TOOLS):
        raise ValueError("only bash and the file tools take a pattern")
    if not pattern or pattern.startswith(("~", "..", "/")):
        raise ValueError("give a path relative to the workspace")
    return Rule(tool, pattern.replace("\\", "/"))


def _command_pattern(written: str) -> str:
    """Return a `bash` rule's pattern without a final `*`, checking that it is one command."""
    pattern = re.sub(r"[: ]\*$", "", written)
    try:
        words = shlex.split(pattern)
    except ValueError:
        raise ValueError("close its quotes") from None
    if not words or any(re.fullmatch(r"[|&<>]+|.*;", word) for word in words):
        raise ValueError("name one command, with no pipe or redirection")
    return pattern
