"""`/review`, its right-click menu and its buttons."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import discord
from discord import app_commands
from pydantic import TypeAdapter

from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, action, answers_errors, message_menu
from bot.discord.interaction.responses import is_private, selected_values
from bot.discord.live.destination import deliver_all
from bot.discord.live.front_end import answer_with_job
from bot.discord.live.posting import post_on_click
from bot.discord.messages.answers import answer_replies, small_print
from bot.discord.messages.reply import Reply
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
from bot.discord.options.review_buttons import review_buttons
from bot.discord.reading.inputs import read_pieces
from bot.discord.render.review import review_markup
from subagents.admin.caps import money
from subagents.base.errors import UsageError
from subagents.core.outcome import run_step
from subagents.engine import Context
from subagents.errands.code_review import ERRAND, Review, ReviewRequest, with_reproductions
from subagents.errands.code_review.findings import TriedFinding
from subagents.inputs.diffs.given import diff_request_fields
from subagents.inputs.diffs.on_mirrors import UnclearBranch
from subagents.inputs.memos import claim_memo, recall_memo
from subagents.jobs.job import Job
from subagents.jobs.runner import ONE_OFF
from subagents.testing.run_job import TestStopped
from subagents.tools.forge import reviews

_REVIEW = TypeAdapter(Review)
_DRAFT = TypeAdapter(reviews.ReviewDraft)


class CodeReview(Feature):
    """`/review`, its right-click menu, and the buttons that start or post a review."""

    @app_commands.command(extras={"example": "/review repo: api changes: fix/refunds"})
    @app_commands.describe(
        text="Code to review",
        file="A patch or a file of code",
        quick="One call, for under a cent",
        **OPTIONS,
    )
    @app_commands.autocomplete(repo=complete_repository)
    @answers_errors
    async def review(
        self,
        interaction: Interaction,
        repo: str | None = None,
        changes: str | None = None,
        text: str | None = None,
        file: discord.Attachment | None = None,
        private: bool = False,
        quick: bool = False,
    ) -> None:
        """Look for bugs in changes, a branch, a patch or a snippet."""
        context = await self.begin(interaction, private=private)
        fields = await request_fields(context, repo, changes, text, file)
        await _answer(interaction, context, ReviewRequest(**fields, quick=quick))

    @message_menu("Review")
    @answers_errors
    async def review_message(self, interaction: Interaction, message: discord.Message) -> None:
        context = await self.begin(interaction, private=message.flags.ephemeral)
        pieces, skipped = await read_pieces(message)
        skipped += [f"Skipped {piece.name}: it is an image." for piece in pieces if piece.images]
        request = ReviewRequest(**diff_request_fields(pieces))
        await _answer(interaction, context, request, skipped=skipped)

    @action("review")
    async def review_repository(self, interaction: Interaction, key: str) -> None:
        """Review the repository whose status card was clicked."""
        context = await self.begin(interaction, private=is_private(interaction))
        await _answer(interaction, context, ReviewRequest(repo=find_by_key(context, key).name))

    @action("review-pull")
    async def review_pull(self, interaction: Interaction, handle: str) -> None:
        """Review the pull request that a button or a menu names as `KEY:NUMBER`."""
        key, _, number = (handle or selected_values(interaction)[0]).partition(":")
        context = await self.begin(interaction, private=is_private(interaction))
        request = ReviewRequest(repo=find_by_key(context, key).name, changes=f"#{number}")
        await _answer(interaction, context, request)

    @action("review-post")
    async def post(self, interaction: Interaction, memo_id: str) -> None:
        """Post a review's findings on its pull request."""
        context = await self.begin(interaction, private=is_private(interaction))
        draft = _DRAFT.validate_python(await recall_memo(context, memo_id))
        await post_on_click(
            interaction, context, reviews.TOOL, lambda step: reviews.post_review(step, draft)
        )

    @action("review-reproduce")
    async def reproduce(self, interaction: Interaction, memo_id: str) -> None:
        """Have a test written for each finding, and answer with the review as they bear it out."""
        context = await self.begin(interaction, private=is_private(interaction))
        stored = await recall_memo(context, memo_id)
        findings = tuple(TriedFinding(**finding) for finding in stored["findings"])
        review = replace(_REVIEW.validate_python(stored), findings=findings)

        async def work(job: Job) -> list[Reply] | TestStopped:
            budget = money(context.settings.review_budget)
            await job.show_progress(
                lambda: Reply(f"🧪 Writing and running tests, for up to {budget}")
            )
            asking = replace(context, approver=job.ask_approval)
            reproducing = run_step(asking, ERRAND.name, partial(with_reproductions, review=review))
            outcome = await job.unless_stopped(reproducing)
            if outcome is None:
                return TestStopped(job.stopped_by or "")
            markup = review_markup(outcome.result)
            controls = await review_buttons(context, outcome.result, markup)
            return answer_replies(markup, small_print(outcome), controls=controls)

        await answer_with_job(interaction, context, ONE_OFF, {}, work)

    @action("review-repo")
    async def review_picked_repository(self, interaction: Interaction, memo_id: str) -> None:
        """Review the repository that was picked in the menu."""
        context = await self.begin_update(interaction)
        request = ReviewRequest(**await chosen_repository(interaction, context, memo_id))
        await _answer(interaction, context, request)

    @action("review-branch")
    async def review_branch(self, interaction: Interaction, memo_id: str) -> None:
        """Review the branch that was picked in the menu."""
        context = await self.begin_update(interaction)
        request = ReviewRequest(**await chosen_branch(interaction, context, memo_id))
        await _answer(interaction, context, request)

    @action("review-rest")
    async def read_the_rest(self, interaction: Interaction, memo_id: str) -> None:
        context = await self.begin_update(interaction)
        async with claim_memo(context, memo_id) as stored_request:
            fields = await recall_request(context, stored_request)
            request = replace(ReviewRequest(**fields), quick=False, thorough=True)
            await _answer(interaction, context, request, stored_request)


async def _answer(
    interaction: Interaction,
    context: Context,
    request: ReviewRequest,
    stored_request: dict[str, Any] | None = None,
    skipped: Sequence[str] = (),
) -> None:
    """Review the changes and reply, or ask which repository or branch is meant.

    `stored_request` is the remembered form of the request, if this run reads the rest of it.
    `skipped` holds a notice for each attachment that was left out.
    """
    try:
        outcome = await ERRAND.run(context, request)
    except UnclearBranch as unclear:
        await offer_branches(interaction, context, unclear, "review-branch", quick=request.quick)
        return
    except UsageError:
        statuses = await repositories_to_offer(context, request)
        if not statuses:
            raise
        _, changes = request.repo_and_changes
        await offer_repositories(
            interaction, context, statuses, "review-repo", changes=changes, quick=request.quick
        )
        return
    review = outcome.result
    controls: list[discord.ui.Item[Any]] = []
    outcome = replace(outcome, notices=(*skipped, *outcome.notices))
    if review.unread and not stored_request:
        state = await remember_request(context, request, review)
        if state:
            controls += await read_more_button(context, review.unread, "review-rest", state)
    markup = review_markup(review)
    controls += await review_buttons(context, review, markup)
    notes = [*diff_notes(review, stored_request), *small_print(outcome)]
    await deliver_all(interaction, answer_replies(markup, notes, controls=controls))
