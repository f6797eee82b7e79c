import asyncio
import os
import shutil

import pytest

from subagents.base.errors import GoferError
from tests.support.mirrors import branch, by, fetched, mirror_of
from tests.support.team import until


async def test_files_are_those_of_the_default_branch(engine, origin):
    origin.git("branch", "-m", "trunk")
    origin.git("branch", "main")
    origin.commit("Add", {"new.py": "new\n"})

    mirror = await mirror_of(engine, origin)

    assert await mirror.files() == ["app.py", "new.py"]
    assert await (await mirror.at("main")).read("new.py") is None


async def test_a_force_push_and_a_renamed_default_branch_are_followed_and_named(engine, origin):
    origin.commit("Oops")
    mirror = await mirror_of(engine, origin)
    origin.git("commit", "-q", "--amend", "--allow-empty", "-m", "Better")

    status = await (await fetched(mirror)).status()
    assert (status.commits[0].subject, status.notes) == ("Better", ("main was force-pushed",))
    origin.git("branch", "-m", "trunk")

    status = await (await fetched(mirror)).status()
    assert (status.branch, status.branches) == ("trunk", ())
    assert status.notes == ("the default branch changed from main to trunk",)


async def test_deleted_branches_and_snapshots_go_and_listeners_hear_of_changes(engine, origin):
    tip, heard = branch(origin, "fix", {"a": "1"}), []
    origin.git("update-ref", "refs/gofer/wip/left/laptop", tip)
    mirror = await mirror_of(engine, origin)

    async def listen(changed):
        heard.append(await changed.find_commit("refs/gofer/wip/left/laptop"))

    engine.mirrors.fetcher.listeners.append(listen)
    await fetched(mirror), await fetched(mirror), await until(lambda: heard)
    origin.git("update-ref", "-d", "refs/gofer/wip/left/laptop")
    origin.git("branch", "-m", "fix", "fix/deeper")
    status = await (await fetched(mirror)).status()

    assert [one.name for one in status.branches] == ["fix/deeper"]
    assert await until(lambda: heard[1:]) == [None]


async def test_failures_back_off_and_a_success_ends_that(engine, origin):
    mirror, fetcher = await mirror_of(engine, origin), engine.mirrors.fetcher
    away, waits = origin.path.rename(origin.path.with_name("away")), []
    for attempt in range(7):
        if attempt == 6:
            away.rename(origin.path)
        state = fetcher.state(await fetched(mirror))
        waits.append(round(state.next_attempt(120) - state.tried_at))

    assert waits == [240, 480, 960, 1920, 3600, 3600, 120]
    assert not fetcher.is_due(mirror)


async def test_a_lost_folder_is_cloned_again(engine, origin):
    mirror = await mirror_of(engine, origin)
    shutil.rmtree(mirror.path)

    await engine.mirrors.make_round()

    assert (await mirror.status()).head == mirror.revision


async def test_a_copy_of_a_mirror_that_another_host_removed_is_deleted(engine, origin):
    mirror = await mirror_of(engine, origin)
    shutil.copytree(mirror.path, mirror.path.with_name("stray.git"))

    await engine.mirrors.make_round()

    assert list(mirror.path.parent.glob("*.git")) == [mirror.path]


async def test_a_damaged_mirror_says_how_to_mend_it(engine, origin):
    mirror = await mirror_of(engine, origin)
    shutil.rmtree(mirror.path / "objects/pack")

    with pytest.raises(GoferError, match="remove it and add it again"):
        await mirror.status()


async def test_locks_left_by_a_killed_fetch_do_not_stop_the_next(engine, origin):
    mirror = await mirror_of(engine, origin)
    for name in ("gofer.unfinished", "refs/heads/main.lock", "objects/pack/tmp_pack_x"):
        (mirror.path / name).touch()
    sha = origin.commit("Later")

    assert (await fetched(mirror)).revision == sha
    assert not list(mirror.path.rglob("tmp_*"))


async def test_the_size_limit_leaves_nothing_behind(new_context, origin, set_env, tmp_path):
    set_env(GOFER_MIRROR_MEGABYTES=0.1)
    engine = (await new_context()).engine
    origin.commit("Large", {"large.bin": os.urandom(200_000)})

    with pytest.raises(GoferError, match=r"larger than 0\.1 MB; raise GOFER_MIRROR_MEGABYTES"):
        await mirror_of(engine, origin)

    assert await engine.mirrors.all() == []
    assert [path.name for path in (tmp_path / "home/mirrors").rglob("*")] == ["staging"]


async def test_two_adding_the_same_repository_make_one_mirror(engine, origin):
    both = (mirror_of(engine, origin) for _ in range(2))

    results = await asyncio.gather(*both, return_exceptions=True)

    assert sum("already mirrored" in str(result) for result in results) == 1
    [mirror] = await engine.mirrors.all()
    assert await mirror.files() == ["app.py"]


async def test_an_empty_remote_fills_later(engine, make_repo):
    origin = make_repo("../empty", commit=False)
    mirror = await mirror_of(engine, origin)
    assert ((await mirror.status()).head, await mirror.files()) == (None, [])

    origin.commit("First", {"a": "1"})

    assert await (await fetched(mirror)).files() == ["a"]


async def test_sha256_odd_names_and_a_mailmap(engine, make_repo):
    mailmap = {".mailmap": "Proper Name <proper@example.com> <left@example.com>\n"}
    origin = make_repo("../new", mailmap, init=["--object-format=sha256"])
    branch(origin, os.fsdecode(b"caf\xe9"), {"a": "1"}, env=by("Left"))
    branch(origin, "line\u2028break", {"b": "1"}, env=by(days_ago=1))

    first, second = (await (await mirror_of(engine, origin)).status()).branches

    assert (first.name, first.commit.author) == ("caf\\xe9", "Proper Name")
    assert second.name == "line\u2028break"


async def test_an_unchanged_mirror_starts_no_git(engine, origin, monkeypatch):
    branch(origin, "fix", {"a": "1"})
    mirror = await mirror_of(engine, origin)
    first = await mirror.status()
    monkeypatch.setenv("PATH", "")

    assert await mirror.status() == first
