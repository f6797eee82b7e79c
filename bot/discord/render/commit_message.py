"""`/commitmsg`: the message in a code block, outside any embed, where it can be copied."""

import re
from collections.abc import Sequence
from typing import Any

import discord

from bot.discord.messages.markup import MAX_CONTENT, code_block, size
from bot.discord.messages.reply import Reply, action_id, button

# Leaves room for redaction on the way out.
_LIMIT = MAX_CONTENT - 60
_FILE = "commit-message.txt"
_TAKEN_FOR_MARKUP = re.compile(r"(?m)[\\*`<]|__|~~|\|\||\]\(|\b_|_\b|(?<!\w)/|^ *(?:[>#-]|\d+\. )")


def message_reply(
    message: str,
    notes: Sequence[str],
    memo_id: str,
    *,
    can_ask_again: bool,
    more: Sequence[discord.ui.Item[Any]] = (),
) -> Reply:
    """Always one message, since its buttons replace it. What does not fit goes in a file."""
    again = (
        {"Regenerate": "commitmsg-again", "Shorter": "commitmsg-shorter"} if can_ask_again else {}
    )
    actions = again | {"Edit": "commitmsg-edit", "Plain text": "commitmsg-plain"}
    controls = [*(button(text, name, memo_id) for text, name in actions.items()), *more]
    block = code_block(message)
    files = dict[str, str | bytes]()
    if size(block) > _LIMIT - 400 or "```" in message:
        block = code_block(message.partition("\n")[0][:200])
        files[_FILE] = message.encode()
    shown = list(notes)
    while size(content := "\n".join([block, *shown])) > _LIMIT:
        files["notes.md"] = "\n".join(notes)
        shown.pop(-2 if len(shown) > 1 else -1)  # The first are the gravest; the last is the cost.
    return Reply(content, controls=controls, files=files)


def plain_reply(message: str) -> Reply:
    """Bare, since Copy Text takes all of a message. What Discord would format is a file too."""
    fits = size(message) <= _LIMIT
    files = {} if fits and not _TAKEN_FOR_MARKUP.search(message) else {_FILE: message.encode()}
    return Reply(message if fits else "", files=files)


def edit_form(message: str, memo_id: str) -> discord.ui.Modal:
    form = discord.ui.Modal(title="Commit message", custom_id=action_id("commitmsg-save", memo_id))
    box: discord.ui.TextInput[Any] = discord.ui.TextInput(
        custom_id="message", style=discord.TextStyle.paragraph, default=message[:4000]
    )
    form.add_item(discord.ui.Label(text="Message", component=box))
    form.stop()  # Gofer routes the answer itself, so discord.py need not keep the form.
    return form
