"""Posting to subscribed channels, where no command is waiting for the answer."""

import logging
from collections.abc import Awaitable, Callable

import discord

from bot.discord.interaction.bot import BaseBot, Interaction
from bot.discord.messages.markup import plain
from bot.phrases import some
from subagents.base.errors import GoferError, UsageError
from subagents.team.alerts.subscriptions import (
    Subscription,
    SubscriptionKind,
    list_subscriptions,
    unsubscribe,
)

log = logging.getLogger(__name__)

_UNKNOWN_CHANNEL = 10003

Serve = Callable[[Subscription, discord.PartialMessageable], Awaitable[None]]


def require_posting(interaction: Interaction) -> None:
    """A command's reply needs no permission in the channel, but a later message does."""
    if interaction.guild_id is None:
        raise UsageError("Only a server's channel can subscribe. Run this in one.")
    granted = interaction.app_permissions
    in_thread = isinstance(interaction.channel, discord.Thread)
    may_send = granted.send_messages_in_threads if in_thread else granted.send_messages
    if not (granted.view_channel and may_send and granted.embed_links and granted.attach_files):
        raise UsageError(
            "I may not post here. Ask an admin to give me View Channel, Send Messages, "
            "Embed Links and Attach Files in this channel."
        )


def covered(names: list[str] | None) -> str:
    """The repositories of a subscription, as markup."""
    return plain(some(names, 10), 500) if names else "every repository that this channel sees"


async def serve_subscribers(bot: BaseBot, kind: SubscriptionKind, serve: Serve) -> None:
    """Serve each channel whose server is still ours. One that fails does not stop the others."""
    try:
        subscriptions = await list_subscriptions(bot.engine.database, kind)
    except GoferError as error:
        log.warning("No %s subscription was served. %s", kind, error)
        return
    for subscription in subscriptions:
        channel_id = subscription.caller.channel_id
        try:
            await _serve(bot, kind, subscription, serve)
        except (GoferError, discord.HTTPException, TimeoutError) as error:
            log.warning("The %s of channel %s was not posted. %s", kind, channel_id, error)
        except Exception:
            log.exception("The %s of channel %s failed unexpectedly.", kind, channel_id)


async def _serve(
    bot: BaseBot, kind: SubscriptionKind, subscription: Subscription, serve: Serve
) -> None:
    caller = subscription.caller
    guild_id = int(caller.guild_id or 0)
    channel_id = int(caller.channel_id or 0)
    if bot.get_guild(guild_id) and await bot.access.serves(guild_id):
        try:
            await serve(subscription, bot.get_partial_messageable(channel_id, guild_id=guild_id))
        except discord.NotFound as error:
            if error.code != _UNKNOWN_CHANNEL:
                raise
            await unsubscribe(bot.engine.database, kind, caller.channel_id)
