import threading

import pytest

from subagents.base.errors import GoferError
from tests.support.forge import TOKEN, Forge
from tests.support.mirrors import fetched, mirror_of
from tests.support.repos import contents


async def test_the_token_opens_a_private_remote_and_is_written_nowhere(forge, engine, tmp_path):
    (tmp_path / "user/.gitconfig").write_text("[credential]\nhelper = store\n")
    forge.host("acme/api")
    steps = []

    mirror = await mirror_of(engine, "acme/api", progress=steps.append)

    assert mirror.is_private
    assert await mirror.files() == ["README.md"]
    assert any(step.endswith("100%") for step in steps)
    written = contents(tmp_path / "home") | contents(tmp_path / "user")
    assert not [path for path, data in written.items() if TOKEN.encode() in data]


async def test_a_private_remote_is_private_whatever_the_operator_has_stored(
    forge, engine, tmp_path
):
    (tmp_path / "user/.netrc").write_text(f"machine 127.0.0.1 login me password {TOKEN}\n")
    forge.host("acme/api")

    assert (await mirror_of(engine, "acme/api")).is_private


async def test_an_expired_token_says_so_with_the_fix(forge, engine):
    forge.host("acme/api")
    mirror = await mirror_of(engine, "acme/api")
    forge.token = "renewed"

    status = await (await fetched(mirror)).status()

    assert "GITHUB_TOKEN: it has expired or was revoked. Make a new token" in status.fetch_error
    assert status.state == "error"


async def test_the_token_goes_to_no_other_host_even_after_a_redirect(forge, engine, tmp_path):
    with Forge(tmp_path / "other", forge.certificate) as other:
        other.host("acme/api")
        moved = {"Location": f"{other.url}/acme/api.git/info/refs?service=git-upload-pack"}
        forge.interfere = lambda request: (301, moved, b"")

        with pytest.raises(GoferError, match="needs a sign-in"):
            await mirror_of(engine, f"{other.url}/acme/api.git")
        with pytest.raises(GoferError, match="has moved"):
            await mirror_of(engine, "acme/api")

    assert {request.token for request in other.seen} == {None}


@pytest.mark.parametrize(
    ("unset", "why"), [("GITHUB_TOKEN", "set GITHUB_TOKEN"), ("GIT_SSL_CAINFO", "not trusted")]
)
async def test_a_missing_setting_is_named(forge, new_context, monkeypatch, unset, why):
    forge.host("acme/api")
    monkeypatch.delenv(unset)

    with pytest.raises(GoferError, match=why):
        await mirror_of((await new_context()).engine, "acme/api")


async def test_a_remote_that_hangs_meets_the_time_limit(forge, new_context, set_env, tmp_path):
    set_env(GOFER_MIRROR_TIMEOUT=0.3)
    release = threading.Event()
    forge.interfere = lambda request: release.wait(60) and (503, {}, b"")

    with pytest.raises(GoferError, match="GOFER_MIRROR_TIMEOUT"):
        await mirror_of((await new_context()).engine, "acme/api")

    release.set()
    assert not list(tmp_path.glob("home/mirrors/staging/*"))


async def test_ssh_runs_the_operators_own_command_without_the_token(
    forge, engine, set_env, tmp_path
):
    forge.host("acme/api")
    ssh = tmp_path / "ssh"
    ssh.write_text(f'env >>{tmp_path}/ssh.env; cd {forge.folder}; exec sh -c "git ${{2#git-}}"\n')
    set_env(GIT_SSH_COMMAND=f"sh {ssh}", GIT_SSH_VARIANT="simple", SSH_AUTH_SOCK="agent")

    mirror = await mirror_of(engine, "git@127.0.0.1:acme/api")

    assert (mirror.is_private, await mirror.files()) == (True, ["README.md"])
    assert "SSH_AUTH_SOCK=agent" in (tmp_path / "ssh.env").read_text()
    assert TOKEN not in (tmp_path / "ssh.env").read_text()
