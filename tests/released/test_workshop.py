"""Today's code, on the home in which a release was killed with long work under way."""

from contextlib import asynccontextmanager

import pytest

from tests.released import story
from tests.support.agents import call
from tests.support.chat import buttons, from_bot, mention
from tests.support.pipelines import Jobs
from tests.support.schedules import let_pass
from tests.support.team import shown, until


@pytest.fixture
def jobs(model):
    """Answer the task of the scheduled pipeline, which the bot takes up as it starts."""
    return Jobs(model)


async def posted(server, text):
    """Wait until the bot has said `text` in the channel, and return the messages that have it."""
    return await until(lambda: [one for one in from_bot(server) if text in shown(one)])


@asynccontextmanager
async def recovered_bot(workshop):
    """Start the bot, and wait until the scheduled pipeline needs the model no longer."""
    async with workshop.bot() as server:
        await posted(server, "Found second.")
        await server.env.settle()
        yield server


async def test_the_pending_search_goes_on_and_names_the_commit(sandbox, workshop, jobs):
    async with recovered_bot(workshop) as server:
        [verdict] = await posted(server, "broke shop")

        assert story.CULPRIT in shown(verdict)
        assert "Stop" not in buttons(server.message("search"))


async def test_the_scheduled_pipeline_is_finished_and_the_prompt_is_not_repeated(workshop, jobs):
    async with recovered_bot(workshop) as server:
        assert len(await posted(server, "Found second.")) == 1
        assert len(await posted(server, "It is not repeated")) == 1

    assert (jobs.asked["first"], jobs.asked["second"], jobs.asked["scheduled"]) == (0, 1, 0)
    assert "Found first." in jobs.requests["second"].text


async def test_the_schedules_are_listed_and_the_next_one_fires(workshop, jobs):
    async with recovered_bot(workshop) as server:
        listed = shown(await server.slash("schedule list"))
        await let_pass(server, minutes=4)

        assert len(await posted(server, "notes.txt")) == 1
    for job in ("pipeline: api/jobs", f"prompt: {story.SCHEDULED_PROMPT}", "gitstatus: api"):
        assert job in listed


async def test_the_running_and_the_queued_turn_are_closed_and_remembered(workshop, jobs, model):
    async with recovered_bot(workshop) as server:
        for name in ("running", "queued"):
            assert "Interrupted" in server.message(name).content
            assert buttons(server.message(name)) == []

        model.will("Vouchers are free.")
        await mention(server, "Please go on.", channel=server.thread)

    assert story.RUNNING_QUESTION in model.requests[-1].text
    assert story.QUEUED_QUESTION in model.requests[-1].text


async def test_the_approved_pull_request_is_opened_once(workshop, jobs):
    shop = workshop.forge.api.repositories["acme/shop"]

    async with recovered_bot(workshop) as server:
        await until(shop.pulls_by_gofer)
        [pull] = shop.pulls_by_gofer()
        await posted(server, pull["html_url"])

    assert [one["title"] for one in shop.pulls_by_gofer()] == [story.PULL_TITLE]
    assert shop.repo.git("show", f"{pull['head']['ref']}:gifts.py") == story.GIFT_PRICE.strip()


async def test_the_conversations_checkout_still_has_its_unpushed_work(workshop, jobs, model):
    async with recovered_bot(workshop) as server:
        card = server.message("card")
        diff = (await server.member.click(card, label="Diff")).response
        patch = (await diff.message.attachments[0].read()).decode()

        model.will(call("read_file", path="shop/NEWS"), "It is there.")
        question = f"{server.bot.user.mention} Is the news there?"
        await server.member.send(server.channel, question, reply_to=card)

    assert f"+{story.GIFT_PRICE}" in patch
    assert f"+{story.UNPUSHED}" in patch
    assert story.UNPUSHED.strip() in model.requests[-1].tool_results[-1]


async def test_notes_are_listed_and_reach_the_agent(workshop, jobs, model):
    async with recovered_bot(workshop) as server:
        listed = shown(await server.slash("memory list"))
        model.will("Hello.")
        await mention(server, "Hello?", by=server.admin)

    for note in (story.NOTE, story.SERVER_NOTE):
        assert note in listed
        assert note in model.requests[-1].text


async def test_the_watch_still_tells_when_the_default_branch_turns_red(workshop, jobs):
    shop = workshop.forge.api.repositories["acme/shop"]

    async with recovered_bot(workshop) as server:
        await server.env.advance_time(130)
        shop.status("main", "unit", "failure", "It rounds down")
        await server.env.advance_time(260)

        assert any("**shop main** is red" in shown(message) for message in from_bot(server))


def test_the_checkpoint_puts_back_what_the_run_overwrote(workshop, gofer):
    notes = workshop.root / "workspace/api/notes.txt"
    assert notes.read_text() != story.DRAFT_NOTES

    assert gofer("undo", "--yes").code == 0

    assert notes.read_text() == story.DRAFT_NOTES


def test_the_finished_pipeline_run_keeps_its_results(workshop, gofer):
    [finished] = (run for run in workshop.rows()["pipeline_runs"] if run["finished_at"])

    report = gofer("pipeline", "status", finished["id"], "--json").json

    assert report["status"] == "completed"
    assert [task["result"] for task in report["tasks"]] == ["Found first.", "Found second."]


def test_the_terminals_conversation_can_be_continued(workshop, gofer, model):
    model.will("You did.")

    assert gofer("--continue", "--task", "What did I ask?").code == 0

    assert story.TIDY_REQUEST in model.requests[0].text
