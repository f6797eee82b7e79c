"""Looking for flaky tests, by running many tests in several orders."""

import random
from collections import defaultdict
from collections.abc import Sequence

from subagents.core.test_run import TestRun
from subagents.testing.choosing import file_of
from subagents.testing.flaky.causes import TIME_ZONES
from subagents.testing.flaky.experiments import Experiment, Experiments


async def hunt(experiments: Experiments, first: Experiment) -> tuple[list[str], list[str]]:
    """Run the tests of an experiment in five more ways, each with its own hash seed and time zone.

    Return the tests that failed in any, those that also passed first, and the ending of each run
    that did not pass and named no test.
    """
    [run, *_] = experiments.runs[first]
    ways = [
        Experiment(tests=_order(run, number) or first.tests, hash_seed=number, time_zone=zone)
        for number, zone in enumerate(TIME_ZONES, 1)
    ]
    await experiments.make(ways, f"running {len(run.ran_tests):,} tests in {len(ways)} more ways")
    runs = [each for way in (first, *ways) for each in experiments.runs[way]]
    ran = {test for each in runs for test in each.ran_tests}
    failed = dict.fromkeys(test for each in runs for test in each.failed_tests if test in ran)
    crashes = [
        each.detail
        for each in runs
        if each.status != "passed" and ran.isdisjoint(each.failed_tests)
    ]
    return sorted(failed, key=lambda test: not any(experiments.all_outcomes(test))), crashes


def _order(run: TestRun, number: int) -> tuple[str, ...]:
    """Return a run's tests backwards and, for later numbers, shuffled. Empty if that is no use."""
    if not run.keeps_order:
        return ()
    return run.ran_tests[::-1] if number == 1 else _shuffled(run.ran_tests, random.Random(number))


def _shuffled(tests: Sequence[str], chance: random.Random) -> tuple[str, ...]:
    """Shuffle the files or classes, and the tests in each, so that their fixtures are made once."""
    by_file = defaultdict(list)
    for test in tests:
        by_file[file_of(test)].append(test)
    groups = list(by_file.values())
    chance.shuffle(groups)
    return tuple(test for group in groups for test in chance.sample(group, len(group)))
