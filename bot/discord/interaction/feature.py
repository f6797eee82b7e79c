"""The base of every cog, with its buttons and right-click menus."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import discord
from discord import app_commands
from discord.ext import commands

from bot.discord.interaction.bot import BaseBot, Interaction
from bot.discord.interaction.responses import report_failure, show_progress
from subagents.base.errors import GoferError
from subagents.engine import Context

Method = TypeVar("Method", bound=Callable[..., Any])


def action(name: str) -> Callable[[Method], Method]:
    """Make `(self, interaction, argument)` handle the buttons, menus and forms called `name`."""
    return _marker("action_name", name)


def message_menu(name: str) -> Callable[[Method], Method]:
    """Put `(self, interaction, message)` in a message's right-click menu."""
    return _marker("menu_name", name)


def _marker(attribute: str, name: str) -> Callable[[Method], Method]:
    """Return a decorator that sets a method's `attribute` to `name`, for `Feature` to find."""

    def mark(method: Method) -> Method:
        setattr(method, attribute, name)
        return method

    return mark


class Feature(commands.Cog):
    """A command family. Give each command `extras={"example": ...}` for `/help`."""

    def __init__(self, bot: BaseBot) -> None:
        """Register the methods that are marked with `@action` or `@message_menu`."""
        self.bot = bot
        for attribute, function in inspect.getmembers(type(self), inspect.isfunction):
            method = getattr(self, attribute)
            action_name = getattr(function, "action_name", None)
            if action_name:
                bot.actions[action_name] = method
            menu_name = getattr(function, "menu_name", None)
            if menu_name:
                bot.tree.add_command(app_commands.ContextMenu(name=menu_name, callback=method))

    async def context(self, interaction: Interaction) -> Context:
        return await self.bot.context_for(interaction.user, interaction.channel)

    async def begin(self, interaction: Interaction, *, private: bool = False) -> Context:
        """Tell Discord that a new message will follow, and return the run's context.

        Call this before any slow work. Until `deliver`, the message then shows the run's progress.
        """
        interaction.extras["private"] = private
        await interaction.response.defer(thinking=True, ephemeral=private)
        progress = show_progress(interaction)
        context = await self.context(interaction)
        return context.listening(progress)

    async def begin_update(self, interaction: Interaction) -> Context:
        """Acknowledge a button whose answer replaces the message that it is on."""
        await interaction.response.defer()
        return await self.context(interaction)

    async def begin_change(self, interaction: Interaction) -> Context:
        """Acknowledge a button, and return the run's context.

        If whoever ran the command pressed it, the answer replaces the button's message. Anyone
        else gets a private message of their own.
        """
        origin = interaction.message.interaction_metadata if interaction.message else None
        if origin and origin.user.id != interaction.user.id:
            return await self.begin(interaction, private=True)
        return await self.begin_update(interaction)


def answers_errors(callback: Method) -> Method:
    """Make a command answer with any GoferError, so that only bugs reach the error handlers."""

    @wraps(callback)
    async def answer(*arguments: Any, **options: Any) -> None:
        try:
            await callback(*arguments, **options)
        except GoferError as error:
            interaction = next(
                value for value in arguments if isinstance(value, discord.Interaction)
            )
            await report_failure(interaction, error)

    return cast(Method, answer)
