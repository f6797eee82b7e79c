"""`/commitmsg`: the message in a code block, outside any embed, where it can be copied."""

import re
from collections.abc import Sequence
from typing import Any

import discord

from bot.discord.messages.markup import MAX_CONTENT, code_block, size
from bot.discord.messages.reply import Reply, action_id, button
from subagents.base.errors import UsageError

# This leaves room for redaction on the way out.
_LIMIT = MAX_CONTENT - 60
# A code block must leave this much of the message for the notes.
_RESERVED_FOR_NOTES = 400
_LONGEST_SUBJECT = 200
# Discord's limit for a box in a form.
_LONGEST_FORM_TEXT = 4000
_FILE = "commit-message.txt"
_TAKEN_FOR_MARKUP = re.compile(r"(?m)[\\*`<]|__|~~|\|\||\]\(|\b_|_\b|(?<!\w)/|^ *(?:[>#-]|\d+\. )")


def message_reply(
    message: str,
    notes: Sequence[str],
    memo_id: str,
    *,
    can_ask_again: bool,
    extra_controls: Sequence[discord.ui.Item[Any]] = (),
) -> Reply:
    """Return a commit message with its notes and buttons.

    The reply is always one message, since its buttons replace it. What does not fit is in a file.
    """
    controls: list[discord.ui.Item[Any]] = []
    if can_ask_again:
        controls.append(button("Regenerate", "commitmsg-again", memo_id))
        controls.append(button("Shorter", "commitmsg-shorter", memo_id))
    controls.append(button("Edit", "commitmsg-edit", memo_id))
    controls.append(button("Plain text", "commitmsg-plain", memo_id))
    controls += extra_controls
    block = code_block(message)
    files: dict[str, str | bytes] = {}
    # `code_block` would alter a message that has a fence of its own.
    needs_file = size(block) > _LIMIT - _RESERVED_FOR_NOTES or "```" in message
    if needs_file:
        subject = message.partition("\n")[0]
        block = code_block(subject[:_LONGEST_SUBJECT])
        files[_FILE] = message.encode()
    shown_notes = list(notes)
    while size("\n".join([block, *shown_notes])) > _LIMIT:
        files["notes.md"] = "\n".join(notes)
        # Drop the last note but one: the first notes are the gravest, and the last is the cost.
        shown_notes.pop(-2 if len(shown_notes) > 1 else -1)
    return Reply("\n".join([block, *shown_notes]), controls=controls, files=files)


def plain_reply(message: str) -> Reply:
    """Return the bare message, since a phone's Copy Text takes all of a Discord message.

    A message that is too long, or that Discord would format, is also attached as a file.
    """
    fits = size(message) <= _LIMIT
    files = {} if fits and not _TAKEN_FOR_MARKUP.search(message) else {_FILE: message.encode()}
    return Reply(message if fits else "", files=files)


def edit_form(message: str, memo_id: str) -> discord.ui.Modal:
    """Return the form that edits a message, or raise UsageError if the form cannot hold it all."""
    if size(message) > _LONGEST_FORM_TEXT:
        raise UsageError(
            "This commit message is too long to edit in Discord, whose forms hold "
            f"{_LONGEST_FORM_TEXT:,} characters. Download {_FILE} and edit that file instead."
        )
    form = discord.ui.Modal(title="Commit message", custom_id=action_id("commitmsg-save", memo_id))
    box: discord.ui.TextInput[Any] = discord.ui.TextInput(
        custom_id="message", style=discord.TextStyle.paragraph, default=message
    )
    form.add_item(discord.ui.Label(text="Message", component=box))
    form.stop()  # Gofer routes the answer itself, so discord.py need not keep the form.
    return form
