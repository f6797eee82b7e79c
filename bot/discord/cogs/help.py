"""`/help`, written from the commands themselves."""

import discord
from discord import app_commands

from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, answers_errors
from bot.discord.interaction.responses import respond
from bot.discord.messages.reply import Reply


class Help(Feature):
    @app_commands.command(extras={"example": "/help"})
    @answers_errors
    async def help(self, interaction: Interaction) -> None:
        """List what Gofer can do."""
        tree = self.bot.tree
        commands = tree.get_commands(type=discord.AppCommandType.chat_input)
        entries = [
            f"**/{command.name}** · {command.description}\n`{command.extras['example']}`"
            for command in sorted(commands, key=lambda one: (one.name != "gitstatus", one.name))
        ]
        if menus := tree.get_commands(type=discord.AppCommandType.message):
            names = ", ".join(sorted(menu.name for menu in menus))
            entries.append(f"**Right-click a message, then Apps** · {names}")
        embed = discord.Embed(title="What Gofer can do", description="\n\n".join(entries))
        await respond(interaction, Reply(embeds=[embed]), private=True)
