"""Custom agents: Markdown files with front matter, as in `.claude/agents`."""

import re

from subagents.agents.frontmatter import as_list, as_text, as_word, blocks_in
from subagents.agents.types import DEFAULT_TURNS, MOST_TURNS, AgentType
from subagents.base.errors import UsageError
from subagents.base.text import decode, one_line, shorten, strip_colours
from subagents.permissions.rules import parse_rule, tool_name

MAX_FILE_BYTES = 100_000

_NAME = re.compile(r"\w[\w .:-]{0,63}")


class AgentFileError(UsageError):
    """An agent file cannot be used."""


class AgentFileNotFound(AgentFileError):
    pass


class NoAgentInFile(AgentFileError):
    pass


class SeveralAgentsInFile(AgentFileError):
    pass


def parse_agent(data: bytes, shown: str) -> AgentType:
    if len(data) > MAX_FILE_BYTES:
        raise AgentFileError(f"{shown} is over {MAX_FILE_BYTES // 1000} kB. Shorten it.")
    lines = re.split(r"[\r\n]", strip_colours(decode(data)))
    named = [block for block in blocks_in(lines) if as_word(block.fields.get("name", ""))]
    if not named:
        raise NoAgentInFile(
            f"{shown} holds no agent. Start it with front matter that has a name, "
            "between two lines of ---."
        )
    # The prompt may itself have a `name:` line between two rules.
    others = [block for block in named[1:] if _NAME.fullmatch(as_word(block.fields["name"]))]
    if others:
        places = ", ".join(
            f"{shorten(one_line(as_word(block.fields['name'])), 64)} at line {block.first_line}"
            for block in (named[0], *others[:4])
        )
        raise SeveralAgentsInFile(
            f"{shown} holds more than one agent ({places}). Give each a file of its own."
        )
    fields = named[0].fields
    name = as_word(fields["name"])
    if not _NAME.fullmatch(name):
        raise AgentFileError(
            f"The name in {shown} must be at most 64 letters, digits, spaces or any of _ - . :"
        )
    turns = as_word(fields.get("maxturns", ""))
    if turns and not re.fullmatch(r"[1-9][0-9]{0,5}", turns):
        raise AgentFileError(f"maxTurns in {shown} must be a whole number above 0.")
    description = as_text(fields.get("description", ""))
    listed = fields.get("tools") or fields.get("allowedtools", "")
    keeps_all = not listed or as_word(listed).lower() in ("*", "all", "all tools", "inherit")
    return AgentType(
        name=name,
        description=description,
        instructions="\n".join(lines[named[0].last_line :]).strip() or description,
        tools=None if keeps_all else _rules(listed, denies=False),
        denied_tools=_rules(fields.get("disallowedtools", ""), denies=True),
        read_only=as_word(fields.get("permissionmode", "")).lower() == "plan",
        max_turns=min(int(turns or DEFAULT_TURNS), MOST_TURNS),
        most_turns=min(int(turns or MOST_TURNS), MOST_TURNS),
        model=as_word(fields.get("model", "")) or None,
    )


def _rules(listed: str, *, denies: bool) -> tuple[str, ...]:
    """The entries as Gofer's rules. One that it cannot follow keeps nothing, or denies its tool."""
    rules = []
    for entry in as_list(listed):
        try:
            rules.append(str(parse_rule(entry)))
        except ValueError:
            rules += [tool_name(re.split(r"[(.:]", entry)[0])] if denies else []
    return tuple(dict.fromkeys(rules))
