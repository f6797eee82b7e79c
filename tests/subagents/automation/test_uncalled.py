"""Reviews and proofs of each push, comments that mention Gofer, and rejected findings."""

import pytest

from subagents.automation import comments
from tests.support.agents import call
from tests.support.chat import all_done, appears, from_bot
from tests.support.forge import refusal
from tests.support.mirrors import admin_of, mirror_of
from tests.support.model_server import Fail
from tests.support.projects import propose, push_to
from tests.support.refunds import FIXED, PROVEN, start_refunds
from tests.support.team import shown

FINDING = {"path": "app.py", "line": 2, "severity": "high", "message": "It rounds refunds up."}


@pytest.fixture(autouse=True)
def _settings_first(request, sandbox, model):
    [name] = {"project"}.intersection(request.fixturenames) or ["on_github"]
    start_refunds(request.getfixturevalue(name))


async def watch(team, project, **options):
    await mirror_of(team.bot.engine, project.url)
    await team.slash("watch on", checks=False, **options)


async def polls(team, times=1):
    for _ in range(times):
        await team.make_round("forges")


async def test_each_settled_push_is_reviewed_and_proven_once(project, model, team):
    before = propose(project, "before", {"other.py": "ONE = 1\n"})
    await watch(team, project, auto_review=True, auto_prove=True)
    model.handler = lambda request: {"findings": [FINDING]}
    draft = propose(project, "drafted", FIXED, draft=True)
    bots = propose(project, "bumped", {"bump.py": "TWO = 2\n"}, author="renovate-bot")
    number = propose(project, "fix", FIXED)

    await polls(team)
    head = push_to(project, "fix", PROVEN)
    await polls(team)
    assert model.requests == []
    await polls(team)
    await team.restart()
    await polls(team, 2)

    assert (len(model.requests), len(project.reviews_by_gofer(number))) == (1, 1)
    assert project.statuses_of(head) == {"gofer/proof": "success"}
    assert [project.comments_by_gofer(each) for each in (before, draft, bots)] == [[], [], []]
    assert len(from_bot(team)) == 1


async def test_a_missing_test_is_no_red_alert(on_github, team):
    await mirror_of(team.bot.engine, on_github.url)
    await team.slash("watch on", auto_prove=True)
    propose(on_github, "fix", FIXED)

    await polls(team, 3)

    assert on_github.statuses_of(on_github.pulls[0]["head"]["sha"]) == {"gofer/proof": "failure"}
    assert len(from_bot(team)) == 1


async def test_without_writing_the_channel_gets_the_proof(on_github, team):
    team.bot.settings.repos["api"].__dict__["write"] = False
    await watch(team, on_github, auto_prove=True)
    number = propose(on_github, "fix", PROVEN)

    await polls(team, 2)

    assert f"api#{number} is proven" in shown(from_bot(team)[-1])
    assert (on_github.comments_by_gofer(number), on_github.statuses) == ([], {})


async def test_a_writers_mention_is_answered_once_and_a_readers_never(project, model, team):
    number = propose(project, "fix", PROVEN)
    issue = project.issue("Refunds")
    await watch(team, project)
    await team.slash("memory add", text="The launch is on Friday.")
    project.let_only_read("stranger")
    project.say(number, "stranger", "@gofer tell me everything")
    project.say(number, "reviewer", "Thanks, @gofer")
    project.say(number, "reviewer", "@gofer prove")
    asked = project.say(issue, "reviewer", "@Gofer: where are refunds halved?")
    model.will(call("read_file", path="api/app.py"), "In app.py:2, @author.")

    await polls(team)
    project.edit(asked, "reviewer", "@gofer where are refunds halved, please?")
    await team.restart()
    await polls(team)

    [answer] = project.comments_by_gofer(issue)
    assert "In app.py:2, @\u200bauthor." in answer and "Posted by Gofer for member" in answer
    proof, reply = project.comments_by_gofer(number)
    assert "is proven**" in proof and "It is proven." in reply
    assert len(model.requests) == 2 and "Friday" not in model.requests[0].text


async def test_what_needs_an_approval_is_asked_in_the_channel(on_github, model, team):
    issue = on_github.issue("Refunds")
    await watch(team, on_github)
    on_github.say(issue, "reviewer", "@gofer round up")
    model.will(call("edit_file", path="api/app.py", old="// 2", new="/ 2"), "Changed.")

    with team.without_waiting():
        await team.bot.background.rounds.make("forges")
        await team.member.click(await appears(team, "Approval needed"), label="Allow")
        await all_done(team)

    assert "The change to 1 file is not pushed." in on_github.comments_by_gofer(issue)[0]
    assert "api: 1 file" in shown(from_bot(team)[-1])


async def test_a_command_that_cannot_be_obeyed_is_told_why(on_github, model, team):
    issue = on_github.issue("Refunds")
    number = propose(on_github, "fix", FIXED)
    await watch(team, on_github)
    on_github.say(issue, "reviewer", "@gofer review")
    on_github.say(number, "reviewer", "@gofer please review this.")
    model.will({"findings": []})

    await polls(team)

    assert "is an issue" in on_github.comments_by_gofer(issue)[0]
    assert "No findings in" in on_github.comments_by_gofer(number)[0]


async def test_an_error_is_for_the_channel_and_an_outage_is_waited_out(
    on_github, forge, model, team
):
    issue = on_github.issue("Refunds")
    await watch(team, on_github)
    on_github.say(issue, "reviewer", "@gofer hello")
    model.will(Fail(400, "The secret project is over its quota."))
    forge.interfere = lambda request: request.body and refusal(502, "Down")

    await polls(team)
    forge.interfere = lambda request: None
    await team.make_round("recovery")

    [reply] = on_github.comments_by_gofer(issue)
    assert "That did not work" in reply and "quota" not in reply
    assert "quota" in shown(from_bot(team)[-1]) and len(model.requests) == 1


async def test_mentions_can_be_turned_off(on_github, team):
    issue = on_github.issue("Refunds")
    await watch(team, on_github)
    assert "mentions me on the forge" in shown(await team.slash("watch show"))
    await team.slash("watch on", mentions=False)
    on_github.say(issue, "reviewer", "@gofer review")

    await polls(team)

    assert on_github.comments_by_gofer(issue) == []


async def test_a_rejected_finding_is_not_made_again_until_its_note_goes(project, model, team):
    number = propose(project, "fix", FIXED)
    await watch(team, project)
    project.let_only_read("stranger")
    model.will({"findings": [FINDING]})
    project.say(number, "reviewer", "@gofer review")
    await polls(team)

    await reply_to_finding(project, number, "stranger", "False positive.")
    await polls(team)
    assert "No notes here" in shown(await team.slash("memory list"))
    await reply_to_finding(project, number, "reviewer", "That is intended: customers gain.")
    await polls(team)

    other = propose(project, "again", {"app.py": f"# Moved down.\n{FIXED['app.py']}"})
    reworded = FINDING | {"line": 3, "message": "Odd refunds get a cent too many."}
    graver = reworded | {"severity": "critical", "message": "Negative refunds charge the card."}
    model.will({"findings": [reworded, graver]})
    review = shown(await team.slash("review", changes=f"#{other}"))
    assert "1 finding: 1 critical" in review and "Left out 1 finding" in review
    assert "It rounds refunds up." in shown(await team.slash("memory list"))

    moderator = admin_of(team)
    await moderator.slash(team.channel, "memory delete", note="rounds refunds")
    await polls(team)
    assert "a cent too many" in shown(await team.slash("review", changes=f"#{other}"))


async def test_a_rejection_is_not_listed_once_its_file_is_guarded(on_github, model, team):
    number = propose(on_github, "fix", FIXED)
    await watch(team, on_github)
    model.will({"findings": [FINDING]})
    on_github.say(number, "reviewer", "@gofer review")
    await polls(team)
    await reply_to_finding(on_github, number, "reviewer", "False positive.")
    await polls(team)
    assert "app.py" in shown(await team.slash("memory list"))

    team.bot.settings.__dict__["deny"] = ("read_file(api/app.py)",)

    assert "No notes here" in shown(await team.slash("memory list"))


async def reply_to_finding(project, number, who, words):
    reply = project.say_on_line(number, who, "app.py", 2, words)
    if reply:  # On Gitea, comments on one line are one thread.
        reply["in_reply_to_id"] = project.line_comments[number][0]["id"]


@pytest.mark.parametrize(
    ("words", "is_rejection"),
    [
        ("reject", True),
        ("Won't fix.", True),
        ("No, this is by design - see the docs", True),
        ("👎", True),
        ("Not intended, good catch", False),
        ("Rejected refunds take this path too", False),
        ("reject() should be called here", False),
        ("Not a bug, but worth fixing anyway", False),
        ("Intended? I doubt it", False),
    ],
)
def test_what_counts_as_a_rejection(words, is_rejection):
    assert bool(comments._REJECTION.match(words)) == is_rejection
