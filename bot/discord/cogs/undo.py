"""The Undo button of a run that changed the workspace."""

from contextlib import suppress

import discord

from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, action
from bot.discord.interaction.responses import is_private, respond
from bot.discord.messages.markup import plain
from bot.discord.render.work import undo_reply
from subagents.undo.restore import undo


class Undoing(Feature):
    """The Undo button."""

    @action("undo")
    async def press(self, interaction: Interaction, checkpoint: str) -> None:
        """Undo a run's changes, and remove the button once nothing is left to undo."""
        context = await self.begin_update(interaction)
        result = await undo(context, checkpoint, confirmed=True)
        reply = undo_reply(result, f"Undo pressed by {plain(context.caller.name, 60)}")
        await respond(interaction, reply, private=is_private(interaction))
        if not result.left:
            with suppress(discord.HTTPException):
                await interaction.edit_original_response(view=None)
