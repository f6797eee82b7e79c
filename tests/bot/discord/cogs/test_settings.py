import asyncio
import subprocess
import sys
from dataclasses import replace

import discord
import pytest

from subagents.admin.policy import may_approve
from subagents.base.errors import Denied
from subagents.core.approvals import Verdict
from subagents.permissions import Action
from subagents.store.audit import newest_entries
from subagents.tools.execution import authorize
from tests.support.mirrors import admin_of
from tests.support.spending import MEMBER, ask, costing
from tests.support.team import running_team, shown


def user_of_account(team, guild=None, **permissions):
    guild = guild or team.guild
    role = guild.create_role("staff", permissions=discord.Permissions(**permissions))
    return guild.add_member(team.env.create_user("staff"), roles=[role])


@pytest.fixture
def settings(team):
    """Runs `/settings` as someone with Manage Server who is not on the team."""
    manager = user_of_account(team, manage_guild=True)

    async def run(command, **options):
        return shown((await manager.slash(team.channel, f"settings {command}", **options)).response)

    run.manager = manager
    return run


async def context_of(team, actor, channel=None):
    member = await team.bot.get_guild(actor.guild.id).fetch_member(actor.id)
    return await team.bot.context_for(member, team.bot.get_channel((channel or team.channel).id))


async def caller(team, actor):
    return (await context_of(team, actor)).caller


async def file_of(reply):
    return (await reply.attachments[0].read()).decode()


async def test_it_takes_manage_server_even_where_the_command_was_opened_to_all(team, settings):
    [command] = (one for one in await team.bot.tree.fetch_commands() if one.name == "settings")
    team.guild.set_command_permissions(command, {team.role: True})

    assert "needs the Manage Server" in shown(
        await team.slash("settings profile", profile="locked")
    )
    assert "For you here: **standard** profile" in await settings("show")
    refused = await settings.manager.slash(team.channel, "gitstatus")
    assert "team only" in shown(refused.response)


async def test_a_role_lifts_the_servers_profile_but_not_a_channels(team, settings):
    trusted, public = team.guild.create_role("trusted"), team.guild.create_text_channel("public")
    maintainer = team.join("maintainer", [team.role, trusted])
    await settings("profile", profile="locked")
    await settings("profile", profile="standard", role=trusted)
    await settings("profile", profile="locked", channel=public)
    await team.restart()

    async def profile(*who):
        return (await context_of(team, *who)).permissions.profile

    assert await profile(team.member) == "locked"
    assert await profile(maintainer) == "standard"
    assert await profile(maintainer, public) == "locked"
    in_thread = replace(await caller(team, maintainer), parent_channel_id=str(public.id))
    assert (await team.bot.engine.context(in_thread)).permissions.profile == "locked"
    assert f"<#{public.id}> · profile: locked" in await settings("show")

    assert "locked → default" in await settings("profile", profile="default")
    assert await profile(team.member) == "standard"


async def test_tools_must_pass_both_the_channel_and_the_role(team, settings):
    await settings("tools", tools="Read, grep  bash", channel=team.channel)
    await settings("tools", tools="read_file, sub_agent_*", role=team.role)

    offers = (await context_of(team, team.member)).permissions.offers
    assert list(filter(offers, ["read_file", "grep", "bash", "sub_agent_git_status"])) == [
        "read_file"
    ]

    await settings("tools", tools="none", role=team.role)
    assert not (await context_of(team, team.member)).permissions.offers("read_file")


async def test_what_is_wrong_or_above_the_ceiling_is_refused_and_not_saved(model, team, settings):
    assert "at most the standard profile" in await settings("profile", profile="open")
    assert "at most $5.00" in await settings("budget", period="daily", dollars=5.01)
    assert "0 or more" in await settings("budget", period="daily", dollars=-1)
    assert "not allowed here" in await settings("model", task="chat", model="claude-opus-4-1")
    assert "Did you mean explore?" in await settings("model", task="explor")
    assert "the nearest is grep" in await settings("tools", tools="gerp")
    assert "not both" in await settings("tools", tools="all", channel=team.channel, role=team.role)
    assert "but not both" in await settings("approvers")

    assert "Nothing yet." in await settings("audit")


async def test_a_ceiling_that_is_lowered_later_still_wins(model, team, settings, set_env):
    await settings("profile", profile="standard", role=team.role)
    await settings("budget", period="daily", dollars=4)
    await settings("model", task="explore", model="claude-sonnet-5-5")

    set_env(GOFER_PROFILE="locked", GOFER_DAILY_BUDGET=1, GOFER_MODEL="claude-haiku-4-5")
    await team.restart()

    context = await context_of(team, team.member)
    assert (context.permissions.profile, context.models) == ("locked", {})
    assert "Server, daily: $1.00\n" in await settings("show")


async def test_a_tasks_model_is_used_for_that_task_alone(model, team, settings):
    [choice] = await settings.manager.autocomplete(team.channel, "settings model", "model", "SON")
    await settings("model", task="explore", model=choice["value"])
    model.handler = lambda request: costing(0.001)

    for task in ("explore", "plan"):
        await ask(await context_of(team, team.member), task=task)

    assert ["sonnet" in request.model for request in model.requests] == [True, False]


async def test_gitstatus_works_when_the_money_is_spent(model, team, settings, make_repo):
    make_repo("api"), make_repo("web")
    await settings("budget", period="monthly", dollars=0, per="member")

    assert "2 repositories · all clean" in shown(await team.slash("gitstatus"))
    assert "**api** · main" in shown(await team.slash("gitstatus", repo="api"))
    assert "monthly budget" in shown(await team.slash("gitstatus", repo="what bills people"))
    assert not model.requests


async def test_who_may_approve(team, settings):
    leads = team.guild.create_role("leads")
    people = {
        "requester": team.member,
        "colleague": team.join("colleague"),
        "lead": team.join("lead", [leads]),
        "admin": user_of_account(team, administrator=True),
        "stranger": user_of_account(team, team.env.create_guild(), administrator=True),
    }
    await team.env.settle()
    callers = {name: await caller(team, actor) for name, actor in people.items()}

    async def approvers():
        engine, requester = team.bot.engine, callers["requester"]
        return [
            name for name in callers if await may_approve(engine.database, callers[name], requester)
        ]

    assert await approvers() == ["requester", "admin"]
    assert f"→ <@&{leads.id}>" in await settings("approvers", role=leads)
    assert await approvers() == ["lead", "admin"]
    await settings("approvers", who="admins")
    assert await approvers() == ["admin"]


async def test_changes_and_approvals_reach_the_audit_log(team, settings):
    await settings("budget", period="daily", dollars=1)
    context, manager = await context_of(team, team.member), settings.manager

    async def approver(request):
        return Verdict("allowed", await caller(team, manager))

    async with context.step("chat") as step:
        await authorize(replace(step, approver=approver), Action("bash"), "Run", "make test")
        with pytest.raises(Denied):
            await authorize(step, Action("edit_file"), "Edit app.py", "+private code", "diff")

    reply = (await manager.slash(team.channel, "settings audit")).response
    place = r"for **member** in **\#general**"
    assert [line.partition("> ")[2] for line in shown(reply).splitlines()[1:]] == [
        f"Nobody to ask, {place}",
        r"edit\_file: Edit app.py",
        f"**{manager.name}** allowed, {place}",
        "bash: make test",
        f"**{manager.name}** set",
        "daily budget: default → $1.00",
    ]
    assert reply.ephemeral
    assert "make test" in await file_of(reply)


async def test_the_audit_log_names_people_and_places_in_both_front_ends(team, settings):
    lobby, leads = team.guild.create_text_channel("lobby"), team.guild.create_role("everyone")
    await settings("profile", profile="locked", channel=lobby)
    await settings("approvers", role=leads)

    reply = (await settings.manager.slash(team.channel, "settings audit")).response
    command = [sys.executable, "-c", "from bot.terminal.app import run; run(['audit'])"]
    printed = await asyncio.to_thread(subprocess.check_output, command, text=True)

    name = settings.manager.name
    assert "approvers: default → **@\u200beveryone**" in shown(reply)
    assert rf"**{name}** set for **\#lobby**" in shown(reply)
    assert "<@" not in shown(reply)
    assert f"{name} set for #lobby: profile: default → locked" in await file_of(reply)
    assert [line.partition(" UTC · ")[2] for line in printed.splitlines()] == [
        f"Test Guild · {name} set: approvers: default → @everyone",
        f"Test Guild · {name} set for #lobby: profile: default → locked",
    ]


async def test_a_forgotten_approvers_name_goes_with_their_id(team, settings):
    approver = team.join("approver")

    async def allow(request):
        return Verdict("allowed", await caller(team, approver))

    async with (await context_of(team, team.member)).step("chat") as step:
        await authorize(replace(step, approver=allow), Action("bash"), "Run", "make test")
    await settings("forget-user", user=approver, confirm=True)

    rows = await team.bot.engine.database.read(lambda session: newest_entries(session, None, 2))
    assert [(row.user_name, row.by_user_name) for row in rows][1] == ("member", None)
    assert "(forgotten) allowed, for **member**" in await settings("audit")


async def test_usage_is_this_servers_and_a_members_export_is_their_own(model, team, settings):
    model.will(costing(0.25), costing(0.5), costing(1))
    await ask(await context_of(team, team.member), task="explore")
    await ask(await context_of(team, team.join("colleague")))
    await ask(await team.bot.engine.context(replace(await caller(team, team.member), **MEMBER)))

    text = shown(await team.slash("usage"))
    export = await team.slash("usage", csv=True)
    everything = await user_of_account(team, administrator=True).slash(
        team.channel, "usage", csv=True
    )

    assert text.startswith("$0.75 in the last 30 days\nEveryone today: ")
    assert "**Calls**\n2 calls · 100% ok" in text
    assert "Everyone today: $0.75 of $5.00" in text and "You today: $0.25 of $2.00" in text
    assert "The same tokens on claude-sonnet" in text
    assert export.ephemeral
    assert [(await file_of(one)).count("haiku") for one in (export, everything.response)] == [1, 2]


async def test_forgetting_counts_first_and_a_server_takes_an_admin(model, team, settings):
    model.will(costing(0.25))
    await ask(await context_of(team, team.member))

    assert "This would erase" in await settings("forget-user", user=team.member)
    assert "calls: 1" in await settings("forget-user", user=team.member, confirm=True)
    assert "Nothing is stored" in await settings("forget-user", user=team.member)
    assert "only an admin" in await settings("forget-server", confirm=True)

    await settings("profile", profile="locked")
    admin = user_of_account(team, administrator=True)
    await admin.slash(team.channel, "settings forget-server", confirm=True)
    [_, who, what] = (await settings("audit")).splitlines()
    assert who.endswith(f"**{admin.name}** forgot") and "a server's data" in what
    assert (await context_of(team, team.member)).permissions.profile == "standard"


async def test_a_model_with_capitals_in_its_name_is_suggested(model, set_env):
    set_env(GOFER_ALLOWED_MODELS="anthropic:My-Tuned")
    async with running_team() as team:
        choices = await admin_of(team).autocomplete(team.channel, "settings model", "model", "My-T")

    assert [choice["value"] for choice in choices] == ["anthropic:My-Tuned"]
