"""Whose the commits are that Gofer pushes, and how they are signed."""

import subprocess

import pytest

from subagents.doctor import check_signing
from subagents.mirrors.links import link
from tests.support.projects import configure
from tests.support.pushing import OPEN, change, only_pull

pytestmark = pytest.mark.usefixtures("open_profile", "writing")


def make_key(file, passphrase=""):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-f", file], check=True)
    return file


@pytest.fixture
def key(tmp_path, set_env):
    set_env(GOFER_SIGNING_KEY=tmp_path / "signer")
    set_env(GOFER_COMMIT_NAME="Acme Bot", GOFER_COMMIT_EMAIL="7+bot[bot]@example.com")
    return make_key(tmp_path / "signer")


async def test_a_commit_is_signed_and_signed_off_under_the_operators_name(key, mirrored, turn):
    configure(write=True, sign_off=True)
    signers = key.with_name("signers")
    signers.write_text(f"* {key.with_suffix('.pub').read_text()}")

    await turn(change(3, "up()"), OPEN)

    pull, head = only_pull(mirrored)
    trusting = ("-c", f"gpg.ssh.allowedSignersFile={signers}")
    form = "--format=%G?%n%an <%ae>%n%cn <%ce>%n%(trailers)"
    assert mirrored.repo.git(*trusting, "log", "-1", form, head).splitlines() == [
        "G",
        *["Acme Bot <7+bot[bot]@example.com>"] * 2,
        "Requested-by: member",
        "Signed-off-by: Acme Bot <7+bot[bot]@example.com>",
    ]
    assert "Signed-off-by" not in pull["body"]


async def test_whoever_asked_is_the_co_author_once_linked(mirrored, turn, new_context):
    context = await new_context(guild_id="1", channel_id="7")
    for identity in ("Ann Member", "ann@example.com", "9+ann@users.noreply.example.com"):
        await link(context, identity, context.caller.user_id)

    await turn(change(3, "up()"), OPEN)

    _, head = only_pull(mirrored)
    co_authors = mirrored.repo.git("log", "-1", "--format=%(trailers:key=Co-authored-by)", head)
    assert co_authors == "Co-authored-by: member <9+ann@users.noreply.example.com>"


async def test_a_key_that_cannot_sign_stops_the_push(key, mirrored, turn):
    key.chmod(0o644)

    assert "Run chmod 600 on it" in await turn(change(3, "up()"), OPEN)
    assert mirrored.branches() == ["main"]


@pytest.mark.parametrize(
    ("name", "passphrase", "said"),
    [
        ("other", "", "signed as"),
        ("other", "plum tree", "has a passphrase"),
        ("gone", "", "cannot"),
    ],
)
async def test_the_doctor_tries_the_key(key, name, passphrase, said, set_env, new_context):
    make_key(key.with_name("other"), passphrase)
    set_env(GOFER_SIGNING_KEY=key.with_name(name))

    [check] = await check_signing((await new_context()).engine)

    assert said in check.detail


async def test_no_command_reads_the_key(each_sandbox, key, mirrored, turn, set_env):
    (folder := key.with_name("tools")).mkdir()
    (folder / "notes").write_text("These are shown.\n")
    set_env(GOFER_SIGNING_KEY=key.rename(folder / "signer"), GOFER_SANDBOX_PATHS=folder)

    said = await turn(
        ("bash", {"command": f"cat {folder}/notes; head -c 9 {folder}/signer | wc -c"})
    )

    assert "These are shown." in said
    assert "\n0" in said


async def test_a_key_in_a_checkout_stops_every_command(sandbox, make_repo, mirrored, turn, set_env):
    set_env(GOFER_SIGNING_KEY=make_key(make_repo("web").path / "signer"))

    assert "Move it to GOFER_HOME" in await turn(("bash", {"command": "true"}))
