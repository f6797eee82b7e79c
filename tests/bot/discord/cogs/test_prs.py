from datetime import timedelta

from subagents.team.pulls import boards
from tests.support.chat import appears, buttons, from_bot
from tests.support.forge import refusal
from tests.support.mirrors import mirror_of
from tests.support.projects import edited, propose, reference
from tests.support.team import shown

FINDING = {"path": "app.py", "line": 9, "severity": "high", "message": "Pays twice."}


async def test_my_moves_come_first_then_the_teams_by_wait_with_the_rest_folded(on_github, team):
    for name in ("newer", "older"):
        number = propose(on_github, name, author="stranger")
    on_github.numbered(number)["created_at"] = "2020-01-01T00:00:00Z"
    propose(on_github, "red", author="Reviewer"), on_github.status("red", "unit", "failure")
    on_github.ask(propose(on_github, "asked"), "reviewer")
    propose(on_github, "wip", draft=True), propose(on_github, "bump", author="dependabot[bot]")
    await mirror_of(team.bot.engine, on_github.url)
    assert "`/link account` tells me" in shown(await team.slash("prs"))
    await team.slash("link", account=f"{on_github.url.rsplit('/', 2)[0]}/reviewer")

    reply = await team.slash("prs")

    headline, mine, teams, notes = shown(reply).split("\n\n")
    assert headline == f"**2 wait for <@{team.member.id}> · 2 for the team**"
    assert [line.partition("](")[0] for line in f"{mine}\n{teams}".splitlines()[::2]] == [
        *("👀 **Review** [api#4", "🔴 **Fix** [api#3", "👀 [api#2", "👀 [api#1")
    ]
    assert "-# nobody is asked to review · by stranger · +2 −0 · <t:1577836800:R>" in teams
    assert notes.startswith(f"1 draft: [api#5]({on_github.url}/pull/5)\n1 by bots: [api#6]")
    assert "Read from the forge <t:" in notes
    await team.member.click(reply, label="Next")
    assert "Work on wip" in shown(team.channel.last_message)


async def test_it_answers_from_what_is_stored_and_says_when_refresh_fails(on_github, forge, team):
    propose(on_github, "first")
    await mirror_of(team.bot.engine, on_github.url)
    await team.env.advance_time(120)
    await team.restart()
    propose(on_github, "second"), forge.seen.clear()

    reply = await team.slash("prs")
    assert ("1 waits" in shown(reply), forge.seen) == (True, [])
    others = await team.join("other").click(reply, label="Refresh")
    assert (others.ephemeral, "2 wait" in shown(others.response)) == (True, True)

    forge.interfere = lambda request: "/api/v3" in request.path and refusal(503, "Down")
    await team.member.click(reply, label="Refresh")
    text = shown(team.channel.last_message)
    assert ("Work on second" in text, "Cannot read api: GitHub is not answering" in text) == (
        True,
        True,
    )


async def test_a_quiet_pull_request_costs_no_request_until_it_is_due(
    on_github, forge, new_context, monkeypatch
):
    on_github.numbered(propose(on_github, "quiet"))["updated_at"] = "2020-01-01T00:00:00Z"
    engine = (await new_context()).engine
    mirrors, reader = [await mirror_of(engine, on_github.url)], boards.boards_in(engine)
    await reader.refresh(mirrors)
    on_github.status("quiet", "nightly", "failure"), forge.seen.clear()

    await reader.refresh(mirrors)
    assert [request.status for request in forge.seen] == [304]
    tomorrow = boards.now() + timedelta(days=1)
    monkeypatch.setattr(boards, "now", lambda: tomorrow)
    [board] = (await reader.refresh(mirrors)).values()
    assert board.pulls[0].stage == "red"


async def test_from_the_card_to_the_inbox_to_a_posted_review(project, writing, model, team):
    propose(project, "topic", edited(line_9="pay(twice)"))
    await mirror_of(team.bot.engine, project.url)
    await team.slash("gitstatus")
    assert "1 pull request waits" in shown(card := team.channel.last_message)
    assert (await team.member.click(card, label="Pull requests")).ephemeral
    model.will({"findings": [FINDING]})
    review = (await team.member.click(await team.slash("prs"), label="Review")).response
    await team.restart()

    with team.without_waiting():
        await team.member.click(review, label="Post review")
        question = await appears(team, "Approval needed")
        await team.member.click(review, label="Post review")
        await appears(team, "waits for approval, already")
        assert project.reviews_by_gofer(1) == []
        await team.member.click(question, label="Allow")
        await appears(team, f"Posted 1 finding on api{reference(project, 1)}")
    second = await team.member.click(review, label="Post review")

    [(_, body, comments)] = project.reviews_by_gofer(1)
    comment, _, marks = comments["app.py", 9].partition("\n\n<!--")
    assert body in question.content
    assert comment in question.content
    assert marks not in question.content
    assert f"for member, from [Discord](https://discord.com/channels/{team.guild.id}/" in body
    assert "Nothing is new" in shown(second.response)


async def test_with_writing_off_the_button_says_how_to_turn_it_on(on_github, model, team):
    propose(on_github, "topic", edited(line_9="pay(twice)"))
    await mirror_of(team.bot.engine, on_github.url)
    model.will({"findings": [FINDING]})
    review = await team.slash("review", changes="#1")

    refused = await team.member.click(review, label="Post review")

    assert "write = true" in shown(refused.response)
    assert buttons(from_bot(team)[0]) == ["Post review", "Fix it"]


async def test_unreadable_repositories_beyond_two_reasons_are_still_named(forge, team):
    statuses = {"api": 403, "docs": 404, "web": 418}
    for name in statuses:
        await mirror_of(team.bot.engine, forge.host(f"acme/{name}").url)

    def refuse(request):
        for name, status in statuses.items():
            if f"/repos/acme/{name}" in request.path:
                return refusal(status, "No")
        return None

    forge.interfere = refuse

    assert "Cannot read web either" in shown(await team.slash("prs"))
