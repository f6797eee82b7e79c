"""A test run has what a fresh clone has: tags, submodules and Git LFS content."""

import hashlib
import json
import os
from dataclasses import replace
from pathlib import Path

import pytest

from subagents.git.gitmodules import absolute_url
from subagents.mirrors.catalog import remove_unused_downloads
from tests.support.forge import TOKEN
from tests.support.mirrors import branch, mirror_of
from tests.support.projects import configure
from tests.support.repos import Repo, needs
from tests.support.tools import run_with

pytestmark = pytest.mark.usefixtures("open_profile", "sandbox")

CLEAN = 'test -z "$(git status --porcelain)"'
IN_LFS = {".gitattributes": "*.bin filter=lfs -text\n"}


def link(repo, path, url, commit, name=None):
    """Commit a submodule, without cloning it."""
    for key, value in {"path": path, "url": url}.items():
        repo.git("config", "-f", ".gitmodules", f"submodule.{name or path}.{key}", str(value))
    (repo.path / path).mkdir(parents=True, exist_ok=True)
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
    return repo.commit(f"Take {path}")


def head(repo):
    return repo.git("rev-parse", "HEAD")


def oid(content):
    return hashlib.sha256(content.encode()).hexdigest()


def pointer(content):
    spec = "https://git-lfs.github.com/spec/v1"
    return f"version {spec}\noid sha256:{oid(content)}\nsize {len(content)}\n"


def serve_lfs(forge, *contents):
    """The forge answers Git LFS's batch API, to those who have the token."""
    stored = {oid(content): content for content in contents}

    def describe(wanted):
        if wanted["oid"] not in stored:
            return wanted | {"error": {"code": 404, "message": "Object does not exist"}}
        return wanted | {"actions": {"download": {"href": f"{forge.url}/lfs/{wanted['oid']}"}}}

    def answer(request):
        if request.path.startswith("/lfs/"):
            return 200, {}, stored[request.path.removeprefix("/lfs/")].encode()
        if request.path.endswith("/objects/batch") and request.token == TOKEN:
            objects = [describe(wanted) for wanted in json.loads(request.body)["objects"]]
            headers = {"Content-Type": "application/vnd.git-lfs+json"}
            return 200, headers, json.dumps({"objects": objects}).encode()
        return None

    forge.interfere = answer


@pytest.fixture
def run(new_context):
    """Run a command as api's tests. With `sees`, the caller has only those repositories."""

    async def run_tests(test, *, sees=None, **table):
        configure(test=test, **table)
        context = await new_context()
        if sees:
            seen = tuple(one for one in context.scope.repositories if one.name in sees)
            scope = replace(context.scope, repositories=seen, whole_workspace=False)
            context = replace(context, scope=scope)
        async with run_with(context, os.urandom(4).hex()) as agent:
            return (await agent.call("run_tests", repo="api")).text

    return run_tests


@pytest.mark.usefixtures("each_sandbox")
async def test_a_mirror_has_its_tags_and_the_remotes_branches(on_github, engine, run):
    on_github.repo.git("tag", "-am", "One", "v1.0")
    branch(on_github.repo, "next", {"new": ""})
    await mirror_of(engine, on_github.url)

    history = "git describe --dirty && git log -1 --format=%s origin/next ^main"
    # setuptools-scm takes git's variables away before it calls git.
    said = await run(f"unset ${{!GIT_@}}; {history} && git remote get-url origin")

    assert said.splitlines()[1:4] == ["v1.0", "Change new", f"{on_github.url}.git"]


@pytest.mark.parametrize(
    "init", [(), pytest.param(("--ref-format=reftable",), marks=pytest.mark.reftable)]
)
def test_a_search_has_the_persons_tags_and_those_that_only_gofer_fetched(
    gofer, make_repo, origin, init
):
    api = make_repo("api", init=init, commit=False)
    api.git("remote", "add", "origin", str(origin.path))
    api.git("pull", "-q", "origin", "main")
    api.git("tag", "mine")
    origin.commit("Release")
    origin.git("tag", "-am", "Two", "v2.0")

    test = "git describe --exact-match origin/main && git rev-parse --verify mine"

    assert gofer("bisect", "--run", test, "--json").json["verdict"] == "not_reproduced"


@pytest.mark.usefixtures("each_sandbox")
async def test_public_submodules_come_recursively_without_the_token_and_only_once(
    on_github, forge, engine, run
):
    deep = forge.host("other/deep", {"deep.txt": "deep\n"}, private=False).repo
    lib = forge.host("acme/lib", {"lib.txt": "old\n"}, private=False).repo
    pinned = link(lib, "deep", "git@127.0.0.1:other/deep.git", head(deep))
    lib.git("tag", "v3")
    lib.commit("Later", {"lib.txt": "new\n"})
    link(on_github.repo, "vendor/lib", "../lib.git", pinned)
    await mirror_of(engine, on_github.url)
    forge.seen.clear()
    test = (
        "git submodule update --init --recursive && cd vendor/lib && cat lib.txt deep/deep.txt "
        f"&& git describe --tags && cd - && {CLEAN} && ! git submodule status --recursive | grep ^-"
    )

    said = await run(test)
    tokens = [request.token for request in forge.seen if "/api" not in request.path]
    forge.seen.clear()

    assert said.startswith("Tests passed") and "old\ndeep\nv3\n" in said
    assert set(tokens) == {None}
    assert (await run(test)).startswith("Tests passed")
    assert all("/api" in request.path for request in forge.seen)

    [*copies] = (engine.settings.home / "submodules").iterdir()
    os.utime(copies[0], (0, 0))
    remove_unused_downloads(engine.settings)
    assert [copy.exists() for copy in copies] == [False, True]


async def test_a_private_submodule_is_only_for_those_who_see_its_repository(
    on_github, forge, engine, run, set_env
):
    vault = forge.host("acme/vault", {"plan.txt": "confidential\n", "hr/pay": "salaries\n"})
    link(on_github.repo, "vault", "../vault", head(vault.repo))
    await mirror_of(engine, on_github.url)
    # The operator's own git signs in to the whole forge.
    signed_in = forge.url.replace("//", f"//operator:{TOKEN}@")
    Path("~/.gitconfig").expanduser().write_text(
        f'[url "{signed_in}/"]\ninsteadOf = {forge.url}/\n'
    )
    set_env(GOFER_DENY="read_file(vault/hr)")
    commands = {"setup": "cat vault/plan.txt > built || true", "test": "cat built vault/hr/pay"}

    unknown = await run(**commands)
    await mirror_of(engine, vault.url)
    seen = await run(**commands)
    unbound = await run(**commands, sees=["api"])

    assert "confidential" in seen and "salaries" not in seen
    for said in (unknown, unbound):
        assert "without vault (a submodule" in said and "it is private" in said
        assert "confidential" not in said


async def test_gitmodules_names_no_folder_and_no_other_host(make_repo, forge, run, set_env):
    outside = make_repo("../outside", {"plan.txt": "confidential\n"})
    api = make_repo("api")
    forge.host("other/lib", private=False)
    set_env(GOFER_MIRROR_HOSTS=f"{forge.url.removeprefix('https://')}/acme")
    link(api, "a", outside.path, head(outside))
    link(api, "b", outside.path.as_uri(), head(outside))
    link(api, "c", "../../outside", head(outside), name="../../../../outside/.git")
    link(api, "d", f"{forge.url}/other/lib", head(outside))

    said = await run("cat */plan.txt")

    assert "confidential" not in said and forge.seen == []
    assert "without a, b, c (a submodule: its address is on no host" in said
    assert "d (a submodule: Gofer may not fetch 127.0.0.1/other/lib" in said


async def test_the_persons_submodule_is_used_without_its_secret_and_hidden_files(
    make_repo, run, set_env
):
    files = {"lib.txt": "visible\n", "hr/pay": "salaries\n", ".env": "PASSWORD=x8Kq2mZp7Lw\n"}
    lib = make_repo("../lib", files)
    api = make_repo("api")
    api.git("submodule", "add", "-q", str(lib.path), "lib")
    api.commit("Take lib")
    link(api, "elsewhere", lib.path, Repo(api.path / "lib").commit("Not pushed"), name="./lib")
    set_env(GOFER_DENY="read_file(api/lib/hr)")

    said = await run("cat lib/lib.txt */hr/pay lib/.env; git -C lib show HEAD:hr/pay")

    assert "visible" in said and "salaries" not in said and "x8Kq" not in said
    assert "without the files that a rule hides, without elsewhere/.env, lib/.env" in said


async def test_an_install_follows_the_submodules_commit_and_keeps_what_was_built_in_it(
    make_repo, run
):
    lib = make_repo("lib", {"version": "one\n"})
    api = make_repo("api")
    link(api, "lib", "../lib", head(lib))
    commands = {"setup": "cp lib/version lib/built", "test": "cat lib/built lib/version"}

    assert "one\none" in await run(**commands)
    link(api, "lib", "../lib", lib.commit("Two", {"version": "two\n"}))
    assert "two\ntwo" in await run(**commands)

    # A link that setup leaves in the submodule's place leads Gofer nowhere.
    other = make_repo("../other", {"version": "untouched\n"})
    said = await run(setup=f"mv lib moved && ln -s {other.path} lib", test="cat lib/version")
    assert "two" in said and other.git("show", "HEAD:version") == "untouched"
    assert other.git("status", "--porcelain") == ""


async def test_the_shell_has_submodules_in_gofers_own_checkout(make_repo, new_context):
    api = make_repo("api")
    link(api, "vendor/lib", "../lib", head(make_repo("lib", {"lib.txt": "text"})))
    configure(test="true")
    async with run_with(await new_context(), "one") as agent:
        await agent.ok("work_on", repo="api", ref=head(api))
        assert await agent.ok("bash", command="cd api && sh -c 'cat vendor/lib/lib.txt'") == "text"
    assert not any(card.files for card in agent.cards)


def test_a_submodules_update_is_blamed_only_if_the_run_had_it(gofer, make_repo):
    lib = make_repo("lib", {"works": ""})
    api = make_repo("api")
    good = link(api, "lib", "../lib", head(lib))
    lib.git("rm", "-q", "works")
    culprit = link(api, "lib", "../lib", lib.commit("Break it"))
    search = ("bisect", "api", "--good", good, "--run", "test -e lib/works", "--json")

    assert gofer(*search).json["commit"] == culprit

    api.git("reset", "-q", "--hard", good)
    link(api, "lib", "../lib", "1" * 40)
    assert gofer(*search).json["verdict"] == "inconclusive"


async def test_lfs_content_comes_from_the_persons_store(make_repo, run):
    files = {"a.bin": pointer("layers"), "fixture.txt": pointer("layers")}
    api = make_repo("api", IN_LFS | files)
    stored = oid("layers")
    api.write({f".git/lfs/objects/{stored[:2]}/{stored[2:4]}/{stored}": "layers"})

    said = await run(f"grep -x layers a.bin && grep -q oid fixture.txt && {CLEAN}", setup="true")

    assert said.startswith("Tests passed")


@needs("git-lfs")
async def test_lfs_content_is_downloaded_once_from_the_remote_and_within_the_limit(
    on_github, forge, engine, run, set_env
):
    large = "x" * 200_000
    files = {
        "a.bin": pointer("layers"),
        "large.bin": pointer(large),
        "lost.bin": pointer("never uploaded"),
        ".lfsconfig": f"[lfs]\nurl = {forge.url}/other/server\n",
    }
    on_github.repo.commit("Add the images", IN_LFS | files)
    serve_lfs(forge, "layers", large)
    await mirror_of(engine, on_github.url)

    set_env(GOFER_MIRROR_MEGABYTES=0.1)
    assert "raise GOFER_MIRROR_MEGABYTES" in await run("false")
    set_env(GOFER_MIRROR_MEGABYTES=1)
    for _ in range(2):
        said = await run(f"{CLEAN} && cat a.bin && false")
        assert "layers" in said and "without lost.bin (" in said and "git lfs push" in said

    paths = [request.path for request in forge.seen]
    assert paths.count(f"/lfs/{oid('layers')}") == 1
    assert not any(path.startswith("/other") for path in paths)

    [content] = engine.settings.home.rglob(oid("layers"))
    os.utime(content, (0, 0))
    remove_unused_downloads(engine.settings)
    assert not content.exists() and list(engine.settings.home.rglob(oid(large)))


@pytest.mark.parametrize(
    ("url", "parent", "expected"),
    [
        ("../lib.git", "https://host/acme/api.git/", "https://host/acme/lib.git"),
        ("./lib", "https://host/acme/api", "https://host/acme/api/lib"),
        ("../../other/lib", "git@host:acme/api.git", "git@host:other/lib"),
        ("https://host/a/b", "/srv/api", "https://host/a/b"),
    ],
)
def test_relative_urls_are_resolved_as_git_does(url, parent, expected):
    assert absolute_url(url, parent) == expected
