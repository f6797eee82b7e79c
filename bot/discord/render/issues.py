"""The draft of an issue, and the form that edits it."""

from collections.abc import Sequence
from typing import Any

import discord

from bot.discord.messages.markup import code_block, plain, size
from bot.discord.messages.reply import Reply, action_id, button
from subagents.base.errors import UsageError
from subagents.forges.facts import Issue
from subagents.tools.forge.issues import MAX_TITLE, IssueDraft

_LONGEST_SHOWN = 3900
_LONGEST_BODY = 4000


def draft_reply(
    repo: str, text_to_post: str, duplicates: Sequence[Issue], notes: Sequence[str], memo_id: str
) -> Reply:
    """Return an issue's draft, exactly as it would be posted, with File it and Edit."""
    lines = [f"**Draft of an issue in {plain(repo, 100)}**"]
    if duplicates:
        lines.append("⚠️ Likely duplicates:")
    for issue in duplicates:
        closed = "" if issue.is_open else " (closed)"
        lines.append(f"- [#{issue.number}](<{issue.url}>) {plain(issue.title, 100)}{closed}")
    block = code_block(text_to_post)
    fits = size(block) <= _LONGEST_SHOWN
    return Reply(
        "\n".join([*lines, *notes]),
        embeds=[discord.Embed(description=block)] if fits else [],
        files={} if fits else {"issue.md": text_to_post},
        controls=[
            button("File it", "issue-file", memo_id, style=discord.ButtonStyle.success),
            button("Edit", "issue-edit", memo_id),
        ],
    )


def draft_form(draft: IssueDraft, memo_id: str) -> discord.ui.Modal:
    """Return the form that edits a draft's title and description.

    Raise UsageError if the form cannot hold the whole description.
    """
    if size(draft.body) > _LONGEST_BODY:
        raise UsageError(
            "This issue's description is too long to edit in Discord, whose forms hold "
            f"{_LONGEST_BODY:,} characters. Press File it, and then edit the issue on the forge."
        )
    form = discord.ui.Modal(title="Issue", custom_id=action_id("issue-save", memo_id))
    title: discord.ui.TextInput[Any] = discord.ui.TextInput(
        custom_id="title", default=draft.title, max_length=MAX_TITLE
    )
    body: discord.ui.TextInput[Any] = discord.ui.TextInput(
        custom_id="body",
        default=draft.body,
        style=discord.TextStyle.paragraph,
        required=False,
    )
    form.add_item(discord.ui.Label(text="Title", component=title))
    form.add_item(discord.ui.Label(text="Description", component=body))
    form.stop()  # Gofer routes the answer itself, so discord.py need not keep the form.
    return form
