"""`/memory`: the notes that Gofer keeps for this channel and this server."""

from collections.abc import Sequence
from datetime import timedelta

import discord
from discord import app_commands

from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, answers_errors
from bot.discord.interaction.responses import deliver
from bot.discord.live.destination import deliver_all
from bot.discord.messages.markup import MAX_CONTENT, plain, size, timestamp
from bot.discord.messages.reply import Reply
from bot.discord.options.repositories import Choices, complete_from
from subagents.base.errors import UsageError
from subagents.base.text import count
from subagents.engine import Context
from subagents.team import notes
from subagents.team.note_list import find_note, notes_named, notes_to_list

_LONGEST_NOTE = 700
_LONGEST_AUTHOR = 60
# A lifetime of more than a century could overflow a date.
_MOST_RETENTION_DAYS = 36500


async def _complete_note(interaction: Interaction, typed: str) -> Choices:
    """Suggest the notes whose id or words match `typed`."""

    async def options(context: Context) -> dict[str, str]:
        matching = notes_named(await notes_to_list(context), typed)
        return {note.id: note.text for note in matching}

    # `options` has filtered by `typed` already, so `complete_from` gets no text to filter by.
    return await complete_from(interaction, "", options)


class Memory(Feature):
    """`/memory list`, `/memory add` and `/memory delete`."""

    memory = app_commands.Group(
        name="memory",
        description="What Gofer remembers in this channel and this server.",
        extras={"example": "/memory list"},
    )

    @memory.command(name="list")
    @app_commands.describe(private="Show it only to you; that is the default")
    @answers_errors
    async def show(self, interaction: Interaction, private: bool = True) -> None:
        """Show the notes that hold here, with who said each and when."""
        context = await self.begin(interaction, private=private)
        stored_notes = await notes_to_list(context)
        if not stored_notes:
            advice = "No notes here. Tell me “remember that …”, or use `/memory add`."
            await deliver(interaction, Reply(advice))
            return
        await deliver_all(interaction, _note_pages(stored_notes, context.settings.retention_days))

    @memory.command()
    @app_commands.describe(text="One sentence", server="For every channel, not only this one")
    @answers_errors
    async def add(self, interaction: Interaction, text: str, server: bool = False) -> None:
        """Keep a note for later conversations."""
        context = await self.begin(interaction)
        if not context.permissions.offers("remember", "reads"):
            raise UsageError("Notes are turned off here: remember is not among the allowed tools.")
        place = notes.place_for(context, for_server=server)
        note = await notes.keep_note(context, text, place, context.caller)
        confirmation = f"Noted for {notes.place_in_words(place)}: {plain(note.text, _LONGEST_NOTE)}"
        await deliver(interaction, Reply(confirmation))

    @memory.command()
    @app_commands.describe(note="Its id, or some of its words")
    @app_commands.autocomplete(note=_complete_note)
    @answers_errors
    async def delete(self, interaction: Interaction, note: str) -> None:
        """Delete a note."""
        context = await self.begin(interaction, private=True)
        stored_note = await find_note(context, note)
        _check_may_delete(interaction, stored_note)
        await notes.delete_note(context, stored_note)
        await deliver(interaction, Reply(f"Deleted: {plain(stored_note.text, _LONGEST_NOTE)}"))


def _note_pages(stored_notes: Sequence[notes.Note], retention_days: float) -> list[Reply]:
    """List notes with their author, place and expiry, in as many messages as they need."""
    lifetime = timedelta(days=min(retention_days, _MOST_RETENTION_DAYS))
    pages = [f"**{count(len(stored_notes), 'note')}** · `/memory delete` removes one"]
    for note in stored_notes:
        entry = (
            f"{plain(note.text, _LONGEST_NOTE)}\n-# {plain(note.author, _LONGEST_AUTHOR)}, "
            f"{timestamp(note.created_at)} · for {notes.place_in_words(note.place)}"
            f" · expires {timestamp(note.created_at + lifetime)} · `{note.id}`"
        )
        longer_page = f"{pages[-1]}\n{entry}"
        if size(longer_page) <= MAX_CONTENT:
            pages[-1] = longer_page
        else:
            pages.append(entry)
    return [Reply(page) for page in pages]


def _check_may_delete(interaction: Interaction, note: notes.Note) -> None:
    """Raise UsageError in a server, unless this person wrote the note or moderates its place."""
    user = interaction.user
    is_author = note.user_id == str(user.id)
    if is_author or not isinstance(user, discord.Member):
        return
    granted = user.guild_permissions if note.place == notes.SERVER else interaction.permissions
    if not (granted.manage_messages or granted.manage_guild):
        raise UsageError("Only its author, or someone with Manage Messages, can delete that note.")
