"""The rounds in which conversations hear of their pull requests, and checkouts expire."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import discord
from discord.ext import tasks

from bot.discord.interaction.bot import BaseBot
from bot.discord.interaction.feature import Feature
from bot.discord.live.destination import UNSENT, Posted, edit_in_channel
from bot.discord.messages.markup import plain
from bot.discord.messages.reply import Reply, arguments_of, holds_secret
from bot.discord.render.work import news_reply
from subagents.base.errors import GoferError, sentence_for
from subagents.conversations.upkeep import look_after
from subagents.core.events import FileProduced
from subagents.store.chat import last_message
from subagents.store.checkouts import CheckoutRow
from subagents.team.alerts.watcher import Alert

log = logging.getLogger(__name__)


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
        reply, is_withheld = Reply(words), False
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


class Upkeep(Feature):
    async def cog_load(self) -> None:
        self._turn = asyncio.Lock()
        self.rounds.change_interval(seconds=self.bot.settings.mirror_fetch_seconds)

    async def cog_unload(self) -> None:
        self.rounds.cancel()

    @Feature.listener()
    async def on_ready(self) -> None:
        if not self.rounds.is_running():
            self.rounds.start()

    @tasks.loop()
    async def rounds(self) -> None:
        try:
            await self.make_round()
        except Exception as error:  # One bad round must not end them for good.
            log.warning("Checkouts were not looked after. %s", sentence_for(error))

    async def make_round(self) -> None:
        async with self._turn:
            if self.bot.engine.database.exists:
                await look_after(self.bot.engine, self._channel_of)

    async def _channel_of(self, row: CheckoutRow) -> ConversationChannel | None:
        try:
            return await self._find_channel(row)
        except (discord.NotFound, discord.Forbidden):
            return None
        except UNSENT as error:
            raise GoferError(f"Discord did not say where it goes on: {error}") from None

    async def _find_channel(self, row: CheckoutRow) -> ConversationChannel | None:
        """A private conversation goes on in direct messages."""
        bot, guild_id = self.bot, int(row.guild_id or 0)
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
