"""From a thread to a tested pull request."""

import asyncio

import discord
import pytest

from subagents.forges.facts import ForgeError
from subagents.forges.rest import RestForge
from tests.support.agents import call
from tests.support.chat import Held, all_done, answer_to, appears, buttons, from_bot, mention
from tests.support.clones import bind_channel
from tests.support.mirrors import admin_of, branch, mirror_of
from tests.support.projects import COMMIT, configure, edited, propose, push_to
from tests.support.team import shown, until

TRACEBACK = 'Traceback (most recent call last):\n  File "app.py", line 3\nValueError: 1099 != 1100'
FIX = call("edit_file", path="api/app.py", old="step_3()", new="round_up()")
OPEN = call("open_pull_request", title="Round refunds up", body="They were a cent short.")


@pytest.fixture(autouse=True)
def _settings_first(request, model, set_env):
    """The bot reads its settings as it starts."""
    for name in {"on_gitea", "on_github", "project"}.intersection(request.fixturenames):
        request.getfixturevalue(name)
    set_env(GOFER_PROFILE="open")
    configure(write=True, setup="echo round_up > wanted", test="grep -f wanted app.py")


async def approved(team, action, channel=None):
    """Do something that asks for one approval, and allow it. Gives what was asked."""
    with team.without_waiting():
        await action
        asked = await appears(team, "Approval needed", channel)
        await team.member.click(asked, label="Allow")
        await all_done(team)
    return asked


async def with_a_pull_request(team, model, project):
    await mirror_of(team.bot.engine, project.url)
    model.will(FIX, OPEN, COMMIT, "Opened.")
    await approved(team, mention(team, "fix it"))
    project.fetch()
    return project.pulls_by_gofer()[0]


async def after_a_round(team, channel=None):
    await team.make_round("recovery")
    await team.make_round("checkouts")
    return from_bot(team, channel)[-1]


async def test_from_a_traceback_to_a_second_commit(sandbox, on_gitea, model, team):
    await mirror_of(team.bot.engine, on_gitea.url)
    model.will({"explanation": "It rounds down. So it is short.", "fix": "Round up in app.py."})
    explained = await team.slash("explain", text=TRACEBACK)
    wrong, held = (
        call("edit_file", path="api/app.py", old="step_3()", new="pad()"),
        Held(call("run_tests")),
    )
    mend = call("edit_file", path="api/app.py", old="pad()", new="round_up()")
    replies = iter(
        [wrong, call("run_tests"), held, mend, call("run_tests"), OPEN, COMMIT, "Opened."]
    )
    model.handler = lambda request: reply(request) if (reply := next(replies)) is held else reply

    with team.without_waiting():
        await team.member.click(explained, label="Fix it")
        await until(lambda: held.waiting)
        [thread] = team.channel.threads
        correction = await mention(team, "round up, do not pad", channel=thread)
        await until(lambda: thread.last_message.reactions)
        held.release()
    asked = await approved(team, asyncio.sleep(0), thread)

    assert "1099 != 1100" in model.requests[1].text
    assert "Tests failed" in model.requests[3].tool_results[-1]
    assert [one.text.count("do not pad") for one in model.requests[3:6]] == [0, 1, 1]
    assert [one.id for one in thread.history() if one.reactions] == [correction.id]
    assert "+round_up()" in asked.content and "Into: main" in asked.content
    card, [pull] = shown(from_bot(team, thread)[-1]), on_gitea.pulls_by_gofer()
    assert "api: 1 file, +1 −1" in card and "✅ Tests passed" in card and pull["html_url"] in card
    assert pull["title"] == "WIP: Round refunds up" and "**Tests passed**" in pull["body"]
    assert (
        f"for member, from [Discord](https://discord.com/channels/{team.guild.id}/{thread.id})"
        in pull["body"]
    )

    await team.restart()
    model.will(
        call("write_file", path="api/NEWS", content="Rounds up.\n"), "Added. All tests pass."
    )
    card = await mention(team, "add a note", channel=thread)
    assert "⚪ Tests not run" in shown(card) and "did not see" in card.content
    assert buttons(card) == ["Diff", "Undo", "Update pull request"]
    model.will(COMMIT | {"type": "docs", "subject": "note the rounding"})
    await approved(team, team.member.click(card, label="Update pull request"), thread)

    on_gitea.fetch()
    [pull] = on_gitea.pulls_by_gofer()
    log = on_gitea.repo.git("log", "--format=%s", f"main..{pull['head']['ref']}")
    assert log.splitlines() == ["docs: note the rounding", "fix: round refunds up"]
    assert "**Tests not run**" in pull["body"] and "**Tests passed**" not in pull["body"]


async def test_a_pull_request_that_the_forge_was_down_for_is_opened_later(
    sandbox, on_github, model, team, monkeypatch
):
    async def fail(*_, **__):
        raise ForgeError("The forge is down.")

    await mirror_of(team.bot.engine, on_github.url)
    model.will(FIX, OPEN, COMMIT, "It failed.")
    with monkeypatch.context() as outage:
        outage.setattr(RestForge, "_post_pull", fail)
        await approved(team, mention(team, "fix it"))
        await team.make_round("recovery")
        assert on_github.pulls_by_gofer() == []

    told = await after_a_round(team)
    assert "This pull request" in on_github.comments_by_gofer(1)[0]
    model.will(OPEN, "It is there.")
    await mention(team, "open it", reply_to=told)

    [pull] = on_github.pulls_by_gofer()
    assert pull["html_url"] in told.content
    assert "has all of this already" in model.requests[-1].tool_results[-1]


async def test_the_cards_buttons_work_after_a_restart(on_github, model, team):
    await mirror_of(team.bot.engine, on_github.url)
    model.will(FIX, "Fixed.", call("write_file", path="api/extra", content="x\n"), "Added.")
    first, second = await mention(team, "fix it"), await mention(team, "add more")
    assert buttons(first) == ["Diff", "Undo", "Open pull request"]
    await team.restart()

    diff = (await team.member.click(first, label="Diff")).response
    [refused] = (await team.join("other").click(second, label="Undo")).followups
    [undone] = (await team.member.click(second, label="Undo")).followups
    [card] = [message for message in from_bot(team) if message.id == second.id]
    assert "api: 1 file, +1 −1**\napp.py" in shown(card)
    assert "extra" not in card.embeds[0].description
    assert buttons(card) == ["Diff", "Open pull request"]
    model.will(COMMIT)
    await approved(team, team.member.click(first, label="Open pull request"))

    assert b"+round_up()" in await diff.message.attachments[0].read()
    assert "Only whoever started" in refused.content and "api/extra" in undone.content
    [pull] = on_github.pulls_by_gofer()
    assert on_github.repo.git("diff", "--name-only", "main", pull["head"]["ref"]) == "app.py"
    assert pull["title"] == "fix: round refunds up"


async def test_removing_a_mirror_hands_each_conversation_its_unpushed_work(on_github, model, team):
    await mirror_of(team.bot.engine, on_github.url, guild_id=str(team.guild.id))
    model.will(FIX, "Done.")
    await mention(team, "fix it")

    await admin_of(team).slash(team.channel, "repo remove", repo="api")

    [handed] = [one for one in from_bot(team) if "has been removed" in one.content]
    assert [file.filename for file in handed.attachments] == ["api.patch"]


async def test_a_channel_that_lost_sight_of_a_mirror_gets_no_patch_at_its_removal(
    on_github, model, team, make_repo
):
    await mirror_of(team.bot.engine, on_github.url, guild_id=str(team.guild.id))
    model.will(FIX, "Done.")
    await mention(team, "fix it")
    make_repo("web")
    await bind_channel(team, "web")

    removed = await admin_of(team).slash(team.channel, "repo remove", repo="api")

    assert "saved in GOFER_HOME/patches" in removed.response.content
    assert not any("has been removed" in one.content for one in from_bot(team))
    assert len(list(team.bot.settings.home.glob("patches/*api.patch"))) == 1


async def test_edits_in_place_get_a_card_too(make_repo, model, team):
    make_repo("web", {"a": "1\n", "b": "2\n"})
    model.will(call("bash", command="cd web && rm b && echo 3 >> a && echo 4 > c"), "Done.")

    card = await mention(team, "go")

    assert "web: 3 files, +2 −1**\na +1 −0\nb +0 −1\nc +1 −0\n⚪ Tests not run" in shown(card)
    diff = (await team.member.click(card, label="Diff")).response
    assert b" 1\n+3\n" in await diff.message.attachments[0].read()


async def test_the_thread_is_told_once_of_red_checks_comments_and_the_merge(project, model, team):
    pull = await with_a_pull_request(team, model, project)
    number, head = pull["number"], pull["head"]["ref"]
    project.status(head, "unit", "failure", "1099 != 1100")
    red = await after_a_round(team)
    project.review(number, "reviewer", "CHANGES_REQUESTED", "Name it better, @everyone.")
    await team.restart()
    comment = await after_a_round(team)

    assert (await after_a_round(team)).id == comment.id != red.id
    assert "Checks failed" in shown(red) and "reviewer on" in shown(comment)
    assert (buttons(comment), comment.mention_everyone) == (
        ["Address comments", "See it through"],
        False,
    )
    model.will(call("write_file", path="api/unpushed", content="more\n"), "Tried.")
    await team.member.click(red, label="Fix it")
    assert "1099 != 1100" in model.requests[-1].text and head in model.requests[-1].text

    project.merge(number)
    patch = await after_a_round(team)
    assert "is merged" in shown(from_bot(team)[-2])
    assert b"+more" in await patch.attachments[0].read()
    assert list((team.bot.settings.home / "work").iterdir()) == []


async def test_an_idle_checkout_goes_and_its_pull_request_is_still_continued(
    on_github, model, team, set_env
):
    pull = await with_a_pull_request(team, model, on_github)
    set_env(GOFER_CHECKOUT_DAYS=1e-9)
    await team.restart()
    await after_a_round(team)
    assert list((team.bot.settings.home / "work").iterdir()) == []

    push_to(on_github, "main", edited(line_3="down()"))
    await (mirror := (await team.bot.engine.mirrors.all())[0]).fetch([mirror])
    news = await after_a_round(team)
    model.will(call("merge_branch"), "It conflicts.")
    await team.member.click(news, label="Merge the base")

    assert "conflict markers in app.py" in model.requests[-1].tool_results[-1]
    assert pull["head"]["ref"] in model.requests[-1].text


async def test_fix_it_starts_where_the_finding_is(on_github, model, team):
    number = propose(on_github, "topic", edited(line_9="broken()"))
    on_github.status("topic", "unit", "failure", "It broke")
    branch(on_github.repo, "rival", edited(line_9="other()"))
    await mirror_of(team.bot.engine, on_github.url)
    finding = {"path": "app.py", "line": 9, "severity": "high", "message": "It breaks."}
    model.will({"findings": [finding]}, {"explanation": "It is broken.", "fix": "Mend it."})
    model.will({"explanation": "Both rewrite it.", "first": "A", "reason": "It is smaller."})
    review = await team.slash("review", changes=f"#{number}")
    why = (await team.member.click(await team.slash("prs"), label="Why red?")).response
    conflict = (await team.member.click(await team.slash("radar"), label="Explain")).response

    for offer, asked in (
        (review, "It breaks."),
        (why, "Mend it."),
        (conflict, "Merge rival into topic"),
    ):
        model.will("On it.")
        await team.member.click(offer, label="Fix it")
        assert asked in model.requests[-1].text and " from topic." in model.requests[-1].text
    assert len(team.channel.threads) == 3


async def test_only_an_admin_lets_a_fork_use_the_network(sandbox, on_github, model, team):
    number = propose(on_github, "topic", edited(line_3="round_up()"), fork=True)
    await mirror_of(team.bot.engine, on_github.url)
    model.will(call("work_on", ref=f"#{number}"), call("run_tests"), "They pass.")
    admin = admin_of(team)

    with team.without_waiting():
        await mention(team, "test it")
        asked = await appears(team, "Approval needed")
        refusal = await answer_to(await team.member.click(asked, label="Allow"))
        await admin.click(asked, label="Allow")
        await all_done(team)

    assert "Only an admin" in refusal.content
    assert "Tests passed" in model.requests[-1].tool_results[-1]


async def test_stop_also_stops_a_message_that_waits_to_steer(model, team):
    model.handler = held = Held(call("list_files"))
    with team.without_waiting():
        await mention(team, "think")
        await until(lambda: held.waiting)
        await mention(team, "and this")
        await until(lambda: team.channel.last_message.reactions)
        await team.member.slash(team.channel, "stop")
        await all_done(team)
    assert len(model.requests) == 1


async def test_without_leave_to_react_a_status_says_that_it_was_heard(model, team):
    mute = {team.guild.me: discord.PermissionOverwrite(add_reactions=False)}
    channel, held = (
        team.guild.create_text_channel("plain", overwrites=mute),
        Held(call("list_files")),
    )
    model.handler = lambda request: "Done." if held.waiting else held(request)
    with team.without_waiting():
        await mention(team, "think", channel=channel)
        await until(lambda: held.waiting)
        await mention(team, "and this", channel=channel)
        await appears(team, "Queued", channel)
        held.release()
        await appears(team, "**Heard**", channel)
        await all_done(team)
    assert len(model.requests) == 2


async def test_a_pull_request_that_is_closed_and_opened_again_is_continued(on_github, model, team):
    pull = await with_a_pull_request(team, model, on_github)
    on_github.close(pull["number"])
    assert "is closed" in shown(await after_a_round(team))
    await after_a_round(team)
    pull["state"] = "open"

    assert "is open again" in shown(await after_a_round(team))
    model.will(call("read_file", path="api/app.py"), "It is there.")
    await mention(team, "is the fix there?")
    assert "round_up()" in model.requests[-1].tool_results[-1]


async def test_a_private_request_does_not_name_the_branch(on_github, model, team):
    await mirror_of(team.bot.engine, on_github.url)
    model.will(FIX, "Fixed.")

    card = await team.slash("ask", prompt="layoffs need rounding", private=True)

    assert "gofer/work-" in shown(card)
