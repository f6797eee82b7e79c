"""`/commitmsg` and its buttons."""

from dataclasses import replace
from typing import Any

import discord
from discord import app_commands

from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, action, answers_errors
from bot.discord.interaction.responses import deliver, form_values, is_private
from bot.discord.live.destination import deliver_all
from bot.discord.messages.answers import small_print
from bot.discord.messages.markup import plain
from bot.discord.options.branch_choice import chosen_branch, offer_branches
from bot.discord.options.diffs import (
    OPTIONS,
    diff_notes,
    recall_request,
    remember_request,
    request_fields,
)
from bot.discord.options.read_more import read_more_button
from bot.discord.options.repositories import complete_repository, find_by_key
from bot.discord.options.repository_choice import (
    chosen_repository,
    offer_repositories,
    repositories_to_offer,
)
from bot.discord.render.commit_message import edit_form, message_reply, plain_reply
from subagents.base.errors import UsageError
from subagents.engine import Context
from subagents.errands.git_commit_msg import ERRAND, MAX_HINT_LENGTH, CommitRequest
from subagents.errands.git_commit_msg.conventions import CommitStyle
from subagents.inputs.diffs.on_mirrors import UnclearBranch
from subagents.inputs.memos import claim_memo, keep_memo, recall_memo


class CommitMessages(Feature):
    """`/commitmsg`, and the buttons that change or copy its message."""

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
        fields = await request_fields(context, repo, changes, text=None, file=file)
        await _answer(interaction, context, CommitRequest(hint=hint, style=style, **fields))

    @action("commitmsg")
    async def for_repository(self, interaction: Interaction, key: str) -> None:
        """Write a message for the repository whose status card was clicked."""
        context = await self.begin(interaction, private=is_private(interaction))
        await _answer(interaction, context, CommitRequest(repo=find_by_key(context, key).name))

    @action("commitmsg-repo")
    async def for_picked_repository(self, interaction: Interaction, memo_id: str) -> None:
        """Write a message for the repository that was picked in the menu."""
        context = await self.begin_update(interaction)
        request = CommitRequest(**await chosen_repository(interaction, context, memo_id))
        await _answer(interaction, context, request)

    @action("commitmsg-branch")
    async def for_branch(self, interaction: Interaction, memo_id: str) -> None:
        """Write a message for the branch that was picked in the menu."""
        context = await self.begin_update(interaction)
        request = CommitRequest(**await chosen_branch(interaction, context, memo_id))
        await _answer(interaction, context, request)

    @action("commitmsg-again")
    async def regenerate(self, interaction: Interaction, memo_id: str) -> None:
        """Ask the model for a new message, bypassing the cache."""
        context = replace(await self.begin_change(interaction), use_cache=False)
        memo = await recall_memo(context, memo_id)
        await _answer_again(interaction, context, memo["request"])

    @action("commitmsg-shorter")
    async def shorten(self, interaction: Interaction, memo_id: str) -> None:
        context = await self.begin_change(interaction)
        memo = await recall_memo(context, memo_id)
        await _answer_again(interaction, context, memo["request"], to_shorten=memo["message"])

    @action("commitmsg-rest")
    async def read_the_rest(self, interaction: Interaction, memo_id: str) -> None:
        context = await self.begin_change(interaction)
        async with claim_memo(context, memo_id) as stored_request:
            await _answer_again(interaction, context, stored_request, thorough=True)

    @action("commitmsg-plain")
    async def plain_text(self, interaction: Interaction, memo_id: str) -> None:
        """Send the bare message privately, so that a phone can copy it."""
        context = await self.begin(interaction, private=True)
        memo = await recall_memo(context, memo_id)
        await deliver(interaction, plain_reply(memo["message"]))

    @action("commitmsg-edit")
    async def edit(self, interaction: Interaction, memo_id: str) -> None:
        memo = await recall_memo(await self.context(interaction), memo_id)
        await interaction.response.send_modal(edit_form(memo["message"], memo_id))

    @action("commitmsg-save")
    async def save(self, interaction: Interaction, memo_id: str) -> None:
        """Replace the message by what was typed in the Edit form."""
        context = await self.begin_change(interaction)
        message = form_values(interaction)[0]
        if not message:
            raise UsageError("A commit message cannot be empty. Press Edit again.")
        memo = await recall_memo(context, memo_id) | {"message": message}
        await _show_message(
            interaction, context, memo, [f"-# Edited by {plain(context.caller.name, 80)}"]
        )


async def _answer_again(
    interaction: Interaction, context: Context, stored_request: dict[str, Any], **changed: Any
) -> None:
    """Answer a remembered request again, with the `changed` fields replaced."""
    fields = await recall_request(context, stored_request) | changed
    await _answer(interaction, context, CommitRequest(**fields), stored_request)


async def _answer(
    interaction: Interaction,
    context: Context,
    request: CommitRequest,
    stored_request: dict[str, Any] | None = None,
) -> None:
    """Write a commit message and show it, or ask which repository or branch is meant.

    `stored_request` is the remembered form of the request, if it has been answered before.
    """
    options = {"hint": request.hint, "style": request.style}
    try:
        outcome = await ERRAND.run(context, request)
    except UnclearBranch as unclear:
        await offer_branches(interaction, context, unclear, "commitmsg-branch", **options)
        return
    except UsageError:
        statuses = await repositories_to_offer(context, request)
        if not statuses:
            raise
        _, changes = request.repo_and_changes
        await offer_repositories(
            interaction, context, statuses, "commitmsg-repo", changes=changes, **options
        )
        return
    result = outcome.result
    if not stored_request:
        stored_request = await remember_request(context, request, result)
    memo = {
        "request": stored_request,
        "message": result.message,
        "notes": diff_notes(result, stored_request),
    }
    read_more = []
    if stored_request:  # A request whose text is too large to store cannot be run again.
        read_more = await read_more_button(context, result.unread, "commitmsg-rest", stored_request)
    await _show_message(interaction, context, memo, small_print(outcome), read_more)


async def _show_message(
    interaction: Interaction,
    context: Context,
    memo: dict[str, Any],
    ending: list[str],
    extra_buttons: list[discord.ui.Button[Any]] | None = None,
) -> None:
    """Show the message in `memo`, with `ending` under it, and keep the memo for the buttons."""
    reply = message_reply(
        memo["message"],
        [*memo["notes"], *ending],
        await keep_memo(context, memo),
        can_ask_again=bool(memo["request"]),
        extra_controls=extra_buttons or (),
    )
    await deliver_all(interaction, [reply])
