"""`/prove`, and the buttons that prove a pull request and post its proof."""

from discord import app_commands

from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, action, answers_errors
from bot.discord.interaction.responses import is_private, selected_values
from bot.discord.live.front_end import answer_with_job
from bot.discord.live.posting import post_on_click
from bot.discord.options.repositories import complete_repository, find_by_key, repository_query
from subagents.inputs.memos import recall_memo
from subagents.settings.tool_names import POST_PROOF_TOOL
from subagents.testing.proof.report import ProofRequest
from subagents.testing.proof.result import PROOF_JSON
from subagents.testing.search_job import SEARCH, search_request
from subagents.tools.forge.proofs import post_proof


class Prove(Feature):
    """`/prove`, **Prove** and **Post proof**."""

    @app_commands.command(extras={"example": "/prove repo: api changes: #142"})
    @app_commands.describe(
        repo="A repository; leave out if there is only one",
        changes="A branch, a commit, a range a..b or #12; leave out for your latest work",
        private="Show it only to you",
    )
    @app_commands.autocomplete(repo=complete_repository)
    @answers_errors
    async def prove(
        self,
        interaction: Interaction,
        repo: str | None = None,
        changes: app_commands.Range[str, 1, 300] | None = None,
        private: bool = False,
    ) -> None:
        """Show whether a change is safe to merge, by running its tests."""
        context = await self.begin(interaction, private=private)
        request = ProofRequest(repo=repository_query(context, repo), changes=changes)
        await answer_with_job(interaction, context, SEARCH, search_request(request))

    @action("prove-pull")
    async def prove_pull(self, interaction: Interaction, handle: str) -> None:
        """Prove the pull request that a button or a menu names as `KEY:NUMBER`."""
        key, _, number = (handle or selected_values(interaction)[0]).partition(":")
        context = await self.begin(interaction, private=is_private(interaction))
        request = ProofRequest(repo=find_by_key(context, key).name, changes=f"#{number}")
        await answer_with_job(interaction, context, SEARCH, search_request(request))

    @action("prove-post")
    async def post(self, interaction: Interaction, memo_id: str) -> None:
        context = await self.begin(interaction, private=is_private(interaction))
        proof = PROOF_JSON.validate_python(await recall_memo(context, memo_id))
        await post_on_click(
            interaction, context, POST_PROOF_TOOL, lambda step: post_proof(step, proof)
        )
