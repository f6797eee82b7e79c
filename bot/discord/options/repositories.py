"""Naming a repository in Discord, where a value holds at most 100 characters."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from discord import app_commands

from bot.discord.access.servers import caller_of
from bot.discord.interaction.bot import Interaction
from bot.discord.messages.markup import MAX_CHOICE, MAX_CHOICES, label, size
from bot.discord.messages.reply import short_repository_key
from subagents.base.errors import GoferError
from subagents.engine import Context
from subagents.git.repository import Repository
from subagents.inputs.memos import keep_memo, recall_memo
from subagents.inputs.selection.matching import RepositoryMatcher

Choices = list[app_commands.Choice[str]]

# This leaves time to answer within Discord's three seconds.
AUTOCOMPLETE_SECONDS = 2
_EVERYTHING = "*"
# Every value of `short_repository_key` starts with this.
_KEY_PREFIX = "~"


def find_by_key(context: Context, key: str) -> Repository:
    """Return the visible repository for whose name `short_repository_key` gives `key`."""
    for repository in context.scope.repositories:
        if short_repository_key(repository.name) == key:
            return repository
    raise GoferError("That repository is no longer here. Run /gitstatus to see which are.")


async def keep_selection(context: Context, query: str | None, names: Sequence[str]) -> str:
    """Return a short value by which a button finds the same repositories again.

    `names` are the repositories that `query` matched. The value is `*` if there was no query, or
    else one repository's key, or the id of a memo that lists several.
    """
    if not query:
        return _EVERYTHING
    if len(names) == 1:
        return short_repository_key(names[0])
    return await keep_memo(context, {"names": list(names)})


async def narrow_to_selection(context: Context, selection: str) -> tuple[Context, int]:
    """Return a context that sees only a selection, and how many of the selected are gone.

    `selection` is a value from `keep_selection`.
    """
    repositories = context.scope.repositories
    missing_count = 0
    if selection.startswith(_KEY_PREFIX):
        repositories = (find_by_key(context, selection),)
    elif selection != _EVERYTHING:
        names = set((await recall_memo(context, selection))["names"])
        repositories = tuple(repository for repository in repositories if repository.name in names)
        missing_count = len(names) - len(repositories)
        if not repositories:
            raise GoferError("Those repositories are no longer here. Run /gitstatus again.")
    return replace(context, scope=replace(context.scope, repositories=repositories)), missing_count


def repository_query(context: Context, value: str | None) -> str | None:
    """Return a `repo` option as a query. A suggested key becomes its repository's name."""
    if value and value.startswith(_KEY_PREFIX):
        names = (repository.name for repository in context.scope.repositories)
        return next((name for name in names if short_repository_key(name) == value), value)
    return value


async def complete_from(
    interaction: Interaction, typed: str, options: Callable[[Context], Awaitable[dict[str, str]]]
) -> Choices:
    """Suggest the options whose names contain `typed`.

    `options` returns the names by their values. If it is slow or fails, nothing is suggested.
    """
    try:
        async with asyncio.timeout(AUTOCOMPLETE_SECONDS):
            context = await interaction.client.context_for(interaction.user, interaction.channel)
            names_by_value = await options(context)
    except (TimeoutError, GoferError):
        return []
    wanted = typed.strip().casefold()
    choices = []
    for value, name in names_by_value.items():
        if wanted in name.casefold() and size(value) <= MAX_CHOICE:
            choices.append(app_commands.Choice(name=label(name), value=value))
    return choices[:MAX_CHOICES]


async def complete_repository(interaction: Interaction, typed: str) -> Choices:
    return await suggest_repositories(interaction, typed)


async def suggest_repositories(
    interaction: Interaction, typed: str, *, bound: bool = True
) -> Choices:
    """Suggest repositories whose names contain `typed`, or else the nearest names.

    With `bound=False` the channel's bindings are ignored.
    """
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
    names = [repository.name for repository in repositories if wanted in repository.name.casefold()]
    # Names that start with the typed text come first.
    names.sort(key=lambda name: not name.casefold().startswith(wanted))
    if not names:
        names = RepositoryMatcher(repositories, engine.settings.workspace).nearest(wanted)
    return [
        app_commands.Choice(
            name=label(name),
            value=name if _can_be_choice_value(name) else short_repository_key(name),
        )
        for name in names[:MAX_CHOICES]
    ]


def _can_be_choice_value(name: str) -> bool:
    return size(name) <= MAX_CHOICE and name.isprintable() and name == name.strip()
