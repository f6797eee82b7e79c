"""`/summarize`, and Summarize in a message's right-click menu."""

from dataclasses import replace

import discord
from discord import app_commands

from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, action, answers_errors, message_menu
from bot.discord.live.destination import deliver_all
from bot.discord.options.read_more import read_more_button
from bot.discord.reading.history import read_conversation
from bot.discord.reading.inputs import read_message, read_options
from bot.discord.render.reading import summary_replies
from subagents.base.errors import UsageError
from subagents.engine import Context
from subagents.errands.summarize import ERRAND, MOST_CHARACTERS, SummaryRequest
from subagents.inputs.material import Material, from_memo, to_memo
from subagents.inputs.memos import claim_memo

DEFAULT_MESSAGES = 50


class Summarize(Feature):
    """`/summarize`, its right-click menu and its Read the rest button."""

    @app_commands.command(extras={"example": "/summarize messages: 100"})
    @app_commands.describe(
        text="Text to summarise; leave out for this channel",
        file="A text file or a screenshot",
        messages=f"How many of the last messages ({DEFAULT_MESSAGES} unless you say)",
        channel="Another channel or thread; only you will see its summary",
        private="Show it only to you",
    )
    @answers_errors
    async def summarize(
        self,
        interaction: Interaction,
        text: str | None = None,
        file: discord.Attachment | None = None,
        messages: app_commands.Range[int, 1, 1000] | None = None,
        channel: discord.TextChannel
        | discord.VoiceChannel
        | app_commands.AppCommandThread
        | None = None,
        private: bool = False,
    ) -> None:
        """Summarise this channel, some text or a file."""
        # Another channel's summary is private, since not everyone here may be allowed to read it.
        is_elsewhere = channel is not None and channel.id != interaction.channel_id
        context = await self.begin(interaction, private=private or is_elsewhere)
        if (text or file) and (messages or channel):
            raise UsageError("Give either text or a file, or messages and a channel, not both.")
        material = await read_options(text, file)
        if material:
            await _answer(interaction, context, material)
            return
        if not context.settings.message_content:
            raise UsageError(
                "Summarising a channel needs Discord's Message Content intent. Whoever runs me can "
                "turn it on in the Developer Portal and set GOFER_MESSAGE_CONTENT=true. "
                "Until then give text or a file, or right-click a message: Apps, then Summarize."
            )
        material, links = await read_conversation(
            interaction.user, channel or interaction.channel, messages or DEFAULT_MESSAGES
        )
        await _answer(interaction, context, material, links)

    @message_menu("Summarize")
    @answers_errors
    async def summarize_message(self, interaction: Interaction, message: discord.Message) -> None:
        context = await self.begin(interaction, private=message.flags.ephemeral)
        material, skipped = await read_message(message)
        await _answer(interaction, context, material, notices=tuple(skipped))

    @action("summarize-rest")
    async def read_the_rest(self, interaction: Interaction, memo_id: str) -> None:
        context = await self.begin_update(interaction)
        async with claim_memo(context, memo_id) as state:
            material = from_memo(state["material"])
            await _answer(interaction, context, material, tuple(state["links"]), thorough=True)


async def _answer(
    interaction: Interaction,
    context: Context,
    material: Material,
    links: tuple[str, ...] = (),
    *,
    notices: tuple[str, ...] = (),
    thorough: bool = False,
) -> None:
    """Summarise `material` and reply. For a conversation, `links` lead to its messages."""
    request = SummaryRequest(
        material.text, name=material.name, images=material.images, links=links, thorough=thorough
    )
    outcome = await ERRAND.run(context, request)
    outcome = replace(outcome, notices=(*notices, *outcome.notices))
    # The Read the rest button keeps no more than a thorough run would read.
    length = len(material.text)
    if length > MOST_CHARACTERS:
        name = f"the first {MOST_CHARACTERS:,} of {length:,} characters of {material.name}"
        material = replace(material, name=name, text=material.text[:MOST_CHARACTERS])
    state = {"material": to_memo(material), "links": links}
    controls = await read_more_button(context, outcome.result.unread, "summarize-rest", state)
    await deliver_all(interaction, summary_replies(outcome, controls))
