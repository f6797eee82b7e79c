"""Custom agents: Markdown files with front matter, as in `.claude/agents`."""

import re

from subagents.agents.frontmatter import FrontMatter, as_list, as_text, as_word, front_matter_in
from subagents.agents.types import DEFAULT_TURNS, MOST_TURNS, AgentType
from subagents.base.errors import UsageError
from subagents.base.text import decode, one_line, shorten, strip_colours
from subagents.permissions.rules import parse_rule, tool_name

MAX_FILE_BYTES = 100_000

_NAME = re.compile(r"\w[\w .:-]{0,63}")
_WORDS_FOR_ALL_TOOLS = ("*", "all", "all tools", "inherit")
_MOST_OTHER_AGENTS_NAMED = 4


class AgentFileError(UsageError):
    """An agent file cannot be used."""


class AgentFileNotFound(AgentFileError):
    """An agent file that was named does not exist."""


class NoAgentInFile(AgentFileError):
    """An agent file has no front matter with a name."""


class SeveralAgentsInFile(AgentFileError):
    """An agent file has the front matter of more than one agent."""


def parse_agent(data: bytes, file_name: str) -> AgentType:
    """Return the agent that a file's content defines, or raise AgentFileError."""
    if len(data) > MAX_FILE_BYTES:
        raise AgentFileError(f"{file_name} is over {MAX_FILE_BYTES // 1000} kB. Shorten it.")
    lines = re.split(r"[\r\n]", strip_colours(decode(data)))
    front_matter = _only_front_matter(lines, file_name)
    fields = front_matter.fields
    name = _agent_name(front_matter)
    if not _NAME.fullmatch(name):
        raise AgentFileError(
            f"The name in {file_name} must be at most 64 letters, digits, spaces or any of _ - . :"
        )
    turns = as_word(fields.get("maxturns", ""))
    if turns and not re.fullmatch(r"[1-9][0-9]{0,5}", turns):
        raise AgentFileError(f"maxTurns in {file_name} must be a whole number above 0.")
    description = as_text(fields.get("description", ""))
    body = "\n".join(lines[front_matter.last_line :]).strip()
    tools = fields.get("tools") or fields.get("allowedtools", "")
    keeps_all_tools = not tools or as_word(tools).lower() in _WORDS_FOR_ALL_TOOLS
    return AgentType(
        name=name,
        description=description,
        instructions=body or description,
        tools=None if keeps_all_tools else _parse_rules(tools, denies=False),
        denied_tools=_parse_rules(fields.get("disallowedtools", ""), denies=True),
        read_only=as_word(fields.get("permissionmode", "")).lower() == "plan",
        max_turns=min(int(turns or DEFAULT_TURNS), MOST_TURNS),
        most_turns=min(int(turns or MOST_TURNS), MOST_TURNS),
        model=as_word(fields.get("model", "")) or None,
    )


def _only_front_matter(lines: list[str], file_name: str) -> FrontMatter:
    """Return the front matter that names an agent. Raise unless the file has exactly one."""
    named_blocks = [block for block in front_matter_in(lines) if _agent_name(block)]
    if not named_blocks:
        raise NoAgentInFile(
            f"{file_name} holds no agent. Start it with front matter that has a name, "
            "between two lines of ---."
        )
    first, *later = named_blocks
    # The agent's prompt may itself have a `name:` line between two `---` lines, so a later block
    # counts as another agent only if its name is valid.
    other_agents = [block for block in later if _NAME.fullmatch(_agent_name(block))]
    if other_agents:
        places = ", ".join(
            f"{shorten(one_line(_agent_name(block)), 64)} at line {block.first_line}"
            for block in (first, *other_agents[:_MOST_OTHER_AGENTS_NAMED])
        )
        raise SeveralAgentsInFile(
            f"{file_name} holds more than one agent ({places}). Give each a file of its own."
        )
    return first


def _agent_name(front_matter: FrontMatter) -> str:
    return as_word(front_matter.fields.get("name", ""))


def _parse_rules(tool_list: str, *, denies: bool) -> tuple[str, ...]:
    """Return a front matter's list of tools as Gofer's permission rules.

    `denies` says that the list names forbidden tools. An entry that Gofer cannot parse errs on the
    safe side: in such a list it denies the whole tool, and in any other it allows nothing.
    """
    rules = []
    for entry in as_list(tool_list):
        try:
            rules.append(str(parse_rule(entry)))
        except ValueError:
            if denies:
                bare_name = re.split(r"[(.:]", entry)[0]
                rules.append(tool_name(bare_name))
    return tuple(dict.fromkeys(rules))
