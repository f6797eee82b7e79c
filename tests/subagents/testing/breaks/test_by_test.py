"""The search for breaks in a project whose runner names its tests."""

import pytest

from tests.support.mirrors import branch
from tests.support.projects import configure
from tests.support.runners import PYTEST, UNITTEST, show_pytest, suite

RENAMES = {"app.py": "NEW = 1\n"}
USES_OLD_NAME = {"test_user.py": suite(user="app.OLD")}


@pytest.fixture
def radar(sandbox, monkeypatch, make_repo, gofer):
    show_pytest(monkeypatch)

    def search(tests, command=UNITTEST, more_files=None, **branches):
        configure(test="sh check.sh")
        files = {"app.py": "OLD = 1\n", "test_app.py": suite(**tests), "check.sh": command}
        api = make_repo("api", files | (more_files or {}))
        for name, changes in ({"idle": {"idle": ""}} | branches).items():
            branch(api, name, changes)
        ran = gofer("radar", "--test", "--json")
        assert ran.json["halts"] == [], ran.err
        return ran.json

    return search


def pairs(found):
    return [sorted(each["branches"]) for each in found["breaks"]]


def test_a_pair_is_found_by_its_test_though_the_default_branch_is_red(radar, gofer):
    found = radar({"old": "assert False"}, a=RENAMES, b=USES_OLD_NAME)

    assert pairs(found) == [["a", "b"]]
    assert [each["id"] for each in found["breaks"][0]["failed_tests"]] == ["test_user.T.test_user"]
    assert found["old_failures"] == [{"repo": "api", "tests": ["test_app.T.test_old"]}]
    assert "AttributeError" in gofer("radar", "--test").out


def test_a_red_default_branch_with_nothing_new_is_not_called_clean(radar, gofer):
    assert radar({"old": "assert False"}, a=RENAMES)["breaks"] == []

    assert gofer("radar", "--test").out.startswith("No new failures · the default branch is red")


def test_one_run_is_enough_where_nothing_is_broken(radar):
    assert radar({"fine": "pass"}, a=RENAMES)["runs"] == 1


def test_a_break_that_stops_the_run_does_not_hide_another(radar):
    imports_old_name = {"test_import.py": "from app import OLD\n"}

    found = radar({"fine": "pass"}, PYTEST, a=RENAMES, b=imports_old_name, c=USES_OLD_NAME)

    assert sorted(pairs(found)) == [["a", "b"], ["a", "c"]]


def test_a_pair_that_fails_only_among_other_tests_is_found(radar):
    pollutes = {"test_a.py": suite(spoils="app.OLD = 0")}
    suffers = {"test_z.py": suite(suffers="assert app.OLD")}

    assert pairs(radar({"fine": "pass"}, a=pollutes, b=suffers)) == [["a", "b"]]


def test_a_third_branch_that_narrows_the_script_hides_no_break(radar):
    narrows = {"check.sh": f"{UNITTEST} test_app"}

    assert pairs(radar({"fine": "pass"}, a=RENAMES, b=USES_OLD_NAME, c=narrows)) == [["a", "b"]]


def test_a_third_branch_that_removes_the_test_hides_no_break(radar):
    tests = {"fine": "pass", "one": "assert not (os.path.exists('a') and os.path.exists('b'))"}
    removes = {"test_app.py": suite(fine="pass")}

    assert pairs(radar(tests, a={"a": ""}, b={"b": ""}, c=removes)) == [["a", "b"]]


@pytest.mark.parametrize("is_on_default", [True, False])
def test_a_test_that_needs_another_is_neither_old_nor_its_own_branchs_fault(radar, is_on_default):
    needing = {"test_needs.py": suite(a="app.SET = hasattr(app, 'OLD')", b="assert app.SET")}
    if is_on_default:
        found = radar({"fine": "pass"}, more_files=needing, a=RENAMES)
    else:
        found = radar({"fine": "pass"}, a=RENAMES, b=needing)

    assert (pairs(found), found["old_failures"]) == ([["a"] if is_on_default else ["a", "b"]], [])
