"""The search for breaks in one repository: who takes part, in which groups, and who does not."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations

from subagents.admin.asking import admin_agrees
from subagents.base.concurrency import together
from subagents.base.errors import GitError, LimitError
from subagents.base.text import listed
from subagents.engine import Context
from subagents.git.queries import find_merge_base, list_commits, raw_changes
from subagents.git.repository import Repository
from subagents.radar.results import WorkLine
from subagents.radar.scanner import RadarScan, scanner_of
from subagents.settings.schema import RepoSettings
from subagents.testing.breaks.by_test import GroupSearch, TestChanges
from subagents.testing.breaks.results import Break, BreakFindings, Halt, OldFailures, Uncovered
from subagents.testing.breaks.splitting import NoVerdict
from subagents.testing.paths import files_named_in, is_test_path, sets_up_tests
from subagents.testing.search_runner import FILES_THAT_RUNS_LACK, SearchRunner, open_search_runner
from subagents.testing.tally import TestTally
from subagents.testing.trial_merges import Commits, TrialTrees

MOST_TESTED = 100
_LONGEST_TEST_LIST = 200


async def find_breaks(
    context: Context,
    repository: Repository,
    scan: RadarScan,
    commands: RepoSettings,
    *,
    forks: bool,
    suspected: Sequence[Collection[str]] = (),
) -> BreakFindings:
    """Return the sets of a repository's branches that fail the tests when they are merged.

    With `forks`, pull requests from forks take part unasked. Otherwise an admin is asked. Each set
    of `suspected` refs is tried by itself first, since a third branch may mend it.
    """
    name = repository.name
    commands = commands.for_search()
    default = scan.work.default
    lines, left_out = await _choose_lines(context, repository, scan, commands, forks=forks)
    uncovered = [Uncovered(name, (line.name,), reason) for line, reason in left_out.items()]
    if not (default and lines):
        return BreakFindings(uncovered=tuple(uncovered))
    trunk = default.tip
    built_on = await _find_stacks(context, repository, trunk, lines)
    _add_base_branches(built_on, scan, lines)
    by_tip = {line.tip: line for line in lines}
    # This order has each branch after those that it is built on.
    tips = sorted(by_tip, key=lambda tip: (len(built_on[tip]), by_tip[tip].ref))
    suspected_groups = [[tip for tip in tips if by_tip[tip].ref in refs] for refs in suspected]
    fork_tips = {line.tip for line in lines if line.kind == "fork"}
    changes = await find_test_changes(context, repository, trunk, tips, commands)

    opening = open_search_runner(context, repository, commands, trunk, fork_commits=fork_tips)
    async with opening as runner:
        search = GroupSearch(runner, trunk, built_on, changes)
        groups = await mergeable_groups(runner.trees, trunk, tips)
        mergeable_suspects = [
            group for group in suspected_groups if await runner.trees.merge((trunk, *group))
        ]
        halt = await _split_groups(name, runner, search, [*mergeable_suspects, *groups])
        breaks = []
        for broken_tips, tally in search.breaks.items():
            broken = _describe_break(name, tuple(by_tip[tip] for tip in broken_tips), tally)
            if await runner.runs_lack_changes((trunk, *broken_tips), since=trunk):
                reason = f"the tests fail, but the work changes {FILES_THAT_RUNS_LACK}"
                uncovered.append(Uncovered(name, broken.branches, reason))
            else:
                breaks.append(broken)

    uncovered += _untested(name, by_tip, groups, built_on, search.breaks)
    if search.tests_not_run:
        tests = listed(sorted(search.tests_not_run), _LONGEST_TEST_LIST)
        uncovered.append(Uncovered(name, (), f"some branches keep these from running: {tests}"))
    old_failures = [OldFailures(name, tuple(sorted(search.old_failures)))]
    return BreakFindings(
        breaks=tuple(breaks),
        uncovered=tuple(uncovered),
        halts=(halt,) if halt else (),
        old_failures=tuple(each for each in old_failures if each.tests),
        runs=runner.runs,
        tested=len({tip for group in groups for tip in group}),
        passed=tuple(frozenset(by_tip[tip].ref for tip in group) for group in search.passed),
    )


async def _split_groups(
    repo: str, runner: SearchRunner, search: GroupSearch, groups: Sequence[Sequence[str]]
) -> Halt | None:
    """Search the groups, and return why it ended early, if it did."""
    try:
        await runner.run_search(partial(search.search_all, groups))
    except NoVerdict as error:
        stop = error
    except (LimitError, GitError) as error:
        reason = f"{str(error).rstrip('.')}."
        stop = NoVerdict(reason, TestTally(), is_capped=isinstance(error, LimitError))
    else:
        return None
    return Halt(
        repo=repo,
        reason=stop.reason,
        is_default_red=stop.is_default_red,
        is_confined=stop.tally.confined is not None,
        ending=stop.tally.ending,
        output=stop.tally.output,
        failed_tests=stop.tally.named_failures,
        is_capped=stop.is_capped,
        is_flaky=stop.is_flaky,
    )


def _describe_break(repo: str, sides: tuple[WorkLine, ...], tally: TestTally) -> Break:
    return Break(
        repo=repo,
        branches=tuple(side.name for side in sides),
        authors=tuple(side.author for side in sides),
        ending=tally.ending,
        output=tally.output,
        failed_tests=tally.named_failures,
        sides=sides,
    )


def _untested(
    repo: str,
    by_tip: Mapping[str, WorkLine],
    groups: Sequence[Sequence[str]],
    built_on: Mapping[str, set[str]],
    breaks: Collection[Commits],
) -> Iterator[Uncovered]:
    """Yield the branches and pairs that took part in a search, but of which nothing is known.

    Branches are given by their tips. `groups` are the sets that were merged and tested together.
    """
    group_numbers = {
        tip: {number for number, group in enumerate(groups) if tip in group} for tip in by_tip
    }
    for tip, line in by_tip.items():
        broken_base = next((base for base in built_on[tip] if (base,) in breaks), None)
        if broken_base:
            reason = f"it is built on {by_tip[broken_base].name}, which fails alone"
            yield Uncovered(repo, (line.name,), reason)
        elif not group_numbers[tip]:
            yield Uncovered(repo, (line.name,), "git cannot merge it")
    grouped_tips = [tip for tip in by_tip if group_numbers[tip]]
    for first, second in combinations(grouped_tips, 2):
        if group_numbers[first].isdisjoint(group_numbers[second]):
            names = (by_tip[first].name, by_tip[second].name)
            yield Uncovered(repo, names, "conflicts keep them in separate groups")


async def _choose_lines(
    context: Context,
    repository: Repository,
    scan: RadarScan,
    commands: RepoSettings,
    *,
    forks: bool,
) -> tuple[list[WorkLine], dict[WorkLine, str]]:
    """Return the lines of work to test, and the reason why each of the others is left out.

    The lines that the radar could not check are in neither, since its report names them. Unless
    `forks` gives consent, pull requests from forks are tested only if an admin agrees.
    """
    checked = [line for line in scan.work.lines if line.ref in scan.findings.touched]
    default = scan.work.default
    left_out = {}
    for line in checked:
        if default and frozenset((line.ref, default.ref)) in scan.findings.conflicting:
            left_out[line] = f"it conflicts with {default.name}"
    for line in checked:
        if not line.may_run:
            left_out[line] = "its owner has not shared it with --allow-tests"
    fork_lines = [line for line in checked if line.kind == "fork" and line not in left_out]
    if fork_lines and not forks:
        question = f"run the code of pull requests from forks of {repository.name}"
        headings = [f"# {line.name} at {line.tip}" for line in fork_lines]
        script = "\n".join([*headings, commands.script])
        if not await admin_agrees(context, "radar", question, script):
            consent = "--forks" if context.caller.at_terminal else "an admin's yes"
            left_out |= dict.fromkeys(fork_lines, f"a fork's code runs only with {consent}")
    # Of lines with the same tip, such as a branch and its copy on the remote, the first is kept.
    by_tip = {line.tip: line for line in reversed(checked) if line not in left_out}
    lines = sorted(by_tip.values(), key=lambda line: line.updated, reverse=True)
    left_out |= dict.fromkeys(lines[MOST_TESTED:], f"only the newest {MOST_TESTED} are tested")
    return lines[:MOST_TESTED], left_out


async def _find_stacks(
    context: Context, repository: Repository, trunk: str, lines: Sequence[WorkLine]
) -> dict[str, set[str]]:
    """Return, for the tip of each line, the tips of the other lines that it is built on."""
    tips = {line.tip for line in lines}
    built_on = {}

    async def read_history(tip: str) -> None:
        async with scanner_of(context.engine).slots:
            commits = await list_commits(repository.git, f"{trunk}..{tip}", "--")
        built_on[tip] = tips.intersection(commits) - {tip}

    await together(*map(read_history, tips))
    return built_on


async def find_test_changes(
    context: Context,
    repository: Repository,
    trunk: str,
    tips: Sequence[str],
    commands: RepoSettings,
) -> TestChanges:
    """Return the branches that change how the tests are run, and those that edit tests."""
    scripts = files_named_in(commands.test or "")
    of_set_up = set()
    of_tests = set()

    async def read_changes(tip: str) -> None:
        async with scanner_of(context.engine).slots:
            base = await find_merge_base(repository.git, trunk, tip)
            changes = await raw_changes(repository.git, base or trunk, tip)
        edited = [change.path for change in changes if int(change.old_mode)]
        if any(sets_up_tests(change.path) for change in changes) or scripts.intersection(edited):
            of_set_up.add(tip)
        if any(map(is_test_path, edited)):
            of_tests.add(tip)

    await together(*map(read_changes, tips))
    return TestChanges(of_set_up=of_set_up, of_tests=of_tests)


def _add_base_branches(
    built_on: Mapping[str, set[str]], scan: RadarScan, lines: Sequence[WorkLine]
) -> None:
    """Add to `built_on` each line's base branches, and whatever those are built on.

    A branch that was cut from `develop` counts as built on it even if `develop` has moved on since.
    Otherwise the branch would be blamed for a failure that it has from `develop`.
    """
    tips_by_ref = {line.ref: line.tip for line in scan.work.lines if line.tip in built_on}
    for line in lines:
        for ref in scan.findings.base_branches[line.ref]:
            base = tips_by_ref.get(ref)
            if base and base != line.tip:
                built_on[base].discard(line.tip)
                built_on[line.tip].add(base)
    for line in lines:
        for base in list(built_on[line.tip]):
            built_on[line.tip].update(built_on[base] - {line.tip})


async def mergeable_groups(trees: TrialTrees, trunk: str, tips: Sequence[str]) -> list[list[str]]:
    """Return groups of branches that each merge onto `trunk` without a conflict.

    Each group holds all that it can, starting with the branches that no earlier group could take.
    """
    groups: list[list[str]] = []
    waiting = list(tips)
    while waiting:
        group: list[str] = []
        placed = [tip for tip in tips if tip not in waiting]
        for tip in waiting + placed:
            if await trees.merge((trunk, *group, tip)):
                group.append(tip)
        if set(group).isdisjoint(waiting):  # The waiting branches do not even merge alone.
            break
        groups.append(sorted(group, key=tips.index))
        waiting = [tip for tip in waiting if tip not in group]
    return groups
