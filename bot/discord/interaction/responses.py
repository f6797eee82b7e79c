"""Answering a command or a click."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import aiohttp
import discord

from bot.discord.interaction.bot import Interaction
from bot.discord.messages.markup import plain
from bot.discord.messages.reply import (
    ACTION_PREFIX,
    Reply,
    failure_reply,
    message_arguments,
)
from bot.progress_line import ProgressLine
from subagents.jobs.status import EDIT_SECONDS

# All the ways in which a request to Discord fails.
REQUEST_ERRORS = (discord.HTTPException, aiohttp.ClientError, OSError)
_LONGEST_PROGRESS = 200


def parse_action(interaction: Interaction) -> tuple[str, str] | None:
    """Return the action's name and argument from a control's id, or None if it is not Gofer's."""
    data: Mapping[str, Any] = interaction.data or {}
    match data.get("custom_id", "").split(":", 2):
        case [prefix, name, argument] if prefix == ACTION_PREFIX:
            return name, argument
    return None


def selected_values(interaction: Interaction) -> list[str]:
    """Return the values that were picked in a menu."""
    data: Mapping[str, Any] = interaction.data or {}
    return list(data.get("values", ()))


def form_values(interaction: Interaction) -> list[str]:
    """Return what was typed in a form, box by box."""
    data: Mapping[str, Any] = interaction.data or {}
    return [(box["component"]["value"] or "").strip() for box in data["components"]]


def is_private(interaction: Interaction) -> bool:
    """Return whether the answer is for this person alone.

    After `Feature.begin` this is its `private` argument. Otherwise the answer is private if the
    clicked message is.
    """
    on_private = bool(interaction.message and interaction.message.flags.ephemeral)
    return bool(interaction.extras.get("private", on_private))


def show_progress(interaction: Interaction) -> ProgressLine:
    """Return a listener that puts what a slow run is doing in place of the "thinking…" message."""

    async def show(line: str) -> None:
        with suppress(*REQUEST_ERRORS):  # The result will say if Discord is out of reach.
            await _replace_original(interaction, Reply(f"🔄 {plain(line, _LONGEST_PROGRESS)}…"))

    progress = ProgressLine(show, pause=EDIT_SECONDS)
    interaction.extras["progress"] = progress
    return progress


async def deliver(interaction: Interaction, reply: Reply) -> discord.InteractionMessage:
    """Show `reply` in place of the "thinking…" message that `Feature.begin` posted.

    After `Feature.begin_update`, the reply replaces the clicked message instead.
    """
    progress = interaction.extras.pop("progress", None)
    if progress:
        await progress.stop()
    return await _replace_original(interaction, reply)


async def _replace_original(interaction: Interaction, reply: Reply) -> discord.InteractionMessage:
    arguments = message_arguments(interaction.client.engine, reply, editing=True)
    return await interaction.edit_original_response(**arguments)


async def respond(interaction: Interaction, reply: Reply, *, private: bool = False) -> None:
    """Answer at once, or add a further message."""
    arguments = message_arguments(interaction.client.engine, reply)
    if interaction.response.is_done():
        await interaction.followup.send(**arguments, ephemeral=private)
    else:
        await interaction.response.send_message(**arguments, ephemeral=private)


async def tell(interaction: Interaction, text: str) -> None:
    """Send a short message that only this person sees."""
    await respond(interaction, Reply(text), private=True)


async def report_failure(interaction: Interaction, error: BaseException) -> None:
    """Show an error in place of the "thinking…" message, or privately if there is none."""
    reply = failure_reply(interaction.client.engine, error)
    with suppress(discord.NotFound):  # The interaction has expired, so nobody is waiting.
        if interaction.response.type is discord.InteractionResponseType.deferred_channel_message:
            await deliver(interaction, reply)
        else:
            await respond(interaction, reply, private=True)
