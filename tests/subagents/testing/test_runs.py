"""`run_tests`: what runs, with what, and what is said of it."""

from dataclasses import replace

import pytest

from subagents.core.approvals import Verdict
from tests.support.mirrors import mirror_of
from tests.support.projects import configure, propose
from tests.support.repos import contents
from tests.support.tools import run_with

pytestmark = pytest.mark.usefixtures("open_profile", "each_sandbox")


@pytest.fixture
def connect(registry, set_env):
    """A command that says whether it reaches a registry of this test's."""
    set_env(GOFER_SETUP_HOSTS=registry.host)
    return f"curl -fsm 5 {registry.url} >/dev/null && echo online || echo offline"


@pytest.fixture
def start(on_github, new_context):
    async def make(**table):
        configure(**table)
        await mirror_of((await new_context()).engine, on_github.url)
        return await new_context()

    return make


async def test_the_card_goes_by_the_exit_status_on_that_very_tree(start):
    context = await start(test="echo all passed; grep -q fixed app.py")

    async def turn(content, *, tests):
        async with run_with(context, "one") as agent:
            await agent.ok("read_file", path="api/app.py")
            await agent.ok("write_file", path="api/app.py", content=content)
            said = tests and await agent.call("run_tests")
        return agent.cards[0].tests.status, said and said.status

    assert await turn("broken", tests=True) == ("failed", "error")
    assert await turn("fixed", tests=True) == ("passed", "ok")
    assert await turn("fixed again", tests=False) == ("not run", False)
    assert await turn("fixed", tests=False) == ("passed", False)


async def test_only_setup_has_the_network_and_neither_has_a_token(start, connect, set_env):
    set_env(GOFER_SANDBOX_NETWORK="true")
    context = await start(
        setup=f"({connect}; env) > installed", test=f"cat installed; {connect}; env; false"
    )
    async with run_with(context, "one") as agent:
        said = (await agent.call("run_tests")).text

    assert [line for line in said.splitlines() if line.endswith("line")] == ["online", "offline"]
    assert "TOKEN" not in said


async def test_an_install_is_reused_until_a_lockfile_changes_and_carries_no_edit(start):
    context = await start(
        setup="mkdir deps; echo $RANDOM$RANDOM $(head -1 ap?.py) > deps/made; touch ~/cached",
        test="cat deps/made ~/cached && git status --short && echo spoilt > deps/made",
    )

    async def installed(conversation, path):
        async with run_with(context, conversation) as agent:
            await agent.call("read_file", path=f"api/{path}")
            await agent.ok("write_file", path=f"api/{path}", content=conversation)
            return (await agent.ok("run_tests")).splitlines()[1]

    first = await installed("one", "app.py")
    assert first.endswith(" step_1()")
    assert await installed("two", "other.py") == first
    assert await installed("three", "uv.lock") != first


async def test_what_setup_built_from_the_code_is_built_again_after_an_edit(start):
    context = await start(setup="mkdir dist; cp app.py dist", test="cat dist/app.py")
    async with run_with(context, "one") as agent:
        await agent.ok("bash", command="cd api && echo edited > app.py && cp app.py dist")
        assert await agent.ok("bash", command="cd api && sh -c 'cat dist/app.py'") == "edited"
        assert (await agent.ok("run_tests")).endswith("\nedited")


async def test_a_package_that_setup_copied_or_a_script_that_it_runs_is_never_stale(
    start, on_github
):
    packages = "venv/lib/python3/site-packages"
    record = f"{packages}/api.dist-info/direct_url.json"
    script = (
        f"mkdir -p {packages}/api.dist-info; cp app.py {packages}\n"
        f"""echo '{{"url": "file://'$PWD'", "dir_info": {{}}}}' > {record}"""
    )
    on_github.repo.commit("Install", {"install.sh": script})
    context = await start(setup="sh ./install.sh", test=f"cat {packages}/app.py")
    async with run_with(context, "one") as agent:
        await agent.ok("bash", command="cd api && echo edited > app.py")
        assert (await agent.ok("run_tests")).endswith("\nedited")
        await agent.ok("bash", command="cd api && echo false > install.sh")
        assert "the setup failed" in (await agent.call("run_tests")).text


async def test_files_that_git_ignores_do_not_decide_the_result(start):
    async with run_with(await start(test="test -e planted"), "one") as agent:
        await agent.ok("bash", command="cd api && echo planted > .gitignore && touch planted")
        assert (await agent.call("run_tests")).text.startswith("Tests failed")


@pytest.mark.parametrize(
    ("outcome", "is_admin", "network"),
    [("allowed", True, "online"), ("allowed", False, "offline"), ("denied", True, "offline")],
)
async def test_a_forks_setup_has_the_network_only_if_an_admin_says_so(
    start, on_github, connect, outcome, is_admin, network
):
    context = await start(setup=f"({connect}) > installed", test="cat installed")
    asked = []

    async def approver(request):
        asked.append(request.admins_only)
        return Verdict(outcome, replace(context.caller, is_admin=is_admin))

    async with run_with(context, "one", approver=approver) as agent:
        await agent.ok("work_on", ref=f"#{propose(on_github, 'theirs', fork=True)}")
        assert (await agent.ok("run_tests")).endswith(network)
    assert asked == [True]


async def test_what_a_rule_hides_is_not_there_for_the_tests(start, on_github, set_env):
    on_github.repo.commit("Pay", {"hr/pay": "salaries"})
    set_env(GOFER_DENY="read_file(api/hr)")
    async with run_with(await start(test="cat hr/pay; git show HEAD:hr/pay"), "one") as agent:
        said = (await agent.call("run_tests")).text
    assert "salaries" not in said and "without the files that a rule hides" in said


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({}, "set test and setup under [repos.api]"),
        ({"setup": "echo no index; exit 3", "test": "true"}, "Tests not run: the setup failed"),
        ({"test": "sleep 60"}, "Tests failed: `sleep 60` was stopped after 0.5 s"),
    ],
)
async def test_what_did_not_run_to_its_end_is_no_pass(start, set_env, table, words):
    set_env(GOFER_TEST_TIMEOUT=0.5)
    async with run_with(await start(**table), "one") as agent:
        result = await agent.call("run_tests")
    assert (result.status, words in result.text) == ("error", True), result.text


async def test_a_checkout_that_is_edited_in_place_is_tested_elsewhere(make_repo, new_context):
    api = make_repo("api", {"app.py": "old"})
    configure(test="grep -q new app.py && rm app.py")
    git_folder = contents(api.path / ".git")
    async with run_with(await new_context(), "one") as agent:
        await agent.ok("edit_file", path="api/app.py", old="old", new="new")
        await agent.ok("run_tests")

    assert agent.cards[0].tests.status == "passed"
    assert ((api.path / "app.py").read_text(), contents(api.path / ".git")) == ("new", git_folder)
