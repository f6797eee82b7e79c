"""`/test`, which runs a repository's tests."""

from dataclasses import asdict

from discord import app_commands

from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, answers_errors
from bot.discord.live.front_end import answer_with_job
from bot.discord.options.repositories import complete_repository, repository_query
from subagents.testing.report import TestRequest
from subagents.testing.run_job import TEST


class Test(Feature):
    """`/test`, which starts a job."""

    @app_commands.command(extras={"example": "/test repo: api rev: #12"})
    @app_commands.describe(
        repo="A repository; leave out if there is only one",
        rev="A branch, tag, commit or #12; leave out for the working tree or default branch",
        only="A test's ID or file, to run just that",
        private="Show it only to you",
    )
    @app_commands.autocomplete(repo=complete_repository)
    @answers_errors
    async def test(
        self,
        interaction: Interaction,
        repo: str | None = None,
        rev: app_commands.Range[str, 1, 300] | None = None,
        only: app_commands.Range[str, 1, 500] | None = None,
        private: bool = False,
    ) -> None:
        """Run a repository's tests."""
        context = await self.begin(interaction, private=private)
        request = TestRequest(
            repo=repository_query(context, repo), rev=rev, only=[only] if only else []
        )
        await answer_with_job(interaction, context, TEST, asdict(request))
