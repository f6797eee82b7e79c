import re

import pytest

from tests.support.chat import all_done, appears, buttons, from_bot
from tests.support.clones import posts
from tests.support.mirrors import admin_of, branch, by, mirror_of
from tests.support.projects import COMMIT, configure, edited, propose, push_to, reference
from tests.support.team import shown, until

# With the file `slow`, it takes its time.
TEST = "[ ! -e slow ] || sleep 600; ! grep round_down app.py && "
TEST += "! test -e left -a -e right -a ! -e mend"


@pytest.fixture(autouse=True)
def _settings_first(request, sandbox, model):
    """The bot reads its settings as it starts."""
    for name in {"on_gitea", "on_github", "project"}.intersection(request.fixturenames):
        request.getfixturevalue(name)
    configure(write=True, test=TEST)


@pytest.mark.parametrize(
    ("project", "kind"),
    [("gitea", "mirror"), ("gitlab", "mirror"), ("github", "checkout that is never fetched")],
    indirect=["project"],
)
async def test_from_a_red_alert_to_a_revert(project, model, team, workspace, kind):
    project.status("main", "unit", "success")
    if kind == "mirror":
        await mirror_of(team.bot.engine, project.url)
    else:
        project.repo.clone(workspace / "api").git("remote", "set-url", "origin", project.url)
    await team.slash("watch on")
    push_to(project, "main", {"notes.md": "Harmless.\n"})
    branch(project.repo, "rounding", edited(line_3="round_down()"), env=by("Author"))
    project.merge(project.open_pull("rounding"))
    culprit = project.repo.git("rev-parse", "main")
    project.status(push_to(project, "main", {"later.md": "Later.\n"}), "unit", "failure", "Red")
    await team.make_round("forges")
    [alert] = posts(team.channel)

    verdict = (await team.member.click(alert, label="Find the commit")).response

    assert verdict.content.startswith(f"🔴 **{culprit[:7]} broke api**")
    assert f"[{reference(project, 1)}](<" in verdict.content
    assert "```\nround_down()\n```" in verdict.content
    assert (buttons(team.channel.last_message), model.requests) == (
        ["Explain", "Fix it", "Revert"],
        [],
    )

    model.will({"explanation": "It rounds down.", "fix": ""}, COMMIT)
    explained = (await team.member.click(verdict, label="Explain")).response
    assert "proved it" in explained.content and "+round_down()" in model.requests[0].text

    with team.without_waiting():
        await team.member.click(verdict, label="Revert")
        [thread] = await until(lambda: team.channel.threads)
        await team.member.click(await appears(team, "Approval needed", thread), label="Allow")
        await all_done(team)
    model.will(COMMIT)
    await team.member.click(verdict, label="Revert")
    project.fetch()
    [pull] = project.pulls_by_gofer()
    assert (
        f"<{pull['html_url']}> has all of this already"
        in team.channel.threads[-1].last_message.content
    )
    assert 'Revert "Work on rounding' in pull["title"]
    assert "+step_3()" in project.repo.git("diff", "main", pull["head"]["ref"])


async def test_a_bisect_is_of_the_default_branch_whatever_a_checkout_is_on(origin, workspace, team):
    mine = origin.clone(workspace / "api")
    mine.git("switch", "-c", "mine")
    mine.commit("Unpushed", {"notes.md": "Mine.\n"})
    culprit = origin.commit("Round", edited(line_3="round_down()"))

    assert f"{culprit[:7]} broke api" in (await team.slash("bisect")).content


async def test_a_search_shows_progress_survives_a_restart_and_stops(team, make_repo):
    api = make_repo("api", edited())
    good = api.git("rev-parse", "HEAD")
    api.commit("Slow", {"slow": ""}), api.git("rm", "slow")
    api.commit("Round", edited(line_3="round_down()"))

    with team.without_waiting():
        await team.slash("bisect", good=good)
        first = await appears(team, "2 commits left")
        assert "2 test runs done" in first.content
        await team.slash("gitstatus")
        await until(lambda: any("api" in shown(it) and it.embeds for it in from_bot(team)))
        await team.restart()
        second = await appears(team, "0 test runs done")
        assert (second.id, "2 commits left" in second.content) == (first.id, True)
        await team.member.click(second, label="Stop")
        await all_done(team)

    assert from_bot(team)[0].content.startswith("⏹️ Stopped by member")
    await team.restart()
    assert from_bot(team)[0].content.startswith("⏹️")


async def test_a_forks_commit_waits_for_an_admin(on_github, team):
    await mirror_of(team.bot.engine, on_github.url)
    propose(on_github, "theirs", edited(line_3="round_down()"), fork=True)
    sha, admin = on_github.repo.git("rev-parse", "refs/pull/1/head"), admin_of(team)

    with team.without_waiting():
        await team.slash("bisect", bad=sha)
        asked = await appears(team, "An admin must decide")
        await admin.click(asked, label="Allow")
        verdict = await appears(team, "broke api")

    assert "Revert" not in buttons(verdict)


async def test_a_watch_tells_both_people_once_and_clears(on_github, team):
    repo = on_github.repo
    (
        branch(repo, "one", {"left": ""}, env=by("Left")),
        branch(repo, "two", {"right": ""}, env=by("Right")),
    )
    mirror = await mirror_of(team.bot.engine, on_github.url)
    for name in ("Left", "Right"):
        await team.join(name).slash(team.channel, "link", identity=name)

    await team.slash("watch on", tests=True)
    await team.make_round("breaks")

    [alert] = posts(team.channel)
    assert sorted(one.name for one in alert.mentions) == ["Left", "Right"]
    assert "**one** and **two** break api together" in shown(alert)
    listed = await team.slash("radar", test=True)
    assert "one (by Left) and two (by Right) pass alone" in listed.content

    branch(repo, "two", {"harmless": ""}, env=by("Right")), await mirror.fetch([mirror])
    await team.make_round("breaks")
    assert "They pass together now" in shown(*posts(team.channel))


async def test_each_alert_is_listed_under_its_own_repositories(on_github, forge, team):
    await mirror_of(team.bot.engine, on_github.url)
    await mirror_of(team.bot.engine, forge.host("acme/web").url)
    await team.slash("watch on", repo="api", tests=True)
    await team.slash("radar", repo="web", alerts="on")

    for_api, for_web = shown(await team.slash("watch show")).split("🔔 For web")

    assert ("fail the tests together" in for_api, "come into conflict" in for_web) == (True, True)


@pytest.fixture
def _few_runs(set_env):
    set_env(GOFER_MAX_TEST_RUNS=5)


async def watching(on_github, team):
    """Gives what fetches, makes a round of tests, and returns the channel's alerts."""
    branch(on_github.repo, "one", {"left": ""}), branch(on_github.repo, "two", {"right": ""})
    mirror = await mirror_of(team.bot.engine, on_github.url)
    await team.slash("watch on", tests=True)

    async def after_a_round():
        await mirror.fetch([mirror])
        await team.make_round("breaks")
        return [shown(one) for one in posts(team.channel)]

    return after_a_round


async def test_a_third_branch_that_mends_a_pair_does_not_clear_it(on_github, team):
    after_a_round = await watching(on_github, team)
    [before] = await after_a_round()
    branch(on_github.repo, "three", {"mend": ""})

    [after] = await after_a_round()

    duration = re.compile(r"after [\d.]+ s")
    assert duration.sub("", after) == duration.sub("", before)
    assert "break api together" in after


async def test_a_watch_says_once_that_it_has_no_verdict(on_github, team):
    push_to(on_github, "main", edited(line_3="round_down()"))
    after_a_round = await watching(on_github, team)
    await after_a_round(), branch(on_github.repo, "three", {"other": ""})

    [halt] = await after_a_round()

    assert "could not be tested. The default branch fails by itself." in halt


@pytest.fixture
def _too_many_processes(_settings_first, set_env):
    configure(test="echo starting; for _ in $(seq 60); do sleep 30 & done; wait")
    set_env(GOFER_TEST_PROCESSES=20)


async def test_a_watch_that_meets_a_limit_says_so_and_names_nobody(
    on_github, _too_many_processes, team
):
    after_a_round = await watching(on_github, team)

    [halt] = await after_a_round()

    assert "Gofer's sandbox kept the tests from running" in halt
    assert "GOFER_TEST_PROCESSES" in halt
    assert "<@" not in halt


async def test_a_watch_goes_on_after_a_cap(on_github, _few_runs, team):
    after_a_round = await watching(on_github, team)

    [alert] = await after_a_round() or await after_a_round()

    assert "break api together" in alert
