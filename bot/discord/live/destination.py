"""Where a run's messages go, however long it takes."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

import aiohttp
import discord

from bot.discord.interaction.bot import BaseBot, Interaction
from bot.discord.interaction.responses import deliver, is_private
from bot.discord.messages.reply import Reply, arguments_of
from subagents.base.errors import GoferError

log = logging.getLogger(__name__)

# All the ways in which a request to Discord fails.
UNSENT = (discord.HTTPException, aiohttp.ClientError, OSError)


@dataclass(frozen=True)
class Posted:
    channel_id: int
    id: int
    private: bool = False
    # It answers a command, so the command's token can edit it where the bot itself may not.
    by_token: bool = False


class Destination:
    """A channel, or the replies to a command until its token expires after 15 minutes."""

    def __init__(self, bot: BaseBot, user: discord.User | discord.Member, channel_id: int) -> None:
        self.bot = bot
        self.user = user
        self.private = False
        # Where it began, and where it speaks now: the two differ once it has moved to a thread.
        self.origin_id = self.channel_id = channel_id
        self.posted: list[Posted] = []
        self._interaction: Interaction | None = None
        self._reference: discord.MessageReference | None = None
        # Where to speak if the thread is deleted. What a private thread hears goes to no channel.
        self._parent_id = _public_parent(bot.get_channel(channel_id))

    @classmethod
    def of_message(cls, bot: BaseBot, message: discord.Message) -> Destination:
        destination = cls(bot, message.author, message.channel.id)
        channel = message.channel
        # Discord refuses a reply from someone who may not read the channel's history.
        if not message.guild or channel.permissions_for(message.guild.me).read_message_history:
            destination._reference = message.to_reference(fail_if_not_exists=False)
        return destination

    @classmethod
    def of_command(cls, interaction: Interaction, *, private: bool = False) -> Destination:
        """After `Feature.begin`. The first post fills in the message that it promised."""
        destination = cls(interaction.client, interaction.user, interaction.channel_id or 0)
        destination._interaction = interaction
        destination.private = private
        destination._parent_id = _public_parent(interaction.channel)
        return destination

    def token_lasts(self, seconds: float = 0) -> bool:
        """Whether the command can still be answered that long from now."""
        then = discord.utils.utcnow() + timedelta(seconds=seconds)
        return self._interaction is not None and then < self._interaction.expires_at

    async def post(self, reply: Reply) -> Posted | None:
        """None if Discord would not take it. What is private never goes to the channel."""
        posted = await self._answer_command(reply)
        if posted is None and not self.private:
            posted = await self.post_openly(reply)
        if posted:
            self.posted.append(posted)
        return posted

    async def post_openly(self, reply: Reply) -> Posted | None:
        """In the channel, even if the run is private."""
        arguments = arguments_of(self.bot.engine, reply)
        if self._reference and self.channel_id == self.origin_id:
            arguments["reference"] = self._reference
        try:
            sent = await self.bot.get_partial_messageable(self.channel_id).send(**arguments)
        except UNSENT as error:
            if isinstance(error, discord.NotFound) and self._parent_id:
                self.channel_id = self._parent_id
                self._parent_id = None
                return await self.post_openly(reply)
            log.warning("Could not post in channel %s: %s", self.channel_id, error)
            return None
        return Posted(self.channel_id, sent.id)

    async def hand_over(self, reply: Reply) -> bool:
        """Post a result, or else send it to whoever asked as a direct message."""
        if await self.post(reply):
            return True
        with suppress(*UNSENT):
            if not self.user.bot:
                await self.user.send(**arguments_of(self.bot.engine, reply))
                return True
        return False

    async def edit(self, posted: Posted, reply: Reply) -> bool:
        engine = self.bot.engine
        if self._interaction and posted.by_token and self.token_lasts():
            with suppress(*UNSENT):
                arguments = arguments_of(engine, reply, editing=True)
                await self._interaction.followup.edit_message(posted.id, **arguments)
                return True
        return not posted.private and await edit_in_channel(self.bot, posted, reply)

    async def move_to_thread(self, posted: Posted, name: str) -> bool:
        """Open a thread on a message and speak there, if the bot and the asker both may."""
        channel = self.bot.get_channel(self.channel_id)
        if self.private or not isinstance(channel, discord.TextChannel):
            return False
        members = [one for one in (channel.guild.me, self.user) if isinstance(one, discord.Member)]
        granted = [channel.permissions_for(member) for member in members]
        if not granted[0].create_public_threads or not all(
            one.send_messages_in_threads for one in granted
        ):
            return False
        try:
            thread = await channel.get_partial_message(posted.id).create_thread(name=name)
        except UNSENT:
            return False
        self.channel_id = thread.id
        self._parent_id = channel.id
        with suppress(*UNSENT):
            if not self.user.bot:  # Only a thread's members see that something new is in it.
                await thread.add_user(self.user)
        return True

    async def _answer_command(self, reply: Reply) -> Posted | None:
        interaction = self._interaction
        if interaction is None or self.channel_id != self.origin_id or not self.token_lasts():
            return None
        sent: discord.Message | None = None
        try:
            with suppress(discord.NotFound):  # Someone has deleted the promised message.
                sent = None if self.posted else await deliver(interaction, reply)
            sent = sent or await interaction.followup.send(
                **arguments_of(self.bot.engine, reply), ephemeral=self.private, wait=True
            )
        except UNSENT as error:
            log.warning("Could not answer a command in channel %s: %s", self.channel_id, error)
            return None
        return Posted(self.channel_id, sent.id, self.private, by_token=True)


def _public_parent(channel: object) -> int | None:
    return (
        channel.parent_id
        if isinstance(channel, discord.Thread) and not channel.is_private()
        else None
    )


async def deliver_all(interaction: Interaction, replies: Sequence[Reply]) -> None:
    """Answer a command or a click with what must not be lost, wherever that is still possible."""
    destination = Destination.of_command(interaction, private=is_private(interaction))
    for reply in replies:
        if not await destination.hand_over(reply):
            raise GoferError("Discord did not take my answer, here or as a direct message.")


async def edit_in_channel(bot: BaseBot, posted: Posted, reply: Reply) -> bool:
    """Needs no token, so it works on any public message of the bot's, after a restart too."""
    message = bot.get_partial_messageable(posted.channel_id).get_partial_message(posted.id)
    try:
        await message.edit(**arguments_of(bot.engine, reply, editing=True))
    except UNSENT:
        return False
    return True
