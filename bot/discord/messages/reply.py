"""A reply as data, and the one way that it reaches a channel."""

import hashlib
import io
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import discord

from bot.discord.messages.markup import (
    MAX_CHOICES,
    MAX_CONTENT,
    MAX_CUSTOM_ID,
    clip,
    label,
    plain,
)
from subagents.base.errors import describe_failure
from subagents.engine import Engine
from subagents.engine.public import make_public

log = logging.getLogger(__name__)

ACTION_PREFIX = "gofer"
_LONGEST_FILE_NAME = 100
# This leaves space in the message for the warning sign.
_LONGEST_FAILURE = MAX_CONTENT - 10
_KEY_HASH_LENGTH = 16


@dataclass(frozen=True)
class Reply:
    """One message that the bot will send, before it is redacted."""

    content: str = ""
    embeds: Sequence[discord.Embed] = ()
    controls: Sequence[discord.ui.Item[Any]] = ()
    # By file name. Text is redacted on its way out. Bytes go whole, or are withheld.
    files: Mapping[str, str | bytes] = field(default_factory=dict)
    # The ids of the only users whom its content may ping.
    pings: Sequence[str] = ()


def action_id(name: str, argument: str = "") -> str:
    """Return the custom id that leads to the `@action(name)` handler.

    An id holds only 100 characters, so keep longer state in a memo and pass the memo's id.
    """
    custom_id = f"{ACTION_PREFIX}:{name}:{argument}"
    assert len(custom_id) <= MAX_CUSTOM_ID, custom_id
    return custom_id


def button(text: str, name: str, argument: str = "", **options: Any) -> discord.ui.Button[Any]:
    """Return a button whose click calls the `@action(name)` handler with `argument`."""
    return discord.ui.Button(label=text, custom_id=action_id(name, argument), **options)


def button_or_menu(
    text: str, placeholder: str, name: str, choices: Mapping[str, tuple[str, str]]
) -> list[discord.ui.Item[Any]]:
    """Return a button for one choice, a menu of the first 25 for several, and nothing for none.

    `choices` maps each value for the `@action(name)` handler to its label and description. `text`
    is the button's label, and `placeholder` the menu's.
    """
    if len(choices) <= 1:
        return [button(text, name, value) for value in choices]
    options = [
        discord.SelectOption(label=label(title), description=label(about), value=value)
        for value, (title, about) in list(choices.items())[:MAX_CHOICES]
    ]
    return [discord.ui.Select(custom_id=action_id(name), placeholder=placeholder, options=options)]


def holds_secret(engine: Engine, data: bytes) -> bool:
    text = data.decode(errors="replace")
    return engine.redact(text) != text


def message_arguments(engine: Engine, reply: Reply, *, editing: bool = False) -> dict[str, Any]:
    """Return a reply as the keywords for discord.py's `send` or `edit`, safe to show.

    With `editing`, the keywords are those of `edit`. Every message is redacted here.
    """
    content = make_public(engine, reply.content)
    files = []
    for name, data in reply.files.items():
        if isinstance(data, str):
            files.append(discord.File(io.BytesIO(make_public(engine, data).encode()), name))
        elif not holds_secret(engine, data):
            files.append(discord.File(io.BytesIO(data), name))
        else:
            shown_name = plain(name, _LONGEST_FILE_NAME)
            content = (
                f"⚠️ {shown_name} is withheld: it seems to hold a secret, and would not "
                f"work if that were redacted. Whoever runs Gofer can get it whole.\n{content}"
            )
    embeds = [_make_all_public(engine, embed.to_dict()) for embed in reply.embeds]
    mentions = discord.AllowedMentions.none()
    if reply.pings and not editing:
        mentions.users = [discord.Object(int(user_id)) for user_id in reply.pings]
    arguments: dict[str, Any] = {
        "content": clip(content, MAX_CONTENT) or None,
        "embeds": [discord.Embed.from_dict(embed) for embed in embeds],
        "attachments" if editing else "files": files,
        "allowed_mentions": mentions,
    }
    # An edit always gets a view, since only an empty view removes the old controls.
    if reply.controls or editing:
        view = discord.ui.View(timeout=None)
        for control in reply.controls:
            view.add_item(control)
        view.stop()  # Gofer routes clicks itself, so discord.py need not keep the view.
        arguments["view"] = view
    return arguments


def _make_all_public(engine: Engine, value: Any) -> Any:
    """Return a JSON value with each of its strings made safe to show in a channel."""
    if isinstance(value, dict):
        return {key: _make_all_public(engine, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_make_all_public(engine, item) for item in value]
    return make_public(engine, value) if isinstance(value, str) else value


def failure_reply(engine: Engine, error: BaseException) -> Reply:
    """Return the reply for any error. An unexpected error is logged, and not shown."""
    reason = describe_failure(error)
    if reason:
        return Reply(f"⚠️ {plain(make_public(engine, reason), _LONGEST_FAILURE)}")
    log.error("A request failed unexpectedly.", exc_info=error)
    return Reply("⚠️ That failed inside Gofer. Whoever runs the bot will find the cause in its log.")


def short_repository_key(name: str) -> str:
    """Return a short stand-in for a repository's name, which is the same after a restart."""
    return "~" + hashlib.sha256(name.encode()).hexdigest()[:_KEY_HASH_LENGTH]
