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

_PREFIX = "gofer"


@dataclass(frozen=True)
class Reply:
    content: str = ""
    embeds: Sequence[discord.Embed] = ()
    controls: Sequence[discord.ui.Item[Any]] = ()
    # By file name. Text is redacted on its way out. Bytes go whole, or are withheld.
    files: Mapping[str, str | bytes] = field(default_factory=dict)
    # The ids of the only users whom its content may ping.
    pings: Sequence[str] = ()


def action_id(name: str, argument: str = "") -> str:
    """The custom id that leads to the `@action(name)` handler. Keep long state in a memo."""
    custom_id = f"{_PREFIX}:{name}:{argument}"
    assert len(custom_id) <= MAX_CUSTOM_ID, custom_id
    return custom_id


def button(text: str, name: str, argument: str = "", **options: Any) -> discord.ui.Button[Any]:
    return discord.ui.Button(label=text, custom_id=action_id(name, argument), **options)


def button_or_menu(
    text: str, placeholder: str, name: str, choices: Mapping[str, tuple[str, str]]
) -> list[discord.ui.Item[Any]]:
    """A button for one choice, or a menu of the first 25. Each has a label and a description."""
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


def arguments_of(engine: Engine, reply: Reply, *, editing: bool = False) -> dict[str, Any]:
    """The keywords for discord.py's `send` or `edit`. Every message goes through here."""

    def public(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: public(item) for key, item in value.items()}
        if isinstance(value, list):
            return [public(item) for item in value]
        return make_public(engine, value) if isinstance(value, str) else value

    files = []
    content = public(reply.content)
    for name, data in reply.files.items():
        if isinstance(data, bytes) and holds_secret(engine, data):
            content = (
                f"⚠️ {plain(name, 100)} is withheld: it seems to hold a secret, and would not "
                f"work if that were redacted. Whoever runs Gofer can get it whole.\n{content}"
            )
        else:
            exact = public(data).encode() if isinstance(data, str) else data
            files.append(discord.File(io.BytesIO(exact), name))
    arguments: dict[str, Any] = {
        "content": clip(content, MAX_CONTENT) or None,
        "embeds": [discord.Embed.from_dict(public(embed.to_dict())) for embed in reply.embeds],
        "attachments" if editing else "files": files,
        "allowed_mentions": discord.AllowedMentions.none(),
    }
    if reply.pings and not editing:
        arguments["allowed_mentions"].users = [discord.Object(int(id)) for id in reply.pings]
    if reply.controls or editing:
        view = discord.ui.View(timeout=None)
        for control in reply.controls:
            view.add_item(control)
        view.stop()  # Gofer routes clicks itself, so discord.py need not keep the view.
        arguments["view"] = view
    return arguments


def failure_reply(engine: Engine, error: BaseException) -> Reply:
    """What to say about any error. A bug is logged."""
    reason = describe_failure(error)
    if reason:
        return Reply(f"⚠️ {plain(make_public(engine, reason), MAX_CONTENT - 10)}")
    log.error("A request failed unexpectedly.", exc_info=error)
    return Reply("⚠️ That failed inside Gofer. Whoever runs the bot will find the cause in its log.")


def key_of(name: str) -> str:
    """A short stand-in for a repository's name, which is the same after a restart."""
    return "~" + hashlib.sha256(name.encode()).hexdigest()[:16]
