"""Discord as the `FrontEnd` of the engine's background work, and starting a job from Discord."""

from datetime import datetime
from typing import Any

import discord
from discord.ext import tasks

from bot.discord.access.visibility import can_view, is_hidden
from bot.discord.interaction.bot import BaseBot, Interaction
from bot.discord.live.destination import UNKNOWN_CHANNEL, Destination, outages_reported
from bot.discord.live.recipient import DiscordRecipient
from subagents.engine import Context
from subagents.jobs.front_end import ChannelDeleted, OwnerNotServed, Place, ServiceUnreachable
from subagents.jobs.job import Job, JobKind, JobWork
from subagents.jobs.runner import job_runner

_CHANNEL_HIDDEN = "I cannot see its channel. Give me View Channel there."
_NO_ACCESS = "its creator may no longer use me here."


class DiscordFrontEnd:
    """The bot's connection, as the engine's jobs and rounds use it."""

    def __init__(self, bot: BaseBot) -> None:
        self._bot = bot

    def now(self) -> datetime:
        return discord.utils.utcnow()

    async def sleep(self, seconds: float) -> None:
        """Wait by discord.py's clock, which is also the one that `now` reads."""

        @tasks.loop(seconds=seconds, count=1)
        async def pause() -> None:
            """Do nothing: the loop waits once, after this has run."""

        await pause.start()

    async def serves(self, guild_id: str | None) -> bool:
        """Return whether the bot may work for a server now. None stands for direct messages."""
        if guild_id is None:
            return True
        guild = self._bot.get_guild(int(guild_id))
        if guild is None or guild.unavailable:
            return False
        try:
            return await self._bot.access.serves(guild.id)
        except (TimeoutError, discord.HTTPException):
            return False  # Discord gave no answer. The next background round asks again.

    def recipient(self, place: Place) -> DiscordRecipient:
        return DiscordRecipient(self._bot, place)

    async def context_for(self, user_id: str, place: Place) -> Context:
        """Return the context that this person's command would get in `place` now.

        Raises OwnerNotServed, ChannelDeleted or ServiceUnreachable.
        """
        bot = self._bot
        guild = bot.get_guild(int(place.guild_id)) if place.guild_id else None
        if place.guild_id and guild is None:
            raise ServiceUnreachable("The bot is not connected to that server at present.")
        fetch_user = guild.fetch_member if guild else bot.fetch_user
        try:
            with outages_reported():
                channel = await bot.fetch_channel(int(place.channel_id or 0))
                user = await fetch_user(int(user_id))
                await self._require_access(user, channel)
        except discord.NotFound as error:
            if error.code == UNKNOWN_CHANNEL:
                raise ChannelDeleted from None
            raise OwnerNotServed("its creator has left this server.") from None
        except discord.Forbidden:
            raise OwnerNotServed(_CHANNEL_HIDDEN) from None
        return await bot.context_for(user, channel)

    async def _require_access(self, user: discord.User | discord.Member, channel: object) -> None:
        """Raise OwnerNotServed unless `user` is served, and both they and the bot see `channel`."""
        guild_id = user.guild.id if isinstance(user, discord.Member) else None
        if await self._bot.access.refusal(user, guild_id):
            raise OwnerNotServed(_NO_ACCESS)
        if is_hidden(channel):
            raise OwnerNotServed(_CHANNEL_HIDDEN)
        if isinstance(user, discord.Member) and not await can_view(user, channel):
            raise OwnerNotServed(_NO_ACCESS)


async def create_job(
    destination: Destination,
    context: Context,
    kind: JobKind,
    request: dict[str, Any],
    job_id: str | None = None,
) -> Job | None:
    """Store a job that reports to `destination`. Return None if another bot has `job_id`."""
    place = destination.place(context.caller.guild_id)
    recipient = DiscordRecipient(destination.bot, place, destination)
    return await job_runner(context.engine).create(kind, context, place, recipient, request, job_id)


async def answer_with_job(
    interaction: Interaction,
    context: Context,
    kind: JobKind,
    request: dict[str, Any],
    work: JobWork | None = None,
) -> None:
    """Answer a command or a click with a job's result, after `Feature.begin`.

    The job does the usual work of its `kind` for `request`, unless other `work` is given.
    """
    job = await create_job(Destination.of_command(interaction), context, kind, request)
    assert job, "a new id is never taken"
    await job_runner(context.engine).run(job, work)
