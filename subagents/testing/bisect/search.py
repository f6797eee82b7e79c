"""BisectFinding the first commit that fails, and making sure that it was not chance."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from subagents.base.errors import LimitError
from subagents.base.text import count
from subagents.core.test_run import TestRun
from subagents.testing.bisect.suspects import Suspects
from subagents.testing.search_runner import TallySource
from subagents.testing.tally import TestTally
from subagents.testing.trial_merges import Commits

BisectVerdict = Literal["culprit", "flaky", "not_reproduced", "inconclusive"]
# A function that takes a bad commit and good ones, and returns the parents of each commit that
# only the bad one has in its history, oldest commit first.
ReadRange = Callable[[str, Sequence[str]], Awaitable[Mapping[str, Sequence[str]]]]

# A bad commit that passes, or a good one that fails, is run this often before that is believed.
_RUNS_OF_A_SURPRISE = 4
# A culprit is named after ten failures that all fit, four of them its own, or else after six of
# its own. A test that fails at random one time in five gets there once in 10,000 searches or less.
_FAILURES_IN_ALL = 10
_LEAST_CULPRIT_RUNS = 4
_MOST_CULPRIT_RUNS = 6
_PARENT_RUNS = 2


@dataclass
class Conclusion(Exception):
    """How a bisect ended. Any step of the search can raise one to end the search early."""

    verdict: BisectVerdict
    reason: str
    # The culprit, if there is one.
    commit: str | None = None
    # The runs on the commit that decided the verdict.
    tally: TestTally | None = None
    is_capped: bool = False
    # A commit that should have passed, and failed.
    failing_too: str | None = None

    @classmethod
    def at_a_cap(cls, error: LimitError) -> "Conclusion":
        reason = f"{error} Ask again to continue the search where it stopped."
        return cls("inconclusive", reason, is_capped=True)


class Bisection:
    """A search for the first commit that fails. It knows commits only by their test results."""

    def __init__(
        self, runner: TallySource, read_range: ReadRange, likely: Collection[str] = ()
    ) -> None:
        """The `likely` commits are tried first."""
        self._likely = likely
        self._runner = runner
        self._read_range = read_range
        self.suspects: Suspects | None = None
        # The commit that passes, once the search has confirmed or found one.
        self.good: str | None = None
        # The number of commits that failed on the way, starting with the bad end.
        self._failed_commits = 1
        # The latest run that Gofer's confinement stopped. Its commit is skipped.
        self._confined: TestRun | None = None

    async def run(self, bad: str, good: str | None, earlier: Sequence[str]) -> Conclusion:
        """Search from the start for the first commit after `good` that fails like `bad`.

        With no `good`, one is looked for among `earlier`, the first parents of `bad`.
        """
        conclusion = await self._search(bad, good, earlier)
        if conclusion.verdict != "inconclusive" or self._confined is None:
            return conclusion
        reason = f"{conclusion.reason} Gofer's sandbox kept tests from running, so nobody is named."
        tally = conclusion.tally or TestTally().plus(self._confined)
        is_cause_shown = tally.worst is not None and tally.worst.is_confined
        if not is_cause_shown:
            reason += f" The cause: {self._confined.detail}"
        return replace(conclusion, reason=reason, tally=tally)

    async def _search(self, bad: str, good: str | None, earlier: Sequence[str]) -> Conclusion:
        self.suspects = None
        self.good = None
        self._failed_commits = 1
        try:
            if good:
                self.suspects = Suspects(await self._read_range(bad, [good]))
                await self._check_ends(bad, good)
            else:
                bad, good = await self._walk_back(bad, earlier)
                self.suspects = Suspects(await self._read_range(bad, [good]))
            self.good = good
            await self._narrow(self.suspects)
            return await self._confirm(self.suspects)
        except Conclusion as conclusion:
            return conclusion
        except LimitError as error:
            return Conclusion.at_a_cap(error)

    async def _tally(self, wanted: Mapping[str, int], activity: str) -> dict[str, TestTally]:
        """Test each commit as often as `wanted` says. Raise a Conclusion if one is flaky."""
        # Repeated runs decide the verdict, so earlier searches' results alone do not suffice.
        is_deciding = max(wanted.values()) > 1
        unmerged: dict[Commits, int] = {(commit,): runs for commit, runs in wanted.items()}
        tallies = await self._runner.tally(unmerged, activity, needs_own_run=is_deciding)
        for tally in tallies.values():
            self._confined = tally.confined or self._confined
            if tally.is_flaky:
                reason = (
                    f"The tests failed {tally.failures} of {count(tally.runs, 'run')} "
                    "on one commit, so nobody is named."
                )
                raise Conclusion("flaky", reason, tally=tally)
        return {commit: tally for (commit,), tally in tallies.items()}

    async def _check_ends(self, bad: str, good: str) -> None:
        """Raise a Conclusion unless `bad` fails and `good` does not."""
        tallies = await self._tally({bad: 1, good: 1}, "checking both ends")
        await self._require_failing(bad, tallies[bad])
        if tallies[good].failures:
            raise await self._conclude_older_cause(good, "which was taken to be good")

    async def _require_failing(self, bad: str, tally: TestTally) -> None:
        """Raise a Conclusion if the tally shows that `bad` passes or cannot be tested."""
        if tally.is_skipped:
            raise Conclusion("inconclusive", f"{bad[:7]} itself cannot be tested.", tally=tally)
        if tally.passes:
            activity = f"{bad[:7]} passes; trying again"
            tallies = await self._tally({bad: _RUNS_OF_A_SURPRISE}, activity)
            reason = f"The tests passed on {bad[:7]} every time."
            raise Conclusion("not_reproduced", reason, tally=tallies[bad])

    async def _conclude_older_cause(self, commit: str, role: str) -> Conclusion:
        """Return the conclusion for a commit that should have passed, and failed.

        The commit is run again first, since it may yet turn out to be flaky. `role` says, for the
        user, why it should have passed, as in "a parent of 1a2b3c4".
        """
        activity = f"{commit[:7]} fails; trying again"
        tallies = await self._tally({commit: _RUNS_OF_A_SURPRISE}, activity)
        reason = (
            f"The tests also fail on {commit[:7]}, {role}. "
            "The cause is older, or they need something that the sandbox lacks."
        )
        return Conclusion("inconclusive", reason, tally=tallies[commit], failing_too=commit)

    async def _walk_back(self, bad: str, earlier: Sequence[str]) -> tuple[str, str]:
        """Return the oldest commit that fails and the first that passes, in doubling steps.

        `earlier` has the first parents of `bad`, newest first. Raises a Conclusion if none passes.
        """
        indexes = [2**power - 1 for power in range(len(earlier).bit_length())]
        stops = [bad, *(earlier[index] for index in indexes), *earlier[-1:]]
        stops = list(dict.fromkeys(stops))
        oldest_failing = bad
        at_once = self._runner.runs_at_once
        for start in range(0, len(stops), at_once):
            batch = dict.fromkeys(stops[start : start + at_once], 1)
            tallies = await self._tally(batch, "looking for a good commit")
            for commit, tally in tallies.items():
                if commit == bad:
                    await self._require_failing(bad, tally)
                elif tally.passes:
                    return oldest_failing, commit
                elif tally.failures:
                    oldest_failing = commit
                    self._failed_commits += 1
        role = "the oldest commit that could be tested"
        raise await self._conclude_older_cause(oldest_failing, role)

    async def _narrow(self, suspects: Suspects) -> None:
        """Test suspects, round by round, until none is left to try."""
        while batch := suspects.to_try(self._runner.runs_at_once, self._likely):
            activity = f"{count(len(suspects.left), 'commit')} left"
            tallies = await self._tally(dict.fromkeys(batch, 1), activity)
            self._failed_commits += suspects.learn(tallies)

    async def _confirm(self, suspects: Suspects) -> Conclusion:
        """Name the last suspect as the culprit, if it keeps failing and its parents pass."""
        if len(suspects.left) > 1:
            reason = "The other commits that are left could not be tested."
            return Conclusion("inconclusive", reason)
        bad = suspects.bad
        parents = suspects.parents[bad]
        failures_of_other_commits = self._failed_commits - 1
        missing_failures = _FAILURES_IN_ALL - failures_of_other_commits
        culprit_runs = min(max(missing_failures, _LEAST_CULPRIT_RUNS), _MOST_CULPRIT_RUNS)
        wanted = {bad: culprit_runs, **dict.fromkeys(parents, _PARENT_RUNS)}
        tallies = await self._tally(wanted, f"confirming {bad[:7]} and its parent")
        for parent in parents:
            if tallies[parent].failures:
                return await self._conclude_older_cause(parent, f"a parent of {bad[:7]}")
            if tallies[parent].passes < _PARENT_RUNS:
                reason = f"{bad[:7]} fails, but its parent {parent[:7]} cannot be tested."
                return Conclusion("inconclusive", reason, tally=tallies[parent])
        if not parents or tallies[bad].failures < culprit_runs:
            reason = f"{bad[:7]} fails, but that could not be confirmed against a parent."
            return Conclusion("inconclusive", reason, tally=tallies[bad])
        parents_pass = "its parents pass" if len(parents) > 1 else "its parent passes"
        reason = f"It failed all {tallies[bad].runs} runs, and {parents_pass}."
        return Conclusion("culprit", reason, commit=bad, tally=tallies[bad])
