import threading

import discord
import pytest

from bot.discord.messages.reply import short_repository_key
from tests.support.forge import TOKEN
from tests.support.mirrors import admin_of, closed_channel, mirror_of
from tests.support.team import running_team, shown, until


async def said(member, channel, command, /, **options):
    return shown((await member.slash(channel, command, **options)).response)


async def test_a_private_repository_is_added_only_after_a_warning(forge, team, tmp_path):
    forge.host("acme/api")
    admin = admin_of(team)

    warning = (await admin.slash(team.channel, "repo add", repo="acme/api")).response
    assert "Everyone in this server can read this channel" in warning.content
    assert "No git repository" in shown(await team.slash("gitstatus"))
    await admin.click(warning, label="Add anyway")

    assert "✅ Added **api** · 127.0.0.1/acme/api, private" in warning.content
    assert "mirror of 127.0.0.1/acme/api" in shown(await team.slash("gitstatus"))
    assert "Removed **api**" in await said(admin, team.channel, "repo remove", repo="API")
    assert not list(tmp_path.glob("home/mirrors/*.git"))


async def test_nothing_warns_for_a_public_repository_or_a_closed_channel(forge, team):
    forge.host("acme/docs", private=False), forge.host("acme/api")
    admin = admin_of(team)

    public = await said(admin, team.channel, "repo add", repo=f"{forge.url}/acme/docs/tree/main")
    closed = await said(admin, closed_channel(team, "core"), "repo add", repo="acme/api, acme/no")

    assert "✅ Added **docs**" in public
    assert "✅ Added **api**" in closed
    assert "⚠️ Cannot mirror no: no such repository" in closed


async def test_a_clone_shows_progress(forge, team):
    forge.host("acme/api")
    admin, channel, release = admin_of(team), closed_channel(team, "core"), threading.Event()
    forge.interfere = lambda request: release.wait(60) and None

    with team.without_waiting():
        asked = await admin.slash(channel, "repo add", repo="acme/api")
        await until(lambda: asked.response and "⏳ Cloning" in asked.response.content)
    release.set()
    await team.env.settle()

    assert "✅ Added **api**" in asked.response.content


async def test_several_are_picked_from_an_organisation(forge, team):
    forge.page_size = 2
    for name in ("api", "web", "docs"):
        forge.host(f"acme/{name}")
    forge.host("acme/attic").archived = True
    admin, channel = admin_of(team), closed_channel(team, "core")

    menu = (await admin.slash(channel, "repo add", repo="acme")).response
    added = await admin.select(menu, ["api", "docs"])

    assert "has 3 repositories to add" in menu.content
    assert added.response.content.count("✅ Added") == 2
    assert "has 1 repository to add" in await said(admin, channel, "repo add", repo="acme")


async def test_only_admins_change_repositories(forge, team):
    forge.host("acme/api")
    admin = admin_of(team)
    warning = await admin.slash(team.channel, "repo add", repo="acme/api", private=False)

    refusals = [
        await team.slash(f"repo {command}", repo="acme/api", private=False)
        for command in ("add", "remove", "bind", "unbind")
    ]
    refusals.append((await team.member.click(warning.response, label="Add anyway")).response)

    assert all("Only a server's admins" in one.content and one.ephemeral for one in refusals)


async def test_discord_cannot_name_a_folder_another_host_or_a_token(forge, team, make_repo):
    admin, folder = admin_of(team), str(make_repo("../secret").path)
    with_token = forge.url.replace("//", f"//{TOKEN}@") + "/acme/api"

    for typed, why in (
        (folder, "Give an https or ssh URL"),
        (f"file://{folder}", "Give an https or ssh URL"),
        (with_token, "revoke it"),
        (TOKEN, "revoke it"),
        (f"acme/api {TOKEN}", "revoke it"),
    ):
        reply = (await admin.slash(team.channel, "repo add", repo=typed, private=False)).response
        assert why in reply.content
        assert reply.ephemeral
    assert forge.seen == []


@pytest.fixture
async def bound(team, make_repo):
    """`api` is bound to #backend and the checkout `web` to #frontend."""
    make_repo("web")
    await mirror_of(team.bot.engine, make_repo("../api"), guild_id=str(team.guild.id))
    admin = admin_of(team)
    backend, frontend = closed_channel(team, "backend"), closed_channel(team, "frontend")
    before = (await team.member.slash(backend, "gitstatus", repo="web")).response
    assert "now see **api**" in await said(admin, backend, "repo bind", repo="api")
    await admin.slash(frontend, "repo bind", repo="web")
    return admin, backend, frontend, before


async def test_a_bound_channel_sees_only_its_own(team, bound):
    _, backend, _, old_card = bound
    member = team.member

    assert "**api** · main" in await said(member, backend, "gitstatus")
    assert "No repository matches" in await said(member, backend, "gitstatus", repo="web")
    assert "web" not in await said(member, backend, "repo list")
    choices = await member.autocomplete(backend, "gitstatus", "repo", "")
    assert [choice["value"] for choice in choices] == ["api"]
    assert await member.autocomplete(backend, "repo bind", "repo", "") == []
    assert "no longer here" in (await member.click(old_card, label="Refresh")).followups[0].content
    assert "No repository is bound" in shown(
        await team.slash("gitstatus", repo=short_repository_key("api"))
    )


async def test_a_thread_inherits_its_channels_binding(team, bound):
    _, backend, _, _ = bound
    await team.bot.get_channel(backend.id).create_thread(
        name="incident", type=discord.ChannelType.public_thread
    )
    await team.env.settle()

    assert "**api** · main" in await said(team.member, backend.threads[0], "gitstatus")


async def test_removing_a_bound_mirror_opens_nothing_until_it_is_unbound(team, bound):
    admin, backend, frontend, _ = bound
    assert f"**web** · in the workspace · {frontend.mention}" in await said(
        admin, backend, "repo list"
    )
    await admin.slash(frontend, "repo unbind", repo="web")
    await admin.slash(backend, "repo remove", repo="api")

    assert "repositories are gone" in await said(team.member, backend, "gitstatus")
    assert "No repository is bound" in shown(await team.slash("gitstatus"))
    assert "every channel sees every repository" in await said(admin, backend, "repo unbind")
    assert "**web** · main" in shown(await team.slash("gitstatus"))


async def test_binding_in_an_open_channel_warns_first(team, make_repo):
    make_repo("api"), make_repo("web")
    admin = admin_of(team)

    cancelled = (await admin.slash(team.channel, "repo bind", repo="api")).response
    await admin.click(cancelled, label="Cancel")
    assert "2 repositories" in shown(await team.slash("gitstatus"))
    warning = (await admin.slash(team.channel, "repo bind", repo="api")).response
    await team.restart()
    await admin.click(warning, label="Bind anyway")

    assert "**api** · main" in shown(await team.slash("gitstatus"))


async def test_one_server_never_sees_anothers_mirror(make_repo, set_env):
    set_env(GOFER_GUILD_IDS="*")
    async with running_team() as team:
        await mirror_of(team.bot.engine, make_repo("../ours"), guild_id=str(team.guild.id))
        await mirror_of(team.bot.engine, make_repo("../shared"))
        other = team.env.create_guild("other")
        stranger, lobby = admin_of(team, other), other.create_text_channel("lobby")

        assert "2 repositories" in shown(await team.slash("gitstatus"))
        assert "ours" not in await said(stranger, lobby, "repo list")
        assert "No repository is called" in await said(stranger, lobby, "repo bind", repo="ours")
        assert "No repository is called" in await said(stranger, lobby, "repo remove", repo="ours")
        assert "only whoever runs me" in await said(stranger, lobby, "repo remove", repo="shared")


async def test_link_ties_a_member_to_one_git_identity(team, make_repo):
    make_repo("api")
    other, admin = team.join("other"), admin_of(team)
    [choice] = await team.member.autocomplete(team.channel, "link", "identity", "test")

    mine = await team.slash("link", identity=f" Test Author <{choice['value'].upper()}> ")
    assert mine.ephemeral
    assert mine.content.endswith("is linked to **author@example.com**.")
    assert "Someone else" in await said(other, team.channel, "link", identity="author@example.com")
    assert "No recent commit" in await said(
        other, team.channel, "link", identity="typo@example.com"
    )
    assert "Only an admin" in await said(other, team.channel, "link", member=team.member)

    await admin.slash(team.channel, "link", identity="author@example.com", member=other)
    assert "is not linked" in shown(await team.slash("link"))
    theirs = (await other.slash(team.channel, "link")).response
    await other.click(theirs, label="Unlink")
    assert "is not linked" in await said(other, team.channel, "link")
