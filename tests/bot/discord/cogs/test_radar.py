import discord
import pytest

from bot.discord.render.cards import GREEN, GREY
from subagents.background import CONFLICTS_SECONDS
from subagents.mirrors.fetching import Fetcher
from subagents.team.alerts.subscriptions import list_subscriptions
from tests.support.changelogs import changelog_branches
from tests.support.clones import FILES, Origin, bind_channel, edited, posts, share
from tests.support.mirrors import branch, bumps, by, mirror_of
from tests.support.team import running_team, shown

ADVICE = {"explanation": "Both rewrite line 3.", "first": "B", "reason": "It is the smaller."}


@pytest.fixture
def api(make_repo):
    repo = make_repo("api", FILES)
    branch(repo, "left", {"app.py": edited(at3="refund twice")}, env=by("Left"))
    branch(repo, "right", {"app.py": edited(at3="never refund")}, env=by("Right", days_ago=1))
    return repo


async def wait_a_round(team):
    await team.env.advance_time(CONFLICTS_SECONDS)


async def test_two_people_edit_the_same_lines_and_the_channel_is_warned(
    team, tmp_path, monkeypatch
):
    # A fetch ages by the real clock, which the simulated one does not move.
    monkeypatch.setattr(Fetcher, "is_due", lambda *_: True)
    origin = Origin.start(tmp_path)
    left, right, bystander = (origin.laptop(name) for name in ("Left", "Right", "Bystander"))
    await mirror_of(team.bot.engine, origin)
    await team.slash("radar", alerts="on")

    async def shares(laptop, **lines):
        await share(laptop.write({"app.py": edited(**lines)}))
        await team.env.advance_time(15)

    await shares(left, at3="refund twice")
    await shares(bystander, at30="far away")
    assert posts(team.channel) == []

    await shares(right, at3="never refund")
    [warning] = posts(team.channel)
    title, files, _ = shown(warning).splitlines()
    assert title.startswith("🔴 Conflict in api: ")
    assert ("**Left**" in title, "**Right**" in title, "Bystander" in title) == (True, True, False)
    assert files == "Git cannot merge: app.py"
    assert origin.git("rev-list", "--count", "--branches") == "1"

    await team.restart()
    await shares(right, at3="never ever refund")
    await wait_a_round(team)
    assert [one.id for one in posts(team.channel)] == [warning.id]

    await shares(right, at20="somewhere else")
    [cleared] = posts(team.channel)
    assert (cleared.id, cleared.components) == (warning.id, [])
    assert shown(cleared).startswith("✅ Cleared in api")
    assert "They no longer conflict." in shown(cleared)


async def test_a_crowded_file_has_one_entry_and_one_alert_and_clears_no_pair(team, make_repo):
    api = make_repo("api", {"CHANGELOG.md": "# Changes\n"})
    for name in ("a", "z"):
        branch(api, name, {"CHANGELOG.md": f"# Changes\n- {name}\n"})
    await team.slash("radar", alerts="on")
    await wait_a_round(team)
    changelog_branches(api, 48)
    await wait_a_round(team)

    reason = (
        "50 branches change it, too many to try every pair; it conflicts in 49 of 49 pairs tried"
    )
    pair, file = posts(team.channel)
    assert shown(pair).startswith("☑️ No longer followed in api")
    assert shown(file) == f"🔴 Conflicts in api: **CHANGELOG.md**\n{reason}"
    reply = await team.slash("radar")
    assert f"Partly checked: CHANGELOG.md in api: {reason}" in shown(reply)
    assert (shown(reply).count("CHANGELOG.md"), reply.attachments) == (1, [])

    api.git("branch", "-D", *(f"b{number:03}" for number in range(48)))
    await wait_a_round(team)
    _, file, again, *_ = [post for post in posts(team.channel) if post.id != reply.id]
    assert shown(file).startswith("☑️ No longer crowded in api: **CHANGELOG.md**")
    assert "Git cannot merge: CHANGELOG.md" in shown(again)


async def test_the_default_branch_leads_then_each_branch_with_bots_on_one_line(team, api):
    bumps(api)
    branch(api, "upgrade", {"lock.json": "mine\n"}, env=by("Right", days_ago=2))
    branch(api, "late", {"lib/one.py": "late"}, env=by("Left", days_ago=3))
    branch(api, "wide", {"app.py": edited(at3="wide"), "lib/two.py": "1"}, env=by("Left", 4))
    branch(api, "narrow", {"lib/two.py": "2"}, env=by("Right", days_ago=5))
    api.commit("Move on", {"lib/one.py": "main"})

    reply = await team.slash("radar")

    assert shown(reply).split("\n\n")[:5] == [
        "**5 conflicts · 10 with bots' branches**",
        "🔴 Conflicts with **main** (default branch)\n- **late** (by Left): lib/one.py",
        "🔴 Conflicts with **wide** (by Left)\n- **left** (by Left): app.py\n"
        "- **right** (by Right): app.py\n- **narrow** (by Right): lib/two.py",
        "🔴 Conflicts with **left** (by Left)\n- **right** (by Right): app.py",
        "🔴 Conflicts with **upgrade** (by Right)\n"
        "- 🤖 10 branches of dependabot\\[bot\\]: lock.json",
    ]
    assert "Not listed: 45 conflicts among bots." in shown(reply)
    assert "👀 Cannot see all the work of Left, Right, Test Author: pushed work only" in shown(
        reply
    )
    assert reply.components[0]["components"][0]["options"][0]["label"] == "late and main"
    assert reply.attachments == []


@pytest.mark.parametrize("query", [{}, {"repo": "api"}, {"repo": "api, web"}])
async def test_clean_overlaps_wait_behind_a_button(team, api, make_repo, query):
    branch(api, "far", {"app.py": edited(at30="far")}, env=by("Left", days_ago=2))
    make_repo("web"), make_repo("docs")
    reply = await team.slash("radar", **query)
    assert shown(reply).startswith("**1 conflict · 2 clean overlaps**")
    assert "far" not in shown(reply)

    await team.restart()
    clicked = await team.member.click(reply, label="Clean overlaps")

    assert clicked.ephemeral
    assert "🟡 Overlaps with **far** (by Left)" in shown(clicked.response)
    assert "- **left** (by Left): app.py\n- **right** (by Right): app.py" in shown(clicked.response)


async def test_green_is_only_for_work_that_was_compared(team, make_repo):
    repo = make_repo("api")
    empty = await team.slash("radar")
    branch(repo, "harmless", {"new.py": "x"})
    compared = await team.slash("radar")

    assert shown(empty).startswith("**Nothing to compare**")
    assert "No branch or snapshot is in progress in api." in shown(empty)
    assert shown(compared).startswith("**No conflicts**")
    assert [one.embeds[0].colour.value for one in (empty, compared)] == [GREY, GREEN]


async def test_alerts_for_bots_branches_are_one_message(team, api):
    bumps(api), branch(api, "upgrade", {"lock.json": "mine\n"}, env=by("Right"))

    await team.slash("radar", alerts="on")
    await wait_a_round(team)

    people, bots = map(shown, posts(team.channel))
    assert people.startswith("🔴 Conflict in api: **left** and **right**")
    assert bots == "🤖 10 new conflicts with bots' branches in api: see /radar."


async def test_a_long_list_with_awkward_names_fits_and_comes_as_a_file_too(team, make_repo):
    repo = make_repo("api", FILES)
    for number in range(9):
        files = {f"{'*_' * 60}{part}.py": str(number) for part in range(5)}
        branch(repo, f"@everyone/{'_' * 150}{number}", files)

    reply = await team.slash("radar")

    assert shown(reply).startswith("**36 conflicts**")
    assert "@everyone" not in shown(reply)
    assert (await reply.attachments[0].read()).count(b"\n  @everyone/") == 36
    assert len(reply.components[0]["components"][0]["options"]) == 25


async def test_the_button_explains_from_the_conflicting_lines(each_model, team, api):
    each_model.will(ADVICE)
    reply = await team.slash("radar")

    await team.restart()
    text = shown((await team.member.click(reply, label="Explain")).response)

    assert "Both rewrite line 3.\n\n**Merge right first.** It is the smaller." in text
    [request] = each_model.requests
    assert "refund twice\n|||||||" in request.text
    assert "line 3\n=======\nnever refund" in request.text
    assert "line 30" not in request.text


async def test_the_menu_explains_a_conflict_with_the_default_branch_privately(model, team, api):
    api.git("merge", "right")
    branch(api, "env-a", {".env": "PASS=one-value\n"}), branch(api, "env-b", {".env": "PASS=two\n"})
    model.will(ADVICE, ADVICE)
    reply = await team.slash("radar", private=True)

    answers = [
        await team.member.select(reply, [option["value"]])
        for option in reply.components[0]["components"][0]["options"]
    ]

    assert "**left has to catch up with main.**" in shown(answers[0].response)
    assert answers[1].ephemeral
    assert "one-value" not in model.requests[1].text


async def test_an_explanation_that_names_another_file_is_not_shown(model, team, api):
    model.will(ADVICE | {"explanation": "Both rewrite src/made_up.py."}, ADVICE)

    clicked = await team.member.click(await team.slash("radar"), label="Explain")

    assert "made_up" not in shown(clicked.response)
    assert len(model.requests) == 2


async def test_explaining_says_when_there_is_no_key_or_no_conflict_left(team, api):
    reply = await team.slash("radar")
    assert "API\\_KEY" in shown((await team.member.click(reply, label="Explain")).response)

    api.git("branch", "-D", "right")
    assert "no longer shows" in shown((await team.member.click(reply, label="Explain")).response)


async def test_a_checkout_is_watched_until_alerts_are_turned_off(team, api, make_repo):
    web = make_repo("web", FILES)
    branch(web, "one", {"app.py": "1"}), branch(web, "two", {"app.py": "2"})
    assert "each conflict in api here" in shown(await team.slash("radar", repo="api", alerts="on"))
    assert len(posts(team.channel)) == 1

    api.git("merge", "right")
    await wait_a_round(team)
    cleared, new = map(shown, posts(team.channel))
    assert "No longer in progress: right." in cleared
    assert new.startswith("🔴 Conflict in api: **left** and **main**")

    await team.slash("radar", alerts="off")
    branch(api, "late", {"app.py": "late"}, start="main^")
    await wait_a_round(team)
    assert len(posts(team.channel)) == 2


async def test_a_repository_that_cannot_be_read_clears_nothing(team, api):
    await team.slash("radar", alerts="on")
    head = (api.path / ".git/HEAD").read_text()

    for content in ("garbage", head):
        api.write({".git/HEAD": content})
        await wait_a_round(team)
        assert [shown(one)[0] for one in posts(team.channel)] == ["🔴"]


async def test_a_flood_is_one_message_whose_lines_clear_one_by_one(team, api):
    for name in ("third", "fourth"):
        branch(api, name, {"app.py": edited(at3=name)})
    await team.slash("radar", alerts="on")
    [flood] = posts(team.channel)
    assert shown(flood).count("🔴 Conflict in api") == 6

    api.git("branch", "-D", "third")
    await wait_a_round(team)
    assert [shown(one).count("✅ Cleared") for one in posts(team.channel)] == [3]

    branch(api, "third", {"app.py": edited(at3="back again")})
    await wait_a_round(team)
    assert len(posts(team.channel)) == 4


async def test_a_conflict_pings_whoever_committed_last_and_watch_skips_old_ones(team, api):
    third = team.join("third")
    await third.slash(team.channel, "link", identity="third@example.com")
    await team.slash("link", identity="left@example.com")
    await team.slash("watch on", conflicts=True)
    api.git("branch", "-D", "right")
    branch(api, "third", {"app.py": edited(at3="third")}, env=by("Third", days_ago=-0.01))

    await wait_a_round(team)

    [alert] = posts(team.channel)
    assert [one.id for one in alert.mentions] == [third.id]


async def test_watch_shows_and_ends_a_radar_subscription(team, api):
    await team.slash("radar", alerts="on")
    assert "come into conflict" in shown(await team.slash("watch show"))
    assert "come into conflict" in shown(await team.slash("watch on"))

    await team.slash("watch off")

    assert await list_subscriptions(team.bot.engine.database, "radar") == []


async def test_a_post_that_fails_is_tried_again_and_a_deleted_one_is_not(team, api):
    team.env.inject_error("POST", "/channels/*/messages", status=403, code=50013)
    await team.slash("radar", alerts="on")
    assert posts(team.channel) == []

    await wait_a_round(team)
    [warning] = posts(team.channel)
    await warning.delete()
    api.git("branch", "-D", "right")
    await wait_a_round(team)
    assert posts(team.channel) == []


async def test_a_deleted_channel_loses_its_subscription(team, api):
    await team.slash("radar", alerts="on")
    await team.bot.get_channel(team.channel.id).delete()
    branch(api, "third", {"app.py": edited(at3="third")})

    await wait_a_round(team)

    assert await list_subscriptions(team.bot.engine.database, "radar") == []


async def test_a_channel_hears_nothing_of_a_repository_that_it_no_longer_sees(team, api, make_repo):
    make_repo("web")
    await team.slash("radar", alerts="on")
    [warning] = posts(team.channel)
    await bind_channel(team, "web")
    branch(api, "third", {"app.py": edited(at3="third")})

    await wait_a_round(team)

    assert len(posts(team.channel)) == 1
    assert shown(await team.slash("radar")).startswith("**Nothing to compare**")
    assert "no longer here" in shown((await team.member.click(warning, label="Explain")).response)


async def test_a_channel_where_the_bot_may_not_post_cannot_subscribe(team, api):
    closed = discord.PermissionOverwrite(embed_links=False)
    channel = team.guild.create_text_channel("closed", overwrites={team.guild.default_role: closed})

    reply = (await team.member.slash(channel, "radar", alerts="on")).response

    assert "I may not post here" in shown(reply)
    assert await list_subscriptions(team.bot.engine.database, "radar") == []


async def test_an_alert_stays_while_its_conflict_is_only_unknown_or_listed_for_another(team, api):
    await team.slash("radar", alerts="on")
    [alert] = posts(team.channel)
    before = shown(alert)

    api.git("branch", "develop", "left")
    await wait_a_round(team)
    assert shown(posts(team.channel)[0]) == before

    api.git("config", "merge.own.driver", "true")
    api.commit("Rules", {".gitattributes": "app.py merge=own\n"})
    await wait_a_round(team)
    assert shown(posts(team.channel)[0]) == before
    assert shown(await team.slash("radar")).startswith("**2 not checked")
    assert "0 conflicts found, 2 not checked" in shown(await team.slash("standup"))


async def test_an_alert_that_can_no_longer_be_edited_stops_no_other(team, api):
    await team.slash("radar", alerts="on")
    team.env.inject_error("PATCH", "/channels/*/messages/*", status=400, code=50083, times=None)
    api.git("branch", "-D", "right")
    branch(api, "third", {"app.py": edited(at3="maybe refund")}, env=by("Third"))

    await wait_a_round(team)

    assert "**third**" in shown(posts(team.channel)[-1])


async def test_a_conflict_in_a_guarded_file_is_not_explained(model, api, set_env):
    set_env(GOFER_DENY="read_file(api/app.py)")
    async with running_team() as team:
        await team.slash("radar", alerts="on")
        answer = await team.member.click(posts(team.channel)[0], label="Explain")

    assert "A rule guards" in shown(answer.response)
    assert not model.requests
