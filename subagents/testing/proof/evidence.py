"""Finding the tests that fail without a change and pass with it, every time."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from subagents.base.syntax import grammar_of
from subagents.core.test_run import TestFailure, TestRun
from subagents.sandbox.causes import NOT_FOUND_CODE
from subagents.testing.choosing import containers_of, few_of, file_of
from subagents.testing.paths import sets_up_tests, tree_with_entries
from subagents.testing.proof.change import ProposedChange
from subagents.testing.proof.definitions import is_in_file
from subagents.testing.proof.missing_names import missing_name
from subagents.testing.proof.runs import ProofRuns, with_only
from subagents.testing.proof.suite import changed_tests
from subagents.testing.runs import TestedTree

# With the two runs that found it, a test has then failed four times and passed four times. One
# that fails at random gets that far in at most one proof in 256.
_REPEATS_ALONE = 3
# Where only the whole command can be run, it is repeated this often on either side.
_REPEATS_OF_ALL = 1
# Up to this many tests are run by their names.
_MOST_CHOSEN = 200
# Where tests have no names, this stands for all of them.
ALL_OF_THEM = ""


@dataclass
class Evidence:
    """What has been learnt of the tests that pass with a change."""

    # Those that prove it, each with the new name whose lack is all that makes it fail, or None.
    proving: dict[str, str | None] = field(default_factory=dict)
    flaky: list[str] = field(default_factory=list)
    # Whether any test that the change touches was seen to pass without it.
    passes_without: bool = False
    # How a run without the change ended, if it could not say anything.
    obstacle: str = ""
    # These fail without the change, under IDs that no test has with it.
    stray_failures: list[str] = field(default_factory=list)


class EvidenceSearch:
    """Tries the change's own tests on the base's code first, and then ever more of the others."""

    def __init__(self, runs: ProofRuns, with_it: TestRun, flaky: Sequence[str]) -> None:
        self._runs = runs
        self._change = runs.change
        self._with_it = with_it
        self._can_choose = bool(with_it.counts) and runs.change.merged.commands.can_choose_tests
        passed = with_it.passed_tests.difference(flaky)
        self._passing = [test for test in with_it.ran_tests if test in passed]
        self._untried = set(self._passing if with_it.counts else [ALL_OF_THEM])
        self._old_neighbours: set[str] = set()
        self._evidence = Evidence(flaky=list(flaky))

    async def search(self) -> Evidence:
        evidence = self._evidence
        without_it = await _base_with_its_tests(self._change)
        own_tests = changed_tests(self._runs, self._passing)
        neighbours, has_unknown_reach = self._reach_of_other_edits()
        self._old_neighbours = set(neighbours).difference(own_tests)
        for tests, by_file in ((own_tests, False), (neighbours, bool(_files_of(neighbours)))):
            if not self._can_choose or (len(tests) > _MOST_CHOSEN and not by_file):
                has_unknown_reach |= bool(tests)
                tests = list(few_of(tests)) if self._can_choose else []
            if not evidence.proving:
                await self._try_alone(without_it, tests, by_file=by_file)
        if evidence.proving:
            return evidence
        # Data or a fixture may matter to any test. Otherwise only a test that is red already could
        # be mended by the change, and the base's own run shows those.
        tested = without_it if has_unknown_reach else self._change.base
        run = await self._runs.whole(tested, "running the tests without it")
        if has_unknown_reach:
            self._record_run_without_it(run, self._passing or [ALL_OF_THEM])
        await self._confirm(without_it, run, self._passing or [ALL_OF_THEM])
        return evidence

    def _reach_of_other_edits(self) -> tuple[list[str], bool]:
        """Return the tests in files that were edited outside of any test, as in a helper.

        Also return whether a file was edited that may matter to tests anywhere.
        """
        neighbours = []
        has_unknown_reach = False
        for file in self._change.files:
            if not file.changes_tests:
                continue
            in_file = [
                test for test in self._passing if is_in_file(test, file.path, file.definitions)
            ]
            has_unknown_reach |= not (self._with_it.counts and file.definitions)
            inside = {line for definition in file.definitions for line in definition.lines}
            lines = file.new_parts[1].split("\n")
            outside = (line for line in file.added_lines if line not in inside)
            if any("".join(lines[line - 1 : line]).strip() for line in outside):
                neighbours += in_file
        return neighbours, has_unknown_reach

    async def _try_alone(
        self, without_it: TestedTree, tests: Sequence[str], *, by_file: bool
    ) -> None:
        """Run some tests without the change, or with `by_file` the whole files that hold them.

        Those that a failure kept from running go again.
        """
        waiting = [test for test in tests if test in self._untried]
        while waiting:
            chosen = with_only(without_it, _files_of(waiting) if by_file else waiting)
            [run] = await self._runs.afresh([chosen], "running its tests without it")
            self._record_run_without_it(run, waiting)
            await self._confirm(without_it, run, waiting)
            rest = [test for test in waiting if test in self._untried]
            waiting = rest if run.has_stopped_early and len(rest) < len(waiting) else []

    def _record_run_without_it(self, run: TestRun, tests: Sequence[str]) -> None:
        """Note the tests that passed in a run without the change, or why none could."""
        passed = [test for test in tests if _has_passed(test, run)]
        self._untried.difference_update(passed)
        self._evidence.passes_without |= bool(passed)
        if not (passed or any(_failure_of(test, run) for test in tests)):
            self._evidence.obstacle = run.detail
        if run.counts and run.failures:
            known = {name for test in self._with_it.ran_tests for name in containers_of(test)}
            self._evidence.stray_failures += sorted(set(run.failed_tests) - known)

    async def _confirm(self, without_it: TestedTree, first: TestRun, tests: Sequence[str]) -> None:
        """Repeat, on both sides, those of some tests that failed in a `first` run without it."""
        failing = [test for test in tests if test in self._untried and _failure_of(test, first)]
        self._untried.difference_update(failing)
        failing = list(few_of(failing)) or failing[:1]
        if failing and self._can_choose:
            failing = await self._repeat(without_it, first, failing, are_alone=True)
        if failing and not self._evidence.proving:
            await self._repeat(without_it, first, failing, are_alone=False)

    async def _repeat(
        self, without_it: TestedTree, first: TestRun, tests: list[str], *, are_alone: bool
    ) -> list[str]:
        """Sort tests into proving and flaky ones. Return those that never passed when run alone."""
        times = _REPEATS_ALONE if are_alone else _REPEATS_OF_ALL
        chosen = tests if are_alone else ()
        sides = [with_only(without_it, chosen), with_only(self._change.merged, chosen)]
        runs = await self._runs.afresh(sides * times, "confirming its tests")
        need_others = []
        for test in tests:
            failures = [_failure_of(test, run) for run in (first, *runs[0::2])]
            passes = [_has_passed(test, run) for run in runs[1::2]]
            if are_alone and not any(passes):
                need_others.append(test)
            elif all(passes) and all(failure and not failure.is_flaky for failure in failures):
                self._add_proving(test, runs[0])
            else:
                self._evidence.flaky.append(test)
        return need_others

    def _add_proving(self, test: str, without_it: TestRun) -> None:
        """Count a test that always fails without the change, unless only a new import does that."""
        failure = _failure_of(test, without_it)
        assert failure
        is_its_own = failure.id == test
        # A compiler's complaint is only in the output.
        complaint = failure.message if is_its_own else f"{failure.message}\n{without_it.output}"
        name = missing_name(complaint, self._change.files)
        # An old test in a file that now imports a new name says nothing about that name.
        if not name or is_its_own or test not in self._old_neighbours:
            self._evidence.proving[test] = name


def _files_of(tests: Sequence[str]) -> list[str]:
    """Return the files that some IDs start with, or nothing if any of them names no file."""
    files = list(dict.fromkeys(map(file_of, tests)))
    return files if all("::" in test for test in tests) and all(map(grammar_of, files)) else []


def _has_passed(test: str, run: TestRun) -> bool:
    return run.status == "passed" if test == ALL_OF_THEM else test in run.passed_tests


def _failure_of(test: str, run: TestRun) -> TestFailure | None:
    """Return a test's failure in a run, or that of its file, or of the run as a whole."""
    if run.status != "failed" or run.code == NOT_FOUND_CODE or _has_passed(test, run):
        return None
    if test == ALL_OF_THEM or not (run.failures or run.ran_tests):
        return TestFailure("the whole run")
    containers = containers_of(test)
    return next((failure for failure in run.failures if failure.id in containers), None)


async def _base_with_its_tests(change: ProposedChange) -> TestedTree:
    """Return the base's code with the change's tests.

    Its manifests and build files come too, which its tests may need, unless they are the change.
    """
    code = [file for file in change.files if file.changes_code]
    is_only_set_up = all(sets_up_tests(file.path) for file in code)
    git = change.base.git
    entries = []
    for file in change.files:
        if file.is_test or (sets_up_tests(file.path) and not is_only_set_up):
            entries.append(file.entry)
        elif file.changes_tests and file.old:
            text = f"{file.old_parts[0]}\n{file.new_parts[1].strip()}\n"
            blob = await git.git("hash-object", "-w", "--stdin", stdin=text.encode())
            entries.append(file.entry._replace(id=blob.text))
    return replace(change.base, tree=await tree_with_entries(git, change.base_commit, entries))
