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

_QUIET_SECONDS = 2


@dataclass(frozen=True)
class Opening:
    prompt: str = ""
    model: str | None = None
    profile: str | None = None
    resume: bool = False

    async def begin(self, context: Context) -> tuple[Context, str]:
        """The context and key to talk in. Wrong settings fail here, before anything is stored."""
        context = replace(context, model=self.model)
        chat_model(context)
        if not self.resume:
            return context, new_key()
        earlier = await list_conversations(context, limit=1)
        if not earlier:
            raise UsageError(
                f"There is no conversation to continue in {context.settings.workspace}. "
                "Leave out --continue to start one."
            )
        return context, earlier[0].key


def new_key() -> str:
    return f"terminal:{os.urandom(8).hex()}"


def chat_model(context: Context) -> str:
    wanted = context.model or context.models.get("chat")
    return choose_models(context.settings, "chat", wanted)[0].name


async def with_fresh_scope(context: Context) -> Context:
    """A long chat outlives its list of repositories."""
    return replace(context, scope=await context.engine.scope(context.caller))


async def agents_of(context: Context) -> tuple[dict[str, str], list[str]]:
    """Each agent's description in one line, and why any agent file was left out."""
    catalog = await load_catalog(context)
    about = {name: " ".join(agent.description.split()) for name, agent in catalog.agents.items()}
    return {name: shorten(text, 200) for name, text in about.items()}, catalog.problems


def piped_input() -> tuple[Material, ...]:
    if sys.stdin is None or sys.stdin.isatty():
        return ()
    with suppress(OSError):  # A stream with no descriptor has its data at hand.
        if not select.select([sys.stdin], [], [], _QUIET_SECONDS)[0]:
            print_note("Waiting for standard input. If there is none, add < /dev/null.")
    piped = read_input("-")
    return () if piped.is_empty else (piped,)


def notes_on(context: Context, answer: Answer) -> list[str]:
    """What was not done, its notices, and where its patches are, which are saved now."""
    notes = [*(f"Not approved, so not done: {what}" for what in answer.declined), *answer.notices]
    for file in answer.files:
        try:
            path = save_patch(context.settings, answer.trace_id, file)
            notes.append(f"{file.description} The patch is {path}")
        except GoferError as error:
            notes.append(f"{file.description} {error}\n{file.data.decode(errors='replace')}")
    return notes
