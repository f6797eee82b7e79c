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
from bot.discord.options.administration import exposure_of, home_channel
from bot.discord.render.mirrors import addition_line, picker, privacy_warning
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
    settings = context.settings
    engine = context.engine
    present = {one.address.identity for one in await engine.mirrors.all(context.caller.guild_id)}
    offered = []
    for listed in await list_repositories(await engine.forges.github(), owner):
        with suppress(UsageError):  # Not one that the operator allows.
            if parse_address(listed.full_name, settings).identity not in present:
                offered.append(listed)
    if not offered:
        raise GoferError(
            f"{owner} has no repository left to add. If one is missing, check what "
            "GITHUB_TOKEN may read and what GOFER_MIRROR_HOSTS allows."
        )
    memo_id = await keep_memo(context, {"owner": owner})
    await deliver(interaction, picker(owner, offered, memo_id, page))


async def add_unless_exposed(
    interaction: Interaction, context: Context, typed: Sequence[str], name: str | None = None
) -> None:
    exposure = exposure_of(home_channel(interaction))
    if exposure:
        addresses = [parse_address(one, context.settings) for one in typed]
        verdicts = await asyncio.gather(*(would_expose(one, context.settings) for one in addresses))
        private = [one.source for one, flag in zip(addresses, verdicts, strict=True) if flag]
        if private:
            memo_id = await keep_memo(context, {"typed": typed, "name": name})
            warning = privacy_warning(exposure, private, "Add", "repo-add", memo_id)
            await deliver(interaction, warning)
            return
    await add(interaction, context, typed, name)


async def add(
    interaction: Interaction, context: Context, typed: Sequence[str], name: str | None
) -> None:
    guild_id = str(interaction.guild_id)
    addresses = [parse_address(one, context.settings) for one in typed]
    additions, work = start_adding(context.engine.mirrors, addresses, guild_id=guild_id, name=name)
    try:
        shown = ""
        while not work.done():
            text = "\n".join(map(addition_line, additions))
            if text != shown:
                with suppress(discord.HTTPException):  # A dismissed message stops no clone.
                    await deliver(interaction, Reply(shown := text))
            await asyncio.wait([work], timeout=_PROGRESS_SECONDS)
        await work
    finally:
        work.cancel()
    notes = []
    if any(addition.mirror for addition in additions):
        notes.append(
            "No channel sees a new repository until you run `/repo bind` there."
            if await read_bindings(context.database, guild_id)
            else "Every channel can ask about it. `/repo bind` keeps it to its own."
        )
    await deliver_all(interaction, answer_replies("\n".join(map(addition_line, additions)), notes))
