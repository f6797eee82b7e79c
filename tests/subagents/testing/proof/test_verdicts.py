"""The verdict that `gofer prove` gives to each kind of change."""

from dataclasses import replace

import pytest

from subagents.testing.proof import changed_files
from subagents.testing.proof.runs import ProofRuns
from tests.support.mirrors import branch
from tests.support.projects import configure
from tests.support.refunds import APP, FIXED, ROUNDS, with_tests
from tests.support.runners import PYTEST, UNITTEST, show_pytest, suite


@pytest.fixture
def api(sandbox, make_repo, monkeypatch):
    show_pytest(monkeypatch)
    configure(test=PYTEST)
    return make_repo("api", {"app.py": APP} | with_tests())


@pytest.fixture
def prove(gofer, api):
    def run(files, *options):
        branch(api, "fix", files)
        ran = gofer("prove", "--changes", "fix", "--json", *options)
        assert ran.code == 0, ran.err
        return ran.json

    return run


@pytest.mark.parametrize("command", [PYTEST, UNITTEST])
def test_a_fix_whose_test_fails_without_it_is_proven(gofer, api, command):
    configure(test=command, lint="true")
    api.commit("Long broken", {"test_old.py": suite(old="assert False")})
    unused = "\n\ndef unused():\n    # Nothing calls this.\n    one = 1\n    return one\n"
    branch(api, "fix", {"app.py": FIXED["app.py"] + unused} | with_tests(rounds=ROUNDS))
    api.commit("Main moves on", {"app.py": f'"""Refunds."""\n\n{APP}'})

    ran = gofer("prove", "--changes", "fix")

    test = "test_app.py::T::test_rounds" if command == PYTEST else "test_app.T.test_rounds"
    assert ran.out.splitlines() == [
        "fix against main in api is proven",
        f"✅ {test} fails without it, passes with it",
        "✅ 2 pass on today's main; 1 fails there too",
        "✅ lint is clean",
        "⚠️ app.py:7-8 is run by no test",
    ]
    assert api.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("files", "verdict", "needs_test"),
    [
        (FIXED | with_tests(more="assert app.refund(8) == 4"), "passes_without", True),
        (FIXED, "no_test", True),
        (FIXED | with_tests(rounds=f"self.skipTest('later'); {ROUNDS}"), "no_test", True),
        (with_tests(rounds=ROUNDS), "failing", False),
        ({"app.py": "def refund(cents):\n    return 0\n"}, "failing", True),
        ({"app.py": "def refund(:\n"}, "failing", True),
        ({"README.md": "Refunds.\n", "docs/flow.png": "\0"}, "no_test", False),
        ({"app.py": f'"""Refunds."""\n# Halves.\n{APP}'}, "no_test", False),
        ({".github/workflows/test.yml": "on: push\n"}, "no_test", True),
        ({"docs/requirements.txt": "sphinx\n"}, "no_test", True),
        ({"test_run.py": "RUNS = 1\n"}, "no_test", True),
        ({"app.py": f"#!/bin/sh\n{APP}"}, "no_test", True),
        (
            {"test_app.py": "", "test_moved.py": with_tests()["test_app.py"]},
            "passes_without",
            False,
        ),
        ({"test_app.py": suite(other="pass")}, "passes_without", True),
        (with_tests(more="assert app.refund(8) == 4"), "passes_without", False),
    ],
)
def test_other_changes_are_not_proven(prove, files, verdict, needs_test):
    proof = prove(files)

    assert (proof["verdict"], proof["needs_test"]) == (verdict, needs_test), proof


@pytest.mark.parametrize("use", ["app.fee(1)", "from app import fee"])
def test_a_test_that_only_lacks_a_name_is_said_to(prove, use):
    tests = f"import app\ndef test_fee():\n    {use}\n"
    if use.startswith("from"):
        tests = f"{use}\ndef test_fee():\n    fee(1)\n"
    proof = prove({"app.py": f"{APP}def fee(cents): pass\n", "test_fee.py": tests})

    assert proof["verdict"] == "proven"
    assert proof["missing_names"] == [{"test": "test_fee.py::test_fee", "name": "fee"}]


def test_old_tests_in_a_file_that_imports_a_new_name_prove_nothing(prove):
    tests = f"from app import RATE\n{with_tests()['test_app.py']}"

    assert prove({"app.py": f"{APP}RATE = 1\n", "test_app.py": tests})["verdict"] == "no_test"


def test_a_failure_under_a_name_that_the_change_ends_is_no_pass(prove):
    tests = """import app, pytest
CENTS = [app.refund(3)]
@pytest.mark.parametrize("cents", CENTS)
def test_cents(cents): assert cents == 2
"""
    proof = prove(FIXED | {"test_cents.py": tests})

    assert (proof["verdict"], "test_cents[1] fails" in proof["reason"]) == ("unknown", True)


def test_an_old_test_that_fails_at_times_is_not_the_changes_fault(prove, api):
    at_times = "assert not os.path.exists(os.environ['GOFER_HARNESS'] + '/measured.json')"
    api.commit("Flaky", {"test_old.py": suite(old=at_times)})

    proof = prove(FIXED | with_tests(rounds=ROUNDS))

    assert (proof["verdict"], proof["flaky_tests"]) == ("proven", ["test_old.py::T::test_old"])


def test_code_that_was_not_read_is_not_said_to_be_run(prove, monkeypatch):
    monkeypatch.setattr(changed_files, "_MOST_FILES_READ", 2)

    proof = prove(FIXED | with_tests(rounds=ROUNDS) | {"a.md": "A.\n", "zed.py": "Z = 1\n"})

    assert (proof["unrun_lines"], proof["unmeasured_files"]) == ([], ["zed.py"])


def test_only_the_edited_lines_of_a_moved_file_count_as_changed(prove, api, gofer):
    fees = "".join(f"def fee_{n}():\n    return {n}\n" for n in range(5))
    api.commit("Add fees", {"fees.py": fees})
    api.git("checkout", "-b", "move")
    api.git("mv", "fees.py", "charges.py")
    edited = {"charges.py": fees.replace("return 4", "return 40")}
    api.commit("Move fees", edited | {"test_charges.py": suite(imports="import charges")})

    unrun = gofer("prove", "--changes", "move", "--json").json["unrun_lines"]

    assert [tuple(each.values()) for each in unrun] == [("charges.py", 10, 10)]


def test_a_flaky_test_proves_nothing(prove):
    """It passes under the measuring of the first run, and then only without its neighbour."""
    measured = "os.path.exists(os.environ['GOFER_HARNESS'] + '/measured.json')"
    at_times = f"assert {measured} or (app.refund(3) == 2 and os.mkdir('/proc/x'))"

    proof = prove(FIXED | with_tests(rounds=at_times))

    assert (proof["verdict"], proof["flaky_tests"]) == ("unknown", ["test_app.py::T::test_rounds"])


def test_a_test_that_needs_another_is_confirmed_by_the_whole_command(prove, api):
    api.commit("Prepare", with_tests(first="app.READY = True"))

    proof = prove(FIXED | with_tests(first="app.READY = True", rounds=f"app.READY; {ROUNDS}"))

    assert (proof["verdict"], proof["tests"]) == ("proven", ["test_app.py::T::test_rounds"])


def test_a_test_that_is_red_on_the_base_proves_the_change_that_mends_it(prove, api):
    api.commit("A red test", with_tests(rounds=ROUNDS))

    assert prove(FIXED)["tests"] == ["test_app.py::T::test_rounds"]


def test_a_change_whose_own_test_still_fails_is_failing(prove, api):
    api.commit("A red test", with_tests(rounds=ROUNDS))

    proof = prove({"app.py": f"{APP}RATE = 1\n"} | with_tests(rounds=f"{ROUNDS}, 'still'"))

    assert proof["verdict"] == "failing"


def test_a_red_namesake_in_another_class_is_not_the_changes_own_test(prove, api):
    other = "class Old(unittest.TestCase):\n    def test_rounds(self):\n        assert False\n"
    api.commit("Long broken", {"test_app.py": with_tests()["test_app.py"] + other})

    proof = prove(FIXED | {"test_app.py": with_tests(rounds=ROUNDS)["test_app.py"] + other})

    assert (proof["verdict"], proof["tests"]) == ("proven", ["test_app.py::T::test_rounds"])


def test_new_data_for_an_old_test_is_a_test(prove, api):
    reads = "[self.assertEqual(app.refund(int(n)), 2) for n in open('tests/cases.txt')]"
    api.commit("Cases", {"tests/cases.txt": "4\n"} | with_tests(cases=reads))

    assert prove(FIXED | {"tests/cases.txt": "4\n3\n"})["verdict"] == "proven"


def test_a_runner_without_names_goes_by_its_exit_status(prove):
    check = {"tests/check.py": f"import app\n{ROUNDS}\n"}

    proof = prove(FIXED | check, "--run", "python3 -m tests.check")

    assert (proof["verdict"], proof["tests"], proof["counts"]) == ("proven", [], None)


def test_the_change_is_tested_on_todays_base(gofer, api):
    branch(api, "fix", FIXED | with_tests(rounds=ROUNDS))
    api.commit("Rely on it", {"test_new.py": suite(down="assert app.refund(1) == 0")})

    proof = gofer("prove", "--changes", "fix", "--json").json
    api.commit("Rewrite it", {"app.py": APP.replace("//", ">> 1 #")})
    conflicting = gofer("prove", "--changes", "fix", "--json").json

    assert (proof["verdict"], proof["failures"][0]["id"]) == (
        "failing",
        "test_new.py::T::test_down",
    )
    assert conflicting["verdict"] == "unknown"
    assert conflicting["reason"] == "it conflicts with today's main in app.py"


def test_a_removed_test_is_named(prove):
    proof = prove(FIXED | {"test_app.py": suite(rounds=ROUNDS)})

    assert (proof["verdict"], proof["lost_tests"]) == ("proven", ["test_app.py::T::test_even"])


def test_a_test_whose_parameter_is_the_time_is_not_taken_for_lost(api, prove):
    mark = "@pytest.mark.parametrize('now', [time.time()])"
    timed = f"import pytest, time\n{mark}\ndef test_now(now): ...\n"
    api.commit("Add a test", {"test_now.py": timed})

    proof = prove(FIXED | {"test_app.py": suite(rounds=ROUNDS)})

    assert proof["lost_tests"] == ["test_app.py::T::test_even"]


def test_tests_that_cannot_run_give_no_verdict(prove):
    proof = prove(FIXED | with_tests(rounds=ROUNDS), "--run", "no-such-program")

    assert (proof["verdict"], "did not run" in proof["reason"]) == ("unknown", True)


def test_without_changes_it_takes_what_is_staged_then_the_working_tree_then_the_branch(gofer, api):
    nothing = gofer("prove")
    api.git("checkout", "-qb", "fix")
    api.write(FIXED | {"test_more.py": suite(rounds=ROUNDS)})
    working = gofer("prove").out
    api.git("add", "app.py")
    staged = gofer("prove")
    api.commit("Round up", {})
    committed = gofer("prove").out

    assert (nothing.code, "There is nothing to test" in nothing.err) == (2, True)
    assert working.startswith("The uncommitted change in api is proven")
    assert "without other changes to 1 file" in staged.err
    assert staged.out.startswith("The staged change in api is not proven: it has no test")
    assert committed.startswith("fix against main in api is proven")


def test_a_guarded_file_is_not_named(gofer, api, set_env):
    set_env(GOFER_DENY="read_file(api/payroll.py)")
    branch(api, "fix", FIXED | with_tests(rounds=ROUNDS) | {"payroll.py": "PAY = 1\n"})

    ran = gofer("prove", "--changes", "fix", "--json")

    assert (ran.json["verdict"], "payroll" in ran.out + ran.err) == ("proven", False)


def test_a_script_that_the_tests_start_is_not_said_to_be_unrun(prove):
    starts = "import subprocess, sys; subprocess.run([sys.executable, 'tool.py'], check=True)"

    proof = prove(FIXED | with_tests(tool=starts) | {"tool.py": "print(1)\n", "idle.py": "A = 1\n"})

    assert proof["unmeasured_files"] == ["tool.py"]
    assert proof["unrun_lines"] == [{"path": "idle.py", "first": 1, "last": 1}]


def test_code_that_runs_in_a_cleared_environment_is_not_said_to_be_unrun(prove):
    starts = "import subprocess, sys; subprocess.run([sys.executable, '-m', 'tool'], env={})"

    proof = prove(FIXED | with_tests(tool=starts) | {"tool.py": "print(1)\n"})

    assert ("tool.py" in proof["unmeasured_files"], proof["unrun_lines"]) == (True, None)


@pytest.mark.parametrize(("was_flaky", "verdict"), [(False, "unknown"), (True, "proven")])
def test_a_change_is_not_proven_if_it_makes_an_old_test_flaky(
    was_flaky, verdict, prove, api, monkeypatch
):
    configure(test=UNITTEST)
    luck = "assert os.environ.get('LUCKY') or not app.RACES"
    api.commit("A race", {"app.py": f"{APP}RACES = {was_flaky}\n"} | with_tests(race=luck))
    afresh = ProofRuns.afresh

    async def every_other_run_is_lucky(self, trees, activity):
        lucky = [tree.varied(tree.selection, {"LUCKY": "1"}) for tree in trees[1::2]]
        mixed = list(trees)
        mixed[1::2] = lucky
        return await afresh(self, mixed, activity)

    async def as_if_the_base_had_passed(self, tested, run):
        return replace(
            run, base=replace((await compared(self, tested, run)).base, new=run.failed_tests)
        )

    compared = ProofRuns.compared
    monkeypatch.setattr(ProofRuns, "afresh", every_other_run_is_lucky)
    monkeypatch.setattr(ProofRuns, "compared", as_if_the_base_had_passed)

    proof = prove(
        {"app.py": f"{FIXED['app.py']}RACES = True\n"} | with_tests(race=luck, rounds=ROUNDS)
    )

    assert (proof["verdict"], "never in 16 runs" in proof["reason"]) == (verdict, not was_flaky)
