"""What a message holds, however it was made: typed, forwarded, or built of embeds or components."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass

import discord
from discord import components


@dataclass(frozen=True)
class Upload:
    filename: str
    # 0 where Discord does not say.
    size: int
    read: Callable[[], Awaitable[bytes]]


def text_of(message: discord.Message) -> str:
    parts: list[str | None] = []
    for body in _bodies(message):
        parts.append(message.clean_content if body is message else body.content)
        for embed in body.embeds:
            parts += [embed.author.name, embed.title, embed.description]
            parts += [f"{field.name}: {field.value}" for field in embed.fields]
            parts.append(embed.footer.text)
        for item in _nested(body.components):
            if isinstance(item, components.TextDisplay):
                parts.append(item.content)
            elif isinstance(item, components.Button) and item.url:
                parts.append(f"{item.label or 'Link'}: {item.url}")
    return "\n".join(part for part in parts if part)


def uploads_of(message: discord.Message) -> list[Upload]:
    """Its files and pictures. One that a component only links to is not fetched."""
    found: dict[int, Upload] = {}
    for body in _bodies(message):
        found |= {one.id: Upload(one.filename, one.size, one.read) for one in body.attachments}
        for item in _nested(body.components):
            media = getattr(item, "media", None)
            if media and media.attachment_id:
                name = getattr(item, "name", "") or media.url.partition("?")[0].rpartition("/")[2]
                upload = Upload(name, getattr(item, "size", 0) or 0, media.read)
                found.setdefault(media.attachment_id, upload)
    return list(found.values())


def is_blank(message: discord.Message) -> bool:
    return not (text_of(message) or uploads_of(message))


def _bodies(message: discord.Message) -> list[discord.Message | discord.MessageSnapshot]:
    return [message, *message.message_snapshots]


def _nested(items: Iterable[object]) -> Iterator[object]:
    for item in items:
        yield item
        yield from _nested(getattr(item, "children", None) or getattr(item, "items", ()))
        if isinstance(item, components.SectionComponent):
            yield item.accessory
