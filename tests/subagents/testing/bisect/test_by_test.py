"""A bisect of a project whose runner names its tests."""

import pytest

from tests.support.projects import configure
from tests.support.runners import PYTEST, UNITTEST, show_pytest, suite

RATE = "assert app.RATE == 1"
TAX = "assert app.TAX == 1"


@pytest.fixture
def history(sandbox, monkeypatch, make_repo):
    """Make twelve commits, where some change files, and give them all, from the good one on."""
    show_pytest(monkeypatch)

    def make(tests, changes, command=UNITTEST, **table):
        configure(test=command, **table)
        api = make_repo("api", {"app.py": "RATE = TAX = 1\n", "test_app.py": suite(**tests)})
        commits = [api.git("rev-parse", "HEAD")]
        for number in range(1, 13):
            commits.append(api.commit(f"Step {number}", changes.get(number, {"n": str(number)})))
        return commits

    return make


def bisect(gofer, commits):
    ran = gofer("bisect", "--good", commits[0], "--json")
    assert ran.code == 0, ran.err
    return ran.json


def test_only_the_failing_test_is_run_past_one_that_always_failed(gofer, history):
    # The third test would end a whole run on most of the commits between.
    crash = "os.path.exists('n') and open('n').read() not in ('4', '11', '12') and os._exit(3)"
    tests = {"rate": RATE, "old": "assert False", "third": crash}
    commits = history(tests, {5: {"app.py": "RATE = 2\n"}}, PYTEST)

    found = bisect(gofer, commits)

    assert (found["commit"], found["tests"]) == (commits[5], ["test_app.py::T::test_rate"])
    assert found["older_failures"] == ["test_app.py::T::test_old"]
    assert "assert 2 == 1" in found["failed_tests"][0]["message"]
    assert found["failures"] >= 4


def test_two_unrelated_failures_have_two_culprits(gofer, history):
    changes = {3: {"app.py": "RATE = 2\nTAX = 1\n"}, 9: {"app.py": "RATE = TAX = 2\n"}}
    commits = history({"rate": RATE, "rate_too": RATE, "tax": TAX}, changes)

    found = bisect(gofer, commits)

    [other] = found["other_culprits"]
    assert (found["commit"], len(found["tests"])) == (commits[3], 2)
    assert (other["commit"], other["tests"]) == (commits[9], ["test_app.T.test_tax"])
    assert gofer("bisect", "--good", commits[0]).out.startswith("2 commits broke api")


@pytest.mark.parametrize("command", [PYTEST, UNITTEST])
def test_a_test_that_is_newer_than_the_fault_is_carried_back(gofer, history, command):
    changes = {4: {"app.py": "RATE = 2\n"}, 10: {"test_new.py": suite(rate=RATE)}}
    commits = history({"other": "pass"}, changes, command)

    found = bisect(gofer, commits)

    assert found["commit"] == commits[4]
    assert f"carried back from {commits[10][:7]}" in found["reason"]


def test_a_test_that_came_with_its_feature_is_not_blamed_on_the_time_before(gofer, history):
    feature = {"app.py": "NEW = 1\n", "test_new.py": suite(new="assert app.NEW == 1")}
    commits = history({"other": "pass"}, {3: feature, 8: {"app.py": "NEW = 2\n"}})

    assert bisect(gofer, commits)["commit"] == commits[8]


def test_a_test_that_never_passed_is_the_fault_of_the_commit_that_added_it(gofer, history):
    commits = history({"other": "pass"}, {7: {"test_new.py": suite(new="assert False")}})

    found = bisect(gofer, commits)

    assert (found["commit"], "It added the test" in found["reason"]) == (commits[7], True)


def test_a_test_that_passes_alone_is_searched_with_the_whole_command(gofer, history):
    polluting = {"test_app.py": suite(a="app.RATE = 2", rate=RATE)}
    commits = history({"a": "pass", "rate": RATE}, {6: polluting})

    found = bisect(gofer, commits)

    assert (found["commit"], found["tests"]) == (commits[6], ["test_app.T.test_rate"])


def test_a_module_that_no_longer_imports_is_traced(gofer, history):
    commits = history({"rate": RATE}, {2: {"app.py": "import missing\n"}}, PYTEST)

    assert bisect(gofer, commits)["commit"] == commits[2]


def test_the_commit_that_touches_the_traceback_is_tried_first(gofer, history):
    commits = history(
        {"rate": "app.RATE and getattr(app, 'fail', int)()"},
        {11: {"app.py": "RATE = 1\ndef fail(): raise ValueError\n"}},
    )

    ran = gofer("bisect", "--good", commits[0], "--json")

    steps = [line for line in ran.err.splitlines() if "left" in line]
    assert (ran.json["commit"], len(steps)) == (commits[11], 2)
    assert "11 commits left" in steps[1]


@pytest.mark.parametrize(
    ("setup", "installs"),
    [
        ("curl -fs {url} >/dev/null; mkdir deps", "one"),
        ("curl -fs {url} >/dev/null; mkdir .venv; cat *.py >/dev/null", "one"),
        ("curl -fs {url} >/dev/null; cat ap?.py > built", "many"),
    ],
    ids=["reads no code", "leaves only packages", "builds"],
)
def test_setup_runs_once_unless_it_builds_the_code(
    gofer, history, registry, set_env, setup, installs
):
    set_env(GOFER_SETUP_HOSTS=registry.host)
    tests = {
        "rate": "assert '2' not in open('built' if os.path.exists('built') else 'app.py').read()"
    }
    commits = history(tests, {5: {"app.py": "RATE = 2\n"}}, setup=setup.format(url=registry.url))

    assert bisect(gofer, commits)["commit"] == commits[5]
    assert ("one" if len(registry.requests) == 1 else "many") == installs


@pytest.mark.parametrize("needs_from", [0, 3])
@pytest.mark.parametrize("has_good", [True, False])
def test_a_test_that_needs_another_is_not_blamed_on_the_commit_since_which_it_does(
    gofer, history, needs_from, has_good
):
    needing = {"a": "app.SET = app.RATE", "b": "assert app.SET == 1"}
    changes = {needs_from: {"test_app.py": suite(**needing)}, 8: {"app.py": "RATE = 2\n"}}
    commits = history({"b": RATE} if needs_from else needing, changes)

    found = bisect(gofer, commits) if has_good else gofer("bisect", "--json").json

    assert (found["commit"], found["older_failures"]) == (commits[8], [])
