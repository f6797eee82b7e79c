import pytest
from hypothesis import given
from hypothesis import strategies as st

from subagents.settings import load_settings
from subagents.settings.saving import save_variables
from subagents.settings.sources import read_dotenv
from tests.support.discord_server import BOT_ID, MESSAGE_CONTENT_FLAG, TOKEN
from tests.support.model_server import Fail, Say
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

    ran = await init(f' "Bot {TOKEN}" ', KEY, "~/my code", forge.token, "acme", "web")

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
