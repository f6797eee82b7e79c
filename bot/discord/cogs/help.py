"""`/help`, written from the commands themselves."""

import discord
from discord import app_commands

from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, answers_errors
from bot.discord.interaction.responses import respond
from bot.discord.messages.reply import Reply
from bot.phrases.help import by_purpose

_TRY_FIRST = """\
**Try first**
1. `/gitstatus` shows what needs attention.
2. `/radar` finds branches that will not merge.
3. Mention me with a question about your code."""


class Help(Feature):
    """`/help`, which shows each command's example and description."""

    @app_commands.command(extras={"example": "/help"})
    @answers_errors
    async def help(self, interaction: Interaction) -> None:
        """List what Gofer can do."""
        tree = self.bot.tree
        lines = {
            command.name: f"`{command.extras['example']}`\n-# {command.description}"
            for command in tree.get_commands(type=discord.AppCommandType.chat_input)
        }
        entries = [_TRY_FIRST]
        for purpose, names in by_purpose(lines).items():
            entries.append("\n".join([f"**To {purpose}**", *(lines[name] for name in names)]))
        menus = tree.get_commands(type=discord.AppCommandType.message)
        if menus:
            apps = ", ".join(sorted(menu.name for menu in menus))
            entries.append(f"**Right-click a message, then Apps** · {apps}")
        embed = discord.Embed(title="What Gofer can do", description="\n\n".join(entries))
        await respond(interaction, Reply(embeds=[embed]), private=True)
