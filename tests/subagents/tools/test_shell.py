import asyncio
import fcntl
import os
import socket

import pytest

from subagents.core.events import ToolFinished
from tests.support.tools import Person, only, run_with

pytestmark = pytest.mark.usefixtures("open_profile")


@pytest.fixture(params=["sandbox", "no_namespaces", "no_sandbox"])
def either_way(request):
    request.getfixturevalue(request.param)


async def test_output_and_failure_come_back_in_order(either_way, new_context):
    async with run_with(await new_context()) as agent:
        result = await agent.call("bash", command="echo a; echo b >&2; cat; echo c; exit 3")
    assert (result.status, result.text) == ("error", "Exit code 3.\na\nb\nc")


async def test_the_shell_gets_no_tokens(either_way, set_env, new_context):
    set_env(GITHUB_TOKEN="short", SOME_PASSWORD="short")
    async with run_with(await new_context()) as agent:
        names = await agent.ok("bash", command="compgen -e")
    assert "PATH" in names
    assert "TOKEN" not in names
    assert "PASSWORD" not in names


async def test_time_and_output_are_limited(either_way, set_env, new_context):
    async with run_with(await new_context()) as agent:
        flood = await agent.call("bash", command="yes")
    assert flood.text.startswith("Stopped after 4 MB of output")
    assert len(flood.text) < 21_000
    set_env(GOFER_SHELL_TIMEOUT=0.2)
    async with run_with(await new_context()) as agent:
        assert (await agent.call("bash", command="sleep 100")).text.startswith(
            "Stopped after 0.2 s"
        )


async def wait_until_unlocked(file):
    with file.open() as opened:
        await asyncio.wait_for(asyncio.to_thread(fcntl.flock, opened, fcntl.LOCK_EX), 30)


async def test_stopping_ends_every_process_and_still_reports(either_way, workspace, new_context):
    async with run_with(await new_context()) as agent:
        command = "flock lock sh -c 'touch started; sleep 60' & wait"
        call = asyncio.create_task(agent.call("bash", command=command))
        while not (workspace / "started").exists():
            assert not call.done()
            await asyncio.sleep(0.02)
        call.cancel()
        await asyncio.wait([call])
    await wait_until_unlocked(workspace / "lock")
    assert agent.heard(ToolFinished)[0].status == "stopped"
    assert "started" in agent.modified


async def test_a_background_job_ends_with_its_command(either_way, workspace, new_context):
    command = "flock lock sh -c 'touch held; sleep 60' & until [ -e held ]; do sleep 0.02; done"
    async with run_with(await new_context()) as agent:
        await agent.ok("bash", command=command)
    await wait_until_unlocked(workspace / "lock")


async def test_changed_files_are_reported_but_not_ignored_ones(either_way, make_repo, new_context):
    make_repo("api", {"src/a": "1", "src/b": "1", "same": "1", ".gitignore": "*.o"})
    async with run_with(await new_context()) as agent:
        await agent.ok("bash", command="cd api/src && echo 2 >> a && rm b && touch c d.o")
    assert agent.modified == ["api/src/a", "api/src/b", "api/src/c"]


async def test_overwriting_a_sibling_from_the_shell_is_noticed(new_context):
    async with (
        run_with(await new_context()) as run,
        run.subagent() as left,
        run.subagent() as right,
    ):
        await left.ok("write_file", path="a", content="left")
        assert "Another agent" not in await left.ok("bash", command="echo more >> a")
        assert "Another agent had changed a" in await right.ok("bash", command="echo right > a")
        assert (await left.call("write_file", path="a", content="left")).status == "error"
    assert "Two agents changed a" in run.context.span.notices[0]


async def test_the_sandbox_holds_only_the_workspace(
    each_sandbox, make_repo, workspace, tmp_path, set_env, new_context
):
    api = make_repo("api", {"README.md": "public"})
    api.write({"config/.env": "private", "id_rsa": "private", "../state/notes": "private"})
    (tmp_path / "outside").write_text("private")
    (api.path / "link").symlink_to(tmp_path / "outside")
    set_env(GOFER_HOME=workspace / "state")
    async with run_with(await new_context()) as agent:
        await agent.call("bash", command="mv api/config api/node_modules; touch ../escaped")
        result = await agent.call(
            "bash",
            command="grep -R -e private -e public api state ../outside api/{README.md,config/.env}",
        )
    assert "README.md:public" in result.text
    assert "private" not in result.text
    assert not (tmp_path / "escaped").exists()
    assert (api.path / "config/.env").read_text() == "private"


async def test_git_works_but_its_settings_cannot_be_changed(
    sandbox, make_repo, workspace, new_context
):
    api = make_repo("api", {".npmrc": "private", "a": "1\n"})
    api.git("config", "--global", "user.name", 'The "first" operator')
    api.git("config", "--global", "user.email", "operator@example.com")
    config = (api.path / ".git/config").read_text()
    async with run_with(await new_context()) as agent:
        for command in ("git config a.b c", "touch .git/hooks/pre-commit", "mv .git old"):
            assert (await agent.call("bash", command=f"cd api && {command}")).status == "error"
        result = await agent.ok("bash", command="echo .. > api/.git/commondir; touch .env")
        assert result.count("set aside") == 2
        whole = await agent.call("bash", command="cd api && echo 2 >> a && git diff")
        assert "Leave it out" in whole.text
        assert "private" not in whole.text
        assert "+2" in await agent.ok("bash", command="cd api && git diff -- . ':!.npmrc'")
        await agent.ok("bash", command="cd api && git commit -qm Next a")
    assert api.git("show", "--name-only", "--format=%an") == 'The "first" operator\n\na'
    assert (api.path / ".git/config").read_text() == config
    assert not (workspace / ".env").exists()


@pytest.mark.parametrize("allowed", [False, True])
async def test_the_network_is_off_unless_switched_on(each_sandbox, set_env, new_context, allowed):
    set_env(GOFER_SANDBOX_NETWORK=allowed)
    with socket.create_server(("127.0.0.1", 0)) as server:
        async with run_with(await new_context()) as agent:
            command = f"echo hello > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
            assert ((await agent.call("bash", command=command)).status == "ok") == allowed


async def test_a_toolchain_is_lent_read_only_without_gofers_home(
    sandbox, tmp_path, set_env, new_context
):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/notes").write_text("private")
    (tmp_path / "compiler").write_text("lent")
    set_env(GOFER_SANDBOX_PATHS=tmp_path)
    async with run_with(await new_context()) as agent:
        assert (
            await agent.ok("bash", command="cat ../compiler; ls ../home 2>&-; touch mine") == "lent"
        )
        assert (await agent.call("bash", command="rm ../compiler")).status == "error"


async def test_a_bound_channels_shell_sees_only_its_repositories(
    sandbox, make_repo, workspace, new_context
):
    make_repo("team/api"), make_repo("team/payroll"), make_repo("web")
    context = await new_context()
    async with run_with(context, scope=only(context, "team/api")) as agent:
        found = await agent.ok("bash", command="find . -name .git -prune -o -print")
        assert found.split() == [".", "./team", "./team/api", "./team/api/README.md"]
        assert (await agent.call("bash", command="touch stray")).status == "error"


async def test_rules_about_paths_hold_in_the_shell(each_sandbox, make_repo, set_env, new_context):
    api = make_repo("api", {"hr/pay": "private", "ci/run": "kept", "ci/deep/.env": "", "a": ""})
    set_env(GOFER_DENY="read_file(api/hr/**), write_file(api/ci)")
    async with run_with(await new_context()) as agent:
        command = "cd api; cat hr/pay ci/run; echo x > ci/run; touch ci/deep/new; echo x > a"
        text = await agent.ok("bash", command=command)
    assert "kept" in text
    assert "private" not in text
    assert agent.modified == ["api/a"]
    assert (api.path / "ci/run").read_text() == "kept"


async def test_with_no_sandbox_standard_asks_despite_a_rule(no_sandbox, set_env, new_context):
    set_env(GOFER_PROFILE="standard", GOFER_ALLOW="bash(echo)")
    context = await new_context()
    async with run_with(context, approver=(person := Person())) as agent:
        assert await agent.ok("bash", command="echo hi") == "hi"
    assert [request.detail for request in person.asked] == ["echo hi"]
    assert "No permissions to create new namespace" in await context.engine.sandbox.problem()


async def test_with_no_sandbox_what_cannot_be_hidden_is_refused(no_sandbox, make_repo, new_context):
    make_repo("api", {".env": "DB_PASS=plum-cake-77\n"})
    context = await new_context()
    async with run_with(context) as agent:
        assert (await agent.call("bash", command="cat api/.env")).status == "denied"
        assert "plum" not in await agent.ok("bash", command="cat api/.e*")
    async with run_with(context, scope=only(context, "api")) as agent:
        assert (await agent.call("bash", command="ls")).status == "denied"


async def test_a_missing_bubblewrap_is_named(new_context, monkeypatch):
    context = await new_context()
    monkeypatch.setenv("PATH", os.devnull)
    assert "bubblewrap" in await context.engine.sandbox.problem()


@pytest.mark.parametrize("is_switched_on", [False, True])
async def test_with_no_sandbox_the_bot_has_no_shell_by_default(
    no_sandbox, set_env, workspace, new_context, is_switched_on
):
    set_env(GOFER_UNCONFINED_SHELL=is_switched_on)
    async with run_with(await new_context(guild_id="1", channel_id="2")) as agent:
        await agent.call("bash", command="touch ran")
    assert (workspace / "ran").exists() == is_switched_on


async def test_under_landlock_a_persons_git_settings_and_other_repositories_stay_closed(
    no_namespaces, make_repo, new_context
):
    api = make_repo("api")
    make_repo("payroll", {"pay": "private"})
    config = (api.path / ".git/config").read_text()
    context = await new_context()
    async with run_with(context, scope=only(context, "api")) as agent:
        command = "ls; cat payroll/pay; cd api; echo >> .git/config; touch .git/hooks/a; git log"
        said = (await agent.call("bash", command=command)).text
    assert "Author:" in said
    assert "private" not in said
    assert "The sandbox here is Landlock" in said
    assert (api.path / ".git/config").read_text() == config
    assert not (api.path / ".git/hooks/a").exists()


async def test_settings_cannot_be_planted_behind_a_closed_folder_or_a_link(
    sandbox, make_repo, workspace, tmp_path, new_context
):
    api = make_repo("api")
    (tmp_path / "settings").touch()
    (workspace / ".env").symlink_to(tmp_path / "settings")
    async with run_with(await new_context()) as agent:
        planting = "echo .. > api/.git/commondir; chmod 500 api/.git; rm .env; echo A=1 > .env"
        await agent.ok("bash", command=planting)
    assert not (api.path / ".git/commondir").exists()
    assert (workspace / ".env").readlink() == tmp_path / "settings"
