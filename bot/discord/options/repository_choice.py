"""Offering repositories to pick from, when `/review` or `/commitmsg` could mean several."""

from typing import Any

import discord

from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.responses import deliver, selected_values
from bot.discord.messages.markup import MAX_CHOICES, label
from bot.discord.messages.reply import Reply, action_id, short_repository_key
from bot.discord.options.repositories import find_by_key
from bot.phrases import change_counts
from bot.phrases.mirrors import state_in_words
from subagents.base.errors import UsageError
from subagents.core.outcome import run_step
from subagents.engine import Context
from subagents.errands import git_status
from subagents.forges.pages import pull_page
from subagents.git.status import Status
from subagents.inputs.diffs.source import DiffRequest
from subagents.inputs.memos import keep_memo, recall_memo
from subagents.inputs.selection.queries import select_one
from subagents.mirrors.status import MirrorStatus


async def repositories_to_offer(context: Context, request: DiffRequest) -> list[Status]:
    """Return the repositories that a request could be about, or none if that is not in doubt.

    Unless the request names its changes, only repositories with work in progress are returned.
    """
    query, changes = request.repo_and_changes
    pull = pull_page(changes)
    has_own_source = request.text or (pull and pull.remote)  # A patch, or a pull request's URL.
    if has_own_source or not await _means_several(context, query):
        return []
    outcome = await git_status.ERRAND.run(context, git_status.StatusRequest(query, patience=0))
    return [status for status in outcome.result.repos if changes or _has_work_in_progress(status)]


async def _means_several(context: Context, query: str | None) -> bool:
    """Return whether `query` fails to single out one repository."""
    try:
        await run_step(context, "select_repository", lambda step: select_one(step, query))
    except UsageError:
        return True
    return False


def _has_work_in_progress(status: Status) -> bool:
    if isinstance(status, MirrorStatus):
        return bool(status.branches or status.shared)
    return bool(status.changed_files or status.untracked)


async def offer_repositories(
    interaction: Interaction, context: Context, statuses: list[Status], action: str, **kept: Any
) -> None:
    """Reply with a menu of repositories.

    The handler of `action` passes its argument to `chosen_repository`, which gives back `kept`:
    the other fields of the request.
    """
    options = [
        discord.SelectOption(
            label=label(status.name),
            value=short_repository_key(status.name),
            description=label(change_counts(status) or state_in_words(status)),
        )
        for status in statuses[:MAX_CHOICES]
    ]
    menu: discord.ui.Select[Any] = discord.ui.Select(
        custom_id=action_id(action, await keep_memo(context, kept)),
        placeholder="Repository",
        options=options,
    )
    text = "Which repository?"
    if len(statuses) > MAX_CHOICES:
        text += f" These are {MAX_CHOICES} of {len(statuses):,}. For another, name it with `repo`."
    await deliver(interaction, Reply(text, controls=[menu]))


async def chosen_repository(
    interaction: Interaction, context: Context, memo_id: str
) -> dict[str, Any]:
    """Return the fields that `offer_repositories` kept, with the picked repository."""
    kept = await recall_memo(context, memo_id)
    return kept | {"repo": find_by_key(context, selected_values(interaction)[0]).name}
