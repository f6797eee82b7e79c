"""`/usage`, which shows what a server's model calls cost."""

from dataclasses import replace

from discord import app_commands

from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, answers_errors
from bot.discord.interaction.responses import deliver
from bot.discord.render.usage import usage_card
from subagents.admin.accounting import MAX_DAYS, usage_csv, usage_report
from subagents.base.errors import UsageError

# This keeps the file well under Discord's 10 MiB.
MAX_ROWS = 20_000


class UsageFigures(Feature):
    """`/usage`."""

    @app_commands.command(extras={"example": "/usage days: 7"})
    @app_commands.describe(
        days="How far back, counting today",
        csv="Attach a row for each call",
        private="Show it only to you",
    )
    @answers_errors
    async def usage(
        self,
        interaction: Interaction,
        days: app_commands.Range[int, 1, MAX_DAYS] = 30,
        csv: bool = False,
        private: bool = False,
    ) -> None:
        """Show what this server's model calls cost."""
        if interaction.guild_id is None:
            raise UsageError("Usage is kept by server. Ask in one, or run `gofer usage`.")
        # With `csv` the reply is always private, since the rows say who did what in which channel.
        context = await self.begin(interaction, private=private or csv)
        guild_id = str(interaction.guild_id)
        reply = usage_card(await usage_report(context, days, guild_id=guild_id))
        if csv:
            user_id = None if interaction.permissions.manage_guild else context.caller.user_id
            table = await usage_csv(
                context, days, guild_id=guild_id, user_id=user_id, limit=MAX_ROWS
            )
            notes = []
            if user_id:
                notes.append("The file has your own calls. Manage Server gets everyone's.")
            reached_row_limit = table.count("\n") > MAX_ROWS  # The heading is a line too.
            if reached_row_limit:
                notes.append(f"It stops at the newest {MAX_ROWS:,}; `gofer usage --csv` has all.")
            reply = replace(reply, content=" ".join(notes), files={"usage.csv": table})
        await deliver(interaction, reply)
