"""`/prove`, its buttons, and Reproduce under a review."""

import pytest

from tests.support.agents import call
from tests.support.chat import all_done, appears, buttons, from_bot
from tests.support.mirrors import admin_of, mirror_of
from tests.support.projects import propose
from tests.support.refunds import APP, PROVEN, start_refunds
from tests.support.runners import suite
from tests.support.team import shown


@pytest.fixture(autouse=True)
def _settings_first(sandbox, on_github, model, set_env):
    set_env(GOFER_PROFILE="open")
    start_refunds(on_github)


async def test_a_pull_request_is_proven_from_the_inbox_and_posted(on_github, team):
    number = propose(on_github, "fix", PROVEN)
    await mirror_of(team.bot.engine, on_github.url)

    await team.member.click(await team.slash("prs"), label="Prove")
    proof = from_bot(team)[-1]
    assert shown(proof).startswith(f"**api#{number} is proven**\n✅ ")

    await team.restart()
    with team.without_waiting():
        await team.member.click(proof, label="Post proof")
        await team.member.click(await appears(team, "Approval needed"), label="Allow")
        await all_done(team)
    assert "is proven" in on_github.comments_by_gofer(number)[0]


async def test_a_fork_waits_for_an_admin(on_github, team):
    number = propose(on_github, "fix", PROVEN, fork=True)
    await mirror_of(team.bot.engine, on_github.url)
    admin = admin_of(team)

    with team.without_waiting():
        await team.slash("prove", changes=f"#{number}")
        await admin.click(await appears(team, "An admin must decide"), label="Allow")
        await appears(team, "is proven")


async def test_fix_it_keeps_the_test_that_reproduced_a_finding(on_github, model, team):
    number = propose(on_github, "work", {"app.py": APP.replace("//", "%")})
    await mirror_of(team.bot.engine, on_github.url)
    test = suite(half="assert app.refund(6) == 3")
    finding = {"path": "app.py", "line": 2, "severity": "high", "message": "It is a remainder."}
    model.will({"findings": [finding]}, {"path": "test_half.py", "source": test})

    await team.member.click(await team.slash("review", changes=f"#{number}"), label="Reproduce")
    reproduced = from_bot(team)[-1]
    assert "· reproduced" in shown(reproduced) and "app.refund(6) == 3" in shown(reproduced)
    assert buttons(reproduced) == ["Post review", "Fix it"]

    model.will(call("read_file", path="api/test_half.py"), "It is there.")
    await team.member.click(reproduced, label="Fix it")
    assert "app.refund(6) == 3" in model.requests[-1].tool_results[-1]


async def test_reproduce_refuses_files_that_changed_since_their_review(make_repo, model, team):
    checkout = make_repo("api", {"app.py": APP})
    checkout.write({"app.py": APP.replace("//", "%")})
    finding = {"path": "app.py", "line": 2, "severity": "high", "message": "It is a remainder."}
    model.will({"findings": [finding]})
    review = await team.slash("review")
    checkout.write({"app.py": APP.replace("// 2", ">> 1")})

    await team.member.click(review, label="Reproduce")

    assert "changed since this review" in shown(from_bot(team)[-1])
    assert len(model.requests) == 1
