"""The agent's shell has what a repository's tests have, and can add a package."""

import pytest

from tests.support.mirrors import mirror_of
from tests.support.projects import configure
from tests.support.tools import Person, run_with

# Like a virtual environment, this install remembers where the repository lies.
SETUP = (
    "mkdir -p .venv/bin && cp deps.lock .venv/installed && echo 1 > version.txt && "
    "printf '#!/bin/sh\\ncat %s/.venv/installed %s/app.py' $PWD $PWD > .venv/bin/check && "
    "chmod +x .venv/bin/check && touch ~/cached"
)


@pytest.fixture(params=["overlays", "copies", "Landlock"])
async def sharing(request, sandbox, monkeypatch):
    """Each way in which an install is shared."""
    if request.param == "Landlock":
        request.getfixturevalue("no_namespaces")
    if request.param == "copies":

        async def has_none(sandbox):
            return False

        monkeypatch.setattr("subagents.sandbox.sandbox.Sandbox.has_overlays", has_none)
    return request.param


@pytest.fixture
def start(on_github, new_context):
    async def make(**table):
        on_github.repo.commit("Lock", {"deps.lock": "left-pad\n", "app.py": "old\n"})
        configure(**{"setup": SETUP, "test": ".venv/bin/check"} | table)
        await mirror_of((await new_context()).engine, on_github.url)
        return await new_context()

    return make


async def test_the_shell_has_the_install_but_can_neither_spoil_nor_commit_it(
    sharing, open_profile, start
):
    context = await start(env={"FLAVOUR": "plum"})
    async with run_with(context, "one") as agent:
        command = "cd api && echo new > app.py && check && cat version.txt ~/cached; echo $FLAVOUR"
        assert (await agent.ok("bash", command=command)).split() == ["left-pad", "new", "1", "plum"]
        spoiling = "cd api && echo spoilt > .venv/installed && git add -A && git status --short"
        assert await agent.ok("bash", command=spoiling) == "M  app.py"
        assert (await agent.ok("run_tests")).split()[-2:] == ["left-pad", "new"]
    assert [change.path for change in agent.cards[0].files] == ["app.py"]


async def test_a_package_is_added_after_one_approval(sharing, start, registry, set_env):
    set_env(GOFER_SETUP_HOSTS=registry.host, GOFER_ALLOW="bash")
    adding = f"cd api && curl -fsS {registry.url} >> deps.lock"
    async with run_with(await start(), "one", approver=(person := Person())) as agent:
        assert (await agent.call("bash", command=adding)).status == "error"
        await agent.ok("install_packages", command=adding)
        assert await agent.ok("bash", command="cd api && check") == "left-pad\na package\nold"
    assert [request.detail for request in person.asked] == [adding]


async def test_the_shells_rules_hold_for_a_package_manager(sandbox, start, set_env):
    set_env(GOFER_DENY="bash(curl)", GOFER_ALLOW="install_packages")
    async with run_with(await start(), "one") as agent:
        assert (await agent.call("install_packages", command="curl --version")).status == "denied"


async def test_an_edited_lockfile_is_not_installed_unasked(sandbox, start, set_env):
    set_env(GOFER_ALLOW="bash")
    async with run_with(await start(), "one") as agent:
        await agent.ok("bash", command="cd api && echo edited > deps.lock")
        said = (await agent.call("bash", command="cd api && check && false")).text
    assert "left-pad" in said
    assert "before a lockfile or manifest changed" in said


async def test_a_setup_that_fails_is_explained_and_the_shell_still_works(
    sandbox, open_profile, start
):
    async with run_with(await start(setup="echo No such index; false"), "one") as agent:
        assert await agent.ok("bash", command="cd api && sh -c 'echo works'") == "works"
        assert "No such index" in (await agent.call("bash", command="cd api && check")).text


async def test_a_link_cannot_lead_the_install_out_of_the_checkout(
    sharing, open_profile, on_github, start, tmp_path
):
    (tmp_path / "outside").mkdir()
    on_github.repo.commit("Web", {"web/index": ""})
    async with run_with(await start(setup="mkdir web/deps; touch web/deps/a"), "one") as agent:
        await agent.call("bash", command=f"cd api; mv web old; ln -s {tmp_path}/outside web")
        await agent.call("bash", command="cd api && sh -c true")
    assert list((tmp_path / "outside").iterdir()) == []


async def test_a_persons_checkout_keeps_no_trace_of_the_install(
    sandbox, open_profile, make_repo, new_context
):
    api = make_repo("api", {"deps.lock": "left-pad\n", "app.py": "old\n"})
    configure(setup=SETUP)
    async with run_with(await new_context(), "one") as agent:
        assert await agent.ok("bash", command="cd api && check") == "left-pad\nold"
    assert sorted(path.name for path in api.path.iterdir()) == [".git", "app.py", "deps.lock"]


async def test_under_landlock_git_cannot_be_pointed_at_another_folder(
    no_namespaces, open_profile, start
):
    async with run_with(await start(), "one") as agent:
        tampering = "git config core.worktree /; echo / | tee .git/commondir .git/objects/info/alt*"
        await agent.ok("bash", command=f"cd api && {tampering}")
        assert await agent.ok("bash", command="cd api && git log -1 --format=%s") == "Lock"
