import os
import shutil

from bot.discord.messages.reply import short_repository_key
from tests.support.team import running_team, shown, until


async def test_one_repository_gets_a_card_with_everything(team, make_repo, workspace, tmp_path):
    origin = make_repo("../origin")
    api = origin.clone(workspace / "api")
    sha = api.commit("Retry webhooks", {"hooks.py": "a\nb\n"})
    api.git("remote", "set-url", "origin", "https://me:hunter2@github.com/acme/api.git")
    api.stage({"new.py": "x\n"}).write({"hooks.py": "a\n"})

    text = shown(await team.slash("gitstatus", repo="api"))

    assert text.startswith("🟠 **api** · main · uncommitted\n1 ahead of origin · fetched <t:")
    assert "1 staged, 1 changed · +1 −1" in text
    assert f"(https://github.com/acme/api/commit/{sha}) Retry webhooks · Test Author · <t:" in text
    assert "hunter2" not in text
    assert str(tmp_path) not in text


async def test_summary_puts_trouble_first_and_folds_the_clean(team, make_repo):
    make_repo("app"), make_repo("docs")
    make_repo("api").write({"README.md": "changed\n"})
    make_repo("infra").write({".git/index": "garbage"})

    lines = shown(await team.slash("gitstatus")).splitlines()

    assert lines[:2] == ["**4 repositories · 2 need attention**", "🟠 **api**: 1 file changed"]
    assert lines[2].startswith("⚠️ **infra**: index unreadable")
    assert lines[4] == "✅ 2 clean: app, docs"


async def test_refresh_works_after_a_restart_and_keeps_its_selection(team, make_repo):
    one, _, _ = make_repo("svc-a"), make_repo("svc-b"), make_repo("other")
    reply = await team.slash("gitstatus", repo="svc-*")
    one.write({"new.txt": "x"})

    await team.restart()
    await team.member.click(reply, label="Refresh")

    text = shown(team.channel.last_message)
    assert "2 repositories · 1 needs attention" in text
    assert "other" not in text


async def test_pages_and_menu_reach_every_repository(team, make_repo, workspace):
    first = make_repo("r00")
    for number in range(1, 23):
        shutil.copytree(first.path, workspace / f"r{number:02}")
    reply = await team.slash("gitstatus")
    assert "and 3 on other pages" in shown(reply)

    await team.member.click(reply, label="Next")
    assert "r20, r21, r22" in shown(team.channel.last_message)

    card = await team.member.select(team.channel.last_message, [short_repository_key("r22")])
    assert card.ephemeral
    assert shown(card.response).startswith("✅ **r22** · main · clean")


async def test_refreshing_a_repository_that_is_gone_says_so(team, make_repo):
    api = make_repo("api")
    reply = await team.slash("gitstatus")
    shutil.rmtree(api.path)

    clicked = await team.member.click(reply, label="Refresh")

    assert "no longer here" in clicked.followups[0].content


async def test_a_name_too_long_for_discord_still_autocompletes(team, make_repo):
    make_repo("api"), make_repo("long" + "g" * 150)

    [choice] = await team.member.autocomplete(team.channel, "gitstatus", "repo", "LON")

    assert "**longgg" in shown(await team.slash("gitstatus", repo=choice["value"]))


async def test_words_are_picked_with_the_help_of_recent_chat(each_model, team, make_repo):
    make_repo("api"), make_repo("billing")
    await team.slash("gitstatus", repo="billing")
    each_model.will({"paths": ["billing"]})

    text = shown(await team.slash("gitstatus", repo="the one we just talked about"))

    assert "**billing** · main · clean" in each_model.requests[0].text
    assert "to mean billing" in text
    assert len(each_model.requests) == 1


async def test_an_outside_path_is_refused_without_being_shown(team, make_repo, tmp_path):
    make_repo("api"), make_repo("../private")

    text = shown(await team.slash("gitstatus", repo=str(tmp_path / "private")))

    assert text == "⚠️ That path is outside the workspace. Nearest names: api."


async def test_many_at_once_are_all_answered(team, make_repo):
    make_repo("api"), make_repo("web")

    with team.without_waiting():
        asked = [await team.member.slash(team.channel, "gitstatus") for _ in range(10)]
    await team.env.settle()

    assert all("2 repositories · all clean" in shown(one.response) for one in asked)


async def test_help_gives_an_example_of_every_command(team):
    reply = await team.slash("help")

    assert reply.ephemeral
    for command in team.bot.tree.walk_commands():
        assert f"`/{(command.root_parent or command).name}" in shown(reply)


async def test_help_starts_with_three_things_to_try_and_files_each_command_by_purpose(team):
    first, *groups = shown(await team.slash("help")).split("\n\n")

    assert [line[:2] for line in first.splitlines()[2:]] == ["1.", "2.", "3."]
    assert groups[0].startswith("**To see where things stand**\n`/gitstatus")
    assert not any(group.startswith("**To do more**") for group in groups)


async def test_a_hanging_repository_is_acknowledged_first_and_reported_later(make_repo, set_env):
    index = make_repo("stuck").path / ".git/index"
    index.unlink(), os.mkfifo(index)
    set_env(GOFER_GIT_TIMEOUT=1)

    async with running_team() as team:
        with team.without_waiting():
            asked = await team.member.slash(team.channel, "gitstatus")
        await until(lambda: asked.acknowledged)
        assert asked.deferred

        await team.env.settle()
        assert "git gave no answer in 1 s" in shown(asked.response)
