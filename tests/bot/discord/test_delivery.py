"""An answer reaches its reader whole, whatever happens meanwhile."""

import asyncio
import os
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.support.agents import call
from tests.support.chat import Held, all_done, appears, from_bot, mention, open_thread
from tests.support.mirrors import mirror_of
from tests.support.repos import Repo
from tests.support.team import running_team, shown, until
from tests.support.terminal import GOFER

TOKEN = "ghp_" + "a1" * 18
ANSWERS = {"summary": "The paid answer.", "type": "fix", "subject": "the paid answer"}
JOBS = {
    "summarize": ({"text": "Some text."}, ANSWERS),
    "commitmsg": ({}, ANSWERS),
    "ask": ({"prompt": "Well?"}, "The paid answer."),
}


async def begin(team, model, channel, command, **more):
    options, reply = JOBS[command]
    model.handler = held = Held(reply)
    await team.member.slash(channel, command, **options, **more)
    await until(lambda: held.waiting)
    return held


@pytest.mark.parametrize("command", JOBS)
@pytest.mark.parametrize("deleted", ["placeholder", "thread"])
async def test_a_paid_answer_arrives_when_its_place_is_deleted(
    make_repo, model, team, command, deleted
):
    make_repo("api").write({"a.py": "x\n"})
    place = await open_thread(team) if deleted == "thread" else team.channel
    with team.without_waiting():
        held = await begin(team, model, place, command)
        channel = team.bot.get_channel(place.id)
        if deleted == "thread":
            await channel.delete()
        else:
            team.env.inject_error("PATCH", "*/messages/*", status=404, code=10008, times=None)
        held.release()

        assert await appears(team, "paid answer")
        await all_done(team)


async def test_a_private_answer_does_not_fall_back_to_the_channel(model, team):
    thread = await open_thread(team)
    with team.without_waiting():
        held = await begin(team, model, thread, "summarize", private=True)
        await team.bot.get_channel(thread.id).delete()
        held.release()

        await appears(team, "paid answer", team.member.user.dm_channel)

    assert not from_bot(team)


@pytest.mark.parametrize("line", ["port = 2", f"key = '{TOKEN}'"])
async def test_a_patch_is_whole_or_withheld_with_the_reason(model, set_env, tmp_path, line):
    set_env(GOFER_PROFILE="open")
    model.will(call("write_file", path="api/app.py", content=f"{line}\n"), "Changed.")
    async with running_team() as team:
        await mirror_of(team.bot.engine, Repo.create(tmp_path / "origin"), name="api")
        last = await mention(team, "change it")
        sent = [await file.read() for file in last.attachments]

    saved = [path.read_bytes() for path in (tmp_path / "home").glob("patches/*")]
    [patch] = saved if TOKEN in line else sent
    assert patch.endswith(f"+{line}\n".encode())
    assert (not sent, "is withheld" in last.content) == (TOKEN in line,) * 2


async def test_code_keeps_the_workspaces_path_and_prose_does_not(model, team, workspace):
    code = f"```\nCOPY . {workspace}/api\n```"
    model.will(f"In {workspace}/Dockerfile:\n{code}")

    assert (await mention(team, "show it")).content.startswith(f"In ./Dockerfile:\n{code}")


async def test_status_answers_while_another_process_holds_the_write_lock(
    make_repo, model, team, tmp_path
):
    make_repo("api")
    engine, home = team.bot.engine, team.bot.settings.home
    if engine.settings.database_url:
        pytest.skip("The lock is SQLite's.")
    await mirror_of(engine, Repo.create(tmp_path / "origin"), name="web")
    (home / "swept").touch(), os.utime(home / "swept", (0, 0))
    with closing(sqlite3.connect(home / "gofer.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        waiting = [asyncio.create_task(engine.database.write(lambda _: None)) for _ in range(40)]

        assert "api" in shown(await team.slash("gitstatus"))
        assert b"web" in await asyncio.to_thread(subprocess.check_output, [*GOFER, "gitstatus"])
        assert not any(write.done() for write in waiting)
    await asyncio.gather(*waiting)
