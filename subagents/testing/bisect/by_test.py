"""A bisect that runs only the tests that fail, and finds a culprit for each unrelated failure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from subagents.base.errors import LimitError, UsageError
from subagents.core.test_run import TestFailure
from subagents.git.queries import list_commits
from subagents.git.repository import Repository
from subagents.testing.bisect.search import Bisection, Conclusion
from subagents.testing.choosing import containers_of, few_of
from subagents.testing.search_runner import EVERY_TEST, Focus, SearchRunner
from subagents.testing.tally import TestTally
from subagents.testing.trial_merges import Commits

MOST_COMMITS = 10_000
_MOST_SEARCHES = 4
# With no good commit given, a new test is carried back this far.
_MOST_CARRIED_BACK = 255


@dataclass(frozen=True, kw_only=True)
class BisectFinding:
    """How one search ended."""

    conclusion: Conclusion
    focus: Focus
    # The commit that passes, if the search has confirmed or found one.
    good: str | None
    # The commits that are still suspected, the newest first.
    suspects: tuple[str, ...]
    # The tests whose failures this explains. A search with no names has none.
    tests: tuple[str, ...] = ()
    # The culprit has added the test, which passes on no commit that was tried.
    has_never_passed: bool = False

    @property
    def rank(self) -> tuple[bool, bool, bool]:
        """Return a sort key that puts the findings first which tell most."""
        verdict = self.conclusion.verdict
        return verdict != "culprit", self.has_never_passed, verdict != "flaky"


class BisectionByTest:
    """The searches for what made the tests fail on `bad`, after `good` if that is given."""

    def __init__(
        self, runner: SearchRunner, repository: Repository, bad: str, good: str | None
    ) -> None:
        self._runner = runner
        self._repository = repository
        self._bad = bad
        self._good = good
        # The tests that fail on `bad`, by their IDs, and those of them that fail on `good` too.
        self.failures: dict[str, TestFailure] = {}
        self.older_failures: list[str] = []

    async def run(self) -> list[BisectFinding]:
        """Return at least one finding."""
        findings: list[BisectFinding] = []
        try:
            whole = await self._runner.tally_once((self._bad,), EVERY_TEST, "finding what fails")
            if whole.has_report and whole.failures:
                self.failures = {failure.id: failure for failure in whole.named_failures}
            if few_of(list(self.failures)):
                await self._search_by_tests(findings)
        except LimitError as error:
            findings.append(await self._finding_at_a_cap(error))
        return findings or [await self._search(EVERY_TEST)]

    async def _finding_at_a_cap(self, error: LimitError) -> BisectFinding:
        """Return the finding for a cap that is reached outside of any one search."""
        commits = await read_range(self._repository, self._bad, [self._good]) if self._good else {}
        conclusion = Conclusion.at_a_cap(error)
        suspects = tuple(reversed(list(commits)))
        return BisectFinding(conclusion=conclusion, focus=EVERY_TEST, good=None, suspects=suspects)

    async def _search_by_tests(self, findings: list[BisectFinding]) -> None:
        """Add a finding for each failure that no earlier finding explains."""
        waiting, needing_others = await self._classify_failures()
        for _ in range(_MOST_SEARCHES):
            if not waiting:
                break
            test = waiting.pop(0)
            finding = await self._search_by(test)
            if not await self._holds_for_whole_command(finding):
                needing_others.append(test)
                continue
            explained = await self._also_broken(finding, waiting)
            findings.append(replace(finding, tests=(test, *explained)))
            if finding.conclusion.is_capped:
                return
            waiting = [other for other in waiting if other not in explained]
        if any(each.conclusion.commit and not each.has_never_passed for each in findings):
            return
        if needing_others:
            findings.append(await self._search(Focus(tests=tuple(needing_others))))
        elif not findings:  # Every failure is old, which a search by one of them will say.
            findings.append(await self._search_by(self.older_failures[0]))

    async def _classify_failures(self) -> tuple[list[str], list[str]]:
        """Note the old failures. Return the new ones that can be searched alone, and the others."""
        failing = few_of(list(self.failures))
        ends = [self._bad, self._good] if self._good else [self._bad]
        on_bad, *on_good = await self._tally_alone(ends, failing, "checking both ends")
        unclear = [test for test in failing if any(_fails(test, tally) for tally in on_good)]
        if unclear and self._good:
            whole = await self._runner.tally_once(
                (self._good,), EVERY_TEST, "checking the good end"
            )
            self.older_failures = [test for test in unclear if _fails(test, whole)]
        newer = [test for test in failing if test not in self.older_failures]
        alone = [test for test in newer if on_bad.has_report and _fails(test, on_bad)]
        alone = [test for test in alone if test not in unclear]
        return alone, [test for test in newer if test not in alone]

    async def _holds_for_whole_command(self, finding: BisectFinding) -> bool:
        """Return whether a search by one test alone has found what the whole command would show.

        It has not if the test passes alone, or fails only for the lack of another test.
        """
        conclusion = finding.conclusion
        if conclusion.verdict == "not_reproduced":
            return False
        commit = conclusion.commit or conclusion.failing_too
        if not commit:
            return True
        focus = replace(finding.focus, is_alone=False)
        activity = f"running the whole command on {commit[:7]}"
        whole = await self._runner.tally_once((commit,), focus, activity)
        return not (whole.passes and finding.tests[0] in whole.ran_tests)

    async def _search_by(self, test: str) -> BisectFinding:
        """Search with one test alone. If the culprit has added it, carry it back and go on."""
        finding = await self._search(Focus(tests=(test,), is_alone=True))
        culprit = finding.conclusion.commit
        if not culprit:
            return finding
        parents = await self._parents_of(culprit)
        on_parents = await self._tally_alone(parents, (test,), "checking the parents")
        if not all(tally.absent_tests for tally in on_parents):
            return finding
        return await self._carry_back(finding, culprit, parents[0])

    async def _carry_back(
        self, finding: BisectFinding, added_in: str, parent: str
    ) -> BisectFinding:
        """Return the older culprit for a test that `added_in` has added, or else `finding`."""
        focus = replace(finding.focus, tests_from=added_in)
        activity = "carrying the test back"
        if not (await self._runner.tally_once((parent,), focus, activity)).failures:
            return finding
        good = None
        if self._good and (await self._runner.tally_once((self._good,), focus, activity)).passes:
            good = self._good
        earlier = await self._first_parents(parent)
        if not self._good:
            earlier = earlier[:_MOST_CARRIED_BACK]
        older = await self._search_between(focus, parent, good, earlier)
        conclusion = older.conclusion
        if conclusion.commit and not await self._is_absent_before(conclusion.commit, focus):
            remark = f"The test is newer, so it was carried back from {added_in[:7]}."
            return replace(older, conclusion=_with_remark(conclusion, remark))
        if conclusion.is_capped or conclusion.verdict == "flaky":
            return older
        remark = "It added the test, which fails on the older commits that were tried as well."
        conclusion = _with_remark(finding.conclusion, remark)
        return replace(finding, conclusion=conclusion, has_never_passed=True)

    async def _is_absent_before(self, commit: str, focus: Focus) -> bool:
        """Return whether a commit's parent passes only because the test does not run there."""
        [parent, *_] = await self._parents_of(commit)
        tally = await self._runner.tally_once((parent,), focus, "checking the parents")
        return bool(tally.absent_tests)

    async def _also_broken(self, finding: BisectFinding, tests: Sequence[str]) -> list[str]:
        """Return those of `tests` that fail on a finding's culprit, and on none of its parents."""
        culprit = finding.conclusion.commit
        if not (culprit and tests):
            return []
        commits = [culprit, *await self._parents_of(culprit)]
        on_culprit, *on_parents = await self._tally_alone(
            commits, tuple(tests), "checking the other failures", finding.focus.tests_from
        )
        return [
            test
            for test in tests
            if _fails(test, on_culprit)
            and all(tally.knows_each_test and not _fails(test, tally) for tally in on_parents)
        ]

    async def _search(self, focus: Focus) -> BisectFinding:
        earlier = [] if self._good else await self._first_parents(self._bad)
        return await self._search_between(focus, self._bad, self._good, earlier)

    async def _search_between(
        self, focus: Focus, bad: str, good: str | None, earlier: Sequence[str]
    ) -> BisectFinding:
        search = Bisection(
            self._runner.focused_on(focus),
            partial(read_range, self._repository),
            await self._commits_near_failure(focus, bad),
        )
        conclusion = await search.run(bad, good, earlier)
        return BisectFinding(
            conclusion=conclusion,
            focus=focus,
            good=search.good,
            suspects=tuple(search.suspects.left) if search.suspects else (),
            tests=focus.tests,
        )

    async def _commits_near_failure(self, focus: Focus, bad: str) -> set[str]:
        """Return the commits that touch a file in the tracebacks of the tests in focus."""
        files = {file for test in focus.tests for file in self.failures[test].files}
        # Some tracebacks give only a file's name, or its path in a package.
        pathspecs = [f":(glob)**/{file}" for file in files if ".." not in file]
        if not pathspecs:
            return set()
        since = [f"^{self._good}"] if self._good else [f"--max-count={_MOST_CARRIED_BACK}"]
        return set(await list_commits(self._repository.git, *since, bad, "--", *pathspecs))

    async def _tally_alone(
        self,
        commits: Sequence[str],
        tests: tuple[str, ...],
        activity: str,
        tests_from: str | None = None,
    ) -> list[TestTally]:
        focus = Focus(tests=tests, is_alone=True, tests_from=tests_from)
        wanted: dict[Commits, int] = {(commit,): 1 for commit in commits}
        tallies = await self._runner.tally(wanted, activity, focus=focus)
        return [tallies[commit,] for commit in commits]

    async def _parents_of(self, commit: str) -> list[str]:
        return await list_commits(self._repository.git, "--no-walk=unsorted", f"{commit}^@", "--")

    async def _first_parents(self, commit: str) -> list[str]:
        """Return the chain of first parents before `commit`, the newest first, as far as `good`."""
        options = ("--first-parent", "--skip=1", f"-{MOST_COMMITS}")
        since = [f"^{self._good}"] if self._good else []
        return await list_commits(self._repository.git, *options, commit, *since, "--")


def _fails(test: str, tally: TestTally) -> bool:
    """Return whether a test has failed, or the file or class that holds it."""
    return not tally.failed_tests.isdisjoint(containers_of(test))


def _with_remark(conclusion: Conclusion, remark: str) -> Conclusion:
    return replace(conclusion, reason=f"{conclusion.reason} {remark}")


async def read_range(repository: Repository, bad: str, good: Sequence[str]) -> dict[str, list[str]]:
    """Return the parents of each commit that `bad` has and `good` lacks, oldest commit first."""
    options = ("--parents", "--topo-order", "--reverse", f"-{MOST_COMMITS + 1}")
    output = await repository.git("rev-list", *options, bad, "--not", *good, "--")
    rows = [line.split() for line in output.text.splitlines()]
    if len(rows) > MOST_COMMITS:
        raise UsageError(f"That range has over {MOST_COMMITS:,} commits. Name a later good one.")
    return {commit: parents for commit, *parents in rows}
