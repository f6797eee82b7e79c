"""A bot in a process of its own that is killed at a chosen step, and the bot that comes after it.

A step is a message sent or edited in Discord, a change to a job in the database, a push, or a new
pull request. The simulated Discord outlives the process in a file, as the real one would.
"""

import asyncio
import multiprocessing
import os
import pickle
import signal
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from simcord.http import router
from sqlalchemy import event
from sqlalchemy.orm import Session

from bot import create_bot
from bot.demo.simulator import RealTimeEnv
from subagents.automation.see_through.following import Follower
from subagents.checkouts.origin import WorkOrigin
from subagents.forges.rest import RestForge
from subagents.jobs import status
from subagents.jobs.records import unfinished_jobs
from subagents.store.database import Database
from subagents.store.jobs import JobRow
from tests.support.team import running_team, until

# Each bot is forked from a process that has loaded all this once.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([__name__, "tests.support.preloaded"])


@dataclass(frozen=True)
class Aftermath:
    """What people see once the next bot has done all that it will."""

    was_killed: bool
    # The text of each message that the bot has made or changed since the steps began to count.
    messages: list[str]
    buttons: list[str]
    unfinished_jobs: int


def kill_and_restart(story, step, folder: Path):
    """Run `story(team, count_steps)`, kill it at that step after `count_steps()`, and restart."""
    folder.mkdir(exist_ok=True)
    exit_code = _in_process(_first_bot, story, step, folder)
    assert exit_code in (0, -signal.SIGKILL)
    assert _in_process(_next_bot, folder) == 0
    return Aftermath(exit_code != 0, *pickle.loads((folder / "aftermath").read_bytes()))


def run_until_first_look(story, folder: Path):
    """Run a bot that is killed once it has looked after a pull request, and give its messages.

    The first bot is given a `story(team)`. Each later one has None, and takes up the same Discord.
    """
    folder.mkdir(exist_ok=True)
    assert _in_process(_bot_until_first_look, story, folder) == -signal.SIGKILL
    state, _ = pickle.loads((folder / "discord").read_bytes())
    return [each.content for channel in state["messages"].values() for each in channel.values()]


async def _bot_until_first_look(story, folder):
    async def die(follower):
        state = vars(backend) | {"subscribers": []}
        (folder / "discord").write_bytes(pickle.dumps((state, {})))
        os.kill(os.getpid(), signal.SIGKILL)

    Follower._pause = die
    if story:
        async with running_team() as team:
            backend = team.env.backend
            await story(team)
    bot = create_bot()
    env = RealTimeEnv(bot, settle_timeout=120, approved_intents=bot.intents)
    backend = env.backend
    vars(backend).update(pickle.loads((folder / "discord").read_bytes())[0])
    with patch.object(env, "_settle_internal", lambda **_: asyncio.sleep(0)):
        await env.start()
    await until(lambda: bot.background.jobs.jobs)
    await until(lambda: not bot.background.jobs.jobs, 200)
    await die(None)


def _in_process(function, *arguments):
    process = _processes.Process(target=_main, args=(dict(os.environ), function, arguments))
    process.start()
    process.join(240)
    process.kill()
    return process.exitcode


def _main(environment, function, arguments):
    os.environ.clear()
    os.environ.update(environment)
    status.EDIT_SECONDS = 600  # Else the number of steps would depend on the machine's speed.
    asyncio.run(function(*arguments))


async def _first_bot(story, fatal_step, folder):
    async with running_team() as team:
        backend = team.env.backend
        earlier = {}
        steps = 0

        def save_discord():
            state = vars(backend) | {"subscribers": []}
            (folder / "discord").write_bytes(pickle.dumps((state, earlier)))

        def step():
            nonlocal steps
            steps += 1
            if steps == fatal_step:
                save_discord()
                os.kill(os.getpid(), signal.SIGKILL)

        def count_steps():
            earlier.update({message.id: message.content for message in _messages_in(backend)})
            _call_after_each_step(step)

        await story(team, count_steps)
        save_discord()


def _call_after_each_step(step):
    dispatch = router.dispatch
    write = Database.write

    def dispatch_and_step(backend, method, path, **request):
        answer = dispatch(backend, method, path, **request)
        if method in ("POST", "PATCH") and not path.endswith("/callback"):
            step()
        return answer

    async def write_and_step(database, change, **options):
        changed_jobs = []

        def note_jobs(session, *_):
            rows = (*session.new, *session.dirty, *session.deleted)
            changed_jobs.extend(row for row in rows if isinstance(row, JobRow))

        def watched_change(session: Session):
            event.listen(session, "before_flush", note_jobs)
            return change(session)

        result = await write(database, watched_change, **options)
        if changed_jobs:
            step()
        return result

    def then_step(method):
        async def call(*arguments, **options):
            result = await method(*arguments, **options)
            step()
            return result

        return call

    router.dispatch = dispatch_and_step
    Database.write = write_and_step
    WorkOrigin.push = then_step(WorkOrigin.push)
    RestForge._post_pull = then_step(RestForge._post_pull)


async def _next_bot(folder):
    state, earlier = pickle.loads((folder / "discord").read_bytes())
    bot = create_bot()
    env = RealTimeEnv(bot, settle_timeout=120, approved_intents=bot.intents)
    vars(env.backend).update(state)
    # SimCord gives a bot five seconds to fall idle at its start, and a resumed job needs more.
    with patch.object(env, "_settle_internal", lambda **_: asyncio.sleep(0)):
        await env.start()
    await until(bot.is_ready)
    await env.advance_time(bot.settings.worker_timeout)
    unfinished = await bot.engine.database.read(unfinished_jobs)
    await env.shutdown()
    await bot.engine.aclose()
    env.raise_errors()

    messages = [
        message
        for message in _messages_in(env.backend)
        if message.author_id == env.backend.bot_user.id
        and earlier.get(message.id) != message.content
        # The other kind is the "thinking" that Discord shows for a command, and takes away again.
        and (message.content or message.embeds)
    ]
    texts = [f"{message.content} {message.embeds}" for message in messages]
    rows = [row for message in messages for row in message.components]
    buttons = [control.get("label") for row in rows for control in row["components"]]
    (folder / "aftermath").write_bytes(pickle.dumps((texts, buttons, len(unfinished))))


def _messages_in(backend):
    return [message for channel in backend.messages.values() for message in channel.values()]
