"""The experiments that tell why one test is flaky, the cheapest first."""

import math
from dataclasses import dataclass, replace

from subagents.base.text import count
from subagents.testing.flaky.diagnosis import FlakyVerdict
from subagents.testing.flaky.experiments import HASH_SEED, TIME_ZONE, Experiment, Experiments

# A cause is named once the test has failed this often with it, and passed as often without it. A
# test that fails at random gets there once in 1,000 tries, or less.
_CONFIRMING_RUNS = 5
# A probe has already seen six of each, in forks.
_CONFIRMING_RUNS_AFTER_PROBE = 2
_FIRST_SEEDS = 7
# With these runs, a test that fails one time in ten is missed one time in twenty.
_RUNS_OF_A_STABLE_TEST = 30
_RUNS_TO_COUNT = 20
_RUNS_AT_A_TIME = 4
# At any hour, one of these is on another date than UTC. One is off by half an hour.
TIME_ZONES = ("UTC", "Pacific/Kiritimati", "Pacific/Pago_Pago", "Asia/Kolkata", "America/New_York")
# A runner that takes its tests on the command line is given at most this many.
_MOST_NEIGHBOURS = 200
# A fix of a random failure is run until chance would explain its passes this rarely.
_CHANCE_OF_A_FALSE_FIX = 0.01
_WHOLE_COMMAND = Experiment()


@dataclass(kw_only=True)
class Cause(Exception):
    """What a test depends on. Any experiment can raise one to end the search."""

    verdict: FlakyVerdict
    reason: str
    # The experiment in which the test fails, and how often that has to be made to show it.
    experiment: Experiment
    times: int = 1
    polluter: str | None = None
    # The variable that decides, with a value that fails and one that passes.
    variable: str | None = None
    fails_with: str | None = None
    passes_with: str | None = None


class _EndsBothWays(Exception):
    """The test has both passed and failed in one experiment."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment


def first_experiments(test: str) -> dict[Experiment, int]:
    """Return how often to run a test alone and, with pytest, to probe for what disturbs it."""
    alone = Experiment(tests=(test,))
    if ".py::" not in test:
        return {alone: 1}
    # The probe takes longest, and leaves time for the runs that will confirm what it finds.
    return {Experiment(probed=test): 1, alone: _CONFIRMING_RUNS_AFTER_PROBE}


class CauseSearch:
    """The search for what one test depends on. It uses the experiments that have been made."""

    def __init__(self, experiments: Experiments, test: str) -> None:
        self._experiments = experiments
        self._test = test
        self._alone = Experiment(tests=(test,))

    async def run(self) -> Cause:
        """Return what makes the test flaky, or that nothing does. Raises LimitError at a cap."""
        try:
            await self._experiments.make_each(first_experiments(self._test), "running it alone")
            await self._follow_probe()
            await self._vary_hash_seed(range(1, _FIRST_SEEDS))
            await self._vary_time_zone()
            await self._vary_order()
            await self._repeat()
        except Cause as cause:
            return cause
        except _EndsBothWays as mixed:
            return await self._count_failures(mixed.experiment)
        return self._conclude_without_a_cause()

    @property
    def _passes_alone(self) -> bool:
        return self._passes(self._alone) is True

    def _passes(self, experiment: Experiment) -> bool | None:
        """Return how the test ends in an experiment, or None if that has not reached it."""
        outcomes = set(self._experiments.outcomes(self._test, experiment))
        if len(outcomes) > 1:
            raise _EndsBothWays(experiment)
        return outcomes.pop() if outcomes else None

    def _differs(self, experiment: Experiment) -> bool:
        """Return whether the test ends otherwise in an experiment than it does alone."""
        return self._passes(experiment) not in (None, self._passes_alone)

    async def _confirm(self, one: Experiment, other: Experiment, times: int) -> bool:
        """Repeat two experiments, and return whether the test passes in just one of them."""
        await self._experiments.make([one, other], "confirming the cause", times)
        return {self._passes(one), self._passes(other)} == {True, False}

    async def _vary_hash_seed(self, seeds: range) -> None:
        experiments = [replace(self._alone, hash_seed=seed) for seed in seeds]
        await self._experiments.make(experiments, "varying the hash seed")
        for experiment in filter(self._differs, experiments):
            await self._blame_variable("hash_seed", HASH_SEED, experiment, self._alone)

    async def _vary_time_zone(self) -> None:
        experiments = [replace(self._alone, time_zone=zone) for zone in TIME_ZONES]
        await self._experiments.make(experiments, "varying the time zone")
        # A zone with a name says more than the one that the machine happens to have.
        usual = next((each for each in experiments if not self._differs(each)), self._alone)
        for experiment in filter(self._differs, experiments):
            await self._blame_variable("timezone", TIME_ZONE, experiment, usual)

    async def _blame_variable(
        self, verdict: FlakyVerdict, variable: str, one: Experiment, other: Experiment
    ) -> None:
        """Raise a Cause if two experiments that differ in one variable keep ending differently."""
        if not await self._confirm(one, other, _CONFIRMING_RUNS):
            return
        passing, failing = (one, other) if self._passes(one) else (other, one)
        fails_with = failing.variables.get(variable, "its usual value")
        passes_with = passing.variables.get(variable, "its usual value")
        raise Cause(
            verdict=verdict,
            reason=f"It fails with {variable}={fails_with}, and passes with {passes_with}.",
            experiment=failing,
            variable=variable,
            fails_with=fails_with,
            passes_with=passes_with,
        )

    async def _follow_probe(self) -> None:
        for run in self._experiments.runs[Experiment(probed=self._test)]:
            if len(run.suspects) == 1:
                await self._blame_order(run.suspects, _CONFIRMING_RUNS_AFTER_PROBE)
            elif run.suspects:
                await self._search_among(run.suspects)

    async def _vary_order(self) -> None:
        """Run the test after those that came before it when it ended otherwise, then after all."""
        await self._experiments.make([_WHOLE_COMMAND], "running the whole suite")
        for experiment, runs in list(self._experiments.runs.items()):
            is_with_others = runs and self._test in runs[0].ran_tests[1:]
            if is_with_others and self._differs(experiment):
                order = runs[0].ran_tests
                await self._search_among(order[: order.index(self._test)])
        [whole, *_] = self._experiments.runs[_WHOLE_COMMAND]
        await self._search_among(tuple(test for test in whole.ran_tests if test != self._test))
        if self._differs(_WHOLE_COMMAND):
            await self._blame_order((), _CONFIRMING_RUNS)

    async def _search_among(self, others: tuple[str, ...]) -> None:
        """Raise a Cause if the test ends otherwise after some of `others` than it does alone."""
        if not self._experiments.runs[self._alone][0].keeps_order:
            others = tuple(filter(self._is_neighbour, others))[-_MOST_NEIGHBOURS:]
        if not others:
            return
        after_all = self._after(others)
        activity = f"running it after {count(len(others), 'other test')}"
        await self._experiments.make([after_all], activity)
        if self._differs(after_all):
            await self._blame_order(await self._fewest(others), _CONFIRMING_RUNS)

    def _is_neighbour(self, other: str) -> bool:
        """Return whether another test is in this one's file or package, if their IDs have one."""
        return "::" not in other or other.partition("::")[0] == self._test.partition("::")[0]

    def _after(self, others: tuple[str, ...]) -> Experiment:
        return Experiment(tests=(*others, self._test))

    async def _fewest(
        self, others: tuple[str, ...], before: tuple[str, ...] = (), after: tuple[str, ...] = ()
    ) -> tuple[str, ...]:
        """Return the fewest of `others` that change the test's outcome, between two more lists."""
        while len(others) > 1:
            middle = len(others) // 2
            first = others[:middle]
            second = others[middle:]
            with_first = self._after((*before, *first, *after))
            with_second = self._after((*before, *second, *after))
            await self._experiments.make([with_first, with_second], f"{len(others):,} tests left")
            if self._differs(with_second):
                others = second
            elif self._differs(with_first):
                others = first
            elif before or after:
                break
            else:  # It takes a test from each half.
                first = await self._fewest(first, after=second)
                return (*first, *await self._fewest(second, before=first))
        return others

    async def _blame_order(self, others: tuple[str, ...], times: int) -> None:
        """Raise a Cause if the test keeps ending otherwise after `others`, or else in the suite."""
        together = self._after(others) if others else _WHOLE_COMMAND
        if not await self._confirm(together, self._alone, times):
            return
        if len(others) in (1, 2):
            company = f"after {' and '.join(others)}"
        else:
            company = (
                f"after {len(others):,} other tests together" if others else "in the whole suite"
            )
        if self._passes_alone:
            reason = f"It passes alone, and fails {company}."
        else:
            reason = f"It fails alone, and passes {company}, which it needs."
        raise Cause(
            verdict="order",
            reason=reason,
            experiment=together if self._passes_alone else self._alone,
            polluter=others[-1] if len(others) in (1, 2) else None,
        )

    async def _repeat(self) -> None:
        """Run a test that passes alone until it counts as stable, each time with a new seed."""
        seed = _FIRST_SEEDS
        while self._passes_alone:
            missing = _RUNS_OF_A_STABLE_TEST - len(self._experiments.all_outcomes(self._test))
            if missing <= 0 or seed > _RUNS_OF_A_STABLE_TEST:
                return
            seeds = range(seed, seed + min(missing, _RUNS_AT_A_TIME))
            await self._vary_hash_seed(seeds)
            seed = seeds.stop

    async def _count_failures(self, experiment: Experiment) -> Cause:
        """Return the cause of a test that ends both ways in one experiment, with its counts."""
        if experiment.tests and len(experiment.tests) <= 2:
            await self._experiments.make([experiment], "counting its failures", _RUNS_TO_COUNT)
        outcomes = self._experiments.outcomes(self._test, experiment)
        company = "alone" if experiment.tests == self._alone.tests else "among other tests"
        return _random_cause(experiment, outcomes, f"{company}, with nothing varied")

    def _conclude_without_a_cause(self) -> Cause:
        outcomes = self._experiments.all_outcomes(self._test)
        varied = "alone and among other tests, with several hash seeds and time zones"
        if all(outcomes):
            reason = f"It passed all {len(outcomes)} runs, {varied}."
            return Cause(verdict="stable", reason=reason, experiment=self._alone)
        if not any(outcomes):
            reason = f"It failed all {len(outcomes)} runs, {varied}."
            return Cause(verdict="broken", reason=reason, experiment=self._alone)
        runs = self._experiments.runs
        failed_in = next(
            each for each in list(runs) if False in self._experiments.outcomes(self._test, each)
        )
        return _random_cause(
            failed_in, outcomes, "and no order, hash seed or time zone repeats that"
        )


def _random_cause(experiment: Experiment, outcomes: list[bool], circumstances: str) -> Cause:
    failures = outcomes.count(False)
    times = math.ceil(math.log(_CHANCE_OF_A_FALSE_FIX, 1 - failures / len(outcomes)))
    most_times = _RUNS_OF_A_STABLE_TEST if len(experiment.tests) in (1, 2) else _CONFIRMING_RUNS
    return Cause(
        verdict="random",
        reason=f"It failed {failures} of {len(outcomes)} runs {circumstances}.",
        experiment=experiment,
        times=min(max(times, _CONFIRMING_RUNS), most_times),
    )
