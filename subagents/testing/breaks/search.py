"""One repository's search: who takes part, in which groups, and what that leaves out."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations

from subagents.admin.asking import admin_agrees
from subagents.base.concurrency import together
from subagents.base.errors import GitError, LimitError
from subagents.engine import Context
from subagents.git.queries import list_commits
from subagents.git.repository import Repository
from subagents.radar.results import Line
from subagents.radar.scanner import Scan, scanner_of
from subagents.settings.schema import RepoSettings
from subagents.testing.breaks.results import Break, BreakFindings, Halt, Uncovered
from subagents.testing.breaks.splitting import Splitter, Unsettled
from subagents.testing.runs import TestTally
from subagents.testing.testers.jobs import TrialTrees
from subagents.testing.testers.tester import ABSENT, open_tester

MOST_TESTED = 100


async def find_breaks(
    context: Context,
    repository: Repository,
    scan: Scan,
    commands: RepoSettings,
    *,
    forks: bool,
    suspected: Sequence[Collection[str]] = (),
) -> BreakFindings:
    """With `forks`, their pull requests take part unasked. Otherwise an admin is asked.

    Each set of `suspected` refs is tried by itself first, since a third branch may mend it.
    """
    name = repository.name
    default = scan.work.default
    lines, left_out = await _taking_part(context, repository, scan, commands, forks=forks)
    uncovered = [Uncovered(name, (line.name,), reason) for line, reason in left_out.items()]
    if not (default and lines):
        return BreakFindings(uncovered=tuple(uncovered))
    beneath = await _stacks(context, repository, default, lines)
    _put_base_branches_beneath(beneath, scan, lines)
    by_tip = {line.tip: line for line in lines}
    tips = sorted(by_tip, key=lambda tip: (len(beneath[tip]), by_tip[tip].ref))

    async with open_tester(context, repository, commands, default.tip) as tester:
        tester.forks = {line.tip for line in lines if line.kind == "fork"}
        splitter = Splitter(tester, default.tip, beneath)
        stopped = None
        groups = await _groups(tester.trees, default.tip, tips)
        first = [[tip for tip in tips if by_tip[tip].ref in refs] for refs in suspected]
        first = [some for some in first if await tester.trees.merged((default.tip, *some))]
        try:
            await tester.settle(partial(splitter.search_all, [*first, *groups]))
        except Unsettled as error:
            stopped = error
        except (LimitError, GitError) as error:
            reason = f"{str(error).rstrip('.')}."
            stopped = Unsettled(reason, TestTally(), is_capped=isinstance(error, LimitError))
        unseen = [
            some
            for some in splitter.breaks
            if await tester.is_blind_to((default.tip, *some), default.tip)
        ]

    halts = []
    if stopped:
        said = _said(stopped.tally)
        halts.append(Halt(name, stopped.reason, stopped.is_default_red, *said, stopped.is_capped))
    breaks = []
    for some, tally in splitter.breaks.items():
        sides = tuple(by_tip[tip] for tip in some)
        names, authors = zip(*((side.name, side.author) for side in sides), strict=True)
        if some in unseen:
            uncovered.append(
                Uncovered(name, names, f"the tests fail, but the work changes {ABSENT}")
            )
        else:
            breaks.append(Break(name, names, authors, *_said(tally), sides))
    uncovered += (
        Uncovered(name, tuple(by_tip[tip].name for tip in some), reason)
        for some, reason in _gaps(by_tip, groups, beneath, splitter)
    )
    return BreakFindings(
        breaks=tuple(breaks),
        uncovered=tuple(uncovered),
        halts=tuple(halts),
        runs=tester.runs,
        tested=len({tip for group in groups for tip in group}),
        passed=tuple(frozenset(by_tip[tip].ref for tip in some) for some in splitter.passed),
    )


def _gaps(
    by_tip: Mapping[str, Line],
    groups: Sequence[Sequence[str]],
    beneath: Mapping[str, set[str]],
    splitter: Splitter,
) -> Iterator[tuple[Sequence[str], str]]:
    """The branches and pairs that took part, and of which nothing is known."""
    homes = {tip: {at for at, group in enumerate(groups) if tip in group} for tip in by_tip}
    for tip in by_tip:
        under = next((it for it in beneath[tip] if (it,) in splitter.breaks), None)
        if under:
            yield [tip], f"it is built on {by_tip[under].name}, which fails alone"
        elif not homes[tip]:
            yield [tip], "git cannot merge it"
    for one, other in combinations(filter(homes.get, by_tip), 2):
        if homes[one].isdisjoint(homes[other]):
            yield [one, other], "conflicts keep them in separate groups"


def _said(tally: TestTally) -> tuple[str, str]:
    return (tally.worst.detail, tally.worst.output) if tally.worst else ("", "")


async def _taking_part(
    context: Context, repository: Repository, scan: Scan, commands: RepoSettings, *, forks: bool
) -> tuple[list[Line], dict[Line, str]]:
    """Those to test, and why each of the others is left out. The radar has named the unchecked."""
    live = [line for line in scan.work.lines if line.ref in scan.findings.touched]
    default = scan.work.default
    left_out = {
        line: f"it conflicts with {default.name}"
        for line in live
        if default and frozenset((line.ref, default.ref)) in scan.findings.conflicting
    }
    no_consent = "its owner has not shared it with --allow-tests"
    left_out |= {line: no_consent for line in live if not line.may_run}
    strangers = [line for line in live if line.kind == "fork" and line not in left_out]
    if strangers and not forks:
        question = f"run the code of pull requests from forks of {repository.name}"
        names = (f"# {line.name} at {line.tip}" for line in strangers)
        script = "\n".join((*names, commands.script))
        if not await admin_agrees(context, "radar", question, script):
            consent = "--forks" if context.caller.at_terminal else "an admin's yes"
            left_out |= dict.fromkeys(strangers, f"a fork's code runs only with {consent}")
    # A branch and its copy on the remote are one.
    lines = list({it.tip: it for it in reversed(live) if it not in left_out}.values())
    lines.sort(key=lambda line: line.updated, reverse=True)
    left_out |= dict.fromkeys(lines[MOST_TESTED:], f"only the newest {MOST_TESTED} are tested")
    return lines[:MOST_TESTED], left_out


async def _stacks(
    context: Context, repository: Repository, default: Line, lines: Sequence[Line]
) -> dict[str, set[str]]:
    tips = {line.tip for line in lines}

    async def beneath(tip: str) -> tuple[str, set[str]]:
        async with scanner_of(context.engine).slots:
            own = await list_commits(repository.git, f"{default.tip}..{tip}", "--")
        return tip, tips.intersection(own) - {tip}

    return dict(await together(*map(beneath, tips)))


def _put_base_branches_beneath(
    beneath: Mapping[str, set[str]], scan: Scan, lines: Sequence[Line]
) -> None:
    """What fails on `develop` is not the fault of a branch that left it before its last commit."""
    tips = {line.ref: line.tip for line in scan.work.lines if line.tip in beneath}
    for line in lines:
        for ref in scan.findings.base_branches[line.ref]:
            base = tips.get(ref)
            if base and base != line.tip:
                beneath[base].discard(line.tip)
                beneath[line.tip].add(base)
    for line in lines:
        for under in list(beneath[line.tip]):
            beneath[line.tip].update(beneath[under] - {line.tip})


async def _groups(trees: TrialTrees, trunk: str, tips: Sequence[str]) -> list[list[str]]:
    """Each holds all that it can, starting with those that no earlier group could take."""
    groups: list[list[str]] = []
    waiting = list(tips)
    while waiting:
        group: list[str] = []
        for tip in (*waiting, *(tip for tip in tips if tip not in waiting)):
            if await trees.merged((trunk, *group, tip)):
                group.append(tip)
        if set(group).isdisjoint(waiting):
            break
        groups.append(sorted(group, key=tips.index))
        waiting = [tip for tip in waiting if tip not in group]
    return groups
