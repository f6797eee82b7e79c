"""A simulated Discord server whose ids are the same in every run, with a release's messages."""

from contextlib import asynccontextmanager
from dataclasses import dataclass
from unittest.mock import patch

import discord

from bot import create_bot
from tests.support.team import PatientEnv, Team

GUILD, ROLE, MEMBER, SPENDER, ADMIN, GENERAL, LOBBY = range(10**17 + 1, 10**17 + 8)

_MESSAGE_FIELDS = ("id", "channel_id", "author_id", "content", "embeds", "components")


@dataclass
class Server(Team):
    """Its `channel` is bound to the repositories, and its `lobby` sees none."""

    spender: object
    admin: object
    lobby: object
    # The ids of the messages that the recorder gave a name.
    named: dict

    @property
    def thread(self):
        return self.channel.threads[0]

    def message(self, name):
        messages = [*self.channel.history(), *self.thread.history()]
        return next(message for message in messages if message.id == self.named[name])

    def said(self, *channels):
        """Return what `running_server` needs to show the named messages, and all in `channels`."""
        ids = set(self.named.values())
        for channel in channels:
            ids.update(message.id for message in channel.history())
        messages = [
            {field: getattr(message, field) for field in _MESSAGE_FIELDS if getattr(message, field)}
            for channel in self.env.backend.messages.values()
            for message in channel.values()
            if message.id in ids
        ]
        return {
            "seconds": self.env.backend.clock.elapsed,
            "thread": self.thread.id,
            "named": self.named,
            "messages": messages,
        }


@asynccontextmanager
async def running_server(said=None):
    """Start the bot in a server that is already there, and that shows what was `said`."""
    said = said or {"seconds": 0, "named": {}}
    env = PatientEnv(create_bot(), settle_timeout=60)
    server = _create_server(env, said)
    # An id is made from the time, so a later run starts later and repeats none.
    env.backend.clock.advance(said.get("seconds", 1) + 1)
    await env.start()
    try:
        await env.settle()
        yield server
    finally:
        await env.shutdown()
        await env.bot.close()
    if env.errors:
        env.raise_errors()


def _create_server(env, said):
    backend = env.backend

    def with_id(id, create, *arguments, **options):
        with patch.object(backend, "snowflake", side_effect=[id]):
            return create(*arguments, **options)

    def join(id, name, role):
        return guild.add_member(with_id(id, env.create_user, name), roles=[role])

    guild = env.create_guild(id=GUILD)
    role = with_id(ROLE, guild.create_role, "Gofer")
    admins = guild.create_role("Admin", permissions=discord.Permissions(administrator=True))
    server = Server(
        env,
        guild,
        role,
        channel=with_id(GENERAL, guild.create_text_channel, "general"),
        lobby=with_id(LOBBY, guild.create_text_channel, "lobby"),
        member=join(MEMBER, "member", role),
        spender=join(SPENDER, "spender", role),
        admin=join(ADMIN, "admin", admins),
        named=said["named"],
    )
    if "thread" in said:
        backend.create_thread(GENERAL, "topic", MEMBER, message_id=said["thread"], broadcast=False)
    for message in said.get("messages", ()):
        with_id(message.pop("id"), backend.create_message, **message, broadcast=False)
    return server
