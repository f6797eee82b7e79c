import asyncio
import shutil
import threading

from bot.discord.messages.markup import MAX_DESCRIPTION, size
from bot.discord.messages.reply import short_repository_key
from tests.support.forge import refusal
from tests.support.mirrors import branch, by, mirror_of
from tests.support.team import running_team, shown, until


async def test_a_card_shows_branches_with_their_pull_requests_and_checks(forge, team):
    api = forge.host("acme/api")
    branch(api.repo, "fix/refunds", {"a": "1"}, {"a": "2"}, env=by("Left", days_ago=1))
    branch(api.repo, "docs", {"b": "1"}, env=by("Right", days_ago=2))
    branch(api.repo, "done", {"c": "1"})
    api.repo.git("merge", "-q", "done")
    api.pull(142, "fix/refunds"), api.pull(150, "docs", fork=True)
    (
        api.run("fix/refunds", {"unit": "failure", "lint": "success"}),
        api.run("main", {"u": "success"}),
    )
    mirror = await mirror_of(team.bot.engine, "acme/api")

    lines = shown(await team.slash("gitstatus")).splitlines()

    assert lines[0] == "✅ **api** · main · checks passing"
    assert lines[1].startswith("mirror of 127.0.0.1/acme/api · fetched <t:")
    assert f"({forge.url}/acme/api/commit/{mirror.revision}) Change c" in lines[3]
    assert lines[6] == "**2 active branches**"
    assert lines[7].startswith("**fix/refunds** · Left · <t:")
    assert (
        lines[8]
        == f"2 ahead, 1 behind · [#142]({forge.url}/acme/api/pull/142) · ❌ checks failing: unit"
    )
    assert lines[10:12] == ["1 ahead, 1 behind", "Hidden: 1 merged"]


async def test_the_summary_puts_a_red_default_branch_first(forge, team, make_repo):
    make_repo("admin").write({".git/MERGE_HEAD": "0" * 40})
    forge.host("acme/api"), forge.host("acme/web").status("main", "deploy", "failure")
    for name in ("api", "web"):
        await mirror_of(team.bot.engine, f"acme/{name}")

    lines = shown(await team.slash("gitstatus")).splitlines()

    assert lines[1:3] == ["🔴 **web**: main is red (deploy)", "🔴 **admin**: merge"]
    assert lines[5].startswith("2 mirrors · no active branch · oldest fetch <t:")


async def test_git_facts_come_at_once_while_github_is_slow(forge, team):
    forge.host("acme/api").run("main", {"unit": "failure"})
    await mirror_of(team.bot.engine, "acme/api")
    release = threading.Event()
    forge.interfere = lambda request: release.wait(60) and None

    asking = asyncio.create_task(team.slash("gitstatus"))
    first = await until(lambda: team.channel.last_message and shown(team.channel.last_message))
    release.set()
    await asking

    assert "Start · Test Author" in first
    assert "GitHub has not answered yet" in first
    assert shown(team.channel.last_message).startswith("🔴 **api** · main · checks failing")


async def test_a_github_that_is_down_is_not_shown_as_green(forge, team):
    forge.host("acme/api").run("main", {"unit": "success"})
    await mirror_of(team.bot.engine, "acme/api")
    forge.interfere = lambda request: refusal(502, "Bad gateway")

    text = shown(await team.slash("gitstatus"))

    assert "Checks unknown. GitHub is not answering" in text
    assert "passing" not in text


async def test_refresh_fetches_and_an_unreachable_remote_keeps_the_old_facts(team, make_repo):
    origin = make_repo("../api")
    await mirror_of(team.bot.engine, origin)
    card = await team.slash("gitstatus")
    origin.commit("Pushed later")
    assert "Pushed later" not in shown(await team.slash("gitstatus"))

    await team.member.click(card, label="Refresh")
    assert "Pushed later" in shown(card)
    shutil.rmtree(origin.path)
    await team.member.click(card, label="Refresh")

    assert shown(card).startswith("⚠️ **api** · main · fetch failed\nmirror of a local folder")
    assert "Pushed later" in shown(card)
    assert str(origin.path) not in shown(card)


async def test_the_running_bot_keeps_mirrors_fetched(make_repo):
    origin, heard = make_repo("../api"), []

    async def listen(mirror):
        heard.append(mirror.revision)

    async with running_team() as team:
        fetcher = team.bot.engine.mirrors.fetcher
        fetcher.listeners.append(listen)
        await mirror_of(team.bot.engine, origin)
        sha = origin.commit("Pushed later")
        fetcher.is_due = lambda mirror: True

        await team.env.advance_time(20)

        assert heard == [sha]


async def test_many_branches_with_long_names_are_paged_within_discords_limits(forge, team):
    api = forge.host("acme/" + "a" * 90)
    for number in range(10):
        name = f"{number}" + "_" * 200
        branch(api.repo, name, {"_" * 200: str(number)}, env=by("_" * 90, days_ago=number))
        api.pull(number + 1, name), api.run(name, {"_" * 100: "failure"})
    mirror = await mirror_of(team.bot.engine, api.name)

    card = await team.slash("gitstatus", repo=short_repository_key(mirror.name))
    assert size(card.embeds[0].description) < MAX_DESCRIPTION
    assert shown(card).count("checks failing") == 8
    await team.member.click(card, label="Next")

    assert shown(card).count("checks failing") == 2
    assert "Page 2 of 2" in shown(card)


async def test_a_host_with_a_plain_name_gets_commit_links_from_a_setting(make_repo, set_env):
    set_env(GOFER_FORGES="code.corp.example=GitLab")
    api = make_repo("api")
    api.git("remote", "add", "origin", "git@code.corp.example:team/api.git")

    async with running_team() as team:
        assert "(https://code.corp.example/team/api/-/commit/" in shown(
            await team.slash("gitstatus")
        )
