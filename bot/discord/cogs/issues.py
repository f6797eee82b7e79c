"""File as issue, in a message's right-click menu. The draft is private until it is filed."""

from dataclasses import asdict, replace
from typing import Any

import discord

from bot.discord.chat.surroundings import thread_around
from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, action, answers_errors, message_menu
from bot.discord.interaction.responses import deliver, form_values, selected_values
from bot.discord.live.posting import post_on_click
from bot.discord.messages.answers import small_print
from bot.discord.messages.markup import MAX_CHOICES, label
from bot.discord.messages.reply import Reply, action_id, short_repository_key
from bot.discord.options.repositories import find_by_key
from bot.discord.reading.inputs import read_message
from bot.discord.render.issues import draft_form, draft_reply
from subagents.base.errors import UsageError
from subagents.base.text import both_ends
from subagents.checkouts.repo_settings import settings_of
from subagents.core.outcome import run_step
from subagents.engine import Context
from subagents.forges.facts import ForgeError, Issue
from subagents.inputs.memos import keep_memo, recall_memo
from subagents.inputs.selection.queries import select_repositories
from subagents.tools.forge.issues import (
    TOOL,
    IssueDraft,
    draft_issue,
    file_issue,
    likely_duplicates,
)
from subagents.tools.forge.posting import Poster, Receipt

# A message or a thread is stored up to this length, which is more than the model reads for a draft.
_LONGEST_STORED_TEXT = 30_000
_MOST_NOTICES = 3


class Issues(Feature):
    """File as issue, and the buttons of its draft."""

    @message_menu("File as issue")
    @answers_errors
    async def file_message(self, interaction: Interaction, message: discord.Message) -> None:
        """Draft an issue from a message and its thread, first asking where if that is unclear."""
        context = await self.begin(interaction, private=True)
        candidates = await _repositories_for_issues(context)
        material, notices = await read_message(message)
        if not material.text.strip():
            raise UsageError("That message has only a picture. Choose one that says what is wrong.")
        thread = await thread_around(interaction.user, message)
        if thread and not self.bot.settings.message_content:
            notices.append("The rest of the thread needs the Message Content intent.")
        if material.images:
            notices.append("Pictures stay in Discord, behind the link.")
        memo = {
            "said": [both_ends(text, _LONGEST_STORED_TEXT) for text in (material.text, thread)],
            "source": message.jump_url,
            "notices": notices,
        }
        if len(candidates) == 1:
            await _show_draft(interaction, context, memo | {"repo": candidates[0]})
            return
        options = [
            discord.SelectOption(label=label(name), value=short_repository_key(name))
            for name in candidates
        ]
        menu: discord.ui.Select[Any] = discord.ui.Select(
            custom_id=action_id("issue-repo", await keep_memo(context, memo)),
            options=options[:MAX_CHOICES],
        )
        question = "In which repository should the issue be filed?"
        if len(options) > MAX_CHOICES:
            question += (
                f"\n-# The menu holds only the first {MAX_CHOICES} of {len(options)} repositories. "
                "For another one, mention me and ask me to file the issue there."
            )
        await deliver(interaction, Reply(question, controls=[menu]))

    @action("issue-repo")
    async def choose_repository(self, interaction: Interaction, memo_id: str) -> None:
        context = await self.begin_update(interaction)
        repo = find_by_key(context, selected_values(interaction)[0]).name
        await _show_draft(
            interaction, context, await recall_memo(context, memo_id) | {"repo": repo}
        )

    @action("issue-edit")
    async def edit(self, interaction: Interaction, memo_id: str) -> None:
        memo = await recall_memo(await self.context(interaction), memo_id)
        await interaction.response.send_modal(draft_form(IssueDraft(**memo["draft"]), memo_id))

    @action("issue-save")
    async def save(self, interaction: Interaction, memo_id: str) -> None:
        """Replace the draft by what was typed in the Edit form."""
        context = await self.begin_update(interaction)
        memo = await recall_memo(context, memo_id)
        title, body = form_values(interaction)
        draft = {"title": title or memo["draft"]["title"], "body": body}
        await _show_draft(interaction, context, memo | {"draft": draft})

    @action("issue-file")
    async def file(self, interaction: Interaction, memo_id: str) -> None:
        """Post the draft on the forge, exactly as it was shown."""
        context = await self.begin(interaction, private=True)
        memo = await recall_memo(context, memo_id)

        async def post(step: Context) -> Receipt:
            poster = await Poster.open(
                step, find_by_key(step, short_repository_key(memo["repo"])), TOOL
            )
            return await file_issue(poster, IssueDraft(**memo["draft"]), memo["source"])

        await post_on_click(interaction, context, TOOL, post, seen=memo["shown"])


async def _repositories_for_issues(context: Context) -> list[str]:
    """Return the names of the repositories in which Gofer may file an issue.

    If there is none, the first visible repository is returned. Drafting in it is then refused,
    with an error that says what to change.
    """
    visible = await select_repositories(context, None)
    writable = [repo.name for repo in visible if settings_of(context.settings, repo).write]
    return writable or [visible[0].name]


async def _show_draft(interaction: Interaction, context: Context, memo: dict[str, Any]) -> None:
    """Show the draft of an issue, with the existing issues that it may duplicate.

    `memo` is the state that is kept between clicks. If it has no draft, the model writes one from
    the texts under `said`, which are the message and its thread.
    """

    async def prepare(step: Context) -> tuple[IssueDraft, str, list[Issue]]:
        poster = await Poster.open(
            step, find_by_key(step, short_repository_key(memo["repo"])), TOOL
        )
        edited = memo.get("draft")
        if edited:
            draft = IssueDraft(**step.redact.deep(edited))
        else:
            message, thread = memo["said"]
            draft = await draft_issue(step, message, thread)
        try:
            duplicates = likely_duplicates(await poster.forge.issues(), draft)
        except ForgeError as error:
            duplicates = []
            step.span.notice(f"I could not check whether this issue exists already. {error}")
        return draft, draft.as_shown(step, memo["source"]), duplicates

    outcome = await run_step(context, "draft_issue", prepare)
    draft, shown, duplicates = outcome.result
    # The message and its thread are not needed once there is a draft.
    updated = memo | {"draft": asdict(draft), "shown": shown, "said": []}
    memo_id = await keep_memo(context, updated)
    notices = (*memo["notices"], *outcome.notices)
    notes = small_print(replace(outcome, notices=notices[-_MOST_NOTICES:]))
    await deliver(interaction, draft_reply(memo["repo"], shown, duplicates, notes, memo_id))
