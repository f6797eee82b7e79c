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
from bot.discord.options.repositories import complete_repository, query_of
from bot.discord.reading.inputs import read_message, read_options
from bot.discord.render.reading import explanation_replies
from subagents.base.errors import UsageError
from subagents.base.text import shorten
from subagents.engine import Context
from subagents.errands.explain import ERRAND, THOROUGH_TOKENS, ExplainRequest
from subagents.forges.breakage import Breakage
from subagents.inputs.logs import Log
from subagents.inputs.material import Material, from_memo, to_memo
from subagents.inputs.memos import take_offer


class Explain(Feature):
    @app_commands.command(extras={"example": "/explain text: KeyError: 'user_id'"})
    @app_commands.describe(
        text="An error, traceback, snippet or workflow run's URL",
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
        given = await read_options(text, file)
        if given is None:
            raise UsageError("Give text or a file, or right-click a message: Apps, then Explain.")
        await answer(interaction, context, given, query_of(context, repo), branch)

    @message_menu("Explain")
    @answers_errors
    async def explain_message(self, interaction: Interaction, message: discord.Message) -> None:
        context = await self.begin(interaction, private=message.flags.ephemeral)
        given, skipped = await read_message(message)
        await answer(interaction, context, given, notices=tuple(skipped))

    @action("explain-rest")
    async def read_the_rest(self, interaction: Interaction, memo_id: str) -> None:
        context = await self.begin_update(interaction)
        async with take_offer(context, memo_id) as state:
            given = from_memo(state["material"])
            await answer(interaction, context, given, state["repo"], state["branch"], thorough=True)


async def answer(
    interaction: Interaction,
    context: Context,
    given: Material,
    repo: str | None = None,
    branch: str | None = None,
    *,
    notices: tuple[str, ...] = (),
    thorough: bool = False,
    breakage: Breakage | None = None,
    more: Sequence[discord.ui.Item[Any]] = (),
) -> None:
    request = ExplainRequest(given.text, repo, branch, given.name, given.images, thorough, breakage)
    outcome = await ERRAND.run(context, request)
    outcome = replace(outcome, notices=(*notices, *outcome.notices))
    controls = []
    unread = outcome.result.unread
    if unread and unread.model_calls:
        kept = await asyncio.to_thread(_worth_keeping, context, given)
        state = {"material": to_memo(kept), "repo": repo, "branch": branch}
        controls = await read_more_button(context, unread, "explain-rest", state)
    found = outcome.result
    if found.fix:
        details = f"{found.explanation}\n\n{found.fix}\n\n{given.name}:\n{given.text[-100_000:]}"
        task = f"Fix this: {shorten(found.explanation.partition('. ')[0], 200)}"
        # A red default branch is mended where it is now, not where it broke.
        ref = None if found.breakage else found.revision
        controls += await fix_it_button(context, task, details, found.repo, ref)
    await deliver_all(interaction, explanation_replies(outcome, [*controls, *more]))


def _worth_keeping(context: Context, given: Material) -> Material:
    """As much as a thorough run will read, so that a huge log does not go into the database."""
    excerpt = Log(given.text, context.redact).excerpt(THOROUGH_TOKENS * 9 // 10)
    name = f"{given.name} (all but {excerpt.left_out})" if excerpt.left_out else given.name
    return replace(given, name=name, text=excerpt.text)
