"""A forge that hangs, and one that is only slow."""

import asyncio
import socket
import threading
import time
from contextlib import suppress

import pytest

from subagents.base.errors import GitError, GoferError
from subagents.forges import connection, timeouts
from subagents.forges.facts import ForgeError
from subagents.git import silence
from subagents.git.remote import parse_remote
from subagents.mirrors.address import stored_address
from subagents.mirrors.network import run_remote, would_expose
from subagents.tools.forge.posting import Poster
from tests.support.forge import refusal
from tests.support.mirrors import mirror_of
from tests.support.projects import propose


@pytest.fixture
def impatient(monkeypatch):
    """Call this once only hanging requests are left, so that no honest one can time out."""

    def shrink(seconds=0.1):
        monkeypatch.setattr(silence, "SILENT_SECONDS", seconds)
        monkeypatch.setattr(silence, "_CHECK_SECONDS", 0.05)

    yield shrink
    timeouts.forget_timeouts()


@pytest.fixture
def hang():
    release = threading.Event()
    yield lambda request: release.wait(60) and refusal(503, "Too late")
    release.set()


async def forge_of(engine, forge, name="api"):
    return await engine.forges.at(parse_remote(f"{forge.url}/acme/{name}"))


async def list_refs(engine, url):
    await run_remote(
        ["ls-remote", url], stored_address(url), engine.settings.workspace, engine.settings
    )


async def test_after_two_timeouts_git_and_the_api_wait_no_more_until_a_refresh(
    forge, engine, hang, impatient
):
    api = forge.host("acme/api")
    github = await forge_of(engine, forge)
    forge.interfere = hang
    impatient()
    with pytest.raises(GitError, match=r"timed out; try again in a minute, or check the network"):
        await list_refs(engine, api.url)
    with pytest.raises(ForgeError, match="GitHub is not answering, and timed out"):
        await github.pulls()

    forge.interfere = lambda request: None
    engine.forges.forget_answers()
    with pytest.raises(GitError, match="timed out"):
        await list_refs(engine, api.url)
    with pytest.raises(ForgeError, match="timed out"):
        await github.pulls()
    assert await would_expose(stored_address(api.url), engine.settings)

    impatient(60)
    engine.forges.refresh()
    assert timeouts._timeouts == {}
    assert await github.pulls() == []


def test_only_timeouts_in_a_row_pause_a_host_and_only_for_a_while(monkeypatch):
    def time_out(at, service):
        monkeypatch.setattr(time, "monotonic", lambda: at)
        timeouts.note_timeout("host", service)
        return timeouts.is_hanging("host")

    assert not time_out(10, "api")
    assert not time_out(11, "api")
    timeouts.note_answer("host", "api")
    assert not time_out(21, "git")
    timeouts.note_answer("host", "api")
    assert time_out(31, "git")
    assert not timeouts.is_hanging("another")
    assert not time_out(100, "git")
    timeouts.forget_timeouts()


@pytest.mark.parametrize("scheme", ["https", "ssh"])
async def test_git_gives_up_on_a_host_that_never_greets(engine, impatient, set_env, scheme):
    set_env(no_proxy="127.0.0.1", GIT_SSH_COMMAND="sleep 60 #", GIT_SSH_VARIANT="ssh")
    impatient()

    with socket.create_server(("127.0.0.1", 0)) as server, pytest.raises(GoferError, match="timed"):
        await mirror_of(engine, f"{scheme}://127.0.0.1:{server.getsockname()[1]}/acme/api")


@pytest.mark.parametrize(
    "sign_of_life",
    [
        "echo Counting >&2; sleep 0.02",
        'echo keepalive >>"$GIT_TRACE_PACKET"; sleep 0.02',
        "i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done",
    ],
    ids=["progress", "packets", "work"],
)
async def test_git_is_not_cut_off_while_it_shows_life(engine, impatient, set_env, sign_of_life):
    script = f"for n in $(seq 35); do {sign_of_life}; done; echo 'error: 404' >&2 #"
    set_env(GIT_SSH_COMMAND=script, GIT_SSH_VARIANT="ssh")
    impatient(0.5)

    with pytest.raises(GitError, match="no such repository"):
        await list_refs(engine, "ssh://127.0.0.1/acme/api")


async def test_a_large_upload_gets_time_to_leave_the_buffers(engine, impatient, set_env):
    progress = "Writing objects: 100% (3/3), 781.50 KiB | 30.00 MiB/s, done."
    script = f"echo '{progress}' >&2; sleep 0.8; echo 'error: 404' >&2 #"
    set_env(GIT_SSH_COMMAND=script, GIT_SSH_VARIANT="ssh")
    impatient(0.5)

    with pytest.raises(GitError, match="no such repository"):
        await list_refs(engine, "ssh://127.0.0.1/acme/api")


def test_share_gives_up_on_a_remote_that_hangs(make_repo, gofer, impatient, set_env, monkeypatch):
    repo = make_repo("api")
    repo.git("remote", "add", "origin", "ssh://127.0.0.1/acme/api")
    repo.git("config", "user.name", "Someone")
    repo.git("config", "user.email", "someone@example.com")
    monkeypatch.chdir(repo.path)
    set_env(GIT_SSH_COMMAND="sleep 60 #", GIT_SSH_VARIANT="ssh")
    impatient()

    assert "the remote was silent" in gofer("share", "--yes").err


async def test_a_log_may_keep_arriving_but_not_stop_half_way(new_context, set_env, impatient):
    async def serve(reader, writer):
        is_whole = b"/whole" in await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 30\r\n\r\n")
        for _ in range(30 if is_whole else 1):
            writer.write(b"x")
            await asyncio.sleep(0.02)
        with suppress(OSError):
            await reader.read()
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        set_env(GITHUB_API_URL=f"http://127.0.0.1:{port}/api/v3", no_proxy="127.0.0.1")
        client = await (await new_context()).engine.forges.github("acme")
        impatient(0.5)
        assert await client.download_log("/whole") == b"x" * 30
        impatient()
        with pytest.raises(ForgeError, match="timed out"):
            await client.download_log("/half")


async def test_a_post_whose_reply_hangs_is_found(forge, writing, new_context, hang, monkeypatch):
    api = forge.host("acme/api")
    number = propose(api, "topic")
    context = await new_context()
    mirror = await mirror_of(context.engine, api.url)
    poster = Poster(context, mirror, await context.engine.forges.of(mirror), "post_comment")
    issue = await poster.require_open(number)

    async def send():
        api.say(number, "gofer", "Hello.")
        # With this earlier timeout, a second one would pause the host.
        timeouts._timeouts[forge.url].append(("git", time.monotonic() - 10))
        return await poster.forge.post_comment(issue, "Hello.")

    async def find():
        return next((comment.url for comment in await poster.forge.comments(issue)), None)

    forge.interfere = lambda request: request.body and hang(request)
    monkeypatch.setattr(connection, "_WRITE_SECONDS", 0.05)
    receipt = await poster.send_once(find, send)
    timeouts.forget_timeouts()

    assert "#issuecomment" in receipt.url


async def test_one_repositorys_quick_errors_pause_no_other(forge, engine):
    forge.host("acme/api")
    forge.interfere = lambda request: "/broken" in request.path and refusal(500, "No")
    broken = await forge_of(engine, forge, "broken")

    for _ in range(8):
        with pytest.raises(ForgeError, match="not answering"):
            await broken.pulls()

    assert await (await forge_of(engine, forge)).pulls() == []
