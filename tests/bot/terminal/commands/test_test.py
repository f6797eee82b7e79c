import subprocess

import pytest

from tests.support.projects import configure, propose
from tests.support.repos import contents
from tests.support.terminal import GOFER

pytestmark = pytest.mark.usefixtures("sandbox")


def test_the_working_tree_is_tested_afresh_with_one_install(gofer, make_repo):
    configure(setup="echo installing; touch installed", test="ls installed && cat a.txt new.txt")
    api = make_repo("api", {"a.txt": "committed\n"})
    before = contents(api.write({"a.txt": "edited\n", "new.txt": "untracked\n"}).path)

    first = gofer("test")
    again = gofer("test", "api", "--json")

    assert (first.code, first.out.splitlines()[0]) == (0, "Tests passed in api (working tree)")
    assert "installing\n" in first.err and "installing" not in again.err
    assert "edited\nuntracked\n" in again.err
    assert (again.code, again.json["status"], "error" in again.json) == (0, "passed", False)
    assert (again.json["counts"], again.json["failures"]) == (None, [])
    assert contents(api.path) == before


def test_a_revision_is_tested_without_the_working_trees_changes(gofer, make_repo):
    configure(test="grep good state")
    api = make_repo("api", {"state": "good\n"})
    good = api.git("rev-parse", "HEAD")
    api.commit("Break it", {"state": "bad\n"})
    api.write({"state": "good\n"})

    failed = gofer("test", "--rev", "main", "--json")
    unknown = gofer("test", "--rev", "nope", "--json")

    assert (failed.code, failed.json["status"]) == (1, "failed")
    assert "exited with 1" in failed.json["error"]
    assert gofer("test", "--rev", "HEAD~1").out.startswith(f"Tests passed in api ({good[:7]})")
    assert (unknown.code, unknown.json["status"]) == (2, "not_run")
    assert "called nope" in unknown.json["error"]


def test_a_mirror_is_tested_as_its_remote_has_it_now(gofer, on_github):
    configure(test="ls later.md")
    gofer("repo", "add", on_github.url)
    number = propose(on_github, "outside", fork=True)
    tip = on_github.repo.commit("Later", {"later.md": ""})

    assert gofer("test", "--json").json["commit"] == tip
    assert gofer("test", "--rev", f"#{number}", "--run", "ls outside.py").code == 0


def test_a_failed_setup_shows_its_cause_from_amid_the_chatter(gofer, make_repo):
    make_repo("api", {"cause": "error: invalid peer certificate: UnknownIssuer\n"})
    chatter = "seq -f 'Downloading package %g' 3000"
    configure(setup=f"echo Resolving; {chatter}; cat cause; {chatter}; exit 2", test="true")

    ran = gofer("test")

    assert (ran.code, ran.out.splitlines()[0]) == (1, "Tests not run in api (working tree)")
    assert "UnknownIssuer" in ran.out and len(ran.out.splitlines()) < 100


def test_lint_is_shown_beside_the_tests_and_does_not_fail_them(gofer, make_repo):
    make_repo("api", {"findings": "app.py:3: unused import\n"})
    configure(test="true", lint="cat findings; exit 1")

    ran = gofer("test")

    assert (ran.code, "\nLint failed\n" in ran.out, "unused import" in ran.out) == (0, True, True)
    assert gofer("test", "--json").json["lint"]["status"] == "failed"


def test_it_says_why_nothing_can_be_run(gofer, make_repo, set_env):
    make_repo("api", commit=False)

    assert "has no test command" in gofer("test").err
    assert "has no commits yet" in gofer("test", "--run", "true").err
    set_env(GOFER_DENY="run_tests")
    assert gofer("test", "--run", "true", "--json").json["error"].startswith("Denied")


def test_output_shows_while_the_tests_run_and_a_signal_stops_them(make_repo, tmp_path):
    make_repo("api")
    configure(test="echo begun; sleep 600")

    with subprocess.Popen([*GOFER, "test"], stderr=subprocess.PIPE, text=True) as process:
        first_line = process.stderr.readline()
        process.terminate()

        assert (first_line, process.wait()) == ("begun\n", 130)
    assert not list((tmp_path / "home/test-runs").iterdir())
