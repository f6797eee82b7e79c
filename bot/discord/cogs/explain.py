"""`/explain`, and Explain in a message's right-click menu."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import discord
from discord import app_commands

from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, action, answers_errors, message_menu
from bot.discord.live.destination import deliver_all
from bot.discord.options.fix_it import fix_it_button
from bot.discord.options.read_more import read_more_button
from bot.discord.options.repositories import complete_repository, repository_query
from bot.discord.reading.inputs import read_message, read_options
from bot.discord.render.reading import explanation_replies
from subagents.base.errors import UsageError
from subagents.base.text import shorten
from subagents.engine import Context
from subagents.errands.explain import ERRAND, THOROUGH_TOKENS, ExplainRequest
from subagents.forges.breakage import Breakage
from subagents.inputs.logs import Log
from subagents.inputs.material import Material, from_memo, to_memo
from subagents.inputs.memos import claim_memo

_LONGEST_TASK = 200
# The Fix it button passes on at most this many characters from the end of the input.
_SOURCE_TAIL_LENGTH = 100_000
# A stored excerpt takes nine tenths of the tokens that a thorough run may read.
_EXCERPT_TOKENS = THOROUGH_TOKENS * 9 // 10


class Explain(Feature):
    """`/explain`, its right-click menu and its Read the rest button."""

    @app_commands.command(extras={"example": "/explain text: KeyError: 'user_id'"})
    @app_commands.describe(
        text="An error, traceback or snippet, or a workflow run's or pull request's URL",
        file="A log, source file or screenshot",
        repo="The repository that it is from",
        branch="The branch, tag or commit that it is from",
        private="Show it only to you",
    )
    @app_commands.autocomplete(repo=complete_repository)
    @answers_errors
    async def explain(
        self,
        interaction: Interaction,
        text: str | None = None,
        file: discord.Attachment | None = None,
        repo: str | None = None,
        branch: str | None = None,
        private: bool = False,
    ) -> None:
        """Explain an error, a log or some code, and give a fix."""
        context = await self.begin(interaction, private=private)
        material = await read_options(text, file)
        if material is None:
            raise UsageError("Give text or a file, or right-click a message: Apps, then Explain.")
        await answer(interaction, context, material, repository_query(context, repo), branch)

    @message_menu("Explain")
    @answers_errors
    async def explain_message(self, interaction: Interaction, message: discord.Message) -> None:
        context = await self.begin(interaction, private=message.flags.ephemeral)
        material, skipped = await read_message(message)
        await answer(interaction, context, material, notices=tuple(skipped))

    @action("explain-rest")
    async def read_the_rest(self, interaction: Interaction, memo_id: str) -> None:
        context = await self.begin_update(interaction)
        async with claim_memo(context, memo_id) as state:
            material = from_memo(state["material"])
            repo = state["repo"]
            await answer(interaction, context, material, repo, state["branch"], thorough=True)


async def answer(
    interaction: Interaction,
    context: Context,
    material: Material,
    repo: str | None = None,
    branch: str | None = None,
    *,
    notices: tuple[str, ...] = (),
    thorough: bool = False,
    breakage: Breakage | None = None,
    extra_controls: Sequence[discord.ui.Item[Any]] = (),
) -> None:
    """Explain `material` and reply, with Read the rest and Fix it buttons where they apply.

    `notices` are shown under the answer. `thorough` has the errand read more of a long input.
    `breakage` holds the commits that may have caused the failure.
    """
    request = ExplainRequest(
        material.text, repo, branch, material.name, material.images, thorough, breakage
    )
    outcome = await ERRAND.run(context, request)
    outcome = replace(outcome, notices=(*notices, *outcome.notices))
    result = outcome.result
    controls = []
    thorough_run_reads_more = result.unread and result.unread.model_calls
    if thorough_run_reads_more:
        excerpt = await asyncio.to_thread(_excerpt_to_keep, context, material)
        state = {"material": to_memo(excerpt), "repo": repo, "branch": branch}
        controls += await read_more_button(context, result.unread, "explain-rest", state)
    if result.fix:
        first_sentence = result.explanation.partition(". ")[0]
        task = f"Fix this: {shorten(first_sentence, _LONGEST_TASK)}"
        source = f"{material.name}:\n{material.text[-_SOURCE_TAIL_LENGTH:]}"
        details = f"{result.explanation}\n\n{result.fix}\n\n{source}"
        # With no ref, the fix for a red default branch starts at its tip, not where it broke.
        ref = None if result.breakage else result.revision
        controls += await fix_it_button(context, task, details, result.repo, ref)
    await deliver_all(interaction, explanation_replies(outcome, [*controls, *extra_controls]))


def _excerpt_to_keep(context: Context, material: Material) -> Material:
    """Cut a log to what a thorough run will read, to keep a huge one out of the database."""
    excerpt = Log(material.text, context.redact).excerpt(_EXCERPT_TOKENS)
    name = f"{material.name} (all but {excerpt.left_out})" if excerpt.left_out else material.name
    return replace(material, name=name, text=excerpt.text)
