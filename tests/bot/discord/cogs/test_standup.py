import re

import pytest

from tests.support.clones import FILES, Origin, bind_channel, edited, posts, share
from tests.support.mirrors import branch, bumps, by, mirror_of
from tests.support.model_server import Fail
from tests.support.schedules import let_pass
from tests.support.team import shown


@pytest.fixture
def api(make_repo):
    repo = make_repo("api", commit=False)
    mailmap = "Left <left@example.com> <old@example.com>\n"
    repo.commit("Long ago", FILES | {".mailmap": mailmap}, env=by("Founder", days_ago=20))
    repo.commit("Retry webhooks", {"hooks.py": "x"}, env=by("Old"))
    return repo


async def test_each_person_has_what_landed_is_underway_and_will_conflict(team, api):
    api.git("remote", "add", "origin", "git@github.com:acme/api.git")
    written = branch(api, "slow", {"slow.py": "x"}, start="main^", env=by("Right", days_ago=10))
    api.git("merge", "--no-ff", "slow")
    api.commit("Bump", {"lock": "1"}, env=by("dependabot[bot]"))
    api.commit("Bump more", {"lock": "2"}, env=by("Renovate Bot"))
    tip = branch(api, "refunds", {"app.py": edited(at3="left")}, env=by("Left"))
    branch(api, "rounding", {"app.py": edited(at3="right")}, env=by("Right", days_ago=1))

    top, left, right, bots = shown(await team.slash("standup")).split("\n\n")

    page = "https://github.com/acme/api/commit"
    assert top.endswith("\n2 commits landed · 2 in progress · 1 conflict")
    name, landed, underway, conflict = left.splitlines()
    assert (name, landed.endswith(") Retry webhooks")) == ("**Left**", True)
    assert underway == f"🔧 Working on [refunds]({page}/{tip}) · 1 commit: Change app.py"
    assert conflict == right.splitlines()[-1] == "🔴 Conflict: refunds and rounding in app.py"
    assert f"✅ Landed [`{written[:7]}`]({page}/{written}) Change slow.py" in right
    assert bots.startswith("🤖 Bots (Renovate Bot, dependabot\\[bot\\]): 2 commits landed")
    assert "no model" in bots


async def test_a_branch_ahead_of_its_upstream_is_listed_once(team, api):
    api.git("remote", "add", "origin", "../elsewhere")
    branch(api, "refunds", {"a.py": "1"}, {"b.py": "2"})
    api.git("update-ref", "refs/remotes/origin/refunds", "refunds^")

    text = shown(await team.slash("standup"))

    assert (text.count("Working on"), "refunds · 2 commits" in text) == (1, True)


def steps(word, number):
    return ({f"{word}-{one}.py": "x"} for one in range(number))


async def test_every_commit_has_a_line_while_there_is_room(team, api):
    for files in steps("landed", 13):
        api.commit("Land a step", files, env=by("Left"))
    branch(api, "refunds", *steps("refund", 14), env=by("Right"))
    branch(api, "on-top", *steps("top", 2), start="refunds", env=by("Left"))

    text = shown(await team.slash("standup"))

    assert "**Left**\n✅ Landed 14 commits\n- `" in text
    assert "🔧 Working on on-top · 2 commits\n- Change top-1.py\n- Change top-0.py\n" in text
    assert "**Right**\n🔧 Working on refunds · 14 commits\n- Change refund-13.py\n" in text
    assert (text.count("Land a step"), text.count("Change refund-")) == (13, 14)


async def test_when_room_is_short_more_work_keeps_more_lines(team, api):
    for name, number in (("Busy", 60), ("Steady", 20), ("Quiet", 2)):
        for _ in range(number):
            api.git("commit", "--allow-empty", "-m", f"{name} {'word ' * 18}", env=by(name))

    text = shown(await team.slash("standup"))

    busy, steady, quiet = (text.count(f"` {name} ") for name in ("Busy", "Steady", "Quiet"))
    assert (round(busy / steady), quiet) == (3, 1)
    assert "✅ Landed 60 commits" in text and f"(+{60 - busy} more)" in text


async def test_a_squashed_branch_has_landed_for_those_who_wrote_it(team, api):
    branch(api, "refunds", *steps("refund", 3), env=by("Right"))
    branch(api, "refunds", {"fix.py": "x"}, start="refunds", env=by("Helper"))
    api.git("merge", "--squash", "refunds")
    squash = f"`{api.commit('Add refunds', env=by('Merger'))[:7]}` Add refunds"

    text = shown(await team.slash("standup"))

    assert "5 commits landed · 0 in progress" in text
    assert f"**Right**\n✅ Landed 3 commits as {squash}\n- Change refund-2.py\n" in text
    assert f"**Helper**\n✅ Landed {squash}\n" in text
    assert "Merger" not in text


async def test_a_machine_that_still_sits_on_a_squashed_branch_has_no_work_underway(team, tmp_path):
    origin = Origin.start(tmp_path / "forge")
    left, right = origin.laptop("Left"), origin.laptop("Right")
    left.git("checkout", "-b", "refunds")
    left.commit("One", {"a.py": "1"}), left.commit("Two", {"b.py": "2"})
    await share(left)
    right.commit("Add refunds", {"a.py": "1", "b.py": "2"}, env=by("Left")), right.git("push")
    await mirror_of(team.bot.engine, origin)

    assert "0 in progress" in shown(await team.slash("standup"))


async def test_conflicts_with_a_bots_branches_are_one_line(team, api):
    bumps(api), branch(api, "upgrade", {"lock.json": "mine"}, env=by("Left"))

    lines = shown(await team.slash("standup")).splitlines()

    assert [line for line in lines if "Conflict" in line] == [
        r"🔴 Conflict: upgrade and 10 branches of dependabot\[bot\]: lock.json"
    ]


async def test_since_widens_the_period_and_nonsense_is_refused(team, api):
    assert "**Founder**" in shown(await team.slash("standup", since="3 weeks"))
    assert "as a start. Try" in shown(await team.slash("standup", since="--all"))


async def test_one_person_is_one_entry_across_repositories_and_snapshots(team, api, tmp_path):
    origin = Origin.start(tmp_path / "forge")
    await share(origin.laptop("Left").write({"app.py": "mine\n"}))
    await mirror_of(team.bot.engine, origin, name="web")

    text = shown(await team.slash("standup"))

    assert "Retry webhooks · api\n🔧 Working on main · 1 file not pushed yet · web" in text
    assert text.count("**Left**") == 1


async def test_one_cheap_call_words_the_headline(each_model, team, api):
    each_model.will({"headline": "Webhooks now retry, @everyone."})

    text = shown(await team.slash("standup"))

    assert text.splitlines()[1] == "Webhooks now retry, @\u200beveryone."
    [request] = each_model.requests
    assert "Retry webhooks" in request.text


@pytest.mark.parametrize("reply", [Fail(401), {"headline": "Left landed 70 commits."}])
async def test_the_facts_come_when_the_model_fails_or_makes_up_a_number(model, team, api, reply):
    model.will(reply)

    text = shown(await team.slash("standup"))

    assert ("Retry webhooks" in text, "No headline: " in text, "70 commits" in text) == (
        True,
        True,
        False,
    )


async def test_a_large_team_fits_and_the_file_has_everyone(team, api):
    for number in range(40):
        api.git("commit", "--allow-empty", "-m", "*_" * 100, env=by(f"Member {number}"))

    reply = await team.slash("standup")

    assert "41 commits landed" in shown(reply)
    assert (await reply.attachments[0].read()).count(b"**Member ") == 40


async def test_an_unreadable_repository_is_named(team, api, make_repo):
    make_repo("broken").write({".git/HEAD": "garbage"})

    assert "⚠️ Not checked: broken" in shown(await team.slash("standup"))


async def test_a_schedule_posts_once_at_the_teams_hour_until_it_is_off(team, api):
    # The simulated clock starts on a Thursday at 09:00 in Tokyo.
    reply = await team.slash("standup", schedule="thu 9:10", timezone="asia/tokyo")
    assert "on Thu at 09:10, Asia/Tokyo time" in shown(reply)

    await let_pass(team, minutes=9)
    assert posts(team.channel) == []
    await let_pass(team, minutes=2)
    [posted] = posts(team.channel)
    assert "Retry webhooks" in shown(posted)

    await team.slash("standup", schedule="0:15")
    assert "All 2 of its" in shown(await team.slash("standup", schedule="Off"))
    await let_pass(team, minutes=10)
    assert len(posts(team.channel)) == 1


async def test_a_channel_has_several_and_each_covers_the_time_since_its_last(team, api):
    start = int(team.env.now().timestamp())
    await team.slash("standup", schedule="daily 0:01")
    await team.slash("standup", schedule="daily 0:01")
    assert "Also on Mon, Tue" in shown(await team.slash("standup", schedule="thu 0:02"))

    await let_pass(team, minutes=3)

    periods = sorted(int(re.search(r"<t:(\d+)", shown(it))[1]) for it in posts(team.channel))
    assert periods == [start + 120 - 7 * 86400, start + 60 - 86400]


async def test_a_failed_post_is_tried_again_with_what_the_channel_sees_then(team, api, make_repo):
    make_repo("web").commit("Restyle")
    await team.slash("standup", schedule="0:01")
    team.env.inject_error("POST", "/channels/*/messages", status=403, code=50013, times=4)

    await let_pass(team, minutes=3)
    assert posts(team.channel) == []
    await bind_channel(team, "web")
    await let_pass(team, minutes=10)

    [posted] = map(shown, posts(team.channel))
    assert ("Restyle" in posted, "Retry webhooks" in posted) == (True, False)


async def test_a_post_that_is_refused_for_three_hours_is_one_failure(team, api):
    await team.slash("standup", schedule="0:01")
    team.env.inject_error("POST", "/channels/*/messages", status=403, code=50013, times=None)

    await let_pass(team, minutes=2)
    team.env.backend.clock.advance(3 * 3600)
    await team.make_round("recovery")

    assert "Failed 1 time: Discord did not" in shown(await team.slash("schedule list"))


async def test_a_time_zone_is_suggested_and_checked(team, api):
    choices = await team.member.autocomplete(team.channel, "standup", "timezone", "new y")

    assert [choice["value"] for choice in choices] == ["America/New_York"]
    assert "not a time zone" in shown(await team.slash("standup", schedule="9", timezone="Mars"))
