"""The buttons under a review: Post review, Reproduce and Fix it."""

from dataclasses import asdict
from typing import Any

import discord

from bot.discord.messages.reply import button
from bot.discord.options.fix_it import fix_it_button
from subagents.checkouts.repo_settings import settings_of
from subagents.engine import Context
from subagents.errands.code_review import Review
from subagents.errands.code_review.findings import proof_of
from subagents.inputs.memos import keep_memo
from subagents.tools.forge import reviews


async def review_buttons(
    context: Context, review: Review, markup: str
) -> list[discord.ui.Item[Any]]:
    """Return the buttons that apply to a review, whose text is `markup`."""
    controls: list[discord.ui.Item[Any]] = []
    if review.pull and (review.findings or review.style_notes):
        memo_id = await keep_memo(context, asdict(reviews.review_draft(review)))
        controls.append(button("Post review", "review-post", memo_id))
    repositories = (each for each in context.scope.repositories if each.name == review.repo)
    repository = next(repositories, None)
    if not (review.findings and repository):
        return controls
    proofs = list(filter(None, map(proof_of, review.findings)))
    can_test = settings_of(context.settings, repository).test and context.permissions.offers(
        "prove"
    )
    if review.has_history and can_test and not proofs:
        memo_id = await keep_memo(context, asdict(review))
        controls.append(button("Reproduce", "review-reproduce", memo_id))
    # `review.pull` is the pull request's number and commit.
    ref = f"#{review.pull[0]}" if review.pull else review.branch
    task = f"Fix what the review found in {review.repo} {ref or ''}".strip()
    prefix = repository.prefix_in(context.settings.workspace)
    tests = {prefix + proof.path: proof.test for proof in proofs if proof.status == "reproduced"}
    if tests:
        task += f". Keep the tests in {', '.join(tests)} as they are, and make them pass"
    return [*controls, *await fix_it_button(context, task, markup, review.repo, ref, files=tests)]
