"""`/prs` and its buttons."""

from discord import app_commands

from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, action, answers_errors
from bot.discord.interaction.responses import deliver
from bot.discord.options.repositories import (
    complete_repository,
    keep_selection,
    narrow_to_selection,
    repository_query,
)
from bot.discord.render.pulls import inbox_reply
from subagents.engine import Context
from subagents.team.pulls.inbox import inbox


class PullRequests(Feature):
    """`/prs`, and the buttons that page and refresh its list."""

    @app_commands.command(extras={"example": "/prs"})
    @app_commands.describe(
        repo="A name, path or glob; leave out for all", private="Show it only to you"
    )
    @app_commands.autocomplete(repo=complete_repository)
    @answers_errors
    async def prs(
        self, interaction: Interaction, repo: str | None = None, private: bool = False
    ) -> None:
        """Show the pull requests that wait for you, and for the team."""
        context = await self.begin(interaction, private=private)
        outcome = await inbox(context, repository_query(context, repo), fresh=False)
        selection = await keep_selection(context, repo, outcome.result.repos)
        await deliver(interaction, inbox_reply(outcome, context.caller.user_id, selection, page=0))

    @action("prs")
    async def from_status(self, interaction: Interaction, selection: str) -> None:
        """Show privately the pull requests of the repositories on a status card."""
        context = await self.begin(interaction, private=True)
        await _show_inbox(interaction, context, f"0:{selection}")

    @action("prs-page")
    async def turn_page(self, interaction: Interaction, argument: str) -> None:
        await _show_inbox(interaction, await self.begin_change(interaction), argument)

    @action("prs-refresh")
    async def refresh(self, interaction: Interaction, argument: str) -> None:
        await _show_inbox(interaction, await self.begin_change(interaction), argument, fresh=True)


async def _show_inbox(
    interaction: Interaction, context: Context, argument: str, *, fresh: bool = False
) -> None:
    """Show the page that `argument` names as `PAGE:SELECTION`. `fresh` asks the forge again."""
    page, _, selection = argument.partition(":")
    narrowed, _missing_count = await narrow_to_selection(context, selection)
    outcome = await inbox(narrowed, None, fresh=fresh)
    await deliver(interaction, inbox_reply(outcome, context.caller.user_id, selection, int(page)))
