"""The story of a release's workshop: edits, test runs and schedules, killed while they run."""

import asyncio
import os

from tests.released import story
from tests.released.record_everyday import COMMITTED, CONFIG
from tests.support.agents import call
from tests.support.chat import all_done, appears, from_bot, mention, open_thread
from tests.support.forge import refusal
from tests.support.model_server import ModelServer
from tests.support.pipelines import Jobs, pipeline_of
from tests.support.repos import Repo
from tests.support.schedules import schedule
from tests.support.team import until

# This keeps the search at one commit until the bot is killed. The saved settings do not have it.
STALL = "[ ! -e slow ] || sleep 600; "


def write_config(root, test=story.SHOP_TEST):
    (root / "home").mkdir(exist_ok=True)
    (root / "home/gofer.toml").write_text(
        f"{CONFIG}"
        "thread_seconds = 3600\n"
        'allow = ["edit_file", "write_file", "run_tests"]\n'
        "[repos.shop]\n"
        "write = true\n"
        f'test = "{test}"\n'
    )


def use_the_terminal(root, gofer, forge):
    write_config(root, test=STALL + story.SHOP_TEST)
    shop = host_the_shop(forge)
    assert gofer("repo", "add", shop.url)[0] == 0

    api = Repo.create(root / "workspace/api", commit=False)
    pipeline = pipeline_of({"first": "", "second": "first"})
    api.commit("Add the jobs", {".gofer/pipelines/jobs.yaml": pipeline}, env=COMMITTED)
    api.write({"notes.txt": story.DRAFT_NOTES})
    (api.path / "notes.txt").chmod(0o644)

    with ModelServer() as model:
        os.environ.update(model.settings("anthropic"))
        Jobs(model)
        assert gofer("pipeline", "run", "jobs")[0] == 0
        model.will(call("write_file", path="api/notes.txt", content="Tidy.\n"), "Tidied.")
        assert gofer("--task", story.TIDY_REQUEST)[0] == 0


def host_the_shop(forge):
    """Host a repository whose last commit fails its test, on a forge that opens no pull request."""
    shop = forge.host("acme/shop", {"prices.py": "round_up()\n"})
    shop.repo.git("tag", "v1")
    shop.repo.commit("Add a slow test", {"slow": ""}, env=COMMITTED)
    shop.repo.git("rm", "slow")
    shop.repo.commit(story.CULPRIT, {"prices.py": "round_down()\n"}, env=COMMITTED)

    def refuse_pull_requests(request):
        if request.body and request.path.endswith("/pulls"):
            return refusal(502, "The forge is down")
        return None

    forge.interfere = refuse_pull_requests
    return shop


async def use_the_bot(server, model):
    """Return the messages to keep. A search, two schedules and two turns are under way then."""
    await set_up(server)
    await approve_a_pull_request(server, model)
    jobs = Jobs(model, held=["second", "scheduled", "running"])
    await schedule(server, "daily 0:01", what="pipeline", text="jobs")
    await schedule(server, "daily 0:01", text=story.SCHEDULED_PROMPT)
    await schedule(server, "daily 0:05", what="gitstatus", text="api")
    thread = await open_thread(server)
    with server.without_waiting():
        await fire_the_schedules(server, jobs)
        await queue_a_turn(server, jobs, thread)
        await server.slash("bisect", repo="shop", good="v1")
        search = await appears(server, "2 test runs done")
        server.named["search"] = search.id
    await asyncio.sleep(1)  # For each run to note where its status message is.
    return server.said(server.channel, thread)


async def set_up(server):
    warning = await server.admin.slash(server.channel, "repo bind", repo="api, shop")
    await server.admin.click(warning.response, label="Bind anyway")
    await server.slash("memory add", text=story.NOTE)
    await server.admin.slash(server.channel, "memory add", text=story.SERVER_NOTE, server=True)
    await server.slash("watch on")
    await server.slash("watch mute")
    await server.slash("prs")


async def approve_a_pull_request(server, model):
    """The branch is pushed and the forge refuses the rest. One more edit stays unpushed."""
    model.will(
        call("write_file", path="shop/gifts.py", content=story.GIFT_PRICE),
        call("open_pull_request", title=story.PULL_TITLE, body="Gifts had no price."),
        {"type": "feat", "subject": "add a price for gifts"},
        call("write_file", path="shop/NEWS", content=story.UNPUSHED),
        "The forge is down.",
    )
    with server.without_waiting():
        await mention(server, "Give gifts a price, and open a pull request.")
        approval = await appears(server, "Approval needed")
        await server.member.click(approval, label="Allow")
        await all_done(server)
    await server.env.settle()
    server.named["card"] = server.channel.last_message.id


async def fire_the_schedules(server, jobs):
    server.env.backend.clock.advance(60)
    with server.env.time_context():
        server.bot.background.rounds.make_soon("schedules")
    await until(lambda: jobs.asked["second"] and jobs.asked["scheduled"])


async def queue_a_turn(server, jobs, thread):
    await mention(server, story.RUNNING_QUESTION, channel=thread)
    await until(lambda: jobs.asked["running"] and from_bot(server, thread))
    server.named["running"] = from_bot(server, thread)[-1].id
    # A mention would steer the running turn. A command waits behind it.
    await server.admin.slash(thread, "ask", prompt=story.QUEUED_QUESTION)
    queued = await appears(server, "Queued", thread)
    server.named["queued"] = queued.id
