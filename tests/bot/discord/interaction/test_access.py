from types import SimpleNamespace

import discord
import pytest

from tests.support.team import running_team, shown


@pytest.fixture(autouse=True)
def repositories(make_repo):
    make_repo("secret-project")


async def test_someone_without_the_role_is_told_privately_whom_to_ask(team):
    guest = team.join("guest", roles=[])
    card = await team.slash("gitstatus")

    command = await guest.slash(team.channel, "gitstatus")
    click = await guest.click(card, label="Refresh")

    for refused in (command, click):
        assert refused.ephemeral
        assert shown(refused.response).endswith("Ask an admin for the Gofer role.")
    assert await guest.autocomplete(team.channel, "gitstatus", "repo", "") == []


async def test_admins_need_no_role(team):
    role = team.guild.create_role("Admin", permissions=discord.Permissions(administrator=True))

    asked = await team.join("admin", roles=[role]).slash(team.channel, "gitstatus")

    assert "secret-project" in shown(asked.response)


@pytest.mark.parametrize(
    ("settings", "answer"),
    [
        ({"GOFER_GUILD_IDS": "1,2"}, "I don't serve this server"),
        ({"GOFER_ROLE_IDS": "1"}, "Ask an admin for the <@&1> role"),
        ({"GOFER_GUILD_IDS": "*", "GOFER_ROLE_IDS": "*"}, "secret-project"),
    ],
)
async def test_the_operator_chooses_servers_and_roles(set_env, settings, answer):
    set_env(**settings)
    async with running_team() as team:
        assert answer in shown(await team.slash("gitstatus"))


async def test_by_default_only_the_owners_servers_are_served(team):
    owner = team.env.create_user("owner")
    team.bot.application.owner = SimpleNamespace(id=owner.id)
    theirs = team.env.create_guild("Theirs", owner=owner)
    asker = theirs.add_member(team.env.create_user("asker"), roles=[theirs.create_role("gofer")])

    served = await asker.slash(theirs.create_text_channel("dev"), "gitstatus")

    assert "secret-project" in shown(served.response)
    assert "I don't serve this server" in shown(await team.slash("gitstatus"))


async def test_a_strangers_direct_message_is_not_served(team):
    asked = await team.env.create_user("stranger").slash("gitstatus")

    assert "direct messages" in shown(asked.response)


async def test_no_privileged_intent_is_needed(team):
    intents = team.bot.intents

    assert not (intents.message_content or intents.members or intents.presences)
