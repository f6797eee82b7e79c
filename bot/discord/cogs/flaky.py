"""`/flaky`, **Why flaky?**, and **Re-run** under an alert about flaky tests."""

from discord import app_commands

from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, action, answers_errors
from bot.discord.interaction.responses import deliver, is_private, selected_values
from bot.discord.live.front_end import answer_with_job
from bot.discord.live.posting import post_on_click
from bot.discord.options.repositories import complete_repository, find_by_key, repository_query
from bot.discord.render.flaky import known_flaky_replies
from subagents.checkouts.repo_settings import settings_of
from subagents.engine import Context
from subagents.inputs.selection.queries import select_repositories
from subagents.settings.tool_names import RERUN_TOOL
from subagents.testing.flaky.known import known_flaky_tests, test_with_key
from subagents.testing.flaky.report import FlakyRequest
from subagents.testing.search_job import SEARCH, search_request
from subagents.tools.forge import reruns
from subagents.tools.forge.posting import Receipt


class Flaky(Feature):
    """`/flaky`, and the buttons that examine a flaky test or run its checks again."""

    @app_commands.command(extras={"example": "/flaky test: tests/test_pay.py::test_rate"})
    @app_commands.describe(
        repo="A repository; leave out for all, or if there is only one",
        test="A test's ID; leave out to list the flaky tests",
        private="Show it only to you",
    )
    @app_commands.autocomplete(repo=complete_repository)
    @answers_errors
    async def flaky(
        self,
        interaction: Interaction,
        repo: str | None = None,
        test: app_commands.Range[str, 1, 500] | None = None,
        private: bool = False,
    ) -> None:
        """Find why a test is flaky, or list those that are."""
        context = await self.begin(interaction, private=private)
        query = repository_query(context, repo)
        if test:
            await _search(interaction, context, FlakyRequest(repo=query, test=test))
            return
        repositories = await select_repositories(context, query)
        known = await known_flaky_tests(context, repositories)
        huntable = [each.name for each in repositories if settings_of(context.settings, each).test]
        for reply in known_flaky_replies(known, huntable):
            await deliver(interaction, reply)

    @action("flaky")
    async def why_flaky(self, interaction: Interaction, argument: str) -> None:
        """Examine the test that a control names by the keys of its repository and itself."""
        key, _, test_key = (argument or selected_values(interaction)[0]).partition(":")
        context = await self.begin(interaction, private=is_private(interaction))
        repository = find_by_key(context, key)
        test = await test_with_key(context, repository, test_key)
        await _search(interaction, context, FlakyRequest(repo=repository.name, test=test))

    @action("flaky-hunt")
    async def hunt(self, interaction: Interaction, key: str) -> None:
        context = await self.begin(interaction, private=is_private(interaction))
        repository = find_by_key(context, key or selected_values(interaction)[0])
        await _search(interaction, context, FlakyRequest(repo=repository.name))

    @action("rerun")
    async def rerun(self, interaction: Interaction, argument: str) -> None:
        """Have the forge run again the failed jobs of the commit that is named as `KEY:SHA`."""
        key, _, sha = (argument or selected_values(interaction)[0]).partition(":")
        context = await self.begin(interaction)
        repository = find_by_key(context, key)

        async def post(step: Context) -> Receipt:
            return await reruns.rerun_failed_jobs(step, repository, sha)

        await post_on_click(interaction, context, RERUN_TOOL, post, seen=reruns.request_text(sha))


async def _search(interaction: Interaction, context: Context, request: FlakyRequest) -> None:
    await answer_with_job(interaction, context, SEARCH, search_request(request))
