"""The test runs of one proof."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from subagents.core.test_run import TestRun
from subagents.engine import Context
from subagents.testing.comparison import compared_with_base
from subagents.testing.proof.change import ProposedChange
from subagents.testing.runners.harness import Selection
from subagents.testing.runs import TestedTree
from subagents.testing.search_limits import SearchLimits
from subagents.testing.steps import AskForNetwork


class ProofRuns:
    """Runs tests for a change, within the caps of a search and with its progress."""

    def __init__(
        self, context: Context, change: ProposedChange, may_connect: AskForNetwork
    ) -> None:
        self.change = change
        # The tests that pass with the change, once all of them have run.
        self.passing_tests: Sequence[str] = ()
        self._sandbox = context.engine.sandbox
        self._may_connect = may_connect
        self._limits = SearchLimits(context, change.merged.git.name)

    async def whole(self, tested: TestedTree, activity: str) -> TestRun:
        """Return a run of all tests, which is a stored one if there is any."""
        tally = await tested.tally()
        if tally.runs:
            stored = await tested.result()
            if stored.status != "not run":
                return replace(stored, ran_tests=tally.ran_tests)
        [run] = await self.afresh([tested], activity)
        return run

    async def afresh(self, trees: Sequence[TestedTree], activity: str) -> list[TestRun]:
        """Run the tests of each tree, side by side. Raises LimitError at a cap."""
        runs = [partial(tested.run, self._sandbox, self._may_connect) for tested in trees]
        return await self._limits.run_all(runs, activity)

    async def compared(self, tested: TestedTree, run: TestRun) -> TestRun:
        """Return a run with which of its failures the base has too."""
        if run.base:
            return run
        change = self.change
        return await compared_with_base(
            tested,
            run,
            self._sandbox,
            self._may_connect,
            commit=change.base_commit,
            name=change.base_name,
        )


def with_only(tested: TestedTree, tests: Sequence[str]) -> TestedTree:
    """Return a tree on which just these tests run, or with none all, and no `lint`."""
    return tested.varied(Selection(tests=tuple(tests)), {})
