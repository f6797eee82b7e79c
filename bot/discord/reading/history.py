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

_RECENT_MESSAGES = 15
_ID = r"[0-9]{1,19}"
_LINK = re.compile(
    r"<?https://(?:\w+\.)?discord(?:app)?\.com/channels/"
    rf"(?P<guild>{_ID}|@me)/(?P<channel>{_ID})(?:/(?P<message>{_ID}))?/?>?"
)
_BOT_MAY_NOT_READ = (
    "I cannot read that channel. Ask an admin to give me View Channel "
    "and Read Message History there."
)
_USER_MAY_NOT_READ = "You cannot read that channel's history, so I won't read it for you."
_HAS_NO_MESSAGES = (
    "That link leads to a forum or a category, which has no messages of its own. "
    "Give a link to a post or a channel inside it."
)
_AUDIENCE_UNKNOWN = (
    "Denied: I cannot view this channel, so I cannot tell who would see my answer. "
    "Ask with /ask private: True, or have an admin give me View Channel here."
)
_WITHHELD = (
    "I could not read all of the messages: that needs Discord's Message Content intent "
    "(GOFER_MESSAGE_CONTENT)."
)


def can_read_history(user: discord.User | discord.Member, channel: object) -> bool:
    """Return whether a user's permissions let them read a channel's history.

    The bot must not read for someone what they may not read themselves.
    """
    if not isinstance(user, discord.Member):
        return isinstance(channel, discord.DMChannel)
    if not isinstance(channel, discord.abc.GuildChannel | discord.Thread):
        return False
    if is_hidden(channel):
        return False
    allowed = channel.permissions_for(user)
    return allowed.view_channel and allowed.read_message_history


async def recent_messages(user: discord.User | discord.Member, channel: object) -> list[str]:
    """Return the last few messages as `author: text`, oldest first.

    The list is empty where the user or the bot may not read them.
    """
    if not (isinstance(channel, discord.abc.Messageable) and can_read_history(user, channel)):
        return []
    try:
        messages = [message async for message in channel.history(limit=_RECENT_MESSAGES)]
    except discord.HTTPException:
        return []
    texts = ((message.author.display_name, text_of(message)) for message in reversed(messages))
    return [f"{author}: {text}" for author, text in texts if text]


async def read_conversation(
    user: discord.User | discord.Member, channel: object, limit: int
) -> tuple[Material, tuple[str, ...]]:
    """Return a channel's last `limit` messages as one text, and the link to each message.

    The text has one numbered line for each message, oldest first.
    """
    try:
        if isinstance(channel, app_commands.AppCommandThread):
            # An archived thread is not in the cache, so it has to be fetched.
            channel = channel.resolve() or await channel.fetch()
        if is_hidden(channel):
            raise GoferError(_BOT_MAY_NOT_READ)
        if not (isinstance(channel, discord.abc.Messageable) and await _may_read(user, channel)):
            raise GoferError(_USER_MAY_NOT_READ)
        fetched = [message async for message in channel.history(limit=limit + 1)]
    except discord.Forbidden:
        raise GoferError(_BOT_MAY_NOT_READ) from None
    # One extra message was fetched, since the newest may be this command's own "thinking…"
    # message, which has no text.
    messages = [message for message in fetched if _as_one_line(message)][:limit]
    messages.reverse()
    if not messages:
        raise GoferError(
            "I found no messages to read there. If there are some, "
            "ask an admin to give me Read Message History."
        )
    lines = [
        f"[{number}] {message.author.display_name}: {_as_one_line(message)}"
        for number, message in enumerate(messages, 1)
    ]
    name = f"the last {count(len(messages), 'message')} of {_channel_name(channel)}"
    return Material(name, "\n".join(lines)), tuple(message.jump_url for message in messages)


@dataclass(frozen=True)
class ChannelReader:
    """The engine's `Channel` in Discord. It reads for `user`, who is answered in `here`."""

    user: discord.User | discord.Member
    here: discord.abc.Snowflake
    # Whether the bot has Discord's Message Content intent.
    has_content: bool

    @property
    def is_private_thread(self) -> bool:
        return isinstance(self.here, discord.Thread) and self.here.is_private()

    async def read(self, link: str, before: str, limit: int, *, privately: bool) -> ChannelPage:
        """Read the message or channel that `link` leads to, or without a link this channel.

        A channel gives its last `limit` messages before the message whose id is `before`.
        `privately` says that only the user will see the answer.
        """
        target = _LINK.fullmatch(link)
        if link and not target:
            raise UsageError(
                "That is not a link to a Discord message. Copy Message Link gives one."
            )
        if before and not re.fullmatch(_ID, before):
            raise UsageError("`before` takes a message's id.")
        message_id = target["message"] if target else None
        try:
            channel = await self._readable_channel(target, privately)
            if message_id:
                fetched = [await channel.fetch_message(int(message_id))]
            else:
                start = discord.Object(before) if before else None
                fetched = [message async for message in channel.history(limit=limit, before=start)]
                fetched.reverse()
        except discord.Forbidden:
            raise GoferError(_BOT_MAY_NOT_READ) from None
        except discord.NotFound:
            raise GoferError("There is no such message. It may have been deleted.") from None
        except (discord.HTTPException, aiohttp.ClientError):
            raise GoferError("Discord did not give me the messages. Try again.") from None
        messages = [message for message in fetched if not message.is_system()]
        # A blank message is one whose content Discord withholds, unless it is marked as loading:
        # that is a command's "thinking…" message.
        is_withheld = any(is_blank(message) and not message.flags.loading for message in messages)
        may_have_older = len(fetched) == limit and not message_id
        return ChannelPage(
            _channel_name(channel),
            [_to_channel_message(message) for message in messages if not is_blank(message)],
            before=str(fetched[0].id) if may_have_older else "",
            notice=_WITHHELD if is_withheld and not self.has_content else "",
        )

    async def _readable_channel(
        self, link: re.Match[str] | None, privately: bool
    ) -> discord.abc.Messageable:
        """Return the channel that `link` leads to, or with no link this channel.

        This raises unless both the user and the bot may read it. `privately` says that only the
        user will see the answer.
        """
        channel: object = self.here
        if link:
            channel = await self._find_linked_channel(
                link["guild"], int(link["channel"]), privately
            )
        if is_hidden(channel):
            raise GoferError(_BOT_MAY_NOT_READ)
        if isinstance(channel, discord.ForumChannel | discord.CategoryChannel):
            raise GoferError(_HAS_NO_MESSAGES)
        if not isinstance(channel, discord.abc.Messageable):
            raise Denied(_USER_MAY_NOT_READ)
        if not await _may_read(self.user, channel):
            raise Denied(_USER_MAY_NOT_READ)
        # Check the bot's own right to read history: without it, Discord gives no messages and no
        # error.
        user = self.user
        if isinstance(user, discord.Member) and not can_read_history(user.guild.me, channel):
            raise GoferError(_BOT_MAY_NOT_READ)
        return channel

    async def _find_linked_channel(self, guild_id: str, channel_id: int, privately: bool) -> object:
        """Return a linked channel, if all who will see the answer may read it.

        With `privately`, that is the user alone. The refusal, a Denied, is the same for a hidden
        channel as for one that does not exist.
        """
        if channel_id == self.here.id:
            return self.here
        if not privately and is_hidden(self.here):
            raise Denied(_AUDIENCE_UNKNOWN)
        if isinstance(self.user, discord.Member) and guild_id == str(self.user.guild.id):
            guild = self.user.guild
            with suppress(discord.NotFound, discord.Forbidden, discord.InvalidData):
                there = guild.get_channel_or_thread(channel_id)
                if there is None:
                    there = await guild.fetch_channel(channel_id)
                may_be_shown = privately or self._is_open_to_all_here(there)
                if may_be_shown and await _may_read(self.user, there):
                    return there
        raise Denied(
            "Denied: I read a link only in this server, and only if you and everyone who can see "
            "my answer may read it. If you can, ask with /ask private: True, or paste it."
        )

    def _is_open_to_all_here(self, there: object) -> bool:
        """Return whether everyone who can see this channel may read `there`."""
        if isinstance(there, discord.Thread) and there.is_private():
            return False
        # A public thread has the permissions of its parent channel.
        answer_channel = self.here.parent if isinstance(self.here, discord.Thread) else self.here
        linked_channel = there.parent if isinstance(there, discord.Thread) else there
        return (
            isinstance(answer_channel, discord.abc.GuildChannel)
            and isinstance(linked_channel, discord.abc.GuildChannel)
            and all_may_read(answer_channel, linked_channel)
        )


def _to_channel_message(message: discord.Message) -> ChannelMessage:
    author = message.author.display_name
    if message.author.bot:
        author += " (bot)"
    return ChannelMessage(author, message.created_at, _text_and_files(message), message.jump_url)


async def _may_read(user: discord.User | discord.Member, channel: object) -> bool:
    """Return whether a user may read a channel, counting membership of a private thread."""
    if not can_read_history(user, channel):
        return False
    return not isinstance(user, discord.Member) or await can_view(user, channel)


def _as_one_line(message: discord.Message) -> str:
    """Return a message on one line, so that nobody's text can pose as another's message."""
    return " ".join(_text_and_files(message).split())


def _text_and_files(message: discord.Message) -> str:
    """Return a message's text, followed by the names of its files."""
    text = from_text("a message", text_of(message)).text
    files = [f"(attached {upload.filename})" for upload in uploads_of(message)]
    return " ".join([text, *files])


def _channel_name(channel: object) -> str:
    return f"#{channel.name}" if hasattr(channel, "name") else "this conversation"
