"""File as issue, in a message's right-click menu. The draft is private until it is filed."""

from dataclasses import asdict, replace
from typing import Any

import discord

from bot.discord.chat.surroundings import thread_around
from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, action, answers_errors, message_menu
from bot.discord.interaction.responses import chosen, deliver, filled_in
from bot.discord.live.posting import post_on_click
from bot.discord.messages.answers import small_print
from bot.discord.messages.markup import MAX_CHOICES, label
from bot.discord.messages.reply import Reply, action_id, key_of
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

# More of a message or a thread than a draft is made from.
_LONGEST_KEPT = 30_000


class Issues(Feature):
    @message_menu("File as issue")
    @answers_errors
    async def file_message(self, interaction: Interaction, message: discord.Message) -> None:
        context = await self.begin(interaction, private=True)
        visible = await select_repositories(context, None)
        writable = [one for one in visible if settings_of(context.settings, one).write]
        writable = writable or list(visible[:1])
        given, skipped = await read_message(message)
        if not given.text.strip():
            raise UsageError("That message has only a picture. Choose one that says what is wrong.")
        thread = await thread_around(interaction.user, message)
        if thread and not self.bot.settings.message_content:
            skipped.append("The rest of the thread needs the Message Content intent.")
        skipped += ["Pictures stay in Discord, behind the link."] * bool(given.images)
        memo = {
            "said": [both_ends(text, _LONGEST_KEPT) for text in (given.text, thread)],
            "source": message.jump_url,
            "notices": skipped,
        }
        if len(writable) == 1:
            await _show(interaction, context, memo | {"repo": writable[0].name})
            return
        options = [
            discord.SelectOption(label=label(one.name), value=key_of(one.name)) for one in writable
        ]
        menu: discord.ui.Select[Any] = discord.ui.Select(
            custom_id=action_id("issue-repo", await keep_memo(context, memo)),
            options=options[:MAX_CHOICES],
        )
        await deliver(interaction, Reply("In which repository?", controls=[menu]))

    @action("issue-repo")
    async def choose(self, interaction: Interaction, memo_id: str) -> None:
        context = await self.begin_update(interaction)
        repo = find_by_key(context, chosen(interaction)[0]).name
        await _show(interaction, context, await recall_memo(context, memo_id) | {"repo": repo})

    @action("issue-edit")
    async def edit(self, interaction: Interaction, memo_id: str) -> None:
        memo = await recall_memo(await self.context(interaction), memo_id)
        await interaction.response.send_modal(draft_form(IssueDraft(**memo["draft"]), memo_id))

    @action("issue-save")
    async def save(self, interaction: Interaction, memo_id: str) -> None:
        context = await self.begin_update(interaction)
        memo = await recall_memo(context, memo_id)
        (title, body) = filled_in(interaction)
        draft = {"title": title or memo["draft"]["title"], "body": body}
        await _show(interaction, context, memo | {"draft": draft})

    @action("issue-file")
    async def file(self, interaction: Interaction, memo_id: str) -> None:
        context = await self.begin(interaction, private=True)
        memo = await recall_memo(context, memo_id)

        async def post(step: Context) -> Receipt:
            poster = await Poster.open(step, find_by_key(step, key_of(memo["repo"])), TOOL)
            return await file_issue(poster, IssueDraft(**memo["draft"]), memo["source"])

        await post_on_click(interaction, context, TOOL, post, seen=memo["shown"])


async def _show(interaction: Interaction, context: Context, memo: dict[str, Any]) -> None:
    async def prepare(step: Context) -> tuple[IssueDraft, str, list[Issue]]:
        poster = await Poster.open(step, find_by_key(step, key_of(memo["repo"])), TOOL)
        edited = memo.get("draft")
        draft = (
            IssueDraft(**step.redact.deep(edited))
            if edited
            else await draft_issue(step, *memo["said"])
        )
        try:
            like = likely_duplicates(await poster.forge.issues(), draft)
        except ForgeError as error:
            like = []
            step.span.notice(f"Duplicates were not looked for. {error}")
        return draft, str(draft.as_posted(step, memo["source"])), like

    outcome = await run_step(context, "draft_issue", prepare)
    draft, shown, like = outcome.result
    memo_id = await keep_memo(context, memo | {"draft": asdict(draft), "shown": shown, "said": []})
    notes = small_print(replace(outcome, notices=(*memo["notices"], *outcome.notices)[-3:]))
    await deliver(interaction, draft_reply(memo["repo"], shown, like, notes, memo_id))
