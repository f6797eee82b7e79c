"""Posting in a conversation between its turns."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import discord

from bot.discord.interaction.bot import BaseBot
from bot.discord.live.destination import UNSENT, Posted, edit_in_channel
from bot.discord.messages.markup import plain
from bot.discord.messages.reply import Reply, arguments_of, holds_secret
from bot.discord.render.work import news_reply
from subagents.base.errors import GoferError
from subagents.core.events import FileProduced
from subagents.store.chat import last_message
from subagents.store.checkouts import CheckoutRow
from subagents.team.alerts.watcher import Alert


@dataclass(frozen=True)
class ConversationChannel:
    bot: BaseBot
    id: int

    async def post(self, alerts: Sequence[Alert]) -> str:
        try:
            return str(await self._send(news_reply(alerts)))
        except (discord.NotFound, discord.Forbidden):  # Another try would fail too.
            return ""
        except UNSENT as error:
            raise GoferError(f"Discord did not take the news: {error}") from None

    async def revise(self, message_id: str, alerts: Sequence[Alert]) -> None:
        await edit_in_channel(self.bot, Posted(self.id, int(message_id)), news_reply(alerts))

    async def say(self, words: str, patch: FileProduced | None = None) -> bool:
        reply = Reply(words)
        is_withheld = False
        if patch:
            reply = Reply(
                f"📎 {words}\n{plain(patch.description, 300)}", files={patch.name: patch.data}
            )
            is_withheld = await asyncio.to_thread(holds_secret, self.bot.engine, patch.data)
        with suppress(*UNSENT):
            await self._send(reply)
            return not is_withheld
        return False

    async def _send(self, reply: Reply) -> int:
        channel = self.bot.get_partial_messageable(self.id)
        return (await channel.send(**arguments_of(self.bot.engine, reply))).id


async def channel_of(bot: BaseBot, row: CheckoutRow) -> ConversationChannel | None:
    """Return where the conversation that has this checkout goes on, if Gofer can post there."""
    try:
        return await _find_channel(bot, row)
    except (discord.NotFound, discord.Forbidden):
        return None
    except UNSENT as error:
        raise GoferError(f"Discord did not say where it goes on: {error}") from None


async def _find_channel(bot: BaseBot, row: CheckoutRow) -> ConversationChannel | None:
    """A private conversation goes on in direct messages."""
    guild_id = int(row.guild_id or 0)
    last = await bot.engine.database.read(lambda it: last_message(it, row.conversation))
    if not last or (
        guild_id and not (bot.get_guild(guild_id) and await bot.access.serves(guild_id))
    ):
        return None
    if not last.is_private:
        return ConversationChannel(bot, int(last.channel_id))
    return ConversationChannel(
        bot, (await bot.create_dm(discord.Object(int(last.user_id or 0)))).id
    )
