"""Whose the commits are that Gofer pushes, and how they are signed."""

import subprocess

import pytest

from subagents.doctor import check_signing
from subagents.mirrors.links import link
from tests.support.projects import COMMIT, configure
from tests.support.pushing import OPEN, change, only_pull
from tests.support.tools import Person, run_with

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


@pytest.mark.parametrize(
    ("forge_account", "email"),
    [(None, "ann@noreply.example.com"), ("bob", "bob@example.com"), ("stranger", None)],
)
async def test_whoever_asked_is_the_co_author_once_linked(
    forge_account, email, github, model, new_context
):
    model.handler = lambda request: COMMIT | {"body": "Signed-off-by: Eve <eve@example.com>"}
    context = await new_context(channel_id="7", forge_account=forge_account)
    for identity in ("Ann Member", "9a@example.com", "ann@noreply.example.com"):
        await link(context, identity, context.caller.user_id)
    for identity in ("@bob", "bob@example.com"):
        await link(context, identity, "2")

    async with run_with(context, "one", approver=Person()) as agent:
        for tool, arguments in (change(3, "up()"), OPEN):
            await agent.ok(tool, **arguments)

    _, head = only_pull(github)
    message = github.repo.git("log", "-1", "--format=%b", head)
    co_author = [f"Co-authored-by: member <{email}>"] if email else []
    assert message.splitlines() == ["Requested-by: member", *co_author]


async def test_a_key_that_cannot_sign_stops_the_push(key, github, turn):
    key.chmod(0o644)

    assert "Run chmod 600 on it" in await turn(change(3, "up()"), OPEN)
    assert github.branches() == ["main"]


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


async def test_no_command_reads_the_key(each_sandbox, key, github, turn, set_env):
    (folder := key.with_name("tools")).mkdir()
    (folder / "notes").write_text("These are shown.\n")
    set_env(GOFER_SIGNING_KEY=f"{key.rename(folder / 'signer')}.pub", GOFER_SANDBOX_PATHS=folder)

    said = await turn(
        ("bash", {"command": f"cat {folder}/notes; head -c 9 {folder}/signer | wc -c"})
    )

    assert "These are shown." in said
    assert "\n0" in said


async def test_a_key_in_a_checkout_stops_every_command(sandbox, make_repo, github, turn, set_env):
    set_env(GOFER_SIGNING_KEY=make_key(make_repo("web").path / "signer"))

    assert "Move it to GOFER_HOME" in await turn(("bash", {"command": "true"}))
