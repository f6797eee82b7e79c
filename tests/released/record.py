"""Records what this checkout stores and offers, by using it as a team would.

To record a release, check out its commit and run

    .venv/bin/python -m tests.released.record VERSION

then commit `tests/released/VERSION/`. The tests find it there, and go on holding the code to the
earlier ones too. Never record a release again with later code. Where a release has a new table,
command with `--json` or hidden command, first add a use of it here or in `surface.py`: the
recorder refuses to leave a table empty or a `--json` unread.
"""

import asyncio
import io
import multiprocessing
import os
import signal
import sys
import tempfile
from contextlib import chdir, contextmanager, redirect_stdout
from pathlib import Path
from unittest.mock import patch

from bot.terminal.app import run
from tests.released import story, surface
from tests.released.home import (
    GUILD,
    Home,
    behind_a_fixed_address,
    running_server,
    save,
    write_json,
)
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


def main(version):
    release = Path(__file__).resolve().with_name(version)
    release.mkdir()
    with nowhere_else() as root:
        make_repositories(root)
        (root / "home").mkdir()
        (root / "home/gofer.toml").write_text(CONFIG)
        assert gofer("repo", "add", root / "remotes/web")[0] == 0
        crash_a_pipeline(root)
        bot = multiprocessing.get_context("spawn").Process(target=crash_the_bot, args=[release])
        bot.start()
        bot.join()
        assert bot.exitcode == -signal.SIGKILL
        save(root, release)

    with nowhere_else() as root, ModelServer() as model:
        os.environ.update(model.settings("anthropic"))
        home = Home(release, root)
        empty = [table for table, rows in home.rows().items() if not rows]
        assert not empty, f"Nothing was stored in {empty}."
        offered = surface.everything(gofer, model, root)
        assert not (unread := surface.unread_json(offered)), f"No keys were read from {unread}."
        surface.save(offered, release)


@contextmanager
def nowhere_else():
    """An empty folder to work in, with none of this machine's settings."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        (root / "workspace").mkdir()
        variables = {
            "PATH": os.environ["PATH"],
            "HOME": str(root / "user"),
            "USER": "member",
            "GIT_CONFIG_NOSYSTEM": "1",
            "GOFER_HOME": str(root / "home"),
            "GOFER_WORKSPACE": str(root / "workspace"),
        }
        with patch.dict(os.environ, variables, clear=True), chdir(root / "workspace"):
            yield root


def gofer(*arguments):
    with redirect_stdout(io.StringIO()) as out, patch("sys.stdin", io.TextIOWrapper(io.BytesIO())):
        return run([str(argument) for argument in arguments]), out.getvalue()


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


def crash_the_bot(release):
    """In a process of its own, which dies in the middle of a turn."""

    async def day(model):
        async with running_server() as server:
            await set_up(server)
            await run_errands(server, model)
            await converse(server, model)
            write_json(release / "discord.json", server.said())
            os.kill(os.getpid(), signal.SIGKILL)

    with ModelServer() as model:
        # Traces are the largest rows by far.
        os.environ.update(behind_a_fixed_address(model), GOFER_MAX_TRACES="2")
        asyncio.run(day(model))


async def set_up(server):
    admin, channel = server.admin, server.channel
    warning = await admin.slash(channel, "repo bind", repo="api, web")
    await admin.click(warning.response, label="Bind anyway")
    await admin.slash(channel, "settings profile", profile="locked", channel=channel)
    await admin.slash(channel, "settings budget", period="monthly", dollars=1, per="member")
    await server.slash("standup", schedule="daily 00:01")
    await server.slash("radar", alerts="on")
    server.named["alert"] = channel.last_message.id
    server.named["link"] = (
        await server.slash("link", identity="author@example.com", private=False)
    ).id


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
    model.handler = held = Held("Too late.")
    answered = len(from_bot(server, thread))
    with server.without_waiting():
        await server.member.send(thread, story.LAST_QUESTION)
    await until(lambda: held.waiting and len(from_bot(server, thread)) > answered)
    await asyncio.sleep(1)  # For the turn to note where its status message is.
    server.named["cut off"] = thread.last_message.id


if __name__ == "__main__":
    main(*sys.argv[1:])
