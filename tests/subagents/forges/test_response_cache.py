"""Replies that are kept in GOFER_HOME, and confirmed by the forge after a restart."""

import os
import zlib

import pytest

from subagents.forges import response_cache
from subagents.forges.facts import ForgeError
from subagents.forges.response_cache import CachedReply, ResponseCache, repository_in
from subagents.git.remote import parse_remote
from tests.support.forge import TOKEN, refusal
from tests.support.mirrors import mirror_of
from tests.support.projects import propose


@pytest.fixture
def api(forge):
    project = forge.host("acme/api")
    propose(project, "topic")
    return project


@pytest.fixture
def restarted(forge, new_context):
    async def open_forge(name="api"):
        engine = (await new_context()).engine
        return await engine.forges.at(parse_remote(f"{forge.url}/acme/{name}"))

    return open_forge


@pytest.fixture
def files(tmp_path):
    return lambda: sorted(tmp_path.glob("home/forge-replies/*/*"))


def statuses(forge):
    return [request.status for request in forge.api_requests()]


async def test_pages_are_confirmed_after_a_restart_with_a_new_token(
    forge, api, restarted, files, set_env
):
    forge.page_size = 1
    propose(api, "second")
    first = await (await restarted()).pulls()
    forge.token = "renewed"
    set_env(GITHUB_TOKEN="renewed")

    assert await (await restarted()).pulls() == first
    assert statuses(forge) == [200, 200, 304, 304]
    for file in files():
        assert [path.stat().st_mode & 0o077 for path in (file, *file.parents[:2])] == [0, 0, 0]


@pytest.mark.parametrize("status", [404, 503])
async def test_a_reply_that_is_not_confirmed_is_not_used(forge, api, restarted, status):
    await (await restarted()).pull(1)
    forge.interfere = lambda request: refusal(status, "No")

    with pytest.raises(ForgeError):
        await (await restarted()).pull(1)


async def test_a_file_that_is_cut_short_costs_one_request(forge, api, restarted, files):
    first = await (await restarted()).pulls()
    [file] = files()
    file.write_bytes(file.read_bytes()[:-3])
    github = await restarted()

    assert await github.pulls() == await github.pulls() == first
    assert statuses(forge) == [200, 200, 304]


async def test_without_a_folder_to_write_in_replies_stay_in_memory(forge, api, restarted, tmp_path):
    (tmp_path / "home").mkdir(exist_ok=True)
    (tmp_path / "home/forge-replies").touch()
    github = await restarted()

    assert await github.pulls() == await github.pulls()
    assert statuses(forge) == [200, 304]


@pytest.mark.parametrize(
    "field",
    [{"body": f"Use {TOKEN}"}, {"temp_clone_token": "AAB"}, {"body": "ghp_" + "AAB1b2" * 6}],
)
async def test_a_reply_with_a_token_stays_off_the_disk(forge, api, restarted, files, field):
    github = await restarted()
    await github.pulls()
    api.pulls[0] |= field

    await github.pulls()
    await github.pulls()

    [file] = files()
    assert TOKEN.encode() not in zlib.decompress(file.read_bytes())
    assert b"AAB" not in zlib.decompress(file.read_bytes())
    assert statuses(forge) == [200, 200, 304]


async def test_removing_a_mirror_deletes_only_its_replies(forge, api, engine, restarted, files):
    forge.host("acme/web")
    mirror = await mirror_of(engine, api.url)
    await (await restarted("web")).pulls()
    of_web = files()
    github = await restarted()
    await github.pulls()
    await github.account()

    await engine.mirrors.remove(mirror)

    assert files() == of_web


async def test_the_sweep_deletes_what_was_not_confirmed_for_a_week(api, engine, restarted, files):
    github = await restarted()
    await github.pulls()
    confirmed = files()
    await github.pull(1)
    for file in files():
        os.utime(file, (0, 0))
    await github.pulls()

    await engine.retention.sweep()

    assert files() == confirmed


async def test_the_store_stays_within_its_size(engine, files, monkeypatch):
    monkeypatch.setattr(response_cache, "_MOST_BYTES", 3 * 4096)
    cache = ResponseCache(engine.settings)

    for number in range(6):
        await cache.keep(f"/repos/acme/r{number}", CachedReply({"etag": "1"}, b"{}"), None)

    assert len(files()) == 3


def test_a_gitlab_address_names_its_project():
    assert repository_in("/api/v4/projects/Acme%2Fteam%2Fapi/issues?a=b") == "acme/team/api"
    assert repository_in("/api/v4/projects/12/pipelines") is None


async def test_gitlabs_replies_are_confirmed_after_a_restart(forge, restarted, set_env):
    set_env(GOFER_FORGES=f"{forge.url}=gitlab", GITLAB_TOKEN="other-key")
    headers = {"Content-Type": "application/json", "ETag": 'W/"1"'}
    forge.interfere = lambda request: (200, headers, b'{"username": "gofer"}')
    assert await (await restarted()).account() == "gofer"

    forge.interfere = lambda request: (304, {}, b"")

    assert await (await restarted()).account() == "gofer"
