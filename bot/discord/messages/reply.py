"""A reply as data, and the one way that it reaches a channel."""

import hashlib
import io
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import discord

from bot.discord.messages.markup import (
    MAX_CONTENT,
    MAX_CUSTOM_ID,
    clip,
    plain,
)
from subagents.base.errors import GoferError
from subagents.engine import Engine

log = logging.getLogger(__name__)

_PREFIX = "gofer"


@dataclass(frozen=True)
class Reply:
    content: str = ""
    embeds: Sequence[discord.Embed] = ()
    controls: Sequence[discord.ui.Item[Any]] = ()
    # By file name. Text is redacted on its way out; bytes are not.
    files: Mapping[str, str | bytes] = field(default_factory=dict)


def action_id(name: str, argument: str = "") -> str:
    """The custom id that leads to the `@action(name)` handler. Keep long state in a memo."""
    custom_id = f"{_PREFIX}:{name}:{argument}"
    assert len(custom_id) <= MAX_CUSTOM_ID, custom_id
    return custom_id


def button(text: str, name: str, argument: str = "", **options: Any) -> discord.ui.Button[Any]:
    return discord.ui.Button(label=text, custom_id=action_id(name, argument), **options)


def make_public(engine: Engine, text: str) -> str:
    """`text` with no secret and no path of the host."""
    settings = engine.settings
    for folder, name in ((settings.home, "GOFER_HOME"), (settings.workspace, ".")):
        if folder != folder.parent and str(folder) in text:
            text = re.sub(rf"(?<![\w./-]){re.escape(str(folder))}(?![\w-])", name, text)
    return engine.redact(text)


def arguments_of(engine: Engine, reply: Reply, *, editing: bool = False) -> dict[str, Any]:
    """The keywords for discord.py's `send` or `edit`. Every message goes through here."""

    def public(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: public(item) for key, item in value.items()}
        if isinstance(value, list):
            return [public(item) for item in value]
        return make_public(engine, value) if isinstance(value, str) else value

    files = [
        discord.File(io.BytesIO(public(data).encode() if isinstance(data, str) else data), name)
        for name, data in reply.files.items()
    ]
    arguments: dict[str, Any] = {
        "content": clip(public(reply.content), MAX_CONTENT) or None,
        "embeds": [discord.Embed.from_dict(public(embed.to_dict())) for embed in reply.embeds],
        "attachments" if editing else "files": files,
        "allowed_mentions": discord.AllowedMentions.none(),
    }
    if reply.controls or editing:
        view = discord.ui.View(timeout=None)
        for control in reply.controls:
            view.add_item(control)
        view.stop()  # Gofer routes clicks itself, so discord.py need not keep the view.
        arguments["view"] = view
    return arguments


def failure_reply(engine: Engine, error: BaseException) -> Reply:
    """What to say about any error. One that is not a GoferError is a bug, and is logged."""
    if isinstance(error, GoferError):
        return Reply(f"⚠️ {plain(make_public(engine, str(error)), MAX_CONTENT - 10)}")
    log.error("A request failed unexpectedly.", exc_info=error)
    return Reply("⚠️ That failed inside Gofer. Whoever runs the bot will find the cause in its log.")


def key_of(name: str) -> str:
    """A short stand-in for a repository's name, which is the same after a restart."""
    return "~" + hashlib.sha256(name.encode()).hexdigest()[:16]
