"""Whose messages get an answer. Neither a stranger nor another bot can keep this one talking."""

import time
from dataclasses import dataclass

import discord

from bot.discord.chat.mentions import message_key
from bot.discord.interaction.bot import BaseBot
from bot.discord.live.destination import Destination
from bot.discord.messages.reply import Reply

MOST_BOT_TURNS = 5
QUIET_SECONDS = 600
# This much time lies between refusals in one channel, however many strangers there are.
_REFUSAL_GAP_SECONDS = 60
_LOOPING = (
    f"I have answered bots {MOST_BOT_TURNS} times in a row here, which may be a loop. I will "
    f"answer them again once a person has asked me something, or after {QUIET_SECONDS // 60} "
    "quiet minutes."
)


@dataclass
class _BotStreak:
    """The turns that other bots have taken in a row in one channel."""

    turns: int
    # When another bot was last answered, or this one last spoke.
    last_active: float


class Admission:
    """Decides which messages are answered, and limits refusals and talks with other bots."""

    def __init__(self, bot: BaseBot) -> None:
        self._bot = bot
        # Until when a person, or a channel, is told no more refusals.
        self._no_refusal_until: dict[int, float] = {}
        # The streaks, by channel id.
        self._streaks: dict[int, _BotStreak] = {}

    def may_be_heard(self, message: discord.Message) -> bool:
        """Return whether a message is from a person, or from another bot that is allowed.

        This makes no request, since it is called for every message of every channel.
        """
        if message.author == self._bot.user:
            streak = self._streaks.get(_channel_of(message))
            # Gofer's own message keeps the streak alive, so that a loop of slow runs is caught too.
            if streak:
                streak.last_active = time.monotonic()
            return False
        is_allowed_bot = str(message.author.id) in self._bot.settings.bot_ids
        return not message.is_system() and (is_allowed_bot or not message.author.bot)

    async def admits(self, message: discord.Message, *, addressed: bool) -> bool:
        """Return whether the bot answers this message.

        A refused person who `addressed` the bot is told why, but not every time.
        """
        if not _may_speak(message):
            return False
        if message.author.bot:
            return addressed and await self._admits_bot(message)
        guild_id = message.guild.id if message.guild else None
        refusal = await self._bot.access.refusal(message.author, guild_id)
        if refusal is None:  # A person's turn ends the bots' streak.
            self._streaks.pop(_channel_of(message), None)
        elif addressed and self._is_time_to_refuse(message):
            await Destination.of_message(self._bot, message).post(
                Reply(refusal), message_key(message)
            )
        return refusal is None

    async def _admits_bot(self, message: discord.Message) -> bool:
        """Count another bot's turn, and return whether to answer it.

        The result is False in a server that is not served, and after too many bot turns in a row.
        """
        try:
            if message.guild is None or not await self._bot.access.serves(message.guild.id):
                return False
        except (TimeoutError, discord.HTTPException):
            return False
        now = time.monotonic()
        channel = _channel_of(message)
        # Forget the streaks that have been quiet for long enough.
        self._streaks = {
            channel_id: streak
            for channel_id, streak in self._streaks.items()
            if now - streak.last_active < QUIET_SECONDS
        }
        streak = self._streaks.setdefault(channel, _BotStreak(turns=0, last_active=now))
        streak.turns += 1
        if streak.turns <= MOST_BOT_TURNS:
            streak.last_active = now
            return True
        is_first_refused_turn = streak.turns == MOST_BOT_TURNS + 1
        if is_first_refused_turn:
            await Destination.of_message(self._bot, message).post(Reply(_LOOPING))
        return False

    def _is_time_to_refuse(self, message: discord.Message) -> bool:
        """Return whether a refusal may be posted now, and if so hold back the next ones."""
        now = time.monotonic()
        person = message.author.id
        channel = _channel_of(message)
        self._no_refusal_until = {
            id: until for id, until in self._no_refusal_until.items() if until > now
        }
        if person in self._no_refusal_until or channel in self._no_refusal_until:
            return False
        self._no_refusal_until |= {person: now + QUIET_SECONDS, channel: now + _REFUSAL_GAP_SECONDS}
        return True


def _channel_of(message: discord.Message) -> int:
    """Return the id of a message's channel, which for a thread is its parent's.

    Otherwise each new thread would reset the limits on bots' turns and on refusals.
    """
    channel = message.channel
    return channel.parent_id if isinstance(channel, discord.Thread) else channel.id


def _may_speak(message: discord.Message) -> bool:
    """Return whether the bot may post where the message is. If not, a run would be wasted."""
    if message.guild is None:
        return True
    granted = message.channel.permissions_for(message.guild.me)
    in_thread = isinstance(message.channel, discord.Thread)
    return granted.send_messages_in_threads if in_thread else granted.send_messages
