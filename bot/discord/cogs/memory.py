"""`/memory`: the notes that Gofer keeps for this channel and this server."""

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
from subagents.store.notes import NoteRow
from subagents.team import notes


async def _complete_note(interaction: Interaction, typed: str) -> Choices:
    async def options(context: Context) -> dict[str, str]:
        return {it.id: it.text for it in notes.notes_named(await notes.notes_for(context), typed)}

    # They are chosen already, by an id or by words.
    return await complete_from(interaction, "", options)


class Memory(Feature):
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
        kept = await notes.notes_for(context)
        if not kept:
            advice = "No notes here. Tell me “remember that …”, or use `/memory add`."
            await deliver(interaction, Reply(advice))
            return
        lasts = timedelta(days=min(context.settings.retention_days, 36500))
        pages = [f"**{count(len(kept), 'note')}** · `/memory delete` removes one"]
        for note in kept:
            entry = (
                f"{plain(note.text, 700)}\n-# {plain(note.author, 60)}, "
                f"{timestamp(note.created_at)} · for {notes.place_in_words(note.place)}"
                f" · expires {timestamp(note.created_at + lasts)} · `{note.id}`"
            )
            longer = f"{pages[-1]}\n{entry}"
            if size(longer) <= MAX_CONTENT:
                pages[-1] = longer
            else:
                pages.append(entry)
        await deliver_all(interaction, [Reply(page) for page in pages])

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
        said = f"Noted for {notes.place_in_words(place)}: {plain(note.text, 700)}"
        await deliver(interaction, Reply(said))

    @memory.command()
    @app_commands.describe(note="Its id, or some of its words")
    @app_commands.autocomplete(note=_complete_note)
    @answers_errors
    async def delete(self, interaction: Interaction, note: str) -> None:
        """Delete a note."""
        context = await self.begin(interaction, private=True)
        found = await notes.find_note(context, note)
        _check_may_delete(interaction, found)
        await notes.delete_note(context, found)
        await deliver(interaction, Reply(f"Deleted: {plain(found.text, 700)}"))


def _check_may_delete(interaction: Interaction, note: NoteRow) -> None:
    user = interaction.user
    if note.user_id == str(user.id) or not isinstance(user, discord.Member):
        return
    granted = user.guild_permissions if note.place == notes.SERVER else interaction.permissions
    if not (granted.manage_messages or granted.manage_guild):
        raise UsageError("Only its author, or someone with Manage Messages, can delete that note.")
