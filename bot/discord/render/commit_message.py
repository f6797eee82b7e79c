"""`/commitmsg`: the message in a code block, outside any embed, where it can be copied."""

from collections.abc import Sequence
from typing import Any

import discord

from bot.discord.messages.markup import MAX_CONTENT, code_block, size
from bot.discord.messages.reply import Reply, action_id, button

# Leaves room for redaction on the way out.
_LIMIT = MAX_CONTENT - 60
_FILE = "commit-message.txt"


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
    block, files = code_block(message), {}
    if size(block) > _LIMIT - 400:
        block, files = code_block(message.partition("\n")[0][:200]), {_FILE: message}
    shown = list(notes)
    while size(content := "\n".join([block, *shown])) > _LIMIT:
        files["notes.md"] = "\n".join(notes)
        shown.pop(-2 if len(shown) > 1 else -1)  # The first are the gravest; the last is the cost.
    return Reply(content, controls=controls, files=files)


def plain_reply(message: str) -> Reply:
    return Reply(message) if size(message) <= _LIMIT else Reply(files={_FILE: message})


def edit_form(message: str, memo_id: str) -> discord.ui.Modal:
    form = discord.ui.Modal(title="Commit message", custom_id=action_id("commitmsg-save", memo_id))
    box: discord.ui.TextInput[Any] = discord.ui.TextInput(
        custom_id="message", style=discord.TextStyle.paragraph, default=message[:4000]
    )
    form.add_item(discord.ui.Label(text="Message", component=box))
    form.stop()  # Gofer routes the answer itself, so discord.py need not keep the form.
    return form
