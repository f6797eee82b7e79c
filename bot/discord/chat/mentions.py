"""Whether a message is meant for the bot, and what it says."""

import hashlib
import re
from dataclasses import replace

import discord

from bot.discord.interaction.bot import BaseBot
from bot.discord.reading.content import is_blank
from bot.discord.reading.inputs import read_pieces
from subagents.base.errors import GoferError
from subagents.conversations.message import Message
from subagents.inputs.material import Material

INTENT_ADVICE = (
    "With Discord's Message Content intent I could also read mentions of my role, every reply to "
    "me, forwards, the message that you reply to, and everything in a thread. Whoever runs me can "
    "turn it on in the Developer Portal and set GOFER_MESSAGE_CONTENT=true."
)
_KEY_LENGTH = 24
# The mention of a user, a role or a channel. The group is its id.
_MENTION = re.compile(r"<(?:@[!&]?|#)(\d+)>")


def message_key(message: discord.Message) -> str:
    """Return a short key that is the same for every bot that hears this message."""
    identity = ascii((message.channel.id, message.id, message.content))
    return hashlib.sha256(identity.encode()).hexdigest()[:_KEY_LENGTH]


def replied_to(message: discord.Message) -> discord.Message | None:
    """Return the message that this one replies to, if Discord has sent it along."""
    is_reply = message.type is discord.MessageType.reply
    resolved = message.reference.resolved if is_reply and message.reference else None
    return resolved if isinstance(resolved, discord.Message) else None


def is_addressed(bot: BaseBot, message: discord.Message) -> bool:
    """Return whether a message mentions the bot or its role, replies to it, or is direct."""
    parent = replied_to(message)
    mentioned = {target.id for target in (*message.mentions, *message.role_mentions)}
    return (
        message.guild is None
        or not mentioned.isdisjoint(_ids_meaning_bot(bot, message))
        or (parent is not None and parent.author == bot.user)
    )


def is_withheld(bot: BaseBot, message: discord.Message) -> bool:
    """Return whether Discord may have emptied a message.

    Without the Message Content intent, Discord empties messages that do not mention the bot.
    """
    return not bot.settings.message_content and is_blank(message)


def words_of(bot: BaseBot, message: discord.Message) -> str:
    """Return a message's text without the bot's name, and other mentions as people read them."""
    names = {user.id: f"@{user.display_name}" for user in message.mentions}
    names |= {role.id: f"@{role.name}" for role in message.role_mentions}
    names |= {channel.id: f"#{channel.name}" for channel in message.channel_mentions}
    names |= dict.fromkeys(_ids_meaning_bot(bot, message), "")
    text = _MENTION.sub(lambda match: names.get(int(match[1]), match[0]), message.content)
    return text.lstrip(" ,:").strip()


async def read_turn(
    bot: BaseBot, message: discord.Message, about: discord.Message | None
) -> tuple[Message, list[str]]:
    """Read a Discord message, and the one that it is `about`, into the message of a turn.

    Also return a notice for each thing that could not be read.
    """
    pieces, notices = await pieces_in(message)
    # The first piece is the message's text, which becomes the question below. It is attached too
    # only if it holds more than the typed words: a bot's embeds and components, or a forward.
    has_bot_layout = message.author.bot and (message.embeds or message.components)
    has_more_than_words = has_bot_layout or message.message_snapshots
    attachments = pieces if has_more_than_words else pieces[1:]
    if about and is_withheld(bot, about):
        notices.append(
            "I could not read the message that this is about: that needs Discord's Message Content "
            "intent (GOFER_MESSAGE_CONTENT). Right-click it, then Apps, then Explain, or paste it."
        )
    elif about:
        pieces, skipped = await pieces_in(about)
        attachments += [replace(piece, name=f"asked about: {piece.name}") for piece in pieces]
        notices += skipped
    is_typed = not (message.author.bot or message.webhook_id)
    return Message(words_of(bot, message), tuple(attachments), is_typed=is_typed), notices


async def pieces_in(message: discord.Message) -> tuple[list[Material], list[str]]:
    """Return a message's text and then its files, and a notice for each unreadable one."""
    try:
        return await read_pieces(message)
    except GoferError as error:
        return [], [str(error)]


def _ids_meaning_bot(bot: BaseBot, message: discord.Message) -> list[int]:
    """Return the ids whose mention means the bot: its own, its role's, and its namesake's.

    A role with the bot's name, such as the team's usual one, looks just like it when mentioned.
    """
    assert bot.user
    if message.guild is None:
        return [bot.user.id]
    member = message.guild.me
    names = {member.name.casefold(), member.display_name.casefold()}
    managed_roles = [role for role in member.roles if role.managed]
    namesakes = [role for role in message.role_mentions if role.name.casefold() in names]
    return [bot.user.id, *(role.id for role in (*managed_roles, *namesakes))]
