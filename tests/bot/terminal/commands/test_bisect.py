import errno
import os
import re

import pytest

from subagents.base.errors import GitError
from subagents.settings import load_settings
from subagents.testing import run_files, steps
from tests.support.mirrors import branch, by
from tests.support.pipelines import Processes, wait_for
from tests.support.projects import configure
from tests.support.repos import contents

pytestmark = pytest.mark.usefixtures("sandbox")

TEST = "test ! -e bug || { echo AssertionError: 1099; exit 1; }"
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'ab' * 32}\nsize 9\n"


def history(repo, *steps):
    """A commit for each dict of files. The one that adds `bug` is Author's."""
    return [
        repo.commit(
            f"Step {n}", files | {"step": str(n)}, env=by("Author" if "bug" in files else "Other")
        )
        for n, files in enumerate(steps)
    ]


def test_the_culprit_in_a_merged_branch_and_not_a_byte_of_the_repository_changes(gofer, make_repo):
    api = make_repo("api")
    api.git("remote", "add", "origin", "git@github.com:acme/api.git")
    api.git("switch", "-qc", "topic")
    _, culprit, _ = history(api, {}, {"bug": ""}, {})
    api.git("switch", "-q", "main"), api.commit("Meanwhile", {"other": ""})
    api.git("merge", "-q", "topic", "-m", "Merge pull request #7 from acme/topic")
    before = contents(api.write({"bug": "uncommitted", "new": ""}).path)

    ran, again = gofer("bisect", "--run", TEST), gofer("bisect", "--run", TEST, "--json").json

    assert ran.out.splitlines()[:4] == [
        f"{culprit[:7]} broke api",
        f"{culprit} Step 1",
        "Author: Author",
        "Pull request: https://github.com/acme/api/pull/7",
    ]
    assert "  AssertionError: 1099" in ran.out and "confirming" in ran.err
    assert (again["verdict"], again["commit"], again["runs"]) == ("culprit", culprit, 2)
    assert "earlier search" in again["reason"] and "earlier search" not in ran.out
    assert gofer("bisect", "--run", TEST, "--json", "--no-cache").json["runs"] > 5
    assert contents(api.path) == before


def test_a_failed_setup_skips_a_commit_though_no_lockfile_changed(gofer, make_repo):
    configure(setup="grep -q works setup && cp step built", test=f"cmp step built && {TEST}")
    works, broken = {"setup": "works"}, {"setup": "broken"}
    shas = history(make_repo("api"), works, broken, {"bug": ""}, works)

    found = gofer("bisect", "--good", shas[0], "--json").json

    assert (found["verdict"], found["commit"], found["culprit"]) == ("inconclusive", None, None)
    assert found["range"] == shas[:0:-1]


def test_what_setup_built_for_one_commit_does_not_reach_another(gofer, make_repo):
    configure(setup="mkdir -p built && cp *.src built", test="test ! -e built/bug.src")
    shas = history(make_repo("api"), {"a.src": ""}, {}, {"bug.src": ""}, {})

    assert gofer("bisect", "--json").json["commit"] == shas[2]


def test_a_change_in_the_machine_is_blamed_on_nobody(gofer, make_repo, set_env, tmp_path):
    api, tools = make_repo("api"), tmp_path / "tools"
    tools.mkdir(), set_env(GOFER_SANDBOX_PATHS=tools), configure(test=f"test ! -e {tools}/expired")
    branch(api, "old", {"a": ""}), gofer("bisect"), gofer("radar", "--test")
    (tools / "expired").touch(), branch(api, "new", {"b": ""})

    radar, bisect = gofer("radar", "--test", "--json").json, gofer("bisect", "--bad", "new")

    assert (radar["breaks"], radar["halts"][0]["is_default_red"]) == ([], True)
    assert "The tests also fail on" in bisect.out


@pytest.mark.parametrize(
    "files",
    [
        {"fixtures/server.key": "private"},
        {"hr/pay": ""},
        {".gitattributes": "*.bin filter=lfs\n", "big.bin": POINTER},
    ],
)
def test_work_with_files_that_runs_lack_is_not_blamed(gofer, make_repo, set_env, files):
    sha = branch(make_repo("api"), "topic", files | {"bug": ""}, env=by("Author"))
    set_env(GOFER_DENY="read_file(api/hr)"), configure(test=TEST)

    bisect, radar = gofer("bisect", "--bad=topic", "--json"), gofer("radar", "--test", "--json")

    assert (bisect.json["verdict"], bisect.json["range"]) == ("inconclusive", [sha])
    assert (radar.json["breaks"], radar.json["uncovered"][0]["branches"]) == ([], ["topic"])


def test_tests_that_pass_or_come_and_go_name_nobody(gofer, make_repo):
    shas = history(make_repo("api"), {}, {"bug": ""})
    coin = "test ! -e bug || (($RANDOM % 2))"

    passing = gofer("bisect", "--run", "true", "--json")
    tries = (gofer("bisect", "--good", shas[0], "--run", f"{coin} # {n}") for n in range(30))

    assert (passing.code, passing.json["verdict"]) == (0, "not_reproduced")
    flaky = next(ran.out for ran in tries if ran.out.startswith("Flaky"))
    assert "runs on one commit" in flaky and "Author" not in flaky


@pytest.mark.parametrize(
    ("setting", "command"),
    [({"GOFER_MAX_TEST_RUNS": 2}, TEST), ({"GOFER_TEST_SEARCH_TIMEOUT": 0.2}, "sleep 60")],
)
def test_a_cap_leaves_the_range(gofer, make_repo, set_env, setting, command):
    shas = history(make_repo("api"), {}, {}, {"bug": ""}, {})
    set_env(**setting)

    found = gofer("bisect", "--good", shas[0], "--run", command, "--json").json

    assert (found["verdict"], found["range"]) == ("inconclusive", shas[:0:-1])
    assert found["reason"].startswith("The search ")
    assert f"Raise {next(iter(setting))} to" in found["reason"]


@pytest.mark.parametrize("depth", [2, 3])
def test_a_shallow_clone_is_named_if_it_cut_the_search_short(gofer, make_repo, workspace, depth):
    origin = make_repo("origin")
    history(origin, {}, {}, {"bug": ""}, {})
    origin.clone(workspace / "api", f"--depth={depth}")

    found = gofer("bisect", "api", "--run", TEST, "--json").json

    assert found["verdict"] == ("inconclusive" if depth == 2 else "culprit")
    assert ("git fetch --unshallow" in found["reason"]) == (depth == 2)


def test_a_commit_that_reaches_the_cap_on_memory_is_not_blamed(gofer, make_repo, set_env):
    history(make_repo("api"), {}, {"bug": ""})
    set_env(GOFER_TEST_MEGABYTES=20)
    hungry = "test ! -e bug || dd if=/dev/zero bs=50M count=1 | sleep 60"

    ran = gofer("bisect", "--run", hungry, "--json")

    assert ran.json["verdict"] == "inconclusive"
    assert "GOFER_TEST_MEGABYTES" in ran.out


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ((), "has no test command"),
        (("--run", "true", "--good=--all"), "no branch, tag or commit called --all"),
        (("--run", "true", "--good", "topic"), "wrong way round"),
    ],
)
def test_a_wrong_call_runs_nothing(gofer, make_repo, options, words):
    branch(make_repo("api"), "topic", {"a": ""})

    ran = gofer("bisect", *options, "--json")

    assert (ran.code, words in ran.json["error"]) == (2, True)


@pytest.mark.parametrize("command", [["bisect"], ["radar", "--test"]])
def test_nothing_runs_when_locked_or_with_no_sandbox(
    gofer, make_repo, set_env, request, tmp_path, command
):
    branch(make_repo("api"), "topic", {"a": ""})
    configure(test=f"touch {tmp_path}/ran")
    request.getfixturevalue("no_sandbox")
    assert "only in its sandbox" in gofer(*command).err
    set_env(GOFER_PROFILE="locked")

    assert "view only" in gofer(*command).err
    assert not (tmp_path / "ran").exists()


def test_a_failure_that_is_not_reproduced_gives_one_count_of_runs(gofer, make_repo):
    history(make_repo("api"), {}, {})

    for _ in ("first", "replayed"):
        ran = gofer("bisect", "--run", "true")

        assert "passed on" in ran.out
        assert len(re.findall(r"\d+ (?:test )?runs?\b", ran.out)) == 1


NO_SPACE = os.strerror(errno.ENOSPC)


@pytest.mark.parametrize("command", [["bisect"], ["radar", "--test"]])
@pytest.mark.parametrize(
    "error", [OSError(errno.ENOSPC, NO_SPACE), GitError("unable to write file 'a'")]
)
def test_a_full_home_is_named(gofer, make_repo, monkeypatch, command, error):
    branch(make_repo("api"), "topic", {"a": ""})
    configure(test="true")

    async def write_to_full_disk(*_):
        raise error

    monkeypatch.setattr(run_files, "write_tree", write_to_full_disk)
    ran = gofer(*command)

    assert "no room in GOFER_HOME" in ran.err and "TMPDIR" not in ran.err


def test_tests_that_fill_the_home_blame_no_commit(gofer, make_repo, monkeypatch):
    history(make_repo("api"), {}, {"bug": ""})
    command = f"test ! -e bug || {{ echo {NO_SPACE}; exit 1; }}"
    with monkeypatch.context() as patch:
        patch.setattr(steps, "is_full", lambda _: True)
        assert "no room in GOFER_HOME" in gofer("bisect", "--run", command).err

    assert gofer("bisect", "--run", command, "--json").json["verdict"] == "culprit"


def test_the_copies_of_a_killed_search_go_and_those_of_a_live_one_stay(gofer, make_repo, tmp_path):
    make_repo("api")
    folder = load_settings().home / "test-runs"
    with Processes(tmp_path) as processes:
        search = processes.start("bisect", "--run", "touch started; sleep 600")
        wait_for(lambda: list(folder.glob("*/tree/started")) or search.poll() is not None)
        in_use = set(folder.iterdir())

        gofer("bisect", "--run", "true")
        assert set(folder.iterdir()) == in_use and list(folder.glob("*/tree/started"))

        search.kill()
        search.wait()
        gofer("bisect", "--run", "true")

    assert list(load_settings().home.glob("test-runs/*")) == []
    assert list(load_settings().home.glob("checkouts/*")) == []
