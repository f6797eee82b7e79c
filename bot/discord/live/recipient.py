"""One channel, or one person's direct messages, as the engine's jobs use it."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

import discord

from bot.discord.interaction.bot import BaseBot
from bot.discord.live.approval import ask_approval, requests_shown_in
from bot.discord.live.destination import Destination, outages_reported
from bot.discord.live.posts import is_copy_of, post_from, reply_from
from bot.discord.live.results import render_progress, render_result
from bot.discord.messages.reply import Reply, action_id, button
from subagents.core.approvals import ApprovalRequest, Verdict
from subagents.jobs.front_end import MessageAddress, Place, Post

_LONGEST_NONCE = 25
_MESSAGES_SEARCHED = 100
# This machine's clock may be ahead of Discord's.
_CLOCK_TOLERANCE = timedelta(seconds=5)
# This long before a command's token expires, a private status says that its updates will end.
_LAST_EDIT_SECONDS = 60
_LAST_PRIVATE_STATUS = Reply(
    "⏳ Still working. Discord will not let me update this message any longer, "
    "so the answer will come as a direct message. `/stop` stops it."
)


class DiscordRecipient:
    """The `Recipient` of a place. With a `destination`, it answers a message or a command."""

    def __init__(self, bot: BaseBot, place: Place, destination: Destination | None = None) -> None:
        self._bot = bot
        self._place = place
        self._destination = destination
        if destination is None and place.channel_id:
            self._destination = Destination(bot, int(place.channel_id))
            self._destination.private = place.is_private

    async def render(self, result: object) -> list[Post]:
        engine = self._bot.engine
        replies = await render_result(engine, result)
        # Redacting a large file would hold up the event loop.
        return await asyncio.to_thread(lambda: [post_from(engine, reply) for reply in replies])

    def render_status(self, progress: object, job_id: str) -> Post:
        """Return a job's status message, with its Stop button."""
        reply = render_progress(progress)
        destination = self._destination
        is_last_private_edit = (
            destination and destination.private and not destination.token_lasts(_LAST_EDIT_SECONDS)
        )
        if is_last_private_edit:
            reply = _LAST_PRIVATE_STATUS
        controls = (*reply.controls, button("Stop", "stop", job_id))
        return post_from(self._bot.engine, replace(reply, controls=controls))

    async def post(self, post: Post, key: str) -> MessageAddress | None:
        """Post a message, and return None if Discord refuses it.

        `key` is the same on every try at this message, which lets Discord drop a duplicate.
        """
        destination = await self._open_destination()
        if destination is None:
            return None
        nonce = hashlib.sha256(key.encode()).hexdigest()[:_LONGEST_NONCE]
        sent = await destination.send(reply_from(post), nonce)
        return MessageAddress(str(sent.channel_id), str(sent.id)) if sent else None

    async def edit(self, message: MessageAddress, post: Post) -> bool:
        destination = await self._open_destination()
        if destination is None:
            return False
        channel_id = int(message.channel_id or destination.channel_id)
        return await destination.edit(channel_id, int(message.id), reply_from(post))

    async def find(
        self, post: Post, since: datetime, besides: Collection[MessageAddress]
    ) -> MessageAddress | None:
        """Return a copy of `post` that an earlier try has left, or None if there is none.

        Only messages posted `since` that time count, and none of those in `besides`.
        """
        for message in await self._bot_messages(after=since - _CLOCK_TOLERANCE):
            address = _address_of(message)
            if address not in besides and is_copy_of(post, message):
                return address
        return None

    async def find_status(self, job_id: str) -> MessageAddress | None:
        """Return the recent message that has a job's Stop button, or None if there is none."""
        stop_button = action_id("stop", job_id)
        for message in await self._bot_messages():
            rows = [row for row in message.components if isinstance(row, discord.ActionRow)]
            if any(control.custom_id == stop_button for row in rows for control in row.children):
                return _address_of(message)
        return None

    async def ask(
        self,
        request: ApprovalRequest,
        on_change: Callable[[Sequence[MessageAddress]], Awaitable[None]],
    ) -> Verdict:
        """Ask for an approval. `on_change` gets the open requests here whenever they change."""
        destination = await self._open_destination()
        if destination is None:
            return Verdict("nobody")
        return await ask_approval(
            destination, request, lambda: on_change(requests_shown_in(destination))
        )

    async def _open_destination(self) -> Destination | None:
        """Return the destination, or None if Discord opens no direct messages with the person."""
        if self._destination is None:
            user = discord.Object(int(self._place.user_id or 0))
            try:
                with outages_reported():
                    channel = await self._bot.create_dm(user)
            except discord.HTTPException:
                return None
            self._destination = Destination(self._bot, channel.id)
        return self._destination

    async def _bot_messages(self, **history_options: Any) -> list[discord.Message]:
        """Return the bot's messages here, or none if it may not read the channel's history.

        `history_options`, such as `after`, go to discord.py's `history`.
        """
        destination = await self._open_destination()
        if destination is None or destination.private:
            return []
        channel = self._bot.get_partial_messageable(destination.channel_id)
        try:
            with outages_reported():
                history = channel.history(limit=_MESSAGES_SEARCHED, **history_options)
                messages = [message async for message in history]
        except discord.HTTPException:
            return []
        return [message for message in messages if message.author == self._bot.user]


def _address_of(message: discord.Message) -> MessageAddress:
    return MessageAddress(str(message.channel.id), str(message.id))
