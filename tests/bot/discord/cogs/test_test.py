import pytest

from tests.support.chat import all_done, appears, from_bot
from tests.support.mirrors import admin_of, mirror_of
from tests.support.projects import configure, edited, propose
from tests.support.team import until

TEST = "[ ! -e slow ] || sleep 600; ! grep round_down app.py"


@pytest.fixture(autouse=True)
def _settings_first(request, sandbox):
    """The bot reads its settings as it starts."""
    if "on_github" in request.fixturenames:
        request.getfixturevalue("on_github")
    configure(test=TEST)


async def test_a_verdict_says_what_was_tested_and_why_it_failed(team, make_repo):
    api = make_repo("api", edited())
    api.write(edited(line_3="round_down()"))

    failed = (await team.slash("test")).content
    passed = (await team.slash("test", rev="main")).content

    assert failed.startswith("❌ **Tests failed in api (working tree)**\n```\nround_down()\n```")
    assert passed.startswith(f"✅ **Tests passed in api ({api.git('rev-parse', 'HEAD')[:7]})**")


async def test_a_run_survives_a_restart_and_stops(team, make_repo):
    make_repo("api", {"slow": ""})

    with team.without_waiting():
        await team.slash("test")
        await appears(team, "Running the tests")
        await team.restart()
        await until(team.bot.background.jobs.stoppable)
        await team.member.click(await appears(team, "Running the tests"), label="Stop")
        await all_done(team)

    [message] = from_bot(team)
    assert message.content.startswith("⏹️ The tests were stopped by member")


@pytest.mark.parametrize(("answer", "result"), [("Allow", "Tests failed"), ("Deny", "admin's yes")])
async def test_a_forks_pull_request_waits_for_an_admin(on_github, team, answer, result):
    await mirror_of(team.bot.engine, on_github.url)
    number = propose(on_github, "theirs", edited(line_3="round_down()"), fork=True)
    admin = admin_of(team)

    with team.without_waiting():
        await team.slash("test", rev=f"#{number}")
        await admin.click(await appears(team, "An admin must decide"), label=answer)
        await appears(team, result)
