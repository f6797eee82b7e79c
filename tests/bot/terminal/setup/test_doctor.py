import os
import socket
from urllib.parse import parse_qs, urlsplit

import discord
import pytest

from tests.support.discord_server import BOT_ID, MESSAGE_CONTENT_FLAG, TOKEN
from tests.support.model_server import Fail, Say
from tests.support.projects import configure


@pytest.fixture
def healthy(make_repo, model, set_env):
    make_repo("api")
    set_env(DISCORD_TOKEN=f"Bot {TOKEN}")
    model.handler = lambda request: Say(output={"ready": True})


@pytest.fixture
def trouble(healthy, command):
    """Runs doctor, and gives its exit code and what it says of one check that is not ok."""

    async def of(name):
        ran = await command("doctor", "--json")
        found = [it for it in ran.json["checks"] if it["name"] == name and it["status"] != "ok"]
        assert ("error" in ran.json) == bool(ran.code)
        return ran.code, f"{found[0]['detail']} FIX {found[0]['fix']}"

    return of


async def test_a_good_set_up_passes_and_gets_its_invite_link(healthy, forge, model, command):
    ran = await command("doctor", "--json")

    statuses = {check["name"]: check["status"] for check in ran.json["checks"]}
    assert statuses.pop("sandbox") != "failed"
    names = "git home database workspace model github token application intents servers"
    assert (ran.code, statuses) == (0, dict.fromkeys(names.split(), "ok"))
    assert len({request.model for request in model.requests}) == len(model.requests) == 2
    link = parse_qs(urlsplit(ran.json["invite_url"]).query)
    assert (link["client_id"], link["scope"]) == ([BOT_ID], ["bot applications.commands"])
    asked = discord.Permissions(int(link["permissions"][0]))
    assert not (asked & discord.Permissions.elevated()).value
    assert not asked.mention_everyone


async def test_with_nothing_set_it_says_what_to_do_first(command):
    ran = await command("doctor")

    assert ran.code == 1
    for advice in ("Run gofer init", "Set ANTHROPIC_API_KEY", "gofer repo add"):
        assert advice in ran.out
    assert "Invite link" not in ran.out


@pytest.mark.parametrize(
    ("variables", "check", "said"),
    [
        ({"DISCORD_TOKEN": "wrong"}, "token", "refused DISCORD_TOKEN. FIX Reset the token"),
        ({"GOFER_MESSAGE_CONTENT": "yes"}, "intents", "FIX Enable the intent"),
        ({"GOFER_MODEL": "gpt-4o"}, "model", "needs OPENAI_API_KEY. FIX Set it."),
        ({"GOFER_DATABASE_URL": "nonsense"}, "database", "must look like postgresql://"),
        ({"GOFER_HOME": f"{os.devnull}/home"}, "home", "FIX Set GOFER_HOME"),
        ({"PATH": ""}, "git", "FIX Install git 2.39"),
        ({"GITHUB_TOKEN": "expired"}, "github", "GITHUB_TOKEN"),
    ],
)
async def test_each_wrong_setting_fails_with_its_fix(
    forge, trouble, set_env, variables, check, said
):
    set_env(**variables)

    code, text = await trouble(check)

    assert code == 1
    assert said in text


async def test_an_old_git_fails(trouble, tmp_path, set_env):
    (tmp_path / "git").write_text("#!/bin/sh\necho git version 2.9.5")
    (tmp_path / "git").chmod(0o700)
    set_env(PATH=tmp_path)

    assert await trouble("git") == (
        1,
        "git version 2.9.5 is too old. FIX Install git 2.39 or later.",
    )


async def test_a_damaged_repository_fails(trouble, workspace):
    (workspace / "api/.git/index").write_text("junk")

    code, text = await trouble("workspace")

    assert code == 1
    assert text.startswith("api: index unreadable. FIX Move .git/index")


async def test_a_refused_key_fails(trouble, model):
    model.handler = lambda request: Fail(401)

    code, text = await trouble("model")

    assert code == 1
    assert text.startswith("ANTHROPIC_API_KEY was refused (401). FIX Check the key")


async def test_a_stand_in_does_not_hide_a_retired_model(trouble, model, set_env):
    set_env(**model.settings("openai"))
    ready = Say(output={"ready": True})
    model.handler = lambda request: Fail(404) if request.provider == "anthropic" else ready

    code, text = await trouble("model")

    assert code == 1
    assert "unknown or retired" in text


@pytest.mark.parametrize(
    ("change", "check", "expected", "said"),
    [
        ({"interactions_endpoint_url": "https://example.com"}, "application", 1, "FIX Clear"),
        ({"bot_require_code_grant": True}, "application", 1, "Code Grant"),
        ({"flags": MESSAGE_CONTENT_FLAG}, "intents", 0, "GOFER_MESSAGE_CONTENT=true"),
    ],
)
async def test_switches_in_the_portal_are_noticed(
    trouble, discord_server, change, check, expected, said
):
    discord_server.application |= change

    code, text = await trouble(check)

    assert code == expected
    assert said in text


async def test_it_names_a_server_that_is_not_served_or_grants_too_little(trouble, discord_server):
    guild = discord_server.guilds[0]
    guild["permissions"] = int(guild["permissions"]) & ~discord.Permissions.attach_files.flag
    assert "In Team the bot lacks Attach Files." in (await trouble("servers"))[1]

    discord_server.owners_guilds.clear()
    assert "add 10 to GOFER_GUILD_IDS" in (await trouble("servers"))[1]


async def test_it_says_why_a_server_where_the_owner_is_only_a_member_is_not_served(
    trouble, discord_server, set_env
):
    discord_server.owners_permissions = discord.Permissions(send_messages=True)
    said = (await trouble("servers"))[1]
    assert "neither owns nor manages it" in said
    assert "as in owner,10" in said

    set_env(GOFER_GUILD_IDS="11")
    assert "GOFER_GUILD_IDS leaves it out" in (await trouble("servers"))[1]


async def test_without_discord_the_link_comes_from_the_token(healthy, command, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr("discord.http.Route.BASE", f"http://127.0.0.1:{deaf.getsockname()[1]}")

        ran = await command("doctor")

    assert ran.code == 1
    assert "Cannot reach Discord" in ran.out
    assert f"client_id={BOT_ID}" in ran.out
    assert TOKEN not in ran.out + ran.err


def test_test_commands_are_suggested_from_lockfiles_until_they_are_set(gofer, make_repo):
    make_repo("api", {"uv.lock": "", "gofer.toml": '[repos.api]\ntest = "true"\n'})

    assert 'setup = "uv sync --frozen' in gofer("doctor").out
    configure(test="pytest")
    assert "uv.lock" not in gofer("doctor").out


def checks_named(ran, name):
    return [(it["status"], it["detail"]) for it in ran.json["checks"] if it["name"] == name]


def test_the_commands_programs_are_started_in_the_sandbox(sandbox, gofer, make_repo):
    make_repo("api")
    configure(
        setup="cd . && git status && sh install just==1",
        test="TZ=UTC timeout 9 .venv/bin/pytest | cat; just test",
        lint=". .venv/bin/activate && our-linter",
    )

    ran = gofer("doctor", "--json")

    [(status, detail)] = checks_named(ran, "programs")
    assert (status, "git, sh, timeout, cat" in detail) == ("ok", True)
    assert checks_named(ran, "sandbox")[0][1].startswith("bubblewrap")


def test_a_program_that_does_not_start_is_named(sandbox, gofer, make_repo, tmp_path, monkeypatch):
    make_repo("api")
    (cargo := tmp_path / "bin/cargo").parent.mkdir()
    cargo.write_text("#!/bin/sh\necho no default toolchain; exit 1\n")
    cargo.chmod(0o755)
    monkeypatch.setenv("GOFER_SANDBOX_PATHS", str(cargo.parent))
    monkeypatch.setenv("PATH", str(cargo.parent), prepend=os.pathsep)
    configure(setup="no-such-installer", test="cargo test", format="our-formatter")

    ran = gofer("doctor", "--json")

    installer, toolchain, formatter = checks_named(ran, "programs")
    assert ran.code == 1
    assert (installer[0], toolchain[0], formatter[0]) == ("failed", "failed", "warning")
    assert "no-such-installer, in api's setup" in installer[1]
    assert "no default toolchain" in toolchain[1]


def test_a_token_that_only_reads_fails_where_write_is_on(gofer, on_github):
    gofer("repo", "add", on_github.url)
    assert checks_named(gofer("doctor", "--json"), "write") == []
    configure(write=True)
    assert checks_named(gofer("doctor", "--json"), "write")[0][0] == "ok"

    on_github.reading_token()
    ran = gofer("doctor")

    assert (ran.code, "GITHUB_TOKEN may not push to acme/api" in ran.out) == (1, True)
    assert "Fix: Give it write access to Contents" in ran.out
