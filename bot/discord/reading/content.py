"""What a message holds, however it was made: typed, forwarded, or built of embeds or components."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass

import discord
from discord import components


@dataclass(frozen=True)
class Upload:
    """A file or picture in a message, whether attached or part of a component."""

    filename: str
    # The size is 0 where Discord does not say.
    size: int
    read: Callable[[], Awaitable[bytes]]


def text_of(message: discord.Message) -> str:
    """Return all of a message's text, with that of its embeds, components and forwards."""
    parts: list[str | None] = []
    for body in _message_and_forwards(message):
        # `clean_content` spells mentions out as names. A forward has only its raw content.
        parts.append(message.clean_content if body is message else body.content)
        for embed in body.embeds:
            parts += [embed.author.name, embed.title, embed.description]
            parts += [f"{field.name}: {field.value}" for field in embed.fields]
            parts.append(embed.footer.text)
        for item in _walk_components(body.components):
            if isinstance(item, components.TextDisplay):
                parts.append(item.content)
            elif isinstance(item, components.Button) and item.url:
                parts.append(f"{item.label or 'Link'}: {item.url}")
    return "\n".join(part for part in parts if part)


def uploads_of(message: discord.Message) -> list[Upload]:
    """Return a message's files and pictures, except those that a component only links to."""
    uploads: dict[int, Upload] = {}
    for body in _message_and_forwards(message):
        for attachment in body.attachments:
            uploads[attachment.id] = Upload(attachment.filename, attachment.size, attachment.read)
        for item in _walk_components(body.components):
            media = getattr(item, "media", None)
            if media and media.attachment_id:
                name_in_url = media.url.partition("?")[0].rpartition("/")[2]
                name = getattr(item, "name", "") or name_in_url
                size = getattr(item, "size", 0) or 0
                uploads.setdefault(media.attachment_id, Upload(name, size, media.read))
    return list(uploads.values())


def is_blank(message: discord.Message) -> bool:
    return not (text_of(message) or uploads_of(message))


def _message_and_forwards(
    message: discord.Message,
) -> list[discord.Message | discord.MessageSnapshot]:
    return [message, *message.message_snapshots]


def _walk_components(items: Iterable[object]) -> Iterator[object]:
    """Yield each component, followed by those that are nested in it."""
    for item in items:
        yield item
        yield from _walk_components(getattr(item, "children", None) or getattr(item, "items", ()))
        if isinstance(item, components.SectionComponent):
            yield item.accessory
