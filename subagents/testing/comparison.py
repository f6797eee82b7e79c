"""Telling a tree's new failures from those that its base has too."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from subagents.checkouts.topic import Topic
from subagents.core.test_run import BaseComparison, TestFailure, TestRun
from subagents.sandbox.sandbox import Sandbox
from subagents.testing.choosing import few_of
from subagents.testing.runners.harness import ALL_TESTS, Selection
from subagents.testing.runs import TestedTree
from subagents.testing.steps import AskForNetwork
from subagents.testing.tally import TestTally

# A function that tells how some tests end on one tree. With none named, it runs the whole command.
TallyOf = Callable[[tuple[str, ...]], Awaitable[TestTally]]


async def failing_on_base(
    failures: Sequence[TestFailure], *, here: TallyOf, on_base: TallyOf
) -> set[str] | None:
    """Return those of a tree's failing tests that fail on its base too, or None if that is unclear.

    They are first run alone, which settles it if they then pass on the base and fail here. Any
    other result may come from their need of other tests, so the base then runs them all.
    """
    failing = [failure.id for failure in failures]
    chosen = few_of(failing)
    if len(chosen) == len(failing):
        alone = await on_base(chosen)
        if alone.knows_each_test and alone.failed_tests.isdisjoint(failing):
            passing = tuple(test for test in failing if test not in alone.absent_tests)
            if not passing or (await here(passing)).failed_tests.issuperset(passing):
                return set()
    whole = await on_base(())
    places = {failure.id: failure.places for failure in whole.named_failures}
    old = {each.id for each in failures if Counter(each.places) <= Counter(places.get(each.id))}
    return old if whole.knows_each_test or len(old) == len(failing) else None


async def compared_with_base(
    tested: TestedTree,
    run: TestRun,
    sandbox: Sandbox,
    may_connect: AskForNetwork,
    *,
    commit: str,
    name: str,
) -> TestRun:
    """Return a failed run with which of its failures the base `commit` has too, and store that.

    Any other run is returned as it is, and so is one that cannot be compared.
    """
    if not (run.status == "failed" and run.counts and run.failures):
        return run
    base_tree = await tested.git.tree_of(commit)
    if base_tree == tested.tree:
        return run
    here = tested.varied(tested.selection, {})
    topic = Topic(branch="", start=commit, parents=[commit], is_from_fork=tested.topic.is_from_fork)
    base = replace(here, topic=topic, tree=base_tree)

    async def tally_of(tree: TestedTree, tests: tuple[str, ...]) -> TestTally:
        selection = Selection(tests=tests) if tests else tested.selection
        if tree is base and tested.selection == ALL_TESTS:
            known = await base.tally()
            if known.knows_each_test:
                return known
        chosen = replace(tree, selection=selection)
        known = await chosen.tally()
        if known.attempts:
            return known
        return known.plus(await chosen.run(sandbox, may_connect))

    failing = run.failed_tests
    old = await failing_on_base(
        run.failures, here=partial(tally_of, here), on_base=partial(tally_of, base)
    )
    if old is None:
        return run
    also_failing = tuple(test for test in failing if test in old)
    new = tuple(test for test in failing if test not in old)
    run = replace(run, base=BaseComparison(name, also_failing, new))
    await tested.amend(run)
    return run
