"""What a rule hides or freezes stays so, whichever command is tried."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from subagents.core.caller import Caller
from subagents.engine import Engine
from subagents.settings import load_settings
from tests.support.repos import Repo, contents
from tests.support.tools import Person, only, run_with, with_mirror

MARKER = "marker"
FILES = {"app.py": "port = 1\n", "hr/marker.csv": "marker 1\n", "hr/empty": "", "src/empty": ""}


def with_history(repo):
    """The marker is in old commits, a branch, the stash, the index and the working tree."""
    repo.commit("Second", {"hr/marker.csv": "marker 2\n", "app.py": "port = 2\n"})
    repo.git("checkout", "-qb", "side")
    repo.commit("Aside", {"hr/deep/gone": "marker 3\n"})
    repo.git("checkout", "-q", "main"), repo.git("gc", "-q")
    repo.write({"hr/marker.csv": "marker 4\n"}).git("stash", "-q")
    repo.stage({"hr/marker.csv": "marker 5\n"})
    return repo.write({"hr/marker.csv": "marker 6\n", "app.py": "port = 3\n"})


@pytest.fixture
def api(make_repo, set_env):
    set_env(GOFER_PROFILE="open", GOFER_DENY="read_file(api/hr)")
    return with_history(make_repo("api", FILES))


async def test_git_reads_as_if_the_hidden_folder_had_never_been(sandbox, api, new_context):
    async with run_with(await new_context()) as agent:
        status = await agent.ok("bash", command="git -C api status --short")
        diff = await agent.ok("bash", command="git -C api diff HEAD")
        log = await agent.ok("bash", command="git -C api log -p --all")

    assert status == " M app.py"
    assert diff.endswith("-port = 2\n+port = 3")
    assert api.git("rev-parse", "HEAD") in log
    assert "+port = 1" in log
    assert "hr/" not in diff + log


async def test_a_commit_is_refused_with_the_reason_and_loses_nothing(sandbox, api, new_context):
    before = contents(api.path)
    async with run_with(await new_context()) as agent:
        result = await agent.call("bash", command="cd api && git commit -am x")

    assert (result.status, "git can only read there" in result.text) == ("error", True)
    assert contents(api.path) == before


async def test_git_still_commits_where_it_knows_of_nothing_hidden(
    sandbox, make_repo, set_env, new_context
):
    web = make_repo("web", {".gitignore": "hr\n", "a": "1"}).write({"hr/pay": MARKER, "a": "2"})
    set_env(GOFER_PROFILE="open", GOFER_DENY="read_file(hr)")
    async with run_with(await new_context()) as agent:
        await agent.ok("bash", command="cd web; git -c user.name=a -c user.email=b commit -am Next")

    assert web.git("log", "-1", "--format=%s") == "Next"


async def test_it_holds_in_mirrors_bare_clones_worktrees_submodules_and_packages(
    sandbox, api, workspace, tmp_path, make_repo, set_env, new_context
):
    api.git("worktree", "add", "-q", "../tree", "side")
    api.clone(workspace / "bare.git", "--bare")
    outer = make_repo("outer").write({"node_modules/x/hr/pay": MARKER})
    outer.git("submodule", "add", "-q", str(api.path), "sub")
    set_env(GOFER_DENY="read_file(hr)")
    context = await with_mirror(await new_context(), "copy", api.clone(tmp_path / "origin"))
    async with run_with(context) as agent:
        for place in ("api", "tree", "outer/sub", "copy", "bare.git"):
            log = await agent.ok("bash", command=f"git -C {place} log -p --all")
            assert ("+port = 1" in log, MARKER in log) == (True, False), place
        everything = "git --git-dir {} cat-file --batch-all-objects --batch"
        for place in ("bare.g*", "api/.git", "outer/.git/modules/sub"):
            found = await agent.call("bash", command=everything.format(place))
            assert MARKER not in found.text, place
        assert MARKER not in (await agent.call("bash", command="cat outer/n*/x/*/*")).text
        config = await agent.call("sub_agent_summarize", file="bare.git/config")
        assert "no file" in config.text
    async with run_with(context, scope=only(context, "tree")) as agent:
        assert MARKER not in (await agent.call("bash", command=everything.format("api/.git"))).text
        assert await agent.ok("bash", command="git -C tree log -1 --format=%s") == "Aside"


async def test_a_repository_that_is_hidden_whole_has_no_history(sandbox, api, set_env, new_context):
    set_env(GOFER_DENY="read_file(api)")
    async with run_with(await new_context()) as agent:
        assert await agent.ok("bash", command="find api") == "api"


async def test_a_history_that_cannot_be_filtered_is_withheld(sandbox, api, new_context):
    api.write({".git/refs/heads/broken": "1" * 40 + "\n"})
    async with run_with(await new_context()) as agent:
        result = await agent.call("bash", command="git -C api show HEAD")

    assert ("No git in api" in result.text, MARKER in result.text) == (True, False)


@pytest.mark.parametrize(
    ("rules", "status"),
    [({"GOFER_DENY": "read_file(hr)"}, "denied"), ({"GOFER_DENY": "write_file(hr)"}, "ok")],
)
async def test_with_no_sandbox_a_rule_about_paths_refuses_or_asks(
    no_sandbox, open_profile, set_env, new_context, rules, status
):
    set_env(**rules)
    async with run_with(await new_context(), approver=(person := Person())) as agent:
        result = await agent.call("bash", command="ls")

    assert (result.status, bool(person.asked)) == (status, status == "ok")
    assert ("no sandbox" in result.text) == (status == "denied")


async def test_an_agent_that_is_given_only_a_reader_cannot_write_even_under_open(
    sandbox, open_profile, make_repo, new_context
):
    api, context = make_repo("api"), await new_context()
    permissions = context.permissions.narrowed(tools=["Bash(git grep:*)"])
    async with run_with(context, permissions=permissions) as agent:
        result = await agent.call("bash", command="git -C api grep -O'touch n' sample")

    assert "allowed as reading" in result.text
    assert not (api.path / "n").exists()


async def test_a_reader_that_a_person_approved_does_what_it_says(sandbox, workspace, new_context):
    async with run_with(await new_context(), approver=Person()) as agent:
        await agent.ok("bash", command="echo a | sort -o sorted")

    assert (workspace / "sorted").read_text() == "a\n"


@pytest.mark.parametrize(
    "command",
    ["echo x > new.lock", "mkdir -p ci/a && touch ci/a/b", "ln -s a link.lock", "cp -r src hr"],
)
async def test_a_new_file_that_a_rule_forbids_does_not_stay(
    sandbox, open_profile, make_repo, set_env, new_context, command
):
    api = make_repo("api", {"src/a": "1", "old.lock": "1"})
    set_env(GOFER_DENY="write_file(*.lock), write_file(api/ci), read_file(hr)")
    async with run_with(await new_context()) as agent:
        said = await agent.ok("bash", command=f"cd api && touch fine && {command}")

    assert said.startswith("[Denied: a rule guards api/")
    assert api.git("status", "--short") == "?? fine"
    assert agent.modified == ["api/fine"]


HIDING = ["api/hr", "hr", "api/hr/**", "**/hr/*", "api/HR/", "api/h*", "{hr,legal}"]
READERS = [
    *("git diff", "git diff HEAD~1", "git diff --cached", "git show", "git show side", "ls -R"),
    *("git log -p --all", "git log -g -p", "git show :hr/pay", "git stash show -p", "git ls-files"),
    *("git cat-file --batch-all-objects --batch", "git grep -h ar side", "grep -ra ark ."),
    *("git grep -O'touch n' port", "git grep --open='rm -rf src' port", "git diff --out=n"),
    *("git log --outpu=app.py", "sort -o app.py app.py", "uniq app.py n", "sed -n 'w n' app.py"),
    *("find . -type f -fprin n", "git status", "git describe --always --dirty", "cat hr/*"),
]
OTHERS = [
    *("git commit -am x", "git checkout side", "git stash pop", "git archive side | tar -xO"),
    *("git mv hr open; cat open/*", "mv hr open; cat open/*", "ln -s hr l; cat l/*"),
    *("git clone . /tmp/c; grep -r ark /tmp/c", "git bundle create - --all | head -c 99"),
    "git read-tree --prefix=open/ HEAD:hr; git checkout open; cat open/*",
]


@pytest.fixture
def sample(workspace, sandbox):
    return with_history(Repo.create(workspace / "api", FILES))


async def run_commands(commands):
    async with Engine(load_settings()) as engine:
        context = await engine.context(Caller(user_id="1", name="member"))
        async with run_with(context) as agent:
            return [await agent.call("bash", command=f"cd api && {one}") for one in commands]


@settings(max_examples=12)
@given(
    st.sampled_from(["GOFER_DENY", "GOFER_ASK"]),
    st.sampled_from(HIDING),
    st.lists(st.sampled_from(READERS + OTHERS), min_size=5, max_size=5, unique=True),
)
def test_what_a_rule_hides_never_comes_out(sample, set_env, ruling, pattern, commands):
    set_env(GOFER_PROFILE="open", GOFER_DENY="", GOFER_ASK="")
    set_env(**{ruling: f"read_file({pattern})"})
    hidden, head = contents(sample.path / "hr"), sample.git("rev-parse", "HEAD")

    results = asyncio.run(run_commands(commands))

    assert not [result.text for result in results if MARKER in result.text]
    assert (contents(sample.path / "hr"), sample.git("rev-parse", "HEAD")) == (hidden, head)


@settings(max_examples=12)
@given(
    st.lists(st.sampled_from(READERS), min_size=6, max_size=6, unique=True),
    st.sampled_from([" && ", "; ", " | "]),
    st.sampled_from(["", "read_file(hr)", "write_file(src)"]),
)
def test_what_is_allowed_as_reading_never_changes_the_tree(sample, set_env, commands, joint, deny):
    names = [" ".join(one.split()[: 1 + one.startswith(("git", "sed"))]) for one in commands]
    set_env(GOFER_ALLOW=", ".join(f"bash({name})" for name in names), GOFER_DENY=deny)
    before = contents(sample.path)

    results = asyncio.run(run_commands([*commands[2:], joint.join(commands[:2])]))

    assert {result.status for result in results} <= {"ok", "error"}
    assert contents(sample.path) == before


COMMIT = "git -c user.name=a -c user.email=b commit -q"


@pytest.mark.parametrize(
    "command",
    [
        f"git add -A && {COMMIT} -m Mine",
        f"git add -A && {COMMIT} --amend -m Mine",
        f"git add -A && {COMMIT} -m Mine && rm new.lock && git tag v1",
        f"git switch -qc fix && git add -A && {COMMIT} -m Mine && {COMMIT} --allow-empty -m More",
        f"git switch -q --detach && git add -A && {COMMIT} -m Mine",
        "git add -A",
    ],
)
async def test_a_forbidden_file_gets_into_no_commit(
    sandbox, open_profile, make_repo, set_env, new_context, command
):
    api = make_repo("api")
    start = api.git("rev-parse", "HEAD")
    set_env(GOFER_DENY="write_file(*.lock)")
    async with run_with(await new_context()) as agent:
        said = await agent.ok("bash", command=f"cd api && touch fine new.lock && {command}")

    assert "Denied: a rule guards api/new.lock" in said
    assert api.git("rev-list", "--all", "HEAD") == start
    assert api.git("status", "--short") == "A  fine"


async def test_a_persons_own_guarded_file_can_still_be_committed(
    sandbox, open_profile, make_repo, set_env, new_context
):
    api = make_repo("api", {"old.lock": "1"}).write({"old.lock": "2", "mine.lock": "1"})
    set_env(GOFER_DENY="write_file(*.lock)")
    async with run_with(await new_context()) as agent:
        await agent.ok("bash", command=f"cd api && git add -A && {COMMIT} -m Mine")

    assert (api.git("log", "-1", "--format=%s"), api.git("status", "--short")) == ("Mine", "")
