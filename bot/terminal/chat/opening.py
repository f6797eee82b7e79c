"""What the three ways to talk share: the start of a conversation, and the notes after a turn."""

import os
import select
import sys
from contextlib import suppress
from dataclasses import dataclass, replace

from bot.terminal.console.inputs import read_input
from bot.terminal.console.output import print_note
from subagents.agents.catalog import load_catalog
from subagents.base.errors import GoferError, UsageError
from subagents.base.text import shorten
from subagents.checkouts.patches import save_patch
from subagents.conversations.message import Answer
from subagents.conversations.records import list_conversations
from subagents.engine import Context
from subagents.inputs.material import Material
from subagents.settings.models import choose_models

# After this long without piped input, a note says what Gofer is waiting for.
_QUIET_SECONDS = 2
_LONGEST_DESCRIPTION = 200


@dataclass(frozen=True)
class Opening:
    """The command line's choices for the start of a conversation."""

    prompt: str = ""
    model: str | None = None
    profile: str | None = None
    resume: bool = False

    async def begin(self, context: Context) -> tuple[Context, str]:
        """Return the context to talk in, and the conversation's key.

        A wrong model or a missing API key fails here, before anything is stored.
        """
        context = replace(context, model=self.model)
        chat_model(context)
        if not self.resume:
            return context, new_conversation_key()
        earlier = await list_conversations(context, limit=1)
        if not earlier:
            raise UsageError(
                f"There is no conversation to continue in {context.settings.workspace}. "
                "Leave out --continue to start one."
            )
        return context, earlier[0].key


def new_conversation_key() -> str:
    """Return the key of a new conversation."""
    return f"terminal:{os.urandom(8).hex()}"


def chat_model(context: Context) -> str:
    """Return the name of the model that the chat agent will use."""
    wanted = context.model or context.models.get("chat")
    return choose_models(context.settings, "chat", wanted)[0].name


async def with_fresh_scope(context: Context) -> Context:
    """Return `context` with its repositories read again, since they change in a long chat."""
    return replace(context, scope=await context.engine.scope(context.caller))


async def describe_agents(context: Context) -> tuple[dict[str, str], list[str]]:
    """Return each agent's description on one line, and why any agent's file was left out."""
    catalog = await load_catalog(context)
    descriptions = {
        name: shorten(" ".join(agent.description.split()), _LONGEST_DESCRIPTION)
        for name, agent in catalog.agents.items()
    }
    return descriptions, catalog.problems


def piped_input() -> tuple[Material, ...]:
    """Read what is piped to standard input. The result is empty if nothing is."""
    if sys.stdin is None or sys.stdin.isatty():
        return ()
    with suppress(OSError):  # A stream with no descriptor has its data at hand.
        readable_streams, _, _ = select.select([sys.stdin], [], [], _QUIET_SECONDS)
        if not readable_streams:
            print_note("Waiting for standard input. If there is none, add < /dev/null.")
    piped = read_input("-")
    return () if piped.is_empty else (piped,)


def save_patches_and_list_notes(context: Context, answer: Answer) -> list[str]:
    """Save an answer's patches, and return the notes to show after it.

    The notes say what was not approved, give the answer's notices, and tell where each patch is. A
    patch that cannot be saved is in its note.
    """
    notes = [f"Not approved, so not done: {action}" for action in answer.declined]
    notes += answer.notices
    for file in answer.files:
        try:
            path = save_patch(context.settings, answer.trace_id, file)
            notes.append(f"{file.description} The patch is {path}")
        except GoferError as error:
            notes.append(f"{file.description} {error}\n{file.data.decode(errors='replace')}")
    return notes
