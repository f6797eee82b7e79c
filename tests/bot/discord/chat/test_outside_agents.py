"""The team's own agent in Discord: from Fix it to a pull request."""

import pytest

from tests.support.chat import all_done, appears, buttons, from_bot
from tests.support.mirrors import mirror_of
from tests.support.outside import robot_does
from tests.support.projects import COMMIT, configure
from tests.support.team import shown, until

FIXES = """
    assert "1099 != 1100" in prompt
    write("app.py", open("app.py").read() + "round_up()\\n")
    say("Fixed.")
"""


@pytest.fixture(autouse=True)
def _settings_first(sandbox, on_github, model):
    configure(write=True, test="grep round_up app.py")
    robot_does(FIXES, default=True, description="Larger changes")


async def allow(team, summary, channel):
    await team.member.click(await appears(team, summary, channel), label="Allow")


async def test_from_fix_it_to_a_pull_request_and_its_red_check(on_github, model, team):
    await mirror_of(team.bot.engine, on_github.url)
    model.will({"explanation": "It rounds down.", "fix": "Round up."}, COMMIT, COMMIT)
    explained = await team.slash("explain", text="ValueError: 1099 != 1100")

    with team.without_waiting():
        await team.member.click(explained, label="Fix it")
        [thread] = await until(lambda: team.channel.threads)
        await allow(team, "Start robot in Gofer", thread)
        card = await appears(team, "Fixed.", thread)
        await all_done(team)
        assert buttons(card) == ["Diff", "Undo", "Open pull request"]
        await team.member.click(card, label="Open pull request")
        await allow(team, "Into: main", thread)
        await all_done(team)
    [pull] = on_github.pulls_by_gofer()

    on_github.status(pull["head"]["sha"], "unit", "failure", "1099 != 1100")
    await team.make_round("checkouts")
    robot_does(FIXES.replace("Fixed.", "Fixed again."))
    with team.without_waiting():
        await team.member.click(from_bot(team, thread)[-1], label="Fix it")
        await allow(team, "Approval needed", thread)
        card = await appears(team, "Fixed again.", thread)
        await all_done(team)
    assert "Update pull request" in buttons(card)


async def test_the_status_shows_its_plan_and_thought_until_it_is_stopped(on_github, team):
    await mirror_of(team.bot.engine, on_github.url)
    robot_does("""
        write("app.py", "half done")
        plan(Read="completed", Round="in_progress")
        think("Ask @everyone first.\\n\\n")
        input()
    """)

    with team.without_waiting():
        await team.member.slash(team.channel, "subagent", agent="robot", prompt="round up")
        await allow(team, "Approval needed", team.channel)
        status = await appears(team, "plan 1/2: Round")
        assert "thinking: Ask @" in status.content and not status.mention_everyone
        await team.member.click(status, label="Stop")
        await all_done(team)

    assert "api: 1 file" in "".join(map(shown, from_bot(team)))
