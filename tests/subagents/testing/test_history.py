"""Which tests the history calls flaky, and who may see them."""

from dataclasses import replace
from datetime import timedelta

import pytest

from subagents.core import test_run
from subagents.store.base import now
from subagents.testing import history
from subagents.testing.flaky.known import may_see_test
from tests.support.projects import configure
from tests.support.runners import UNITTEST, show_pytest, suite

PASSED = test_run.TestRun("passed", ran_tests=("a", "b"))
FAILED = replace(PASSED, status="failed", failures=(test_run.TestFailure("a"),))
NONE = test_run.TestRun("not run")


@pytest.mark.parametrize(
    ("last", "run", "is_flaky"),
    [
        (PASSED, FAILED, True),
        (FAILED, PASSED, True),
        (FAILED, FAILED, False),
        (NONE, PASSED, False),
    ],
)
def test_a_test_is_flaky_once_it_ends_both_ways_on_the_same_files(last, run, is_flaky):
    known = history.TestHistory([history.TestRecord(id="a")])

    known.note_run(run, last)

    assert (known.records["a"].is_flaky, list(known.records)) == (is_flaky, ["a"])


def test_a_test_is_no_longer_flaky_after_a_month():
    assert not history.TestRecord(id="a", flaky_at=now() - timedelta(days=31)).is_flaky


@pytest.mark.postgres
async def test_the_history_is_bounded_and_keeps_the_flaky_tests(make_repo, new_context):
    make_repo("api")
    context = await new_context()
    [api] = context.scope.repositories

    def fill(known):
        known.note_run(FAILED, PASSED)
        for number in range(300):
            known.note_ci_failure(f"t{number}", history.JobFailure("main", "abc", number, ""))

    await context.database.write(lambda session: history.change_history(session, api, fill))

    kept = await context.database.read(lambda session: history.read_history(session, api))
    assert (len(kept.records), kept.records["a"].is_flaky) == (200, True)


def test_two_runs_that_differ_mark_the_test(sandbox, gofer, make_repo, monkeypatch, tmp_path):
    show_pytest(monkeypatch)
    (switch := tmp_path / "switch").mkdir()
    monkeypatch.setenv("GOFER_SANDBOX_PATHS", str(switch), prepend=",")
    configure(test=UNITTEST)
    make_repo("api", {"app.py": "", "test_app.py": suite(a=f"assert not os.listdir('{switch}')")})
    assert gofer("test").code == 0

    (switch / "on").touch()

    assert "test_app.T.test_a (known to be flaky)" in gofer("test").out


@pytest.mark.parametrize(
    ("test", "is_seen"),
    [
        ("hr/test_pay.py::test_rate", False),
        ("hr.test_pay.Rate.test_rounds", False),
        ("example.com/shop/hr::TestPay", False),
        ("/home/runner/work/api/hr/pay.test.js::rounds", False),
        ("tests/test_hr.py::test_rate[hr]", True),
    ],
)
async def test_a_test_in_a_hidden_file_is_not_named(make_repo, new_context, set_env, test, is_seen):
    make_repo("api")
    set_env(GOFER_DENY="read_file(api/hr)")
    context = await new_context()

    assert may_see_test(context, context.scope.repositories[0], test) == is_seen
