"""What a person types in a chat: a message, or a command that starts with `/`."""

import re
from collections.abc import Mapping

from bot.terminal.chat.memory import MemoryCommand
from subagents.base.errors import UsageError
from subagents.base.fuzzy import nearest
from subagents.conversations.message import Message

COMMANDS = {
    "/subagent": "run one agent: /subagent NAME ERRAND",
    "/memory": "list the notes, or delete one: /memory delete NOTE",
    "/usage": "show what model calls cost",
    "/new": "start a new conversation",
    "/help": "list the commands and agents",
    "/quit": "leave",
}


def interpret(text: str) -> Message | MemoryCommand | str:
    """A message, or one of COMMANDS. A path such as `/etc/hosts` starts a message."""
    word, *rest = text.split(maxsplit=2) or [""]
    if not re.fullmatch(r"/[a-z]+", word := word.lower()):
        return Message(text)
    if word == "/subagent":
        if len(rest) < 2:
            raise UsageError("Name an agent and its task: /subagent explore where is auth handled?")
        return Message(rest[1], agent=rest[0])
    if word == "/memory":
        return MemoryCommand.of(rest)
    if word in COMMANDS and not rest:
        return word
    meant = nearest(word, COMMANDS, least=75)
    if meant == [word]:
        raise UsageError(f"{word} takes nothing after it.")
    if meant or not rest:
        advice = f"Did you mean {meant[0]}?" if meant else "/help lists them."
        raise UsageError(f"There is no command {word}. {advice}")
    return Message(text)


def completions(typed: str, agents: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """The unfinished last word of `typed`, and what it could be, each with a description."""
    match = re.fullmatch(r"(/[a-z]*)", typed)
    if match:
        choices = COMMANDS
    elif match := re.fullmatch(r"/subagent +(\S*)", typed):
        choices = dict(agents)
    elif match := re.search(r"(?<!\S)(@\S*)\Z", typed):
        choices = {f"@{name}": description for name, description in agents.items()}
    else:
        return "", {}
    word = match[1]
    return word, {name: about for name, about in choices.items() if name.startswith(word.lower())}


def help_text(agents: Mapping[str, str]) -> str:
    entries = COMMANDS | {f"@{name}": description for name, description in agents.items()}
    return "\n".join(f"{name:<10} {about}" for name, about in entries.items())
