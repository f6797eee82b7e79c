"""The Undo button of a run that changed the workspace."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import discord

from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, action
from bot.discord.interaction.responses import is_private, respond
from bot.discord.messages.markup import plain
from bot.discord.messages.reply import message_arguments
from bot.discord.render.work import undo_reply, undone_card
from subagents.checkouts.cards import ChangeCard
from subagents.engine.public import make_public
from subagents.undo.restore import UndoResult, undo


class Undoing(Feature):
    """The Undo button."""

    @action("undo")
    async def press(self, interaction: Interaction, checkpoint: str) -> None:
        """Undo a run's changes, and remove the button once nothing is left to undo."""
        context = await self.begin_update(interaction)
        result = await undo(context, checkpoint, confirmed=True)
        reply = undo_reply(result, f"Undo pressed by {plain(context.caller.name, 60)}")
        await respond(interaction, reply, private=is_private(interaction))
        await redraw_card(interaction, result)


async def redraw_card(
    interaction: Interaction,
    result: UndoResult,
    cards: Sequence[ChangeCard] = (),
    memo_id: str = "",
) -> None:
    """Have the message whose Undo was pressed show what is left. Its text stays.

    `cards` are the changes that remain, and `memo_id` is for their buttons. The press must have
    been acknowledged with `begin_update`.
    """
    message = interaction.message
    assert message
    engine = interaction.client.engine
    reply = undone_card(cards, result, memo_id, partial(make_public, engine))
    arguments = message_arguments(engine, reply, editing=True)
    changes = {"view": arguments["view"]}
    # Gofer's cards are `rich` embeds, unlike the previews that Discord adds to links.
    has_card = any(embed.type == "rich" for embed in message.embeds)
    if has_card:
        changes["embeds"] = arguments["embeds"]
    # A failed edit does no harm, since a separate reply has said what was undone.
    with suppress(discord.HTTPException):
        await interaction.edit_original_response(**changes)
