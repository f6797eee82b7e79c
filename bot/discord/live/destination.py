"""Sending messages to a channel, or as answers to a command while Discord still allows that."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta

import discord

from bot.discord.interaction.bot import BaseBot, Interaction
from bot.discord.interaction.responses import REQUEST_ERRORS, deliver, is_private
from bot.discord.messages.reply import Reply, message_arguments
from subagents.base.errors import GoferError
from subagents.jobs.front_end import ChannelDeleted, Place, ServiceUnreachable

log = logging.getLogger(__name__)

UNKNOWN_CHANNEL = 10003
# An HTTP status from here up is an outage. A lower one is a refusal.
_FIRST_SERVER_ERROR = 500


@contextmanager
def outages_reported() -> Iterator[None]:
    """Turn an outage into ServiceUnreachable, which callers may retry. A refusal passes through."""
    try:
        yield
    except REQUEST_ERRORS as error:
        if isinstance(error, discord.HTTPException) and error.status < _FIRST_SERVER_ERROR:
            raise
        raise ServiceUnreachable(f"Discord did not answer ({error}). Try again.") from None


@dataclass(frozen=True)
class SentMessage:
    channel_id: int
    id: int
    is_private: bool = False
    # Whether the message answers a command. The command's token can then edit the message, even
    # where the bot itself may not.
    by_token: bool = False


class Destination:
    """A channel, or the replies to a command until its token expires after 15 minutes."""

    def __init__(
        self, bot: BaseBot, channel_id: int, user: discord.User | discord.Member | None = None
    ) -> None:
        self.bot = bot
        # Who is asking just now, if anyone.
        self.user = user
        self.private = False
        # The first channel, and the one that gets messages now. They differ after a move to a
        # thread.
        self.origin_id = channel_id
        self.channel_id = channel_id
        self.sent: list[SentMessage] = []
        self._interaction: Interaction | None = None
        self._reference: discord.MessageReference | None = None
        # The channel to post in if the thread is deleted. A private thread has none, since its
        # messages must not reach a wider audience.
        self._parent_id = _public_parent(bot.get_channel(channel_id))

    @classmethod
    def of_message(cls, bot: BaseBot, message: discord.Message) -> Destination:
        """Return the destination of the replies to a message."""
        channel = message.channel
        destination = cls(bot, channel.id, message.author)
        # Discord refuses a reply from someone who may not read the channel's history.
        if not message.guild or channel.permissions_for(message.guild.me).read_message_history:
            destination._reference = message.to_reference(fail_if_not_exists=False)
        return destination

    @classmethod
    def of_command(cls, interaction: Interaction) -> Destination:
        """Return the destination of a command or a click, after `Feature.begin`.

        The first post replaces the "thinking…" message that `begin` posted.
        """
        destination = cls(interaction.client, interaction.channel_id or 0, interaction.user)
        destination._interaction = interaction
        destination.private = is_private(interaction)
        destination._parent_id = _public_parent(interaction.channel)
        return destination

    def place(self, guild_id: str | None) -> Place:
        """Return this destination in the form that a job stores.

        The place names the asker, for direct messages, only if the asker is not a bot.
        """
        is_person = self.user is not None and not self.user.bot
        return Place(
            guild_id=guild_id,
            channel_id=str(self.channel_id),
            user_id=str(self.user.id) if self.user and is_person else None,
            is_private=self.private,
        )

    def token_lasts(self, seconds: float = 0) -> bool:
        """Return whether the command can still be answered `seconds` from now."""
        then = discord.utils.utcnow() + timedelta(seconds=seconds)
        return self._interaction is not None and then < self._interaction.expires_at

    async def send(self, reply: Reply, nonce: str | None = None) -> SentMessage | None:
        """Post a message, and return None if Discord refuses it.

        A private destination never posts in the channel. Discord drops a message whose `nonce` it
        has seen in the last few minutes. Raises ChannelDeleted or ServiceUnreachable.
        """
        sent = await self._answer_command(reply)
        if sent is None and not self.private:
            sent = await self._send_to_channel(reply, nonce)
        if sent:
            self.sent.append(sent)
        return sent

    async def post(self, reply: Reply, nonce: str | None = None) -> SentMessage | None:
        """Do as `send` does, but return None for any failure."""
        with suppress(ChannelDeleted, ServiceUnreachable):
            return await self.send(reply, nonce)
        return None

    async def post_openly(self, reply: Reply) -> SentMessage | None:
        """Post in the channel even if the run is private, and return None for any failure."""
        with suppress(ChannelDeleted, ServiceUnreachable):
            return await self._send_to_channel(reply, None)
        return None

    async def edit(self, channel_id: int, message_id: int, reply: Reply) -> bool:
        """Replace a message, and return whether that was allowed. Raises ServiceUnreachable."""
        engine = self.bot.engine
        sent = next((earlier for earlier in self.sent if earlier.id == message_id), None)
        if self._interaction and sent and sent.by_token and self.token_lasts():
            with suppress(discord.HTTPException), outages_reported():
                arguments = message_arguments(engine, reply, editing=True)
                await self._interaction.followup.edit_message(message_id, **arguments)
                return True
        if sent and sent.is_private:  # Only the command's token can edit a private message.
            return False
        # An edit through the channel needs no command's token. So it works on any public message
        # of the bot's, after a restart too.
        message = self.bot.get_partial_messageable(channel_id).get_partial_message(message_id)
        with suppress(discord.HTTPException), outages_reported():
            await message.edit(**message_arguments(engine, reply, editing=True))
            return True
        return False

    async def move_to_thread(self, message_id: int, name: str) -> bool:
        """Open a thread on a message, and post there from now on.

        Return False, and stay in the channel, if no thread can be opened that the asker may use.
        """
        channel = self.bot.get_channel(self.channel_id)
        if self.private or not isinstance(channel, discord.TextChannel):
            return False
        if not self._may_use_threads_of(channel):
            return False
        try:
            thread = await channel.get_partial_message(message_id).create_thread(name=name)
        except REQUEST_ERRORS:
            return False
        self.channel_id = thread.id
        self._parent_id = channel.id
        # Add the asker, since only a thread's members are shown that it has new messages.
        if self.user and not self.user.bot:
            with suppress(*REQUEST_ERRORS):
                await thread.add_user(self.user)
        return True

    def _may_use_threads_of(self, channel: discord.TextChannel) -> bool:
        """Return whether the bot may open a thread, and both it and the asker may write there."""
        bot_permissions = channel.permissions_for(channel.guild.me)
        if not (bot_permissions.create_public_threads and bot_permissions.send_messages_in_threads):
            return False
        if isinstance(self.user, discord.Member):
            return channel.permissions_for(self.user).send_messages_in_threads
        return True

    async def _send_to_channel(self, reply: Reply, nonce: str | None) -> SentMessage | None:
        """Post an ordinary message in the channel, and return None if Discord refuses it."""
        arguments = message_arguments(self.bot.engine, reply)
        if self._reference and self.channel_id == self.origin_id:
            arguments["reference"] = self._reference
        channel = self.bot.get_partial_messageable(self.channel_id)
        try:
            with outages_reported():
                message = await channel.send(**arguments, nonce=nonce)  # type: ignore[arg-type]
        except discord.HTTPException as error:
            if isinstance(error, discord.NotFound) and self._parent_id:
                # The thread has been deleted, so go on in its parent channel.
                self.channel_id = self._parent_id
                self._parent_id = None
                return await self._send_to_channel(reply, nonce)
            if error.code == UNKNOWN_CHANNEL:
                raise ChannelDeleted from None
            log.warning("Could not post in channel %s: %s", self.channel_id, error)
            return None
        return SentMessage(self.channel_id, message.id)

    async def _answer_command(self, reply: Reply) -> SentMessage | None:
        """Post a message as an answer to the command.

        Return None if there is no command, the run has moved to a thread, the command's token has
        expired, or Discord refuses the message.
        """
        interaction = self._interaction
        if interaction is None or self.channel_id != self.origin_id or not self.token_lasts():
            return None
        try:
            with outages_reported():
                message = await self._fill_in_or_follow_up(interaction, reply)
        except discord.HTTPException as error:
            log.warning("Could not answer a command in channel %s: %s", self.channel_id, error)
            return None
        return SentMessage(self.channel_id, message.id, self.private, by_token=True)

    async def _fill_in_or_follow_up(
        self, interaction: Interaction, reply: Reply
    ) -> discord.Message:
        """Put the first reply in place of the "thinking…" message, and add later ones after it."""
        if not self.sent:
            with suppress(discord.NotFound):  # Someone has deleted the "thinking…" message.
                return await deliver(interaction, reply)
        arguments = message_arguments(self.bot.engine, reply)
        return await interaction.followup.send(**arguments, ephemeral=self.private, wait=True)


def _public_parent(channel: object) -> int | None:
    """Return the id of the channel that a public thread is in, or None for any other channel."""
    if isinstance(channel, discord.Thread) and not channel.is_private():
        return channel.parent_id
    return None


async def deliver_all(interaction: Interaction, replies: Sequence[Reply]) -> None:
    """Answer a command or a click, and send what Discord refuses there as a direct message."""
    destination = Destination.of_command(interaction)
    for reply in replies:
        if await destination.post(reply):
            continue
        try:
            await interaction.user.send(**message_arguments(interaction.client.engine, reply))
        except REQUEST_ERRORS:
            raise GoferError(
                "Discord did not take my answer, here or as a direct message."
            ) from None
