import json
import shlex
from dataclasses import replace
from unittest.mock import ANY

import pytest
from hypothesis import given
from hypothesis import strategies as st

from subagents.settings import load_settings
from subagents.settings.saving import save_repo_commands, save_variables
from subagents.settings.sources import read_dotenv
from tests.support.discord_server import BOT_ID, MESSAGE_CONTENT_FLAG, TOKEN
from tests.support.model_server import Fail, Say
from tests.support.outside import add_agent, robot_does
from tests.support.projects import configure
from tests.support.repos import Repo

KEY = "sk-" + "ant-for-this-test"


@pytest.fixture
def init(command, monkeypatch, model_server, set_env):
    monkeypatch.delenv("GOFER_WORKSPACE")
    set_env(ANTHROPIC_BASE_URL=model_server.url)
    model_server.handler = lambda request: Say(output={"ready": True})
    return lambda *answers: command("init", stdin="".join(f"{one}\r\n" for one in answers))


async def test_from_nothing_to_a_set_up_that_doctor_passes(
    init, command, discord_server, forge, monkeypatch, tmp_path
):
    forge.host("acme/api"), forge.host("acme/web")
    monkeypatch.delenv("GITHUB_TOKEN")
    discord_server.application["flags"] = MESSAGE_CONTENT_FLAG
    (code := tmp_path / "user/my code").mkdir()

    ran = await init(f' "Bot {TOKEN}" ', KEY, "~/my code", forge.token, "", "acme", "web")

    assert ran.code == 0
    assert f"client_id={BOT_ID}" in ran.out
    assert "acme/api (private)" in ran.err
    assert not any(secret in ran.out + ran.err for secret in (TOKEN, KEY, forge.token))
    settings = load_settings()
    assert set(settings.secrets()) == {TOKEN, KEY, forge.token}
    assert (settings.workspace, settings.message_content) == (code, True)
    assert settings.home.stat().st_mode & 0o777 == 0o700
    assert (settings.home / ".env").stat().st_mode & 0o777 == 0o600
    checked = await command("doctor")
    assert checked.code == 0
    assert "with 1 mirror" in checked.out


async def test_a_wrong_answer_is_explained_and_asked_again(init, model_server, workspace):
    model_server.handler = lambda request: Fail(401)

    ran = await init(
        *("two words", "wrong", TOKEN),
        *("hello", KEY, "n", ""),
        *("/no/such/folder", "~", workspace),
        *("", ""),
    )

    assert ran.code == 0
    for reason in ("has a space", "Discord refused", "starts with sk-", "refused (401)"):
        assert reason in ran.err
    assert "not a folder" in ran.err
    assert "whole home folder" in ran.err
    assert load_settings().secrets() == [TOKEN]


async def test_a_local_server_is_saved_with_its_model(init, model_server):
    await init("", f"{model_server.url}/v1", "qwen3", "", "", "")

    settings = load_settings()
    assert (settings.model, settings.subagent_model) == ("openai:qwen3", "openai:qwen3")
    assert [request.model for request in model_server.requests] == ["qwen3"]


async def test_stopping_half_way_loses_nothing_and_a_second_go_keeps_it(init, workspace):
    ran = await init(TOKEN)
    assert (ran.code, load_settings().discord_token) == (2, TOKEN)

    again = await init("", "", "", "", "")

    assert f"client_id={BOT_ID}" in again.out
    assert load_settings().discord_token == TOKEN
    assert load_settings().workspace != workspace


async def test_other_lines_stay_however_the_file_was_saved(init, tmp_path):
    (file := tmp_path / "home/.env").parent.mkdir()
    file.write_text("# Ours\r\nexport discord_token=old\r\nGOFER_PROFILE=locked", "utf-16")

    await init(TOKEN)

    assert file.read_text().startswith("# Ours\nGOFER_PROFILE=locked\n")
    assert (load_settings().discord_token, file.stat().st_mode & 0o777) == (TOKEN, 0o600)


async def test_it_says_when_the_environment_overrides_an_answer(init, set_env):
    set_env(DISCORD_TOKEN="another")

    assert "DISCORD_TOKEN is also set" in (await init(TOKEN)).err


async def test_no_secret_goes_into_a_tracked_file(init, tmp_path):
    Repo.create(tmp_path / "home", {".env": "A=1\n"})

    ran = await init(TOKEN)

    assert (ran.code, (tmp_path / "home/.env").read_text()) == (2, "A=1\n")


@given(st.text("a \\'\"#$=é{}", min_size=1))
def test_a_saved_value_reads_back_the_same(tmp_path, value):
    file = save_variables(tmp_path, {"GOFER_WORKSPACE": value, "LAST": "it's"})

    assert read_dotenv(file).values == {"GOFER_WORKSPACE": value, "LAST": "it's"}


def npm_project(script):
    manifest = {"name": "api", "scripts": {"test": script}}
    lockfile = {"name": "api", "lockfileVersion": 3, "packages": {"": {"name": "api"}}}
    return {"package.json": json.dumps(manifest), "package-lock.json": json.dumps(lockfile)}


async def test_suggested_commands_are_tried_and_saved(init, sandbox, make_repo, workspace):
    make_repo("api", npm_project("echo 3 passing"))
    make_repo("web", npm_project("echo Error: no browser; exit 1"))
    configure(write=True, setup="true")

    ran = await init("", "", workspace, "", "", "maybe", "y", "y", "n")

    repos = load_settings().repos
    assert (ran.code, list(repos)) == (0, ["api"])
    assert (repos["api"].write, repos["api"].setup, repos["api"].test) == (True, "true", "npm test")
    for text in ("Answer y, n or q", "3 passing", "Tests passed in api", "Error: no browser"):
        assert text in ran.err


async def test_answers_that_end_before_the_tests_step_finish_the_set_up(init, make_repo, workspace):
    make_repo("api", npm_project("true"))

    ran = await init(TOKEN, "", workspace, "", "")

    assert (ran.code, load_settings().repos) == (0, {})
    assert "npm test" in ran.err and f"client_id={BOT_ID}" in ran.out


async def test_no_command_is_saved_inside_a_repository(init, make_repo, workspace, set_env):
    api = make_repo("api", npm_project("true") | {"gofer.toml": "# Ours\n"})
    set_env(GOFER_CONFIG=api.path / "gofer.toml")

    ran = await init("", "", workspace, "", "", "y", "y")

    assert "is inside a repository" in ran.err
    assert (ran.code, (api.path / "gofer.toml").read_text()) == (0, "# Ours\n")


@pytest.mark.parametrize(
    "text",
    [
        "# Ours\r\n[repos.web]  # the site\r\nwrite   = true\r\n\r\n[models]\r\n",
        "[repos.web]\nwrite = true\n[models]\n[repos.cli]\nwrite = true",
        "repos = {web = {write = true}}  # short\n",
        "repos.web.write = true\nprofile = 'locked'\n",
        "[repos]\nweb.write = true\n",
        "[Repos.web]\nwrite = true\n[Repos.web.env]\nTZ = 'UTC'\n",
    ],
)
def test_commands_join_a_gofer_toml_however_it_is_laid_out(tmp_path, text):
    (file := tmp_path / "home/gofer.toml").parent.mkdir(exist_ok=True)
    file.write_bytes(text.encode())
    before = load_settings()

    for table in ("web", "acme/api.js"):
        save_repo_commands(before, table, {"setup": "true", "test": 'say "\\é"'})

    after = load_settings()
    assert after.repos["web"].test == after.repos["acme/api.js"].test == 'say "\\é"'
    assert after.repos["web"].write and replace(after, repos=before.repos) == before
    kept = [line for line in text.splitlines() if "{" not in line]
    assert all(line in file.read_bytes().decode() for line in kept)


async def test_the_agents_that_are_installed_are_offered_tried_and_saved(
    sandbox, init, command, workspace, tmp_path, monkeypatch
):
    robot_does("")
    robot = shlex.join(load_settings().agents["robot"].command)
    (tmp_path / "home/gofer.toml").write_text("# Mine\n")
    for name, script in {"opencode": robot, "claude-agent-acp": "exit 1", "gemini": ""}.items():
        (tmp_path / "robot" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "robot" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/robot:/usr/bin:/bin")

    ran = await init("", KEY, workspace, "", "", *("y", "n"), "y")

    assert "Try Claude Code" in ran.err and "Gemini" not in ran.err
    assert {name: each.command for name, each in load_settings().agents.items()} == {
        "opencode": ("opencode", "acp")
    }
    assert "OpenCode" not in (await init("", "", "", "", "", "n")).err
    add_agent("gemini", ["gemini", "--acp"])
    checks = (await command("doctor", "--json")).json["checks"]
    assert [(each["status"], each["detail"]) for each in checks if each["name"] == "agents"] == [
        ("ok", "opencode starts in the sandbox: Scripted 1.0 would use claude-sonnet-5-5"),
        ("failed", ANY),
    ]
