from types import SimpleNamespace

import discord
import pytest

from tests.support.chat import mention
from tests.support.clones import posts
from tests.support.mirrors import admin_of, mirror_of
from tests.support.schedules import let_pass, schedule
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


def let_the_owner_join(team, **permissions):
    """The application's owner becomes a member of the team's server, with these permissions."""
    role = team.guild.create_role("Theirs", permissions=discord.Permissions(**permissions))
    owner = team.join("owner", roles=[role])
    team.bot.application.owner = SimpleNamespace(id=owner.id)


@pytest.mark.parametrize("permission", ["manage_guild", "administrator"])
async def test_a_server_that_the_owner_manages_is_served(team, permission):
    let_the_owner_join(team, **{permission: True})

    assert "secret-project" in shown(await team.slash("gitstatus"))


async def test_the_admin_of_a_server_where_the_owner_is_only_a_member_gets_nothing(model, team):
    admin = admin_of(team)
    card = await team.slash("gitstatus")
    let_the_owner_join(team, manage_messages=True)
    await team.env.advance_time(601)

    command = await admin.slash(team.channel, "search", question="password")
    click = await admin.click(card, label="Refresh")
    chat = await mention(team, "show me the code", by=admin)

    for refusal in (command.response, click.response, chat):
        assert f"GOFER_GUILD_IDS, as in owner,{team.guild.id}" in shown(refusal)
    assert await admin.autocomplete(team.channel, "gitstatus", "repo", "") == []
    assert model.requests == []


async def test_alerts_and_schedules_stop_when_the_owner_no_longer_manages_the_server(
    on_github, model, team
):
    await mirror_of(team.bot.engine, on_github.url)
    await team.slash("watch on")
    await schedule(team, "daily 0:30", text="What is new?")
    before = posts(team.channel)
    let_the_owner_join(team)
    await team.env.advance_time(601)

    on_github.status("main", "unit", "failure")
    await let_pass(team, minutes=30)

    assert len(posts(team.channel)) == len(before)
    assert model.requests == []


@pytest.mark.parametrize(("listed", "serves_own"), [("owner,77", True), ("77", False)])
async def test_saying_yes_to_a_server_keeps_the_owners_if_the_list_names_them(
    set_env, listed, serves_own
):
    set_env(GOFER_GUILD_IDS=listed)
    async with running_team() as team:
        let_the_owner_join(team, manage_guild=True)
        other = team.env.create_guild("Other", id=77)

        there = await admin_of(team, other).slash(other.create_text_channel("dev"), "gitstatus")

        assert "secret-project" in shown(there.response)
        assert ("secret-project" in shown(await team.slash("gitstatus"))) == serves_own


async def test_a_strangers_direct_message_is_not_served(team):
    asked = await team.env.create_user("stranger").slash("gitstatus")

    assert "direct messages" in shown(asked.response)


async def test_no_privileged_intent_is_needed(team):
    intents = team.bot.intents

    assert not (intents.message_content or intents.members or intents.presences)
