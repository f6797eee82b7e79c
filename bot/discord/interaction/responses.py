"""Answering a command or a click."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import discord

from bot.discord.interaction.bot import Interaction
from bot.discord.messages.reply import (
    _PREFIX,
    Reply,
    arguments_of,
    failure_reply,
)


def parse_action(interaction: Interaction) -> tuple[str, str] | None:
    data: Mapping[str, Any] = interaction.data or {}
    parts = data.get("custom_id", "").split(":", 2)
    return (parts[1], parts[2]) if parts[0] == _PREFIX and len(parts) == 3 else None


def chosen(interaction: Interaction) -> list[str]:
    """The values picked in a menu."""
    data: Mapping[str, Any] = interaction.data or {}
    return list(data.get("values", ()))


def filled_in(interaction: Interaction) -> list[str]:
    """What was typed in a form, box by box."""
    data: Mapping[str, Any] = interaction.data or {}
    return [(box["component"]["value"] or "").strip() for box in data["components"]]


def is_private(interaction: Interaction) -> bool:
    """Whether its answer is for this person alone: as promised, or as the clicked message is."""
    on_private = bool(interaction.message and interaction.message.flags.ephemeral)
    return bool(interaction.extras.get("private", on_private))


async def deliver(interaction: Interaction, reply: Reply) -> discord.InteractionMessage:
    """Fill in the message that `begin` promised, or replace the one that `begin_update` held."""
    arguments = arguments_of(interaction.client.engine, reply, editing=True)
    return await interaction.edit_original_response(**arguments)


async def respond(interaction: Interaction, reply: Reply, *, private: bool = False) -> None:
    """Answer at once, or add a further message."""
    send = interaction.followup.send if interaction.response.is_done() else None
    arguments = arguments_of(interaction.client.engine, reply)
    await (send or interaction.response.send_message)(**arguments, ephemeral=private)


async def tell(interaction: Interaction, text: str) -> None:
    """A word to this person alone."""
    await respond(interaction, Reply(text), private=True)


async def report_failure(interaction: Interaction, error: BaseException) -> None:
    reply = failure_reply(interaction.client.engine, error)
    with suppress(discord.NotFound):  # The interaction has expired, so nobody is waiting.
        if interaction.response.type is discord.InteractionResponseType.deferred_channel_message:
            await deliver(interaction, reply)
        else:
            await respond(interaction, reply, private=True)
