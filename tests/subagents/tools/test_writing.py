import asyncio
import os

import pytest

from tests.support.repos import contents
from tests.support.tools import Person, only, run_with

TOKEN = "ghp_" + "a1" * 18
pytestmark = pytest.mark.usefixtures("open_profile")


async def test_a_file_is_created_with_its_folders_then_edited(make_repo, new_context):
    api = make_repo("api")
    async with run_with(await new_context()) as agent:
        await agent.ok("write_file", path="api/src/a.py", content="x = 1\ny = 1\n")
        assert (
            "more than once"
            in (await agent.call("edit_file", path="api/src/a.py", old="1", new="2")).text
        )
        await agent.ok("edit_file", path="api/src/a.py", old="y = 1", new=r"y = '\1'")
    assert (api.path / "src/a.py").read_text() == "x = 1\ny = '\\1'\n"
    assert agent.modified == ["api/src/a.py"] * 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "latin-1"])
async def test_an_edit_keeps_the_encoding_line_endings_and_mode(workspace, new_context, encoding):
    mark = "\ufeff" if encoding == "utf-16-be" else ""  # This codec writes no mark by itself.
    (file := workspace / "run").write_bytes(f"{mark}café\r\none\r\ntwo\r\n".encode(encoding))
    file.chmod(0o750)
    async with run_with(await new_context()) as agent:
        await agent.ok("edit_file", path="run", old="\none\ntwo", new="\n1\n2")
    assert file.read_bytes() == f"{mark}café\r\n1\r\n2\r\n".encode(encoding)
    assert file.stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize(
    ("saved", "new"),
    [
        ("café\none\n".encode("cp1252"), "thé"),
        ("ひらがな\none\n".encode("shift_jis"), "カナ"),
        (b"#!/usr/bin/python\n# -*- coding: latin-1 -*-\none\n", "é"),
        (b'<?xml version="1.0" encoding="ISO-8859-1"?>\n<a>one</a>\n', "é"),
    ],
)
async def test_no_write_puts_utf_8_in_a_file_of_another_encoding(
    workspace, new_context, saved, new
):
    (file := workspace / "notes").write_bytes(saved)
    os.utime(file, (0, 0))
    async with run_with(await new_context()) as agent:
        edit = await agent.call("edit_file", path="notes", old="one", new=new)
        rewrite = await agent.call("write_file", path="notes", content=new)
    assert "not in UTF-8" in edit.text and "not in UTF-8" in rewrite.text
    assert file.read_bytes() == saved


@pytest.mark.parametrize("saved", ["one\n", "café one\n", "# coding: utf-8\none\n"])
async def test_a_file_in_ascii_or_utf_8_takes_any_character(workspace, new_context, saved):
    (file := workspace / "notes").write_text(saved)
    async with run_with(await new_context()) as agent:
        await agent.ok("edit_file", path="notes", old="one", new="カナ")
    assert file.read_text() == saved.replace("one", "カナ")


@pytest.mark.parametrize(
    "path",
    [
        *("api/.git/hooks/pre-commit", "api/.GIT/config", "api/new/.git/config", "api/meta/config"),
        *("store/config", "api/.env", "../new", "api/out/new", "api/dangling"),
    ],
)
async def test_what_is_off_limits_is_not_written(make_repo, workspace, tmp_path, new_context, path):
    api = make_repo("api")
    make_repo("web", init=["--separate-git-dir", str(workspace / "store")])
    for link, target in {"meta": ".git", "out": tmp_path, "dangling": tmp_path / "new"}.items():
        (api.path / link).symlink_to(target)
    before = contents(workspace)
    async with run_with(await new_context()) as agent:
        result = await agent.call("write_file", path=path, content="x")
    assert result.status == "denied"
    assert contents(workspace) == before
    assert not (tmp_path / "new").exists()


async def test_a_bound_channel_writes_only_in_its_repositories(make_repo, workspace, new_context):
    make_repo("api"), make_repo("web")
    before, context = contents(workspace), await new_context()
    async with run_with(context, scope=only(context, "api")) as agent:
        for path in ("web/README.md", "loose.txt", "."):
            assert (await agent.call("write_file", path=path, content="x")).status == "error"
    assert contents(workspace) == before


async def test_the_mark_of_a_redaction_is_never_written_over_the_secret(workspace, new_context):
    (file := workspace / "app.py").write_text(f"key = '{TOKEN}'\nport = 1\n")
    async with run_with(await new_context()) as agent:
        assert "key = '[redacted]'" in await agent.ok("read_file", path="app.py")
        for tool, arguments in [
            ("write_file", {"path": "app.py", "content": "key = '[redacted]'\nport = 2\n"}),
            ("write_file", {"path": "copy.py", "content": "key = '[redacted]'\n"}),
            ("edit_file", {"path": "app.py", "old": "'[redacted]'\nport = 1", "new": "2"}),
            ("bash", {"command": "echo \"key = '[redacted]'\" > app.py"}),
        ]:
            result = await agent.call(tool, **arguments)
            assert (result.status, "secret" in result.text) == ("error", True)
        await agent.ok("edit_file", path="app.py", old="port = 1", new="port = 2")
    assert file.read_text() == f"key = '{TOKEN}'\nport = 2\n"


@pytest.mark.parametrize("exists", [True, False])
async def test_of_two_parallel_writers_one_is_told_to_look_again(workspace, new_context, exists):
    if exists:
        (workspace / "a").write_text("start")
    async with (
        run_with(await new_context()) as run,
        run.subagent() as left,
        run.subagent() as right,
    ):
        writers = {"left": left, "right": right}
        calls = (
            agent.call("write_file", path="a", content=name) for name, agent in writers.items()
        )
        statuses = [result.status for result in await asyncio.gather(*calls)]
        assert sorted(statuses) == ["error", "ok"]
        assert (workspace / "a").read_text() == list(writers)[statuses.index("ok")]

        loser = [left, right][statuses.index("error")]
        await loser.ok("read_file", path="a")
        await loser.ok("write_file", path="a", content="both")


async def test_parallel_edits_of_one_file_all_land(workspace, new_context):
    (workspace / "a").write_text("".join(f"<{n}>\n" for n in range(10)))
    async with run_with(await new_context()) as agent:
        edits = (agent.ok("edit_file", path="a", old=f"<{n}>", new=str(n)) for n in range(10))
        await asyncio.gather(*edits)
    assert (workspace / "a").read_text().split() == list("0123456789")


async def test_a_change_made_during_approval_is_not_lost(workspace, set_env, new_context):
    set_env(GOFER_PROFILE="standard")
    (file := workspace / "a").write_text("start")
    person = Person(meanwhile=lambda: file.write_text("a person's work"))
    async with run_with(await new_context(), approver=person) as agent:
        await agent.ok("read_file", path="a")
        result = await agent.call("write_file", path="a", content="the agent's")
    assert "Someone else has changed" in result.text
    assert file.read_text() == "a person's work"


async def test_a_folder_that_became_a_link_during_approval_is_not_followed(
    workspace, tmp_path, set_env, new_context
):
    set_env(GOFER_PROFILE="standard")
    person = Person(meanwhile=lambda: (workspace / "docs").symlink_to(tmp_path))
    async with run_with(await new_context(), approver=person) as agent:
        assert (await agent.call("write_file", path="docs/a", content="x")).status == "error"
    assert not (tmp_path / "a").exists()
