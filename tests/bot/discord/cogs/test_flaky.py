"""`/flaky`, and alerts that know which tests are flaky."""

import pytest

from tests.support.agents import call
from tests.support.chat import all_done, buttons
from tests.support.clones import posts
from tests.support.mirrors import by, mirror_of
from tests.support.projects import configure, propose, push_to
from tests.support.runners import UNITTEST, show_pytest, suite
from tests.support.team import shown

FLAKY = "FAILED tests/test_pay.py::test_retry - TimeoutError: too slow"
REAL = "FAILED tests/test_pay.py::test_total - assert 1099 == 1100"


@pytest.fixture(autouse=True)
def _settings_first(open_profile, sandbox, model, on_github, monkeypatch):
    """The bot reads its settings as it starts."""
    show_pytest(monkeypatch)
    configure(write=True, test=UNITTEST)


@pytest.fixture
async def watched(on_github, team):
    on_github.run("main", {"unit": "success"})
    await mirror_of(team.bot.engine, on_github.url)
    await team.join("author").slash(team.channel, "link", account="author")
    await team.slash("watch on")
    return on_github


async def newest_alert(team):
    await team.make_round("forges")
    await all_done(team)
    return posts(team.channel)[-1]


def push(project, log):
    """Push a commit whose job fails with this log, and give the run."""
    sha = push_to(project, "main", {"n": project.repo.git("rev-parse", "main")}, env=by("Author"))
    return project.run(sha, {"unit": "failure"}, log)


@pytest.fixture
async def knows_a_flaky_test(watched, team):
    """CI has failed and then passed on one commit."""
    push(watched, FLAKY)
    await newest_alert(team)
    watched.run("main", {"unit": "success"})
    assert "green again" in shown(await newest_alert(team))


async def test_a_red_alert_names_the_test_and_reads_its_log_once(watched, team, forge):
    push(watched, REAL)

    await newest_alert(team)
    alert = await newest_alert(team)

    assert "tests/test_pay.py::test_total\n  assert 1099 == 1100" in shown(alert)
    assert len(alert.mentions) == 1
    assert sum(request.path.endswith("/logs") for request in forge.api_requests()) == 1


async def test_only_flaky_failures_ping_nobody_and_can_be_run_again(
    knows_a_flaky_test, watched, team
):
    run = push(watched, FLAKY)

    alert = await newest_alert(team)
    assert ("known to be flaky" in shown(alert), alert.mentions) == (True, [])
    assert buttons(alert) == ["Re-run", "Why flaky?"]
    await team.member.click(alert, label="Re-run")
    assert "are running again" in shown(team.channel.last_message)
    assert "No job" in shown((await team.member.click(alert, label="Re-run")).response)

    await team.make_round("forges")
    assert "green again" not in shown(
        next(one for one in posts(team.channel) if one.id == alert.id)
    )
    watched.finish(run, "success")
    await team.make_round("forges")
    assert "green again" in shown(next(one for one in posts(team.channel) if one.id == alert.id))
    listing = shown(await team.slash("flaky"))
    assert listing.startswith("**1 flaky test**") and "failed 2 of 4" in listing


@pytest.mark.parametrize("setting", ["no writing", "a rule"])
async def test_checks_are_not_run_again_against_the_operators_will(
    knows_a_flaky_test, watched, team, forge, set_env, setting
):
    push(watched, FLAKY)
    alert = await newest_alert(team)
    configure(write=setting != "no writing")
    if setting == "a rule":
        set_env(GOFER_DENY="rerun_checks")
    await team.restart()

    await team.member.click(alert, label="Re-run")

    assert not any("rerun" in request.path for request in forge.api_requests())
    assert ("is off" if setting == "no writing" else "Denied") in shown(team.channel.last_message)


@pytest.mark.parametrize("beside", ["another test", "another job", "another service"])
async def test_any_other_failure_beside_a_flaky_one_pings(
    knows_a_flaky_test, watched, team, beside
):
    push(watched, f"{FLAKY}\n{REAL}" if beside == "another test" else FLAKY)
    if beside == "another job":
        watched.run("main", {"lint": "failure"}, "E501 Line too long", workflow=2)
    if beside == "another service":
        watched.status("main", "deploy", "failure")

    assert len((await newest_alert(team)).mentions) == 1


async def test_a_flaky_test_that_keeps_failing_is_news_again(knows_a_flaky_test, watched, team):
    push(watched, FLAKY)
    pings = [len((await newest_alert(team)).mentions)]
    for _ in range(2):
        watched.run("main", {"unit": "failure"}, FLAKY)
        pings.append(len((await newest_alert(team)).mentions))

    assert pings == [0, 0, 1]


async def test_a_real_failure_after_a_flaky_one_blames_its_own_commit(
    knows_a_flaky_test, watched, team
):
    push(watched, FLAKY)
    await newest_alert(team)
    push(watched, REAL)

    await newest_alert(team)
    alert = await newest_alert(team)

    assert f"is red since [`{watched.repo.git('rev-parse', 'main')[:7]}`]" in shown(alert)


@pytest.mark.parametrize(("fork", "count"), [(False, "**1 flaky test**"), (True, "**No test is")])
async def test_a_pull_requests_log_counts_unless_it_is_a_forks(watched, team, fork, count):
    number = propose(watched, "topic", fork=fork)
    sha = watched.numbered(number)["head"]["sha"]
    for conclusion in ("failure", "success"):
        watched.run(sha, {"unit": conclusion}, FLAKY, event="pull_request")
        await team.env.advance_time(700)
        alert = await newest_alert(team)

    assert "its checks pass now" in shown(alert).lower()
    assert shown(await team.slash("flaky")).startswith(count)


async def test_from_a_hunt_to_a_fix_that_is_checked(on_github, team, model):
    tests = suite(a="assert not app.SEEN", z="app.SEEN.add(1)")
    push_to(on_github, "main", {"app.py": "SEEN = set()\n", "test_app.py": tests})
    await mirror_of(team.bot.engine, on_github.url)
    empty = await team.slash("flaky")

    await team.member.click(empty, label="Hunt for flaky tests")
    await all_done(team)
    assert shown(team.channel.last_message).startswith("**1 flaky test in api**")
    listing = await team.slash("flaky")
    assert "depends on another test" in shown(listing)
    await team.member.click(listing, label="Why flaky?")
    await all_done(team)
    verdict = team.channel.last_message
    assert "test_app.T.test_z test_app.T.test_a" in shown(verdict)

    failed = await team.slash("test", only="test_nothing")
    assert "no test is called" in shown(failed)

    model.will(call("run_tests"), "It is as it was.")
    await team.member.click(verdict, label="Fix it")
    await all_done(team)
    assert "To reproduce it:" in model.requests[0].text
    assert "the reproduction of test_app.T.test_a still fails" in model.requests[1].text
