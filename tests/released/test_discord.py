"""Today's bot, started on the home and in the server that a release left."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.released import story
from tests.released.home import RELEASES, behind_a_fixed_address
from tests.support.chat import buttons, from_bot, mention
from tests.support.repos import Repo
from tests.support.schedules import let_pass
from tests.support.team import shown


@pytest.mark.parametrize(
    ("command", "told"),
    [
        ("commitmsg", story.MESSAGE),
        ("summarize", story.MINUTES["decisions"][0]["text"]),
    ],
    ids=["commitmsg", "summarize"],
)
async def test_a_cached_answer_needs_no_model_call(home, model, set_env, command, told):
    """A review's does not do: it has no summary."""
    set_env(**behind_a_fixed_address(model))
    options, _ = story.CACHED[command]

    async with home.bot() as server:
        reply = (await server.member.slash(server.lobby, command, **options)).response

        assert model.requests == []
        assert told in shown(reply)


async def test_the_turn_that_was_cut_off_is_closed_and_its_thread_goes_on(home, model):
    model.will("The admin did.")

    async with home.bot() as server:
        cut_off = server.message("cut off")
        assert ("Interrupted" in cut_off.content, buttons(cut_off)) == (True, [])

        await server.member.send(server.thread, "Please go on.")  # With no mention: it listens.

        assert "The admin did." in server.thread.last_message.content
    [request] = model.requests
    for told in (story.SUMMARY, story.SECOND_QUESTION, story.SECOND_ANSWER, story.LAST_QUESTION):
        assert told in request.text
    assert story.LIMIT in request.tool_results[0]
    assert story.FIRST_QUESTION not in request.text  # The summary stands for it.


async def test_the_locked_channel_still_offers_no_way_to_write(home, model):
    model.will("Hello.", "Hello.")

    async with home.bot() as server:
        await mention(server, "Hello?")
        await mention(server, "Hello?", channel=server.lobby)

    locked, elsewhere = model.requests
    assert "write_file" in elsewhere.tools
    assert "write_file" not in locked.tools


async def test_whoever_spent_the_servers_allowance_is_still_refused(home, model):
    model.will({"summary": "It is short."})

    async with home.bot() as server:
        refused = await server.spender.slash(server.channel, "summarize", text="A new text.")
        assert "$1.00" in shown(refused.response)
        assert model.requests == []

        assert "It is short." in shown(await server.slash("summarize", text="A new text."))


async def test_only_the_bound_channel_sees_the_repositories(home):
    async with home.bot() as server:
        bound = shown(await server.slash("repo list"))
        unbound = shown((await server.member.slash(server.lobby, "repo list")).response)

    assert ("api" in bound, "web" in bound) == (True, True)
    assert "No repository is bound" in unbound


async def test_the_radar_tells_of_the_known_conflicts_end_but_not_of_it_again(home):
    web = Repo(home.root / "remotes/web")

    async with home.bot() as server:
        before = [message.id for message in from_bot(server)]
        await server.slash("standup", schedule="off", private=True)
        await server.env.advance_time(130)
        assert [message.id for message in from_bot(server)] == before
        assert "Conflict in web" in shown(server.message("alert"))

        web.git("branch", "-D", "right")
        await server.member.click(server.message("status"), label="Refresh")
        await server.env.advance_time(130)

        assert "Cleared in web" in shown(server.message("alert"))


async def test_the_stand_up_comes_on_schedule(home):
    async with home.bot() as server:
        await let_pass(server, minutes=1)

        assert "Limit refunds" in shown(server.channel.last_message)
        assert "Sat, Sun at 00:01, UTC time" in shown(await server.slash("schedule list"))
    assert [row["kind"] for row in home.rows()["subscriptions"]] == ["radar"]


@pytest.mark.parametrize("release", RELEASES[:1], ids=["format-1"])
async def test_so_does_one_whose_creator_was_forgotten(home):
    """Only the first format kept a stand-up as a subscription."""
    options = {"repos": ["api"], "schedule": "Thu, Sun at 09:01", "timezone": "Asia/Tokyo"}
    with closing(sqlite3.connect(home.root / "home/gofer.db")) as database, database:
        change = "UPDATE subscriptions SET user_id = NULL, options = ? WHERE kind = 'standup'"
        database.execute(change, [json.dumps(options)])

    async with home.bot() as server:
        await let_pass(server, minutes=1)

        posted = shown(server.channel.last_message)
        assert ("Limit refunds" in posted, "Add the page" in posted) == (True, False)


async def test_the_buttons_of_a_commit_message_still_work(home, model):
    model.will(story.DRAFT | {"subject": "try hooks again"})

    async with home.bot() as server:
        copied = await server.member.click(server.message("commit message"), label="Plain text")
        assert shown(copied.response) == story.MESSAGE

        await server.member.click(server.message("commit message"), label="Regenerate")

        assert "fix: try hooks again" in server.message("commit message").content
        assert "-give_up()" in model.requests[0].text


async def test_a_commit_message_can_still_be_edited(home):
    async with home.bot() as server:
        form = await server.member.click(server.message("commit message"), label="Edit")
        await server.member.submit_modal(form, {"message": "fix: my own words"})

        assert "fix: my own words" in server.message("commit message").content


async def test_a_menu_of_branches_still_leads_to_the_chosen_one(home, model):
    model.will({"findings": [story.FINDING | {"path": "page.html"}]})

    async with home.bot() as server:
        menu = server.message("which branch")
        [right] = (one for one in menu.components[0].children[0].options if one.label == "right")
        await server.member.select(menu, [right.value])

        assert story.FINDING["message"] in shown(server.message("which branch"))
        assert "Hello, right" in model.requests[0].text


async def test_the_controls_of_status_cards_still_work(home, model):
    Repo(home.root / "workspace/api").stage({"hooks.py": "retry()\n"})
    model.will(story.DRAFT, {"findings": [story.FINDING]})

    async with home.bot() as server:
        summary, card = server.message("status"), server.message("status of api")
        [web] = (one for one in summary.components[0].children[0].options if one.label == "web")
        details = await server.member.select(summary, [web.value])
        message = await server.member.click(card, label="Commit message")
        review = await server.member.click(card, label="Review")
        await server.member.click(card, label="Refresh")

        assert "Add the page" in shown(details.response)
        assert story.MESSAGE in shown(message.response)
        assert story.FINDING["message"] in shown(review.response)
        assert "2 staged" in shown(server.message("status of api"))


async def test_an_alerts_button_still_explains_its_conflict(home, model):
    model.will({"explanation": "Both change the greeting.", "first": "A", "reason": "It is older."})

    async with home.bot() as server:
        clicked = await server.member.click(server.message("alert"), label="Explain")

        assert "Both change the greeting." in shown(clicked.response)
        assert "Hello, left" in model.requests[0].text


async def test_a_member_is_still_linked_until_they_press_unlink(home):
    async with home.bot() as server:
        assert "author@example.com" in shown(await server.slash("link"))

        await server.member.click(server.message("link"), label="Unlink")

        assert "is not linked" in shown(await server.slash("link"))
