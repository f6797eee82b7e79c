"""Whether a message is meant for the bot, and what it says."""

import re
from contextlib import suppress
from dataclasses import replace

import discord

from bot.discord.interaction.bot import BaseBot
from bot.discord.interaction.history import can_read_history, text_of
from bot.discord.interaction.inputs import read_pieces
from subagents.base.errors import GoferError
from subagents.conversations.message import Message
from subagents.inputs.material import Material

INTENT_ADVICE = (
    "With Discord's Message Content intent I could also read mentions of my role, replies that do "
    "not ping me, the message that you reply to, and everything in a thread. Whoever runs me can "
    "turn it on in the Developer Portal and set GOFER_MESSAGE_CONTENT=true."
)
_MENTION = re.compile(r"<(?:@[!&]?|#)(\d+)>")


def replied_to(message: discord.Message) -> discord.Message | None:
    is_reply = message.type is discord.MessageType.reply
    resolved = message.reference.resolved if is_reply and message.reference else None
    return resolved if isinstance(resolved, discord.Message) else None


def is_addressed(bot: BaseBot, message: discord.Message) -> bool:
    """By a mention of the bot or its role, by a reply to it, or in a direct message."""
    parent = replied_to(message)
    mentioned = {one.id for one in (*message.mentions, *message.role_mentions)}
    return (
        message.guild is None
        or not mentioned.isdisjoint(_own_ids(bot, message))
        or (parent is not None and parent.author == bot.user)
    )


def is_withheld(bot: BaseBot, message: discord.Message) -> bool:
    """Without the intent, Discord empties a message that does not mention the bot."""
    return not (bot.settings.message_content or text_of(message) or message.attachments)


def words_of(bot: BaseBot, message: discord.Message) -> str:
    """The text without the bot's name, and with other mentions as people read them."""
    names = {one.id: f"@{one.display_name}" for one in message.mentions}
    names |= {one.id: f"@{one.name}" for one in message.role_mentions}
    names |= {one.id: f"#{one.name}" for one in message.channel_mentions}
    names |= dict.fromkeys(_own_ids(bot, message), "")
    text = _MENTION.sub(lambda found: names.get(int(found[1]), found[0]), message.content)
    return text.lstrip(" ,:").strip()


async def read_turn(
    bot: BaseBot, message: discord.Message, about: discord.Message | None
) -> tuple[Message, list[str]]:
    """What was said, with the message that it is `about`; and what could not be read."""
    pieces, notices = await _pieces(message)
    has_embeds = message.message_snapshots or (message.author.bot and message.embeds)
    attachments = pieces if has_embeds else pieces[1:]
    if about and is_withheld(bot, about):
        notices.append(
            "I could not read the message that this is about: that needs Discord's Message Content "
            "intent (GOFER_MESSAGE_CONTENT). Right-click it, then Apps, then Explain, or paste it."
        )
    elif about:
        pieces, skipped = await _pieces(about)
        attachments += [replace(one, name=f"replied to: {one.name}") for one in pieces]
        notices += skipped
    return Message(words_of(bot, message), tuple(attachments)), notices


async def opening_message(
    user: discord.User | discord.Member, thread: discord.Thread
) -> discord.Message | None:
    """The message that a thread was opened on, or a forum post's first."""
    home = thread.parent if isinstance(thread.parent, discord.TextChannel) else thread
    with suppress(discord.HTTPException):
        if can_read_history(user, home):
            return await home.fetch_message(thread.id)
    return None


async def _pieces(message: discord.Message) -> tuple[list[Material], list[str]]:
    try:
        return await read_pieces(message)
    except GoferError as error:
        return [], [str(error)]


def _own_ids(bot: BaseBot, message: discord.Message) -> list[int]:
    """The bot's and its own role's. A role that it shares with people is not managed."""
    roles = [role for role in message.guild.me.roles if role.managed] if message.guild else []
    return [one.id for one in (bot.user, *roles) if one]
