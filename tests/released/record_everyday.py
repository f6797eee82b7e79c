"""The story of a release's everyday home: settings, errands, buttons and a conversation."""

import asyncio
import os
from unittest.mock import patch

from tests.released import story
from tests.released.server import GUILD
from tests.support.chat import Held, from_bot, open_thread
from tests.support.model_server import ModelServer, Say
from tests.support.pipelines import Jobs, Processes, pipeline_of, wait_for
from tests.support.repos import Repo
from tests.support.team import until

CONFIG = f"""\
guild_ids = ["{GUILD}"]
message_content = true
branch_days = 36500
"""
# On the day before SimCord's clock starts, so that a stand-up tells of them.
COMMITTED = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2025-12-31T12:00:00Z")


def use_the_terminal(root, gofer):
    make_repositories(root)
    (root / "home").mkdir()
    (root / "home/gofer.toml").write_text(CONFIG)
    assert gofer("repo", "add", root / "remotes/web")[0] == 0
    crash_a_pipeline(root)


async def use_the_bot(server, model):
    """Return the messages to keep. The last turn is still running then."""
    await set_up(server)
    await run_errands(server, model)
    await converse(server, model)
    return server.said(server.lobby)


def make_repositories(root):
    api = Repo.create(root / "workspace/api", commit=False)
    pipeline = pipeline_of({"first": "", "second": "first"})
    files = {"limits.py": f"{story.LIMIT}\n", ".gofer/pipelines/jobs.yaml": pipeline}
    api.commit("Limit refunds", files, env=COMMITTED)
    # With uncommitted work, a run can be resumed only where it began.
    api.write({"notes.txt": "Not committed.\n"})

    web = Repo.create(root / "remotes/web", commit=False)
    web.commit("Add the page", {"page.html": "Welcome\n"}, env=COMMITTED)
    for name in ("left", "right"):
        web.git("checkout", "-q", "-b", name, "main")
        web.commit(f"Greet from the {name}", {"page.html": f"Hello, {name}\n"}, env=COMMITTED)
    web.git("checkout", "-q", "main")


def crash_a_pipeline(root):
    with ModelServer() as model, Processes(root) as processes:
        jobs = Jobs(model, held=["second"])
        process = processes.start("pipeline", "run", "jobs", **model.settings("anthropic"))
        wait_for(lambda: jobs.asked["second"] or process.poll() is not None)
        assert process.poll() is None, process.log()
        process.kill()


async def set_up(server):
    admin, channel = server.admin, server.channel
    warning = await admin.slash(channel, "repo bind", repo="api, web")
    await admin.click(warning.response, label="Bind anyway")
    await admin.slash(channel, "settings profile", profile="locked", channel=channel)
    await admin.slash(channel, "settings budget", period="monthly", dollars=1, per="member")
    await server.slash("standup", schedule="daily 00:01")
    await server.slash("radar", alerts="on")
    server.named["alert"] = channel.last_message.id
    linked = await server.slash("link", identity="author@example.com", private=False)
    server.named["link"] = linked.id


async def run_errands(server, model):
    await server.member.send(server.lobby, "When do we ship?")
    await server.spender.send(server.lobby, "On Friday.")
    for command, (options, answer) in story.CACHED.items():
        model.will(answer)
        await server.member.slash(server.lobby, command, **options)

    # More than the server's rule allows a member, and less than the operator does.
    model.will(Say(output={"summary": "Dear."}, tokens=(1_500_000, 0)))
    await server.spender.slash(server.channel, "summarize", text="A costly text.")

    model.will(story.DRAFT)
    for name, command, options in (
        ("commit message", "commitmsg", {"file": story.PATCH}),
        ("which branch", "review", {"repo": "web"}),
        ("status", "gitstatus", {}),
        ("status of api", "gitstatus", {"repo": "api"}),
    ):
        server.named[name] = (await server.slash(command, **options)).id


async def converse(server, model):
    thread = await open_thread(server)
    await server.member.slash(thread, "listen", to="everything")
    model.will("That is api.")
    await server.member.send(thread, story.FIRST_QUESTION)

    with patch.dict(os.environ, GOFER_COMPACTION_TOKENS="1"):
        await server.restart()
    read = Say(calls=[("read_file", {"path": "api/limits.py"})])
    model.will(story.SUMMARY, read, story.SECOND_ANSWER)
    await server.member.send(thread, story.SECOND_QUESTION)

    await server.restart()
    held = Held("Too late.")
    model.handler = held
    answered = len(from_bot(server, thread))
    with server.without_waiting():
        await server.member.send(thread, story.LAST_QUESTION)
    await until(lambda: held.waiting and len(from_bot(server, thread)) > answered)
    await asyncio.sleep(1)  # For the turn to note where its status message is.
    server.named["cut off"] = thread.last_message.id
