import discord

from bot.discord.access.application import PERMISSIONS
from tests.support.model_server import Say
from tests.support.team import running_team, until


async def test_the_invites_permissions_are_enough_for_a_thread_with_a_file(model, set_env):
    set_env(GOFER_THREAD_SECONDS=0)

    async def answer_once_there_is_a_thread(request):
        await until(lambda: channel.threads, seconds=30)
        return Say("A line of a long answer.\n" * 600)

    model.handler = answer_once_there_is_a_thread
    async with running_team() as team:
        nothing_else = discord.PermissionOverwrite.from_pair(PERMISSIONS, ~PERMISSIONS)
        channel = team.guild.create_text_channel("strict", overwrites={team.guild.me: nothing_else})

        await team.member.send(channel, f"{team.bot.user.mention} Tell me everything")

        [thread] = channel.threads
        assert any(message.attachments for message in thread.history())
