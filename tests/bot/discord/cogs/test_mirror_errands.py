"""Commit messages, reviews, searches and explanations, with nothing checked out."""

import pytest

from tests.support.forge import TOKEN, Forge
from tests.support.mirrors import admin_of, branch, by, closed_channel, mirror_of
from tests.support.team import shown

MESSAGE = {"type": "fix", "scope": "", "subject": "round refunds", "body": ""}
NO_FINDINGS = {"findings": []}
EXPLANATION = {"explanation": "The total is divided by zero.", "fix": "Check the count."}
LOG = "\n".join(
    [
        "\ufeff2030-01-01T10:00:01.0000000Z ##[group]Run pip install",
        "2030-01-01T10:00:05.1000000Z ERROR: a mirror was slow, retrying",
        "2030-01-01T10:00:05.2000000Z ##[group]Run pytest",
        *(f"2030-01-01T10:00:06.0000000Z test_{n} PASSED" for n in range(30_000)),
        "2030-01-01T10:00:08.0000000Z Traceback (most recent call last):",
        '2030-01-01T10:00:08.0000000Z   File "/home/runner/work/api/api/pay.py", line 2, in share',
        "2030-01-01T10:00:08.0000000Z \x1b[31mZeroDivisionError: division by zero\x1b[0m",
        "2030-01-01T10:00:09.1000000Z ##[error]Process completed with exit code 1.",
        "2030-01-01T10:00:09.2000000Z Post job cleanup.",
    ]
)
BROKEN = {"pay.py": "def share(total):\n    return total / NOBODY\n"}


@pytest.fixture
async def api(model, forge, team):
    hosted = forge.host("acme/api", {"pay.py": "def share(total):\n    return total\n"})
    await mirror_of(team.bot.engine, "acme/api")
    return hosted


async def test_a_commit_message_is_for_the_askers_latest_branch(api, model, team):
    await team.slash("link", identity="left@example.com")
    branch(api.repo, "older", {"older.py": "x\n"}, env=by("Left", days_ago=2))
    branch(api.repo, "refunds", {"refunds.py": "x\n"}, env=by("Left", days_ago=1))
    branch(api.repo, "theirs", {"theirs.py": "x\n"}, env=by("Right"))
    model.will(MESSAGE, MESSAGE | {"subject": "round again"})

    reply = await team.slash("commitmsg")
    branch(api.repo, "newer", {"newer.py": "x\n"}, env=by("Left"))
    await team.member.click(reply, label="Regenerate")

    assert "round again" in shown(reply)
    assert "Read refunds against main in api" in shown(reply)
    assert [name in model.requests[0].text for name in ("refunds.py", "older.py", "theirs.py")] == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(("command", "answer"), [("commitmsg", MESSAGE), ("review", NO_FINDINGS)])
async def test_an_unclear_branch_is_offered_as_a_choice(api, model, team, command, answer):
    for name in ("one", "two"):
        branch(api.repo, name, {f"{name}.py": "x\n"}, env=by("Left"))
    branch(api.repo, "theirs", {"theirs.py": "x\n"}, env=by("Right"))
    assert "/link tells me" in shown(await team.slash(command))
    await team.slash("link", identity="Left")
    model.will(answer)

    offer = await team.slash(command)
    labels = [option["label"] for option in offer.components[0]["components"][0]["options"]]
    assert sorted(labels) == ["one", "two"]
    assert "upload" in offer.content
    await team.member.select(offer, [str(labels.index("two"))])

    assert "Read two against main in api" in shown(offer)


async def test_a_quick_review_stays_quick_after_the_choice_of_a_branch(api, model, team):
    code = "".join(f"step_{n} = run({n})\n" for n in range(1500))
    for name in ("one", "two"):
        branch(api.repo, name, {f"{name}.py": code}, env=by("Left"))
    await team.slash("link", identity="Left")
    model.handler = lambda request: NO_FINDINGS

    offer = await team.slash("review", quick=True)
    await team.member.select(offer, ["0"])

    assert len(model.requests) == 1
    assert "in the part that was read" in shown(offer)


async def test_a_pull_request_is_read_against_its_own_base(api, model, team, forge, make_repo):
    make_repo("web")
    branch(api.repo, "release", {"release.py": "RELEASED\n"})
    branch(api.repo, "from-fork", {"fix.py": "x\n"}, start="release")
    api.pull(142, "from-fork", "release", fork=True)
    api.repo.git("branch", "-D", "from-fork")
    model.will(NO_FINDINGS, MESSAGE)

    replies = [
        await team.slash("review", repo="api", changes="#142"),
        await team.slash("review", text=f"{forge.url}/acme/api/pull/142/files"),
        await team.slash("commitmsg", repo=f"<{forge.url}/ACME/api/pull/142>"),
    ]

    assert all("#142 against release in api" in shown(reply) for reply in replies)
    assert all("fix.py" in one.text and "RELEASED" not in one.text for one in model.requests)
    assert "no pull request #9" in shown(await team.slash("review", repo="api", changes="#9"))
    assert "does not fetch from the remote of web" in shown(
        await team.slash("review", repo="web", changes="#142")
    )


async def test_a_merged_pull_request_can_still_be_reviewed(api, model, team):
    branch(api.repo, "fix", {"fix.py": "x\n"})
    api.pull(7, "fix")["state"] = "closed"
    api.repo.git("merge", "-q", "--no-ff", "fix")
    model.will(NO_FINDINGS)

    assert "#7 against main in api" in shown(await team.slash("review", repo="#7"))
    assert "fix.py" in model.requests[0].text


async def test_why_red_explains_the_failing_step_with_the_code_that_it_ran(api, model, team, forge):
    branch(api.repo, "split", BROKEN)
    api.run("split", {"lint": "success", "unit": "failure", "e2e": "failure"}, LOG)
    card = await team.slash("gitstatus")
    await team.member.click(card, label="Refresh")
    model.will(EXPLANATION)

    with Forge(forge.folder.with_name("store"), forge.certificate) as store:
        store.api, forge.api.log_store = forge.api, store.url
        text = shown((await team.member.click(card, label="Why red?")).response)

    assert "The total is divided by zero." in text
    assert "step “Run tests” of job “unit”" in text
    assert "1 other job failed too: e2e" in text
    prompt = model.requests[0].text
    assert "ZeroDivisionError: division by zero" in prompt
    assert "total / NOBODY" in prompt
    assert not any(noise in prompt for noise in ("mirror was slow", "cleanup", "2030-"))
    assert [request.token for request in store.seen] == [None]
    assert {request.token for request in forge.api_requests()} == {TOKEN}


async def test_explain_takes_a_runs_address_even_for_a_commit_not_fetched_yet(
    api, model, team, forge
):
    api.repo.commit("Split", BROKEN)
    red, green = api.run("main", {"unit": "failure"}, LOG), api.run("main", {"unit": "success"})
    model.will(EXPLANATION)
    runs = f"{forge.url}/acme/api/actions/runs"

    for page in (f"{red}", f"{red}/job/{api.jobs[0]['id']}?pr=1", f"{red}/attempts/1"):
        assert "divided by zero" in shown(await team.slash("explain", text=f"{runs}/{page}"))

    assert "total / NOBODY" in model.requests[0].text
    assert "No job of that run has failed" in shown(
        await team.slash("explain", text=f"{runs}/{green}")
    )


async def test_a_red_check_with_no_log_says_so(api, team):
    api.status("main", "jenkins", "failure")

    clicked = await team.member.click(await team.slash("gitstatus"), label="Why red?")

    assert "jenkins failed, and GitHub has no log" in shown(clicked.response)


async def test_an_address_reaches_nothing_that_the_channel_cannot_see(api, team, forge, make_repo):
    make_repo("web")
    run, channel = api.run("main", {"unit": "failure"}, LOG), closed_channel(team, "frontend")
    await admin_of(team).slash(channel, "repo bind", repo="web")
    forge.seen.clear()

    for command, page in (("explain", f"actions/runs/{run}"), ("review", "pull/1")):
        asked = await team.member.slash(channel, command, text=f"{forge.url}/acme/api/{page}")
        assert "not of a repository that is visible here" in shown(asked.response)
    assert forge.seen == []


async def test_search_reads_a_mirror_at_a_branch(api, model, team):
    branch(api.repo, "split", BROKEN)
    model.handler = lambda request: (
        {"terms": ["nobody"]} if "grep" in request.text else {"best": [1]}
    )

    text = shown(await team.slash("search", question="who is NOBODY?", branch="split"))

    assert "pay.py:2" in text
