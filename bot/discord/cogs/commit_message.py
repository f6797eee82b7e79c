"""`/commitmsg` and its buttons."""

from dataclasses import replace
from typing import Any

import discord
from discord import app_commands

from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, action, answers_errors
from bot.discord.interaction.responses import deliver, filled_in, is_private
from bot.discord.live.destination import deliver_all
from bot.discord.messages.answers import small_print
from bot.discord.messages.markup import plain
from bot.discord.options.branch_choice import chosen_branch, offer_branches
from bot.discord.options.diffs import OPTIONS, given, notes_on, recall, remember
from bot.discord.options.read_more import read_more_button
from bot.discord.options.repositories import complete_repository, find_by_key
from bot.discord.render.commit_message import edit_form, message_reply, plain_reply
from subagents.base.errors import UsageError
from subagents.engine import Context
from subagents.errands.git_commit_msg import ERRAND, MAX_HINT_LENGTH, CommitRequest
from subagents.errands.git_commit_msg.conventions import CommitStyle
from subagents.inputs.diffs.on_mirrors import UnclearBranch
from subagents.inputs.memos import keep_memo, recall_memo, take_offer


class CommitMessages(Feature):
    @app_commands.command(extras={"example": "/commitmsg repo: api hint: fixes double refunds"})
    @app_commands.describe(
        hint="What the diff cannot show",
        file="A patch, such as the output of git diff",
        style="Conventional Commits, or the form of this repository's history",
        **OPTIONS,
    )
    @app_commands.autocomplete(repo=complete_repository)
    @answers_errors
    async def commitmsg(
        self,
        interaction: Interaction,
        repo: str | None = None,
        changes: str | None = None,
        hint: app_commands.Range[str, 1, MAX_HINT_LENGTH] | None = None,
        file: discord.Attachment | None = None,
        private: bool = False,
        style: CommitStyle | None = None,
    ) -> None:
        """Write a commit message for changes, a branch or a patch."""
        context = await self.begin(interaction, private=private)
        request = CommitRequest(
            hint=hint, style=style, **await given(context, repo, changes, None, file)
        )
        await _answer(interaction, context, request)

    @action("commitmsg")
    async def for_repository(self, interaction: Interaction, key: str) -> None:
        context = await self.begin(interaction, private=is_private(interaction))
        await _answer(interaction, context, CommitRequest(repo=find_by_key(context, key).name))

    @action("commitmsg-branch")
    async def for_branch(self, interaction: Interaction, memo_id: str) -> None:
        context = await self.begin_update(interaction)
        request = CommitRequest(**await chosen_branch(interaction, context, memo_id))
        await _answer(interaction, context, request)

    @action("commitmsg-again")
    async def regenerate(self, interaction: Interaction, memo_id: str) -> None:
        context = replace(await self.begin_change(interaction), use_cache=False)
        await _answer_again(interaction, context, (await recall_memo(context, memo_id))["request"])

    @action("commitmsg-shorter")
    async def shorten(self, interaction: Interaction, memo_id: str) -> None:
        context = await self.begin_change(interaction)
        memo = await recall_memo(context, memo_id)
        await _answer_again(interaction, context, memo["request"], to_shorten=memo["message"])

    @action("commitmsg-rest")
    async def read_the_rest(self, interaction: Interaction, memo_id: str) -> None:
        context = await self.begin_change(interaction)
        async with take_offer(context, memo_id) as kept:
            await _answer_again(interaction, context, kept, thorough=True)

    @action("commitmsg-plain")
    async def plain_text(self, interaction: Interaction, memo_id: str) -> None:
        context = await self.begin(interaction, private=True)
        await deliver(interaction, plain_reply((await recall_memo(context, memo_id))["message"]))

    @action("commitmsg-edit")
    async def edit(self, interaction: Interaction, memo_id: str) -> None:
        memo = await recall_memo(await self.context(interaction), memo_id)
        await interaction.response.send_modal(edit_form(memo["message"], memo_id))

    @action("commitmsg-save")
    async def save(self, interaction: Interaction, memo_id: str) -> None:
        context = await self.begin_change(interaction)
        message = filled_in(interaction)[0]
        if not message:
            raise UsageError("A commit message cannot be empty. Press Edit again.")
        memo = await recall_memo(context, memo_id) | {"message": message}
        await _show(interaction, context, memo, [f"-# Edited by {plain(context.caller.name, 80)}"])


async def _answer_again(
    interaction: Interaction, context: Context, kept: dict[str, Any], **changed: Any
) -> None:
    request = CommitRequest(**await recall(context, kept) | changed)
    await _answer(interaction, context, request, kept)


async def _answer(
    interaction: Interaction,
    context: Context,
    request: CommitRequest,
    kept: dict[str, Any] | None = None,
) -> None:
    try:
        outcome = await ERRAND.run(context, request)
    except UnclearBranch as unclear:
        await offer_branches(
            interaction,
            context,
            unclear,
            "commitmsg-branch",
            hint=request.hint,
            style=request.style,
        )
        return
    result = outcome.result
    kept = kept or await remember(context, request, result)
    memo = {"request": kept, "message": result.message, "notes": notes_on(result, kept)}
    more = await read_more_button(context, result.unread, "commitmsg-rest", kept) if kept else []
    await _show(interaction, context, memo, small_print(outcome), more)


async def _show(
    interaction: Interaction,
    context: Context,
    memo: dict[str, Any],
    ending: list[str],
    more: list[discord.ui.Button[Any]] | None = None,
) -> None:
    reply = message_reply(
        memo["message"],
        [*memo["notes"], *ending],
        await keep_memo(context, memo),
        can_ask_again=bool(memo["request"]),
        more=more or (),
    )
    await deliver_all(interaction, [reply])
