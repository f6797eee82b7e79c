"""What a report can and cannot change about a run, and comparing failures with the base."""

import sys

import pytest

from subagents.testing.runners import harness
from subagents.testing.runners.catalog import failures_in_log
from subagents.testing.runners.junit import read_junit
from tests.support.projects import configure
from tests.support.runners import PYTEST, UNITTEST, show_pytest, suite
from tests.support.tools import run_with

PASSED = '<testsuite><testcase classname="pay" name="adds"/></testsuite>'


@pytest.fixture(autouse=True)
def _runners(sandbox, monkeypatch):
    show_pytest(monkeypatch)


@pytest.fixture
def project(make_repo):
    def make(command=PYTEST, **tests):
        configure(test=command)
        return make_repo("api", {"app.py": "RATE = 1\n", "test_app.py": suite(**tests)})

    return make


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("true", "its report is missing"),
        (f"echo '{PASSED[:30]}' > out/new.xml", "its report is cut short"),
        ("head -c 2000000 /dev/zero > out/new.xml", "its report is over 1 MB"),
        ("ln -s /etc/passwd out/new.xml", "its report is not a regular file"),
        ("mkfifo out/new.xml", "its report is not a regular file"),
    ],
)
def test_a_report_that_cannot_be_read_is_no_pass(gofer, make_repo, monkeypatch, script, words):
    monkeypatch.setattr(harness, "MOST_REPORT_MEGABYTES", 1)
    configure(test=script, report="out/*.xml")
    make_repo("api", {"out/committed.xml": PASSED})

    ran = gofer("test", "--json")

    assert (ran.code, ran.json["status"], words in ran.json["detail"]) == (1, "not_run", True)


def test_the_exit_status_outweighs_a_report(gofer, make_repo):
    make_repo("api", {"passed": PASSED})
    configure(test="cp passed out.xml; false", report="out.xml")

    ran = gofer("test", "--json").json

    assert (ran["status"], ran["counts"]["passed"]) == ("failed", 1)


@pytest.mark.parametrize("command", [PYTEST, UNITTEST])
def test_a_test_that_ends_the_runner_with_0_is_no_pass(gofer, project, command):
    project(command, a="os._exit(0)", b="assert False")

    ran = gofer("test", "--json")

    assert (ran.code, "its report is cut short" in ran.json["detail"]) == (1, True)


def test_names_reach_the_operators_command_as_data(gofer, make_repo):
    make_repo("api")
    configure(test="false", test_only="printf '<%s>' {tests} | grep 'a b'")

    ran = gofer("test", "--only", "a b", "--only", "$(echo x)'; false", "--json")
    option = gofer("test", "--only=--config=evil", "--json")

    assert (ran.code, ran.json["output"]) == (0, "<a b><$(echo x)'; false>")
    assert (option.code, "is not a test's ID" in option.json["error"]) == (2, True)


def test_a_command_that_passes_for_any_name_is_no_pass(gofer, make_repo):
    make_repo("api")
    configure(test="false", test_only="echo 0 tests match {tests}")

    ran = gofer("test", "--only", "typo", "--json").json

    assert (ran["status"], "Set report" in ran["detail"]) == ("not_run", True)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"test_only": "./run"}, "must say where"),
        ({"test_only": "sh -c './run {tests}'"}, "inside quotes"),
        ({"report": "../out.xml"}, "inside the repository"),
        ({"report": "out/**.xml"}, "inside the repository"),
    ],
)
def test_settings_that_cannot_work_are_refused(gofer, make_repo, table, words):
    make_repo("api")
    configure(test="true", **table)

    ran = gofer("test")

    assert (ran.code, words in ran.err) == (2, True), ran.err


def test_an_unknown_runner_cannot_pass_for_a_chosen_test(gofer, make_repo):
    make_repo("api")
    configure(test="true")

    ran = gofer("test", "--only", "anything", "--json")

    assert (ran.json["status"], "test_only" in ran.json["detail"]) == ("not_run", True)


def test_chosen_tests_that_are_all_skipped_are_no_pass(gofer, project):
    project(a="self.skipTest('later')")

    assert gofer("test", "--only", "test_a", "--json").json["status"] == "not_run"


def test_the_projects_own_python_settings_still_hold(gofer, make_repo):
    files = {
        "Makefile": "export PYTHONPATH ?= src\ntest:\n\tpython3 -m unittest\n",
        "src/app.py": "",
        "src/sitecustomize.py": "import os; os.environ['OWN'] = '1'\n",
        "test_app.py": suite(own="os.environ['OWN']"),
    }
    make_repo("api", files)
    configure(test="make test")

    assert gofer("test", "--json").json["counts"] == {"passed": 1, "failed": 0, "skipped": 0}


def test_workers_and_a_coverage_threshold_do_not_spoil_a_choice(gofer, project):
    project(f"{PYTEST} -n2 --cov=. --cov-fail-under=100", a="pass", b="assert app.RATE == 2")

    whole = gofer("test", "--json").json

    assert [failure["id"] for failure in whole["failures"]] == ["test_app.py::T::test_b"]
    assert gofer("test", "--only", "test_app.py::T::test_a").code == 0


def test_a_runner_that_a_test_starts_is_left_alone(gofer, project):
    inner = f"assert 'Ran 2 tests' in os.popen('{UNITTEST} inner 2>&1').read()"
    project(outer=inner).write({"inner.py": suite(a="pass", b="assert False")})

    ran = gofer("test", "--only", "test_outer", "--json").json

    assert (ran["status"], ran["counts"]["passed"], ran["failures"]) == ("passed", 1, [])


def test_a_secret_in_a_name_or_an_assertion_is_redacted(gofer, project, set_env):
    set_env(GITEA_TOKEN="hunter2hunter2hunter2")
    project(hunter2hunter2hunter2="assert False, 'hunter2' * 3")

    ran = gofer("test", "--json")

    assert ran.json["failures"] and "hunter2hunter2hunter2" not in ran.out


def test_names_are_read_in_either_kind_of_sandbox(each_sandbox, gofer, project):
    project(a="pass", b="assert app.RATE == 2")

    assert "test_app.py::T::test_b\n    assert 1 == 2" in gofer("test").out


@pytest.mark.parametrize(
    ("rate", "comparison"),
    [(1, "1 failure, also on main; none new"), (2, "2 failures, 1 also on main; 1 new")],
)
def test_a_failure_is_compared_with_the_base(gofer, project, rate, comparison):
    api = project(old="assert False", rate="assert app.RATE == 1")
    assert gofer("test", "--json").json["base"] is None
    api.git("checkout", "-qb", "topic")
    api.commit("Change", {"app.py": f"RATE = {rate}  # changed\n"})

    ran = gofer("test")

    assert (ran.code, ran.out.splitlines()[0].partition(": ")[2]) == (1, comparison)
    assert "test_app.py::T::test_old (also on main)" in ran.out


def test_a_failure_that_needs_other_tests_is_not_taken_for_new(gofer, project):
    project(a="app.RATE = 0", b="assert app.RATE").write({"notes.md": "Harmless.\n"})

    assert gofer("test", "--json").json["base"]["new"] == []


def test_a_test_that_needs_another_is_not_taken_for_an_old_failure(gofer, project):
    project(a="app.SET = app.RATE", b="assert app.SET == 1").write({"app.py": "RATE = 2\n"})

    assert gofer("test", "--json").json["base"]["new"] == ["test_app.py::T::test_b"]


def test_with_only_a_report_no_test_can_be_chosen(gofer, make_repo):
    make_repo("api", {"passed": PASSED})
    configure(test="cp passed out.xml", report="out.xml")

    ran = gofer("test", "--only", "pay.adds", "--json").json

    assert (ran["status"], "Set test_only" in ran["detail"]) == ("not_run", True)


@pytest.mark.parametrize(
    "command",
    [
        f"{PYTEST} -x",
        f"{PYTEST} -k 'not b' && {PYTEST} -k test_b",
        f"set -e; {PYTEST} -k 'not b'; {UNITTEST} -k test_b",
        f"{PYTEST} -k 'not b' || failed=1; grep -q 1 app.py || failed=1; exit $failed",
        f"{PYTEST} -k 'not b'; sleep 60",
    ],
)
def test_a_run_that_stopped_at_an_old_failure_does_not_say_none_new(
    gofer, project, set_env, command
):
    set_env(GOFER_TEST_TIMEOUT=4 if "sleep" in command else 100)
    api = project(command, a="assert False", b="assert app.RATE == 1")
    api.write({"app.py": "RATE = 2\n"})

    ran = gofer("test")

    assert (ran.code, "none new" in ran.out) == (1, False)
    assert "sleep" in command or "also on main; the rest is not known to pass" in ran.out


def test_a_script_whose_other_steps_pass_has_none_new(gofer, project):
    api = project(f"{PYTEST} && test -f app.py", a="assert False", b="pass")
    api.write({"app.py": "RATE = 2\n"})

    assert "1 failure, also on main; none new" in gofer("test").out


def test_the_same_name_failing_in_another_package_is_new(gofer, make_repo):
    configure(test=f"for each in a b; do (cd $each; {UNITTEST}) || failed=1; done; exit $failed")
    tests = {f"{package}/test_app.py": suite(rate="assert app.RATE") for package in "ab"}
    api = make_repo("api", tests | {"a/app.py": "RATE = 0\n", "b/app.py": "RATE = 1\n"})
    api.write({"a/app.py": "RATE = 1\n", "b/app.py": "RATE = 0\n"})

    ran = gofer("test", "--json").json

    assert ran["base"]["new"] == ["test_app.T.test_rate"]
    assert ran["counts"] == {"passed": 1, "failed": 1, "skipped": 0}


async def test_an_agent_hears_of_the_base_and_a_choice_is_not_the_cards_result(
    project, open_profile, new_context
):
    project(old="assert False, 'long broken'", rate="assert app.RATE == 1")
    async with run_with(await new_context(), "one") as agent:
        await agent.ok("edit_file", path="api/app.py", old="1", new="1  # one")
        chosen = await agent.ok("run_tests", tests=["test_app.py::T::test_rate"])
    assert ("1 passed" in chosen, agent.cards[0].tests.status) == (True, "not run")

    async with run_with(await new_context(), "one") as agent:
        await agent.ok("edit_file", path="api/app.py", old="one", new="uno")
        whole = await agent.call("run_tests")
    assert whole.text.startswith("Tests failed: 1 failure, also on main; none new.")
    assert "test_old (also on main)\n  AssertionError: long broken" in whole.text
    assert agent.cards[0].tests.fails_only_as_base_does


@pytest.mark.parametrize(
    "xml",
    [
        '\ufeff<?xml version="1.0"?><testsuite><testcase name="a"><error/></testcase></testsuite>',
        '\n<testsuites><testsuite><testsuite><testcase name="a" time="1,2"><failure/>'
        "</testcase></testsuite></testsuite></testsuites>",
        '<testsuites><testcase name="a"><failure>Boom</failure></testcase></testsuites>',
    ],
    ids=["a byte order mark", "nested suites", "no suite"],
)
def test_odd_reports_are_read(xml):
    assert [(case.id, case.status) for case in read_junit(xml.encode()).cases] == [("a", "failed")]


@pytest.mark.parametrize(
    ("log", "test"),
    [
        ("FAILED t/test_a.py::test_b[x - y] - assert 1 - 1", "t/test_a.py::test_b[x - y]"),
        ("ERROR app.db - refused\nERROR t/test_a.py - ImportError", "t/test_a.py"),
        ("=== RUN   TestB\nexit status 1\nFAIL\tx/a\t0.1s", "x/a"),
        ("FAIL: test_b (t.test_a.Case)", "t.test_a.Case.test_b"),
        ("[ERROR] a.BTest.c(int)[1] -- Time elapsed: 0.1 s <<< FAILURE!", "a.BTest#c"),
        ("--- FAIL: TestB (0.00s)\n    a_test.go:3: no\nFAIL\nFAIL\tx/a\t0.1s", "x/a::TestB"),
    ],
)
def test_other_versions_of_a_log_are_read(log, test):
    assert [case.id for case in failures_in_log(log)] == [test]


def test_a_test_that_fails_in_more_places_than_on_the_base_is_new(gofer, project):
    subtests = "for n in (1, 2):\n            with self.subTest(n): assert n > app.RATE"
    project(UNITTEST, it=subtests).write({"app.py": "RATE = 2\n"})

    assert gofer("test", "--json").json["base"]["new"] == ["test_app.T.test_it"]


@pytest.mark.parametrize("runner", ["pytest", "unittest"])
def test_the_hooks_are_no_part_of_the_projects_coverage(gofer, project, runner):
    coverage = f"{sys.executable} -m coverage"
    project(f"{coverage} run -m {runner} && {coverage} report --fail-under=100", a="pass")

    ran = gofer("test", "--json").json

    assert (ran["status"], ran["counts"]["passed"]) == ("passed", 1), ran["output"]


@pytest.mark.parametrize("test", ["test_a", "test_b"])
def test_a_test_can_be_chosen_from_either_of_two_runs_of_pytest(gofer, project, test):
    project(f"{PYTEST} -k 'not test_b' && {PYTEST} -k test_b", a="pass", b="pass")

    assert gofer("test", "--only", test).code == 0


@pytest.mark.parametrize("command", [PYTEST, UNITTEST])
def test_a_file_chooses_its_tests(gofer, project, command):
    project(command, a="pass").write({"test_other.py": suite(b="assert False")})

    assert gofer("test", "--only", "./test_app.py").code == 0


def test_a_makefile_that_the_command_does_not_run_keeps_no_hook_out(gofer, project):
    project(UNITTEST, a="pass").write({"Makefile": "other:\n\tPYTHONPATH=. true\n"})

    assert gofer("test", "--json").json["counts"] == {"passed": 1, "failed": 0, "skipped": 0}
