"""Running one tree's tests in several ways, and remembering how each test ended in each."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from subagents.base.errors import GoferError
from subagents.core.test_run import TestRun
from subagents.sandbox.sandbox import Sandbox
from subagents.testing.runners.harness import Selection
from subagents.testing.runs import TestedTree
from subagents.testing.search_limits import SearchLimits
from subagents.testing.steps import AskForNetwork

HASH_SEED = "PYTHONHASHSEED"
TIME_ZONE = "TZ"


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """One way to run the tests. With no `tests`, the whole command runs."""

    tests: tuple[str, ...] = ()
    probed: str | None = None
    # Python's hash seed is held still, or it would vary along with everything else.
    hash_seed: int = 0
    time_zone: str | None = None

    @property
    def variables(self) -> dict[str, str]:
        variables = {HASH_SEED: str(self.hash_seed)}
        if self.time_zone:
            variables[TIME_ZONE] = self.time_zone
        return variables


class Experiments:
    """The experiments on one tree. Each run has a fresh copy of it, and none is stored."""

    def __init__(
        self, tested: TestedTree, sandbox: Sandbox, may_connect: AskForNetwork, limits: SearchLimits
    ) -> None:
        self.runs: dict[Experiment, list[TestRun]] = defaultdict(list)
        self._tested = tested
        self._sandbox = sandbox
        self._may_connect = may_connect
        self._limits = limits

    async def make(self, experiments: Sequence[Experiment], activity: str, times: int = 1) -> None:
        """Run each experiment until it has been run `times` times. Raises LimitError at a cap."""
        await self.make_each(dict.fromkeys(experiments, times), activity)

    async def make_each(self, wanted: Mapping[Experiment, int], activity: str) -> None:
        """Run each experiment until it has been run as often as `wanted` says."""
        runs = [
            partial(self._run_once, experiment)
            for experiment, times in wanted.items()
            for _ in range(times - len(self.runs[experiment]))
        ]
        if runs:
            await self._limits.run_all(runs, activity)

    def outcomes(self, test: str, experiment: Experiment) -> list[bool]:
        """Return, for each run of an experiment that reached the test, whether the test passed."""
        outcomes = []
        for run in self.runs[experiment]:
            if test in run.ran_tests:
                outcomes.append(test not in run.failed_tests)
            elif experiment.tests == (test,) and run.status != "not run":
                # It has crashed or hung, or the runner has no report.
                outcomes.append(run.status == "passed")
        return outcomes

    def all_outcomes(self, test: str) -> list[bool]:
        return [passed for experiment in self.runs for passed in self.outcomes(test, experiment)]

    def message_of(self, test: str) -> str:
        """Return the assertion with which a test has failed, or "" if it has not."""
        failures = (each for runs in self.runs.values() for run in runs for each in run.failures)
        return next((each.message for each in failures if each.id == test and each.message), "")

    async def _run_once(self, experiment: Experiment) -> None:
        selection = Selection(tests=experiment.tests, probed=experiment.probed)
        tested = self._tested.varied(selection, experiment.variables)
        run = await tested.attempt(self._sandbox, self._may_connect)
        if run.is_confined:
            raise GoferError(f"Gofer's sandbox kept the tests from running: {run.detail}.")
        self.runs[experiment].append(run)
