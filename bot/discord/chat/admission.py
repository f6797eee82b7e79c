"""Whose messages get an answer. Neither a stranger nor another bot can keep this one talking."""

import time

import discord

from bot.discord.chat.mentions import message_key
from bot.discord.interaction.bot import BaseBot
from bot.discord.live.destination import Destination
from bot.discord.messages.reply import Reply

MOST_BOT_TURNS = 5
QUIET_SECONDS = 600
# Between refusals in one channel, however many strangers there are.
_REFUSAL_GAP_SECONDS = 60
_LOOPING = (
    f"I have answered bots {MOST_BOT_TURNS} times in a row here, which may be a loop. I will "
    f"answer them again once a person has asked me something, or after {QUIET_SECONDS // 60} "
    "quiet minutes."
)


class Admission:
    def __init__(self, bot: BaseBot) -> None:
        self._bot = bot
        # Until when a person, or a channel, is told no more refusals.
        self._hushed: dict[int, float] = {}
        # By channel: the bots' turns in a row, and when a bot or this one last spoke.
        self._streaks: dict[int, tuple[int, float]] = {}

    def may_be_heard(self, message: discord.Message) -> bool:
        """Told without waiting for anything, since every message of every channel comes here."""
        if message.author == self._bot.user:
            streak = self._streaks.get(_channel_of(message))
            if streak:  # A slow loop is still a loop.
                self._streaks[_channel_of(message)] = (streak[0], time.monotonic())
            return False
        is_allowed = str(message.author.id) in self._bot.settings.bot_ids
        return not message.is_system() and (is_allowed or not message.author.bot)

    async def admits(self, message: discord.Message, *, addressed: bool) -> bool:
        """A refused person who `addressed` the bot is told why, but not every time."""
        if not _may_speak(message):
            return False
        if message.author.bot:
            return addressed and await self._admits_bot(message)
        guild_id = message.guild.id if message.guild else None
        refusal = await self._bot.access.refusal(message.author, guild_id)
        if refusal is None:
            self._streaks.pop(_channel_of(message), None)
        elif addressed and self._is_time_to_refuse(message):
            await Destination.of_message(self._bot, message).post(
                Reply(refusal), message_key(message)
            )
        return refusal is None

    async def _admits_bot(self, message: discord.Message) -> bool:
        try:
            if message.guild is None or not await self._bot.access.serves(message.guild.id):
                return False
        except (TimeoutError, discord.HTTPException):
            return False
        now = time.monotonic()
        channel = _channel_of(message)
        self._streaks = {id: it for id, it in self._streaks.items() if now - it[1] < QUIET_SECONDS}
        turns, last = self._streaks.get(channel, (0, now))
        self._streaks[channel] = (turns + 1, now if turns < MOST_BOT_TURNS else last)
        if turns == MOST_BOT_TURNS:
            await Destination.of_message(self._bot, message).post(Reply(_LOOPING))
        return turns < MOST_BOT_TURNS

    def _is_time_to_refuse(self, message: discord.Message) -> bool:
        now = time.monotonic()
        person = message.author.id
        channel = _channel_of(message)
        self._hushed = {id: until for id, until in self._hushed.items() if until > now}
        if person in self._hushed or channel in self._hushed:
            return False
        self._hushed |= {person: now + QUIET_SECONDS, channel: now + _REFUSAL_GAP_SECONDS}
        return True


def _channel_of(message: discord.Message) -> int:
    """A thread counts as its channel, or each new thread would start the count again."""
    channel = message.channel
    return channel.parent_id if isinstance(channel, discord.Thread) else channel.id


def _may_speak(message: discord.Message) -> bool:
    """Where the bot is kept from posting, it spends nothing on an answer."""
    if message.guild is None:
        return True
    granted = message.channel.permissions_for(message.guild.me)
    in_thread = isinstance(message.channel, discord.Thread)
    return granted.send_messages_in_threads if in_thread else granted.send_messages
