"""A reply as the JSON that the outbox stores, and back."""

import base64
from typing import Any

import discord

from bot.discord.messages.reply import Reply, message_arguments
from subagents.engine import Engine
from subagents.jobs.front_end import Post


def post_from(engine: Engine, reply: Reply) -> Post:
    """Return a reply as it would be sent: redacted, and without any file that holds a secret."""
    arguments = message_arguments(engine, reply)
    files = {}
    for file in arguments["files"]:
        files[file.filename] = base64.b64encode(file.fp.read()).decode()
    return {
        "content": arguments["content"] or "",
        "embeds": [embed.to_dict() for embed in arguments["embeds"]],
        "controls": [control.to_component_dict() for control in reply.controls],
        "files": files,
        "text_files": [name for name, data in reply.files.items() if isinstance(data, str)],
        "pings": list(reply.pings),
    }


def reply_from(post: Post) -> Reply:
    """Rebuild the reply that `post_from` stored as JSON."""
    files: dict[str, str | bytes] = {}
    for name, encoded in post["files"].items():
        data = base64.b64decode(encoded)
        files[name] = data.decode() if name in post["text_files"] else data
    return Reply(
        post["content"],
        embeds=[discord.Embed.from_dict(embed) for embed in post["embeds"]],
        controls=[_control_from(control) for control in post["controls"]],
        files=files,
        pings=post["pings"],
    )


def _control_from(data: Any) -> discord.ui.Item[Any]:
    if data["type"] == discord.ComponentType.button.value:
        return discord.ui.Button.from_component(discord.Button(data))
    return discord.ui.Select.from_component(discord.SelectMenu(data))


def is_copy_of(post: Post, message: discord.Message) -> bool:
    """Return whether a message says what `post` does. Discord trims the ends of each text."""
    reply = reply_from(post)
    # A link in the text gets an embed of Discord's own, which is not `rich`.
    embeds = [embed for embed in message.embeds if embed.type == "rich"]
    return (
        message.content.strip() == reply.content.strip()
        and list(map(_text_of, embeds)) == list(map(_text_of, reply.embeds))
        and len(message.attachments) == len(reply.files)
    )


def _text_of(embed: discord.Embed) -> list[str]:
    texts = [embed.title, embed.description, *(field.value for field in embed.fields)]
    return [(text or "").strip() for text in texts]
