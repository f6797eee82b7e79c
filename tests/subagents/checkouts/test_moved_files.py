"""A branch that has a guarded file under another name does not show it."""

import pytest

from tests.support.model_server import Say
from tests.support.projects import configure
from tests.support.repos import Repo
from tests.support.tools import run_with, with_mirror

MARKER = "marker"
PAY = "".join(f"salary {MARKER} {number}\n" for number in range(20))


def with_moving_branch(path):
    """On `moved`, the file is moved twice and then rewritten, so no one diff shows a rename."""
    repo = Repo.create(path, {"hr/pay.csv": PAY, "app.py": "salary = 1\n"})
    repo.git("switch", "-qc", "moved")
    for old, new in (("hr/pay.csv", "between.csv"), ("between.csv", "open.csv")):
        repo.git("mv", old, new)
        repo.commit("Move")
    repo.commit("Rewrite", {"open.csv": f"salary {MARKER}\n", "app.py": "salary = 2\n"})
    repo.git("switch", "-q", "main")
    return repo


@pytest.fixture(autouse=True)
def rule(set_env):
    set_env(GOFER_PROFILE="open", GOFER_DENY="read_file(api/hr)")


async def assert_hidden(agent, path="api/open.csv"):
    assert (await agent.call("read_file", path=path)).status == "denied"
    found = await agent.ok("grep", pattern="salary")
    shell = await agent.call("bash", command="cd api; cat *; git log -p --all")
    history = await agent.ok("git_show", repo="api", rev="HEAD")
    for text in (found, shell.text, history):
        assert MARKER not in text
    assert "app.py" in found


@pytest.mark.parametrize("kind", ["checkout", "mirror"])
async def test_working_on_that_branch(sandbox, workspace, tmp_path, new_context, kind):
    if kind == "mirror":
        context = await with_mirror(await new_context(), "api", with_moving_branch(tmp_path / "o"))
    else:
        with_moving_branch(tmp_path / "o").clone(workspace / "api")
        context = await new_context()
    async with run_with(context, "talk") as agent:
        await agent.ok("work_on", repo="api", ref="moved")
        await assert_hidden(agent)
    async with run_with(await new_context(), "talk") as next_turn:
        await assert_hidden(next_turn)


async def test_a_checkout_that_a_person_switches_to_it(sandbox, workspace, new_context):
    api = with_moving_branch(workspace / "api")
    async with run_with(await new_context()) as agent:
        await agent.ok("read_file", path="api/app.py")
        api.git("switch", "-q", "moved")
        await assert_hidden(agent)


async def test_git_in_the_shell_from_another_branch(sandbox, workspace, new_context):
    with_moving_branch(workspace / "api")
    async with run_with(await new_context()) as agent:
        log = await agent.ok("bash", command="git -C api log -p --all")

    assert ("salary = 2" in log, MARKER in log) == (True, False)


async def test_a_move_that_is_only_staged(sandbox, workspace, new_context):
    with_moving_branch(workspace / "api").git("mv", "hr/pay.csv", "open.csv")
    async with run_with(await new_context()) as agent:
        await assert_hidden(agent)


async def test_a_branch_from_before_the_file_was_moved_under_the_rule(
    sandbox, make_repo, new_context
):
    api = make_repo("api", {"open.csv": PAY, "app.py": "salary = 1\n", "hr/other": "1"})
    api.git("branch", "old")
    api.git("mv", "open.csv", "hr/pay.csv")
    api.commit("Guard it")
    api.git("switch", "-q", "old")
    async with run_with(await new_context()) as agent:
        await assert_hidden(agent)


async def test_once_the_move_has_landed_the_rule_no_longer_means_the_file(workspace, new_context):
    with_moving_branch(workspace / "api").git("merge", "-q", "moved")
    async with run_with(await new_context()) as agent:
        assert MARKER in await agent.ok("read_file", path="api/open.csv")


@pytest.mark.parametrize(
    "command",
    [
        ("search", "salary", "--branch", "moved"),
        ("review", "api", "--changes", "moved"),
        ("commit-msg", "api", "--changes", "moved~1..moved"),
    ],
    ids=lambda command: command[0],
)
def test_errands_at_that_branch(gofer, model, workspace, command):
    with_moving_branch(workspace / "api")
    model.handler = lambda request: (
        {"terms": ["salary"]} if "search terms" in request.text else Say("No.")
    )

    ran = gofer(*command)

    sent = "\n".join(request.text for request in model.requests)
    assert "salary = 2" in sent, ran.err
    assert MARKER not in sent + ran.out


async def test_a_test_run_lacks_the_file_and_has_git_only_where_nothing_is_hidden(
    sandbox, workspace, tmp_path, set_env, new_context
):
    with_moving_branch(tmp_path / "o").clone(workspace / "api")
    configure(test="cat *; git log --format=%s; false")
    for rule, is_shown in (("read_file(api/hr)", False), ("read_file(web/hr)", True)):
        set_env(GOFER_DENY=rule)
        async with run_with(await new_context()) as agent:
            await agent.ok("work_on", repo="api", ref="moved")
            said = (await agent.call("run_tests", repo="api")).text

        assert "salary = 2" in said
        assert (MARKER in said, "Rewrite" in said) == (is_shown, is_shown)
