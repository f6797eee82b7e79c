"""Reading what was said in a channel."""

import discord
from discord import app_commands

from bot.discord.interaction.content import text_of, uploads_of
from subagents.base.errors import GoferError
from subagents.base.text import count
from subagents.inputs.material import Material, from_text

_RECENT = 15


def can_read_history(user: discord.User | discord.Member, channel: object) -> bool:
    """The bot must not read for someone what they may not read themselves."""
    if not isinstance(user, discord.Member):
        return isinstance(channel, discord.DMChannel)
    if not isinstance(channel, discord.abc.GuildChannel | discord.Thread):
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
        if not (isinstance(channel, discord.abc.Messageable) and await _may_read(user, channel)):
            raise GoferError("You cannot read that channel's history, so I won't read it for you.")
        fetched = [message async for message in channel.history(limit=limit + 1)]
    except discord.Forbidden:
        raise GoferError(
            "I cannot read that channel. Ask an admin to give me View Channel "
            "and Read Message History there."
        ) from None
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


async def _may_read(user: discord.User | discord.Member, channel: object) -> bool:
    if not can_read_history(user, channel):
        return False
    # A private thread has its parent's permissions, but only its members and moderators see it.
    if (
        isinstance(channel, discord.Thread)
        and channel.is_private()
        and isinstance(user, discord.Member)
    ):
        try:
            return channel.permissions_for(user).manage_threads or bool(
                await channel.fetch_member(user.id)
            )
        except discord.NotFound:
            return False
    return True


def _line_of(message: discord.Message) -> str:
    """On one line, so that nobody's text can pose as another's message."""
    files = (f"(attached {one.filename})" for one in uploads_of(message))
    return " ".join([*from_text("a message", text_of(message)).text.split(), *files])
