"""What a person types in a chat: a message, or a command that starts with `/`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from subagents.base.errors import UsageError
from subagents.base.fuzzy import nearest
from subagents.conversations.message import Message
from subagents.engine import Context
from subagents.team import notes
from subagents.team.note_list import find_note, notes_to_list

COMMANDS = {
    "/subagent": "run one agent: /subagent NAME ERRAND",
    "/memory": "list the notes, or delete one: /memory delete NOTE",
    "/usage": "show what model calls cost",
    "/new": "start a new conversation",
    "/help": "list the commands and agents",
    "/quit": "leave",
}
# An unknown command that is this alike to a known one is taken for a typo.
_TYPO_LIKENESS_PERCENT = 75


@dataclass(frozen=True)
class MemoryCommand:
    """A `/memory` command, which lists the workspace's notes or deletes one."""

    # The note's id, or some of its words. If this is empty, the notes are listed.
    note_to_delete: str = ""

    @classmethod
    def parse(cls, arguments: list[str]) -> "MemoryCommand":
        """Make the command from what follows `/memory`."""
        match arguments:
            case [] | ["list"]:
                return cls()
            case ["delete", note]:
                return cls(note)
        raise UsageError(
            "Use /memory list to see the notes, or /memory delete NOTE to delete one. "
            "To add a note, write “Remember that …” in the chat."
        )

    async def run(self, context: Context) -> str:
        """Carry out the command, and return the text to show."""
        if self.note_to_delete:
            deleted = await find_note(context, self.note_to_delete)
            await notes.delete_note(context, deleted)
            return f"Deleted: {deleted.text}"
        lines = [
            f"{note.id}  {note.created_at:%Y-%m-%d}  {note.author}: {note.text}"
            for note in await notes_to_list(context)
        ]
        return "\n".join(lines) or "No notes here. Say “remember that …” to keep one."


def interpret(text: str) -> Message | MemoryCommand | str:
    """Return typed text as a message for an agent, a `/memory` command, or another command's name.

    Text that starts with a path, such as `/etc/hosts`, is a message.
    """
    first_word, *arguments = text.split(maxsplit=2) or [""]
    command = first_word.lower()
    if not re.fullmatch(r"/[a-z]+", command):
        return Message(text)
    if command == "/subagent":
        if len(arguments) < 2:
            raise UsageError("Name an agent and its task: /subagent explore where is auth handled?")
        agent, task = arguments
        return Message(task, agent=agent)
    if command == "/memory":
        return MemoryCommand.parse(arguments)
    if command in COMMANDS and not arguments:
        return command
    similar = nearest(command, COMMANDS, least=_TYPO_LIKENESS_PERCENT)
    if similar == [command]:
        raise UsageError(f"{command} takes nothing after it.")
    # An unknown `/word` that is no typo and has more words after it is an ordinary message.
    if similar or not arguments:
        advice = f"Did you mean {similar[0]}?" if similar else "/help lists them."
        raise UsageError(f"There is no command {command}. {advice}")
    return Message(text)


def completions(typed: str, agents: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """Return the unfinished last word of `typed`, and its completions with their descriptions.

    `agents` has each agent's description by name. Both results are empty unless the word is the
    start of a command or of an agent's name.
    """
    mentions = {f"@{name}": description for name, description in agents.items()}
    choices_by_pattern = {
        r"\A(/[a-z]*)\Z": COMMANDS,
        r"\A/subagent +(\S*)\Z": agents,
        r"(?<!\S)(@\S*)\Z": mentions,
    }
    for pattern, choices in choices_by_pattern.items():
        match = re.search(pattern, typed)
        if match:
            word = match[1]
            prefix = word.lower()
            return word, {name: about for name, about in choices.items() if name.startswith(prefix)}
    return "", {}


def help_text(agents: Mapping[str, str]) -> str:
    """List the commands and the agents, each with its description."""
    entries = COMMANDS | {f"@{name}": description for name, description in agents.items()}
    return "\n".join(f"{name:<10} {about}" for name, about in entries.items())
