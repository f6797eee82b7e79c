"""`/repo add`, from the pick among an organisation's repositories to the finished clones."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

import discord

from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.responses import deliver
from bot.discord.live.destination import deliver_all
from bot.discord.messages.answers import answer_replies
from bot.discord.messages.reply import Reply
from bot.discord.options.administration import home_channel, why_channel_is_exposed
from bot.discord.render.mirrors import addition_line, organisation_menu, privacy_warning
from subagents.base.errors import GoferError, UsageError
from subagents.engine import Context
from subagents.forges.github.organisations import list_repositories
from subagents.inputs.memos import keep_memo
from subagents.mirrors.adding import start_adding
from subagents.mirrors.address import parse_address
from subagents.mirrors.bindings import read_bindings
from subagents.mirrors.network import would_expose

MAX_AT_ONCE = 25
_PROGRESS_SECONDS = 2


async def offer_organisation(
    interaction: Interaction, context: Context, owner: str, page: int = 0
) -> None:
    """Reply with a menu of an organisation's repositories that are not added yet."""
    settings = context.settings
    engine = context.engine
    already_added = {
        mirror.address.identity for mirror in await engine.mirrors.all(context.caller.guild_id)
    }
    offered = []
    for listed in await list_repositories(await engine.forges.github(owner), owner):
        with suppress(UsageError):  # The operator does not allow this repository.
            if parse_address(listed.full_name, settings).identity not in already_added:
                offered.append(listed)
    if not offered:
        raise GoferError(
            f"{owner} has no repository left to add. If one is missing, check what "
            "GITHUB_TOKEN may read and what GOFER_MIRROR_HOSTS allows."
        )
    memo_id = await keep_memo(context, {"owner": owner})
    await deliver(interaction, organisation_menu(owner, offered, memo_id, page))


async def add_unless_exposed(
    interaction: Interaction, context: Context, typed: Sequence[str], name: str | None = None
) -> None:
    """Add the repositories, but ask first if some are private and this channel is open."""
    exposure = why_channel_is_exposed(home_channel(interaction))
    private = await _private_sources(context, typed) if exposure else []
    if exposure and private:
        memo_id = await keep_memo(context, {"typed": typed, "name": name})
        await deliver(interaction, privacy_warning(exposure, private, "Add", "repo-add", memo_id))
    else:
        await add(interaction, context, typed, name)


async def _private_sources(context: Context, typed: Sequence[str]) -> list[str]:
    """Return where each of the typed repositories that is not public comes from."""
    settings = context.settings
    addresses = [parse_address(text, settings) for text in typed]
    verdicts = await asyncio.gather(*(would_expose(address, settings) for address in addresses))
    return [
        address.source
        for address, is_private in zip(addresses, verdicts, strict=True)
        if is_private
    ]


async def add(
    interaction: Interaction, context: Context, typed: Sequence[str], name: str | None
) -> None:
    """Clone the repositories at the `typed` addresses, and show each clone's progress.

    `name` is what the admin chose to call the mirror, if anything.
    """
    guild_id = str(interaction.guild_id)
    addresses = [parse_address(address, context.settings) for address in typed]
    additions, cloning = start_adding(
        context.engine.mirrors, addresses, guild_id=guild_id, name=name
    )
    try:
        shown = ""
        while not cloning.done():
            text = "\n".join(map(addition_line, additions))
            if text != shown:
                shown = text
                # The admin may have dismissed the message, which must not stop the cloning.
                with suppress(discord.HTTPException):
                    await deliver(interaction, Reply(text))
            await asyncio.wait([cloning], timeout=_PROGRESS_SECONDS)
        await cloning
    finally:
        cloning.cancel()
    notes = []
    if any(addition.mirror for addition in additions):
        if await read_bindings(context.database, guild_id):
            notes.append("No channel sees a new repository until you run `/repo bind` there.")
        else:
            notes.append(
                "Every channel can ask about a new repository. To limit it to certain channels, "
                "run `/repo bind` in each of them."
            )
    await deliver_all(interaction, answer_replies("\n".join(map(addition_line, additions)), notes))
