"""Naming a repository in Discord, where a value holds at most 100 characters."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from discord import app_commands

from bot.discord.access.servers import caller_of
from bot.discord.interaction.bot import Interaction
from bot.discord.messages.markup import MAX_CHOICE, MAX_CHOICES, label, size
from bot.discord.messages.reply import key_of
from subagents.base.errors import GoferError
from subagents.engine import Context
from subagents.git.repository import Repository
from subagents.inputs.memos import keep_memo, recall_memo
from subagents.inputs.selection.matching import Matcher

Choices = list[app_commands.Choice[str]]

# Leaves time to answer within Discord's three seconds.
AUTOCOMPLETE_SECONDS = 2
_EVERYTHING = "*"


def find_by_key(context: Context, key: str) -> Repository:
    for repository in context.scope.repositories:
        if key_of(repository.name) == key:
            return repository
    raise GoferError("That repository is no longer here. Run /gitstatus to see which are.")


async def keep_selection(context: Context, query: str | None, names: Sequence[str]) -> str:
    """What a button stands for: every repository, one's key, or a memo that lists some."""
    if not query:
        return _EVERYTHING
    return key_of(names[0]) if len(names) == 1 else await keep_memo(context, {"names": list(names)})


async def narrowed_to(context: Context, selection: str) -> tuple[Context, int]:
    """A context that sees only the selection, and how many of its repositories are gone."""
    repositories = context.scope.repositories
    gone = 0
    if selection.startswith("~"):
        repositories = (find_by_key(context, selection),)
    elif selection != _EVERYTHING:
        names = set((await recall_memo(context, selection))["names"])
        repositories = tuple(item for item in repositories if item.name in names)
        gone = len(names) - len(repositories)
        if not repositories:
            raise GoferError("Those repositories are no longer here. Run /gitstatus again.")
    return replace(context, scope=replace(context.scope, repositories=repositories)), gone


def query_of(context: Context, value: str | None) -> str | None:
    """A `repo` option as a query, whether it was typed or picked from the suggestions."""
    if value and value.startswith("~"):
        names = (repository.name for repository in context.scope.repositories)
        return next((name for name in names if key_of(name) == value), value)
    return value


async def complete_from(
    interaction: Interaction, typed: str, options: Callable[[Context], Awaitable[dict[str, str]]]
) -> Choices:
    """`options` gives names by their values. If it is slow or fails, nothing is suggested."""
    try:
        async with asyncio.timeout(AUTOCOMPLETE_SECONDS):
            context = await interaction.client.context_for(interaction.user, interaction.channel)
            found = await options(context)
    except (TimeoutError, GoferError):
        return []
    return [
        app_commands.Choice(name=label(name), value=value)
        for value, name in found.items()
        if typed.strip().casefold() in name.casefold() and size(value) <= MAX_CHOICE
    ][:MAX_CHOICES]


async def complete_repository(interaction: Interaction, typed: str) -> Choices:
    return await suggest(interaction, typed)


async def suggest(interaction: Interaction, typed: str, *, bound: bool = True) -> Choices:
    engine = interaction.client.engine
    try:
        async with asyncio.timeout(AUTOCOMPLETE_SECONDS):
            scope = await engine.scope(
                caller_of(interaction.user, interaction.channel), bound=bound
            )
    except (TimeoutError, GoferError):
        return []
    repositories = scope.repositories
    wanted = typed.strip().casefold()
    names = [item.name for item in repositories if wanted in item.name.casefold()]
    names.sort(key=lambda name: not name.casefold().startswith(wanted))
    names = names or Matcher(repositories, engine.settings.workspace).nearest(wanted)
    return [
        app_commands.Choice(name=label(name), value=name if _fits(name) else key_of(name))
        for name in names[:MAX_CHOICES]
    ]


def _fits(name: str) -> bool:
    return size(name) <= MAX_CHOICE and name.isprintable() and name == name.strip()
