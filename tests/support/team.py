"""The real bot in a simulated server."""

import asyncio
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from unittest.mock import patch

import simcord

from bot import create_bot
from bot.demo.simulator import RealTimeEnv


class PatientEnv(RealTimeEnv):
    """SimCord gives a starting bot five seconds, too few for one that resumes work under load."""

    async def _settle_internal(self, **options):
        if options.get("timeout"):
            options["timeout"] = max(options["timeout"], self.settle_timeout)
        await super()._settle_internal(**options)


@dataclass
class Team:
    """A server with the Gofer role, one channel and one member who has that role."""

    env: simcord.Env
    guild: object
    role: object
    channel: object
    member: object

    @property
    def bot(self):
        return self.env.bot

    def join(self, name, roles=None):
        roles = [self.role] if roles is None else roles
        return self.guild.add_member(self.env.create_user(name), roles=roles)

    async def slash(self, command, /, **options):
        """The member runs a command; gives the bot's reply."""
        return (await self.member.slash(self.channel, command, **options)).response

    @contextmanager
    def without_waiting(self):
        """Inside this, an action returns while the bot still works, so that actions can overlap."""
        with patch.object(self.env, "_settle_internal", lambda **_: asyncio.sleep(0)):
            yield

    async def make_round(self, name):
        """Make one of the bot's rounds now, and wait for the jobs that it starts."""
        background = self.bot.background
        before = set(background.jobs.jobs)
        with self.env.time_context():
            await background.rounds.make(name)
        await until(lambda: set(background.jobs.jobs) <= before)

    async def restart(self):
        old = self.bot
        await old.background.aclose()  # SimCord closes no bot.
        await self.env.restart_bot(create_bot())
        await old.engine.aclose()


@asynccontextmanager
async def running_team():
    """Start the bot with the settings that are in the environment now."""
    # Not `simcord.run`: that must end in the task where it began, which a fixture does not.
    bot = create_bot()
    # Else the history that is fetched would have what the gateway withholds.
    env = PatientEnv(bot, settle_timeout=60, approved_intents=bot.intents)
    await env.start()
    try:
        guild = env.create_guild()
        role = guild.create_role("Gofer")
        member = guild.add_member(env.create_user("member"), roles=[role])
        yield Team(env, guild, role, guild.create_text_channel("general"), member)
    finally:
        await env.shutdown()
        await env.bot.engine.aclose()
    if env.errors:
        env.raise_errors()


async def until(condition, seconds=60):
    """Wait for `condition()` to be true, and give its value."""
    async with asyncio.timeout(seconds):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value


def shown(message):
    """All the text of a message, as a reader gets it."""
    parts = [message.content]
    for embed in message.embeds:
        parts += [embed.title, embed.description]
        parts += [f"{field.name}\n{field.value}" for field in embed.fields]
        parts.append(embed.footer.text)
    return "\n".join(part for part in parts if part)
