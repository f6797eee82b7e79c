"""Reading what was said in a channel."""

import re
from contextlib import suppress
from dataclasses import dataclass

import aiohttp
import discord
from discord import app_commands

from bot.discord.access.visibility import all_may_read, can_view, is_hidden
from bot.discord.reading.content import is_blank, text_of, uploads_of
from subagents.base.errors import Denied, GoferError, UsageError
from subagents.base.text import count
from subagents.core.channel import ChannelMessage, ChannelPage
from subagents.inputs.material import Material, from_text

_RECENT = 15
_ID = r"[0-9]{1,19}"
_LINK = re.compile(
    rf"<?https://(?:\w+\.)?discord(?:app)?\.com/channels/({_ID}|@me)/({_ID})(?:/({_ID}))?/?>?"
)
_NOT_ALLOWED = (
    "I cannot read that channel. Ask an admin to give me View Channel "
    "and Read Message History there."
)
_NOT_YOURS = "You cannot read that channel's history, so I won't read it for you."
_AUDIENCE_UNKNOWN = (
    "Denied: I cannot view this channel, so I cannot tell who would see my answer. "
    "Ask with /ask private: True, or have an admin give me View Channel here."
)
_WITHHELD = (
    "I could not read all of the messages: that needs Discord's Message Content intent "
    "(GOFER_MESSAGE_CONTENT)."
)


def can_read_history(user: discord.User | discord.Member, channel: object) -> bool:
    """The bot must not read for someone what they may not read themselves."""
    if not isinstance(user, discord.Member):
        return isinstance(channel, discord.DMChannel)
    if not isinstance(channel, discord.abc.GuildChannel | discord.Thread):
        return False
    if is_hidden(channel):
        return False
    allowed = channel.permissions_for(user)
    return allowed.view_channel and allowed.read_message_history


async def recent_messages(user: discord.User | discord.Member, channel: object) -> list[str]:
    """The last few messages as `author: text`, oldest first; none where reading is not allowed."""
    if not (isinstance(channel, discord.abc.Messageable) and can_read_history(user, channel)):
        return []
    try:
        messages = [message async for message in channel.history(limit=_RECENT)]
    except discord.HTTPException:
        return []
    texts = ((message.author.display_name, text_of(message)) for message in reversed(messages))
    return [f"{author}: {text}" for author, text in texts if text]


async def read_conversation(
    user: discord.User | discord.Member, channel: object, limit: int
) -> tuple[Material, tuple[str, ...]]:
    """The last messages, one to a numbered line and oldest first, with the link to each."""
    try:
        if isinstance(channel, app_commands.AppCommandThread):  # An archived one is not cached.
            channel = channel.resolve() or await channel.fetch()
        if is_hidden(channel):
            raise GoferError(_NOT_ALLOWED)
        if not (isinstance(channel, discord.abc.Messageable) and await _may_read(user, channel)):
            raise GoferError(_NOT_YOURS)
        fetched = [message async for message in channel.history(limit=limit + 1)]
    except discord.Forbidden:
        raise GoferError(_NOT_ALLOWED) from None
    # The newest may be the placeholder of this very reply, which has no text.
    said = [(message, text) for message in fetched if (text := _line_of(message))][:limit][::-1]
    if not said:
        raise GoferError(
            "I found no messages to read there. If there are some, "
            "ask an admin to give me Read Message History."
        )
    lines = (f"[{n}] {one.author.display_name}: {text}" for n, (one, text) in enumerate(said, 1))
    place = f"#{channel.name}" if hasattr(channel, "name") else "this conversation"
    name = f"the last {count(len(said), 'message')} of {place}"
    return Material(name, "\n".join(lines)), tuple(message.jump_url for message, _ in said)


@dataclass(frozen=True)
class ChannelReader:
    """A `Channel`: it reads for `user`, whose answer will be posted in `here`."""

    user: discord.User | discord.Member
    here: discord.abc.Snowflake
    has_content: bool

    @property
    def is_private_thread(self) -> bool:
        return isinstance(self.here, discord.Thread) and self.here.is_private()

    async def read(self, link: str, before: str, limit: int, *, privately: bool) -> ChannelPage:
        found = _LINK.fullmatch(link)
        if not found and link:
            raise UsageError(
                "That is not a link to a Discord message. Copy Message Link gives one."
            )
        if before and not re.fullmatch(_ID, before):
            raise UsageError("`before` takes a message's id.")
        only = found and found[3]
        try:
            channel = await self._linked(found[1], int(found[2]), privately) if found else self.here
            if is_hidden(channel):
                raise GoferError(_NOT_ALLOWED)
            if not (
                isinstance(channel, discord.abc.Messageable) and await _may_read(self.user, channel)
            ):
                raise Denied(_NOT_YOURS)
            # Without that permission Discord answers with no messages, and no error.
            if isinstance(self.user, discord.Member) and not can_read_history(
                self.user.guild.me, channel
            ):
                raise GoferError(_NOT_ALLOWED)
            if only:
                fetched = [await channel.fetch_message(int(only))]
            else:
                start = discord.Object(before) if before else None
                fetched = [one async for one in channel.history(limit=limit, before=start)][::-1]
        except discord.Forbidden:
            raise GoferError(_NOT_ALLOWED) from None
        except discord.NotFound:
            raise GoferError("There is no such message. It may have been deleted.") from None
        except (discord.HTTPException, aiohttp.ClientError):
            raise GoferError("Discord did not give me the messages. Try again.") from None
        said = [one for one in fetched if not one.is_system()]
        # The placeholder of this very reply is blank too.
        is_withheld = any(is_blank(one) and not one.flags.loading for one in said)
        return ChannelPage(
            f"#{channel.name}" if hasattr(channel, "name") else "this conversation",
            [_as_read(one) for one in said if not is_blank(one)],
            before=str(fetched[0].id) if len(fetched) == limit and not only else "",
            notice=_WITHHELD if is_withheld and not self.has_content else "",
        )

    async def _linked(self, guild_id: str, channel_id: int, privately: bool) -> object:
        """The same words for a channel that is hidden as for one that is not there."""
        if channel_id == self.here.id:
            return self.here
        if not privately and is_hidden(self.here):
            raise Denied(_AUDIENCE_UNKNOWN)
        if isinstance(self.user, discord.Member) and guild_id == str(self.user.guild.id):
            guild = self.user.guild
            with suppress(discord.NotFound, discord.Forbidden, discord.InvalidData):
                there = guild.get_channel_or_thread(channel_id) or await guild.fetch_channel(
                    channel_id
                )
                if (privately or self._is_open(there)) and await _may_read(self.user, there):
                    return there
        raise Denied(
            "Denied: I read a link only in this server, and only if you and everyone who can see "
            "my answer may read it. If you can, ask with /ask private: True, or paste it."
        )

    def _is_open(self, there: object) -> bool:
        if isinstance(there, discord.Thread) and there.is_private():
            return False
        ours, theirs = (
            one.parent if isinstance(one, discord.Thread) else one for one in (self.here, there)
        )
        return (
            isinstance(ours, discord.abc.GuildChannel)
            and isinstance(theirs, discord.abc.GuildChannel)
            and all_may_read(ours, theirs)
        )


def _as_read(message: discord.Message) -> ChannelMessage:
    author = message.author.display_name + " (bot)" * message.author.bot
    files = (f"(attached {one.filename})" for one in uploads_of(message))
    text = " ".join([from_text("a message", text_of(message)).text, *files])
    return ChannelMessage(author, message.created_at, text, message.jump_url)


async def _may_read(user: discord.User | discord.Member, channel: object) -> bool:
    if not can_read_history(user, channel):
        return False
    return not isinstance(user, discord.Member) or await can_view(user, channel)


def _line_of(message: discord.Message) -> str:
    """On one line, so that nobody's text can pose as another's message."""
    files = (f"(attached {one.filename})" for one in uploads_of(message))
    return " ".join([*from_text("a message", text_of(message)).text.split(), *files])
