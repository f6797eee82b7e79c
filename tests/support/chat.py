"""Talking to the bot in a simulated server, and holding a model's reply back."""

import asyncio
from concurrent.futures import Future

from tests.support.team import until


async def mention(team, text, *, by=None, channel=None, **options):
    """Gives the newest message of the channel afterwards."""
    channel = channel or team.channel
    await (by or team.member).send(channel, f"{team.bot.user.mention} {text}", **options)
    return channel.last_message


def from_bot(team, channel=None, viewer=None):
    history = (channel or team.channel).history(viewer=viewer)
    return [
        message
        for message in history
        if message.author == team.bot.user and not message.is_system()
    ]


def buttons(message):
    return [child.label for row in message.components for child in row.children]


async def appears(team, text, channel=None, viewer=None):
    """The bot's first message with `text`, as soon as there is one."""
    found = await until(lambda: [m for m in from_bot(team, channel, viewer) if text in m.content])
    return found[0]


async def answer_to(interaction):
    """What the bot says to a command or a click that was not waited for."""
    said = await until(
        lambda: interaction.followups or (not interaction.deferred and interaction.response)
    )
    return said[0] if isinstance(said, list) else said


async def all_done(team):
    await until(lambda: not team.bot.background.jobs.jobs, 240)


async def open_thread(team, message=None):
    parent = team.bot.get_channel(team.channel.id)
    message = message or await team.member.send(team.channel, "A topic")
    await parent.get_partial_message(message.id).create_thread(name="topic")
    await team.env.settle()
    return team.channel.threads[-1]


class Held:
    """A handler whose reply the model server keeps back until it is released."""

    def __init__(self, reply):
        self.reply, self.waiting, self.dropped = reply, 0, 0
        self._released = Future()

    def release(self):
        self._released.set_result(None)

    async def __call__(self, request):
        self.waiting += 1
        try:
            await asyncio.shield(asyncio.wrap_future(self._released))
        except asyncio.CancelledError:
            self.dropped += 1
            raise
        return self.reply
