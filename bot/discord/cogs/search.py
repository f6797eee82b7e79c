"""`/search`, which finds the code that answers a question."""

from dataclasses import asdict, replace

from discord import app_commands

from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, action, answers_errors
from bot.discord.live.destination import deliver_all
from bot.discord.options.read_more import read_more_button
from bot.discord.options.repositories import complete_repository, repository_query
from bot.discord.render.reading import search_replies
from subagents.engine import Context
from subagents.errands.file_search import ERRAND, SearchRequest
from subagents.inputs.memos import claim_memo


class Search(Feature):
    """`/search` and its Read the rest button."""

    @app_commands.command(extras={"example": "/search question: where do we retry webhooks?"})
    @app_commands.describe(
        question="What to find, in plain words",
        repo="Search only this repository",
        branch="Search this branch, tag or commit",
        private="Show it only to you",
    )
    @app_commands.autocomplete(repo=complete_repository)
    @answers_errors
    async def search(
        self,
        interaction: Interaction,
        question: str,
        repo: str | None = None,
        branch: str | None = None,
        private: bool = False,
    ) -> None:
        """Find the files and lines that answer a question."""
        context = await self.begin(interaction, private=private)
        request = SearchRequest(question, repository_query(context, repo), branch)
        await _answer(interaction, context, request)

    @action("search-rest")
    async def read_the_rest(self, interaction: Interaction, memo_id: str) -> None:
        context = await self.begin_update(interaction)
        async with claim_memo(context, memo_id) as state:
            await _answer(interaction, context, replace(SearchRequest(**state), thorough=True))


async def _answer(interaction: Interaction, context: Context, request: SearchRequest) -> None:
    """Run a search and reply with its matches."""
    outcome = await ERRAND.run(context, request)
    controls = await read_more_button(
        context, outcome.result.unread, "search-rest", asdict(request)
    )
    await deliver_all(interaction, search_replies(outcome, controls))
