"""What an errand reads in Discord: pasted text, an attachment or a whole message."""

import asyncio

import aiohttp
import discord

from bot.discord.reading.content import Upload, text_of, uploads_of
from subagents.base.errors import GoferError, UsageError
from subagents.inputs.material import Material, check_size, combine, from_bytes, from_text

# The bot holds many people's files at once, so it takes less than the terminal does.
MAX_ATTACHMENT_BYTES = 25_000_000


async def read_attachment(attachment: discord.Attachment | Upload) -> Material:
    check_size(attachment.filename, attachment.size, MAX_ATTACHMENT_BYTES)
    try:
        data = await attachment.read()
    except (discord.HTTPException, aiohttp.ClientError, TimeoutError):
        raise GoferError(
            f"Discord did not hand over {attachment.filename}. Attach it again."
        ) from None
    return await asyncio.to_thread(from_bytes, attachment.filename, data)


async def read_options(text: str | None, file: discord.Attachment | None) -> Material | None:
    """Read a command's `text` and `file` options as one, or return None if both are empty."""
    pieces = [from_text("the pasted text", text)] if text else []
    if file:
        pieces.append(await read_attachment(file))
    return combine(pieces) if pieces else None


async def read_message(message: discord.Message) -> tuple[Material, list[str]]:
    """Return a message and its attachments as one, and a notice for each that was skipped."""
    pieces, skipped = await read_pieces(message)
    return combine(pieces), skipped


async def read_pieces(message: discord.Message) -> tuple[list[Material], list[str]]:
    """Return a message's text and each attachment apart, and a notice for each skipped."""
    pieces = [from_text(f"{message.author.display_name}'s message", text_of(message))]
    skipped = []
    total_bytes = 0
    for attachment in uploads_of(message):
        try:
            check_size("The message", total_bytes + attachment.size, MAX_ATTACHMENT_BYTES)
            pieces.append(await read_attachment(attachment))
            total_bytes += attachment.size
        except GoferError as error:
            skipped.append(f"Skipped {attachment.filename}: {error}")
    if all(piece.is_empty for piece in pieces):
        raise UsageError(" ".join(["That message has no text or screenshot to read.", *skipped]))
    return pieces, skipped
