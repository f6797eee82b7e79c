"""Testing a change together with the other open pull requests."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from subagents.base.errors import GoferError
from subagents.engine import Context
from subagents.forges.facts import PullRequest
from subagents.forges.hosts import forge_host_of
from subagents.inputs.diffs.pull_requests import fetch_heads
from subagents.mirrors.mirror import RemoteCopy
from subagents.testing.breaks.by_test import GroupSearch
from subagents.testing.breaks.search import MOST_TESTED, find_test_changes, mergeable_groups
from subagents.testing.choosing import few_of
from subagents.testing.proof.change import NamedChange
from subagents.testing.proof.result import JointBreak, OtherPulls
from subagents.testing.search_runner import Focus, SearchRunner, open_search_runner
from subagents.testing.tally import TestTally
from subagents.testing.trial_merges import Commits


async def test_with_other_pulls(
    context: Context, named: NamedChange, passing_tests: Sequence[str]
) -> OtherPulls | None:
    """Merge the other pull requests for the same base onto the change, and look for breaks.

    Return None if there are none. Drafts take no part, and nor does the code of forks.
    `passing_tests` are those that pass with the change alone.
    """
    repository = named.repository
    change = named.proposed
    site = forge_host_of(await repository.remote(), context.settings)
    if not (named.target_branch and site and site.is_set_up and isinstance(repository, RemoteCopy)):
        return None
    try:
        forge = await context.engine.forges.of(repository)
        pulls = [pull for pull in await forge.pulls() if _is_beside(pull, named)]
        trusted = [pull for pull in pulls if not pull.is_from_fork][:MOST_TESTED]
        fetched = await fetch_heads(repository, trusted)
    except GoferError as error:
        context.span.notice(f"The other pull requests were not tested. {error}")
        return None
    if not pulls:
        return None
    # Whatever is merged with a fork's code counts as a fork's. Its merge commit is added below.
    forks = {change.head} if change.merged.topic.is_from_fork else set()
    commands = change.base.commands
    opening = open_search_runner(
        context, repository, commands, change.base_commit, fork_commits=forks
    )
    async with opening as runner:
        trunk = await runner.trees.merge((change.base_commit, change.head))
        if trunk is None:
            return OtherPulls(untested=_numbers(pulls))
        if forks:
            forks.add(trunk)
        found = await _search(context, named, runner, trunk, fetched, passing_tests)
    broken = (number for joint in found.breaks for number in joint.pulls)
    judged = {*found.passing, *found.conflicting, *broken}
    untested = [pull for pull in pulls if pull.number not in judged]
    return replace(found, untested=_numbers(untested))


def _is_beside(pull: PullRequest, named: NamedChange) -> bool:
    """Return whether a pull request is another one, ready for review, with the same base."""
    is_the_change = pull.number == named.changes.pull or pull.head_sha == named.proposed.head
    return pull.is_ready and pull.base == named.target_branch and not is_the_change


async def _search(
    context: Context,
    named: NamedChange,
    runner: SearchRunner,
    trunk: str,
    pulls: Sequence[PullRequest],
    passing_tests: Sequence[str],
) -> OtherPulls:
    """Run the radar's search, with the change in the place of the default branch."""
    base = named.proposed.base_commit
    merge = runner.trees.merge
    by_tip = {pull.head_sha: pull for pull in pulls if await merge((base, pull.head_sha))}
    tips = [tip for tip in by_tip if await merge((trunk, tip))]
    commands = named.proposed.base.commands
    changes = await find_test_changes(context, named.repository, base, tips, commands)
    search = GroupSearch(runner, trunk, {tip: set() for tip in tips}, changes, passing_tests)
    breaks = []
    try:
        groups = await mergeable_groups(runner.trees, trunk, tips)
        await runner.run_search(partial(search.search_all, groups))
        for broken, tally in search.breaks.items():
            tests = await runner.run_search(partial(_passing_apart, runner, base, broken, tally))
            if tests is not None:
                breaks.append(JointBreak(_numbers([by_tip[tip] for tip in broken]), tests))
    except GoferError as error:
        reason = getattr(error, "reason", error)
        context.span.notice(f"The search among the other pull requests ended early. {reason}")
        return OtherPulls(breaks=tuple(breaks))
    in_breaks = {tip for broken in search.breaks for tip in broken}
    return OtherPulls(
        passing=_numbers([by_tip[tip] for tip in tips if tip not in in_breaks]),
        breaks=tuple(breaks),
        conflicting=_numbers([pull for tip, pull in by_tip.items() if tip not in tips]),
    )


async def _passing_apart(
    runner: SearchRunner, base: str, broken: Commits, together: TestTally
) -> tuple[str, ...] | None:
    """Return a break's tests that do not fail without the change, or None if all of them do."""
    tests = few_of(sorted(together.failed_tests)) if together.has_report else ()
    focus = Focus(tests=tests)
    apart = await runner.tally_once((base, *broken), focus, "testing the others without it")
    if apart.passes:
        return tests
    passing = tuple(test for test in tests if test not in apart.failed_tests)
    return passing if passing and apart.knows_each_test else None


def _numbers(pulls: Sequence[PullRequest]) -> tuple[int, ...]:
    return tuple(sorted(pull.number for pull in pulls))
