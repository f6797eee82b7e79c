"""`gofer flaky` on real runs of pytest and unittest."""

import subprocess

import pytest

from tests.support.projects import configure
from tests.support.runners import PYTEST, UNITTEST, show_pytest, suite
from tests.support.tools import run_with

BYSTANDERS = {f"m{number}": "pass" for number in range(6)}
IDS = {PYTEST: "test_app.py::T::test_{}", UNITTEST: "test_app.T.test_{}"}


@pytest.fixture
def project(sandbox, monkeypatch, make_repo):
    show_pytest(monkeypatch)

    def make(command=UNITTEST, **tests):
        configure(test=command)
        return make_repo("api", {"app.py": "SEEN = set()\n", "test_app.py": suite(**tests)})

    return make


def verdict(gofer, *arguments):
    ran = gofer("flaky", *arguments, "--json")
    assert ran.code == 0, ran.err
    [test] = ran.json["tests"]
    return test


def fails(repo, command):
    ran = subprocess.run(["bash", "-c", command], cwd=repo.path, capture_output=True, text=True)
    return ran.returncode == 1 and "AssertionError" in ran.stdout + ran.stderr


@pytest.mark.parametrize("command", IDS, ids=["pytest", "unittest"])
def test_the_test_that_breaks_it_is_named_though_it_comes_later(gofer, project, command):
    api = project(command, a="assert not app.SEEN", **BYSTANDERS, n="app.SEEN.add(1)", z="pass")

    found = verdict(gofer, "api", IDS[command].format("a"))

    assert (found["verdict"], found["polluter"]) == ("order", IDS[command].format("n"))
    assert fails(api, found["command"])


@pytest.mark.parametrize("command", IDS, ids=["pytest", "unittest"])
def test_the_test_that_it_needs_is_named(gofer, project, command):
    api = project(command, a="app.SEEN.add(1)", **BYSTANDERS, z="assert app.SEEN")

    found = verdict(gofer, IDS[command].format("z"))

    assert (found["verdict"], found["polluter"]) == ("order", IDS[command].format("a"))
    assert "which it needs" in found["reason"] and fails(api, found["command"])


def test_a_probe_finds_a_polluter_that_a_later_test_cleans_up_after_in_few_runs(gofer, project):
    project(PYTEST, a="assert not app.SEEN", b="app.SEEN.add(1)", c="app.SEEN.clear()")

    ran = gofer("flaky", IDS[PYTEST].format("a"), "--json").json

    assert (ran["tests"][0]["polluter"], ran["runs"]) == (IDS[PYTEST].format("b"), 5)


def test_two_tests_that_break_it_only_together_are_both_named(gofer, project):
    project(a="app.SEEN.add(1)", **BYSTANDERS, n="app.SEEN.add(2)", z="assert len(app.SEEN) < 2")

    assert "test_a and test_app.T.test_n" in verdict(gofer, "test_app.T.test_z")["reason"]


@pytest.mark.parametrize(
    ("body", "cause", "variable"),
    [
        ("assert list({'a', 'b'}) == ['a', 'b']", "hash_seed", "PYTHONHASHSEED"),
        ("assert time.localtime(0).tm_year == 1970", "timezone", "TZ"),
    ],
)
def test_a_variable_is_named_with_a_value_that_fails_and_one_that_passes(
    gofer, project, body, cause, variable
):
    api = project(it=body)

    found = verdict(gofer, "test_it")

    assert (found["id"], found["verdict"]) == ("test_app.T.test_it", cause)
    assert fails(api, found["command"]) and f"{variable}={found['fails_with']} " in found["command"]
    assert not fails(api, f"{variable}={found['passes_with']} {UNITTEST}")


@pytest.mark.parametrize(("body", "expected"), [("assert False", "broken"), ("pass", "stable")])
def test_a_test_that_always_ends_one_way_is_not_flaky(gofer, project, body, expected):
    project(it=body, other="pass")

    found = verdict(gofer, "test_it")

    assert (found["verdict"], found["passes"] * found["failures"]) == (expected, 0)
    assert found["failures"] > 10 or found["passes"] >= 30


def test_a_test_that_fails_by_itself_at_times_is_random(gofer, project, monkeypatch):
    # Each run has a new folder and no network, so only the clock can make runs differ.
    project(it="assert time.time_ns() // 1000 % 2")
    monkeypatch.setattr("subagents.testing.flaky.causes._CONFIRMING_RUNS", 10)

    found = verdict(gofer, "test_it")

    assert (found["verdict"], found["passes"] > 0, found["failures"] > 0) == ("random", True, True)
    assert "for run in" in found["command"]


def test_a_hunt_finds_what_the_usual_order_hides(gofer, project):
    project(PYTEST, a="assert not app.SEEN", **BYSTANDERS, z="app.SEEN.add(1)")

    ran = gofer("flaky")

    assert ran.out.startswith("1 flaky test in api\n\ntest_app.py::T::test_a: order\n")
    assert "The hunt through 8 tests" in ran.out


def test_a_hunt_that_a_cap_stops_says_what_it_left(gofer, project, set_env):
    set_env(GOFER_MAX_TEST_RUNS=8)
    project(a="assert False", b="pass")

    ran = gofer("flaky")

    assert ran.out.startswith("1 failure with no verdict") and "GOFER_MAX_TEST_RUNS" in ran.out


def test_a_command_that_is_not_plain_is_reproduced_through_gofer(gofer, project):
    project(f"true && {UNITTEST}", a="assert not app.SEEN", z="app.SEEN.add(1)")

    program, *arguments = verdict(gofer, "test_a")["command"].split()

    assert (program, gofer(*arguments, "--json").json["counts"]["failed"]) == ("gofer", 1)


@pytest.mark.parametrize(
    ("command", "test", "code", "words"),
    [
        (UNITTEST, ["test_typo"], 2, "no test is called test_typo"),
        ("true", [], 1, "set report and test_only"),
        (f"echo 'import missing' > app.py; {PYTEST}", [], 1, "mend that first"),
    ],
)
def test_what_cannot_be_examined_gets_no_verdict(gofer, project, command, test, code, words):
    project(command, it="pass")

    ran = gofer("flaky", "api", *test, "--json")

    assert (ran.code, words in ran.json["error"]) == (code, True), ran.err


async def test_a_fix_passes_only_once_the_reproduction_does(project, open_profile, new_context):
    project(a="assert not app.SEEN", z="app.SEEN.add(1)")
    async with run_with(await new_context(), "one") as agent:
        found = await agent.ok("flaky", test="test_app.T.test_a", to_fix=True)
        await agent.ok("edit_file", path="api/app.py", old="set()", new="set([])")
        no_fix = await agent.call("run_tests")
    assert "fails after test_app.T.test_z" in found
    assert "the reproduction of test_app.T.test_a still fails" in no_fix.text
    assert agent.cards[0].tests.status == "failed"

    async with run_with(await new_context(), "one") as agent:
        await agent.ok("edit_file", path="api/test_app.py", old="def test_a", new="def gone")
        assert "cannot be run" in (await agent.call("run_tests")).text
        await agent.ok("edit_file", path="api/test_app.py", old="def gone", new="def test_a")
        await agent.ok("edit_file", path="api/test_app.py", old="app.SEEN.add(1)", new="pass")
        assert "test_app.T.test_a passes" in await agent.ok("run_tests")


def test_a_hunt_in_which_an_order_crashes_the_suite_is_not_called_clean(gofer, project):
    project(a="app.SEEN and os._exit(1)", z="app.SEEN.add(1)")

    assert "unexplained failure" in gofer("flaky").out.splitlines()[0]
