"""Reading what was said in a channel."""

import discord

_RECENT = 15


def text_of(message: discord.Message) -> str:
    """A message's content with its embeds, which is where a build alert keeps its text."""
    parts: list[str | None] = [message.clean_content]
    embeds = list(message.embeds)
    for forwarded in message.message_snapshots:
        parts.append(forwarded.content)
        embeds += forwarded.embeds
    for embed in embeds:
        parts += [embed.author.name, embed.title, embed.description]
        parts += [f"{field.name}: {field.value}" for field in embed.fields]
        parts.append(embed.footer.text)
    return "\n".join(part for part in parts if part)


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
