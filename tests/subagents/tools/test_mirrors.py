import asyncio
from dataclasses import replace

import pytest

from tests.support.repos import Repo, contents
from tests.support.tools import only, run_with, with_mirror

TOKEN = "ghp_" + "a1" * 18
pytestmark = pytest.mark.usefixtures("open_profile")


@pytest.fixture
def origin(tmp_path):
    files = {
        "src/app.py": "port = 1\n",
        "old": "x\n",
        ".env": "A=private\n",
        ".gitignore": "out*\n",
    }
    return Repo.create(tmp_path / "origin", files)


async def test_a_mirror_is_read_at_its_revision_with_no_checkout(origin, make_repo, new_context):
    make_repo("web")
    context = await with_mirror(await new_context(), "acme/api", origin)
    async with run_with(context) as agent:
        assert await agent.ok("list_files") == "acme/\nweb/"
        assert await agent.ok("list_files", path="acme") == "api/"
        assert await agent.ok("list_files", path="acme/api/src") == "app.py"
        origin.commit("Later", {"src/app.py": "port = 9\n"})
        origin.git("push", "-q", str(context.scope.repositories[0].path), "main")
        assert await agent.ok("read_file", path="acme/api/src/app.py") == "1\tport = 1"
        assert await agent.ok("grep", pattern="port|private") == "acme/api/src/app.py:1: port = 1"
        assert await agent.ok("glob", pattern="acme/**/*.py") == "acme/api/src/app.py"
        assert (await agent.call("read_file", path="acme/api/.env")).status == "denied"
        assert "folder" in (await agent.call("read_file", path="acme/api/src")).text
        assert (await agent.call("grep", pattern="x", path="acme/api/no")).status == "error"
    assert not (context.settings.home / "checkouts").exists()


async def test_edits_and_commands_come_back_as_one_patch(
    sandbox, origin, make_repo, workspace, new_context
):
    make_repo("acme/web")
    context = await with_mirror(await new_context(), "acme/api", origin)
    untouched = contents(context.settings.home / "mirrors")
    async with run_with(context) as agent:
        await agent.ok("edit_file", path="acme/api/src/app.py", old="1", new="2")
        await agent.ok("write_file", path="acme/api/outline.md", content="Asked for.\n")
        assert await agent.ok("grep", pattern="port") == "acme/api/src/app.py:1: port = 2"
        text = await agent.ok(
            "bash",
            command="cat acme/web/README.md && cd acme/api && git log --format=%s && git rm -q old"
            " && git -c user.name=a -c user.email=a@example.com commit -qam Edit"
            r" && printf '\0\1' > data.bin && touch out.o new.pem && test ! -e .env",
        )
        assert text == "A sample.\nStart"
        assert (await agent.ok("bash", command="ls")).endswith(
            "[Not checked out for this command: acme/api. "
            "To use one of these repositories, put its name in the command.]"
        )

    origin.git("apply", "--index", stdin=agent.patches["acme-api.patch"])
    changes = origin.git("status", "--short").splitlines()
    assert changes == ["A  data.bin", "D  old", "A  outline.md", "M  src/app.py"]
    assert contents(context.settings.home / "mirrors") == untouched
    assert not list((context.settings.home / "checkouts").iterdir())
    assert [path.name for path in (workspace / "acme").iterdir()] == ["web"]


async def test_the_shell_sees_no_other_mirror(sandbox, origin, new_context):
    context = await with_mirror(await new_context(), "api", origin)
    context = await with_mirror(context, "payroll", Repo.create(origin.path.with_name("payroll")))
    async with run_with(context, scope=only(context, "api")) as agent:
        found = await agent.ok("bash", command=f"ls; test ! -e {context.settings.home}")
    assert found == "api"
    assert agent.patches == {}


async def test_with_no_sandbox_the_shell_still_gets_a_checkout(no_sandbox, origin, new_context):
    async with run_with(await with_mirror(await new_context(), "api", origin)) as agent:
        await agent.ok("bash", command=f"cd api && echo 'key = {TOKEN}' > src/app.py")
    assert f"+key = {TOKEN}".encode() in agent.patches["api.patch"]


async def test_a_stopped_run_keeps_its_patch_and_leaves_nothing(origin, new_context):
    context = await with_mirror(await new_context(), "api", origin)
    written = asyncio.get_running_loop().create_future()

    async def work():
        async with run_with(context) as agent:
            await agent.ok("write_file", path="api/src/app.py", content="port = 3\n")
            written.set_result(agent)
            await asyncio.Event().wait()

    run = asyncio.create_task(work())
    await asyncio.wait([run, written], return_when=asyncio.FIRST_COMPLETED)
    run.cancel()
    await asyncio.wait([run])
    assert b"+port = 3" in written.result().patches["api.patch"]
    assert not list((context.settings.home / "checkouts").iterdir())


async def test_a_checkout_at_a_revision_is_left_as_it_is(sandbox, make_repo, new_context):
    api = make_repo("api", {"a": "old\n"})
    api.commit("Later", {"a": "new\n"})
    before, context = contents(api.path), await new_context()
    earlier = await context.scope.repositories[0].at("HEAD~1")
    async with run_with(context, scope=replace(context.scope, repositories=(earlier,))) as agent:
        command = "cd api && cat a && echo more >> a && git add a && git status --short"
        assert await agent.ok("bash", command=command) == "old\nM  a"
    assert b" old\n+more" in agent.patches["api.patch"]
    assert contents(api.path) == before
