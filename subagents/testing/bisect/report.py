"""A bisect from its request to its verdict: the two ends, the search, and whose commit it is."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from subagents.admin.asking import admin_agrees
from subagents.base.errors import Denied, UsageError
from subagents.core.outcome import Outcome, run_step
from subagents.engine import Context
from subagents.forges.breakage import breakage_of
from subagents.forges.facts import ForgeError
from subagents.forges.forge import Forge
from subagents.forges.hosts import recognised, site_of
from subagents.git.landings import pull_number
from subagents.git.queries import list_commits, list_refs
from subagents.git.repository import Repository
from subagents.inputs.ci_failures import default_branch
from subagents.inputs.diffs.pull_requests import fetch_commit
from subagents.inputs.freshness import catch_up
from subagents.inputs.selection.queries import select_one
from subagents.mirrors.fetched_checkout import FetchedCheckout
from subagents.mirrors.mirror import RemoteCopy
from subagents.mirrors.state import read_state
from subagents.settings.schema import RepoSettings
from subagents.testing.bisect.search import Bisection, BisectVerdict, Conclusion
from subagents.testing.runs import TestTally, commands_for
from subagents.testing.testers.tester import ABSENT, open_tester, require_testing

TOOL = "bisect"
MOST_COMMITS = 10_000
_CUT_SHORT = "This is a shallow clone: run git fetch --unshallow in it to search older commits."
_HIDDEN = {"json": False}


@dataclass(frozen=True, kw_only=True)
class BisectRequest:
    repo: str | None = None
    good: str | None = None
    bad: str | None = None
    # In place of the operator's test command. Only the terminal may give one.
    run: str | None = None


@dataclass(frozen=True, kw_only=True)
class Culprit:
    subject: str
    author: str
    email: str = field(metadata=_HIDDEN)
    url: str | None
    pull: int | None
    pull_url: str | None
    parent: str = field(metadata=_HIDDEN)


@dataclass(frozen=True, kw_only=True)
class BisectReport:
    repo: str
    verdict: BisectVerdict
    # Both only for a culprit.
    commit: str | None
    culprit: Culprit | None
    reason: str
    # Those of this search. Results that were known already are not among them.
    runs: int
    # What the runs said on the commit that decided it, and how the last bad one ended.
    passes: int
    failures: int
    ending: str
    output: str
    good: str | None
    bad: str
    # Where it is inconclusive: the commits that it may still be, the newest first.
    range: tuple[str, ...]
    # Where a fix would go: a branch that holds `bad`, the default one if that does.
    branch: str | None = field(metadata=_HIDDEN)
    is_from_fork: bool = field(metadata=_HIDDEN)


async def bisect(context: Context, request: BisectRequest) -> Outcome[BisectReport]:
    return await run_step(context, TOOL, partial(_bisect, request=request))


async def _bisect(context: Context, request: BisectRequest) -> BisectReport:
    repository = await select_one(context, request.repo)
    commands = commands_for(context.settings, repository, request.run)
    await require_testing(context, TOOL)
    repository = await catch_up(context, repository)
    # In Discord, the HEAD of a checkout is nobody's in particular.
    is_remote_meant = isinstance(repository, FetchedCheckout) and not context.caller.at_terminal
    revision = _typed(request.bad) or ("origin/HEAD" if is_remote_meant else "HEAD")
    if revision == "HEAD" and not await repository.find_commit(revision):
        raise UsageError(f"{repository.name} has no commits yet, so there is nothing to search.")
    report = await _search(context, request, repository, commands, revision)
    is_head_fine = report.verdict == "not_reproduced" and not request.bad
    if not (is_head_fine and await _lags(repository, report.bad)):
        return report
    context.span.notice("HEAD passes, and the default branch has moved on, so that was searched.")
    later = await _search(context, request, repository, commands, "origin/HEAD")
    return replace(later, runs=report.runs + later.runs)


async def _lags(repository: Repository, commit: str) -> bool:
    """Return whether a checkout at `commit` stands for the default branch, which has moved on."""
    if not isinstance(repository, FetchedCheckout):
        return False
    default = await repository.commit("origin/HEAD")
    counts = await repository.git("rev-list", "--count", "--left-right", f"{commit}...{default}")
    ahead, behind = map(int, counts.text.split())
    branch = await repository.checkout.current_branch()
    is_on_default = branch == read_state(repository.layout.git_dir).branch
    return behind > 0 and (is_on_default or not ahead)


async def _search(
    context: Context,
    request: BisectRequest,
    repository: Repository,
    commands: RepoSettings,
    revision: str,
) -> BisectReport:
    if isinstance(repository, RemoteCopy) and re.fullmatch(r"[0-9a-f]{40,64}", revision):
        _ = await repository.find_commit(revision) or await fetch_commit(repository, revision)
    bad = await repository.commit(revision)
    forge = await _forge_of(context, repository)
    typed = _typed(request.good)
    if typed:
        good: str | None = await repository.commit(typed)
    else:
        good = await _last_green(context, repository, forge, bad)
    walk = ("rev-list", "--first-parent", "--skip=1", f"-{MOST_COMMITS}", bad, "--")
    earlier = [] if good else (await repository.git(*walk)).text.split()
    if good and not await _range(repository, bad, [good]):
        raise UsageError("The good commit already holds the bad one. Are they the wrong way round?")
    forks = await _forks_among(context, repository, commands, bad, good)

    async with open_tester(context, repository, commands, bad) as tester:
        tester.forks = forks
        search = Bisection(tester, partial(_range, repository))
        found = await tester.settle(partial(search.run, bad, good, earlier))
        sha = found.commit
        if sha and await tester.is_blind_to((sha,), f"{sha}^"):
            reason = f"The tests first fail on {sha[:7]}, but it changes {ABSENT}."
            found = Conclusion("inconclusive", reason, None, found.tally)
    if found.verdict == "inconclusive" and not search.good and repository.layout.is_shallow:
        found = replace(found, reason=f"{found.reason} {_CUT_SHORT}")
    tally = found.tally or TestTally()
    is_open = found.verdict == "inconclusive"
    return BisectReport(
        repo=repository.name,
        verdict=found.verdict,
        commit=found.commit,
        culprit=await _culprit(context, repository, forge, found.commit, bad),
        reason=found.reason,
        runs=tester.runs,
        passes=tally.passes,
        failures=tally.failures,
        ending=tally.worst.detail if tally.worst else "",
        output=tally.worst.output if tally.worst else "",
        good=search.good or good,
        bad=bad,
        range=tuple(search.suspects.left if search.suspects and is_open else ()),
        branch=await _branch_of(context, repository, bad),
        is_from_fork=bad in forks,
    )


def _typed(revision: str | None) -> str:
    return (revision or "").strip().strip("\"'`")


async def _forge_of(context: Context, repository: Repository) -> Forge | None:
    site = site_of(await repository.remote(), context.settings)
    return await context.engine.forges.of(repository) if site and site.is_set_up else None


async def _last_green(
    context: Context, repository: Repository, forge: Forge | None, bad: str
) -> str | None:
    try:
        green = forge and (await breakage_of(forge, await forge.history(bad))).last_green
    except ForgeError as error:
        if error.status not in (404, 422):  # Else the commit is not pushed.
            context.span.notice(f"The last green commit is not known. {error}")
        return None
    return await repository.find_commit(green) if green else None


async def _range(repository: Repository, bad: str, good: Sequence[str]) -> dict[str, list[str]]:
    options = ("--parents", "--topo-order", "--reverse", f"-{MOST_COMMITS + 1}")
    listed = await repository.git("rev-list", *options, bad, "--not", *good, "--")
    rows = [line.split() for line in listed.text.splitlines()]
    if len(rows) > MOST_COMMITS:
        raise UsageError(f"That is over {MOST_COMMITS:,} commits. Name a later good one.")
    return {commit: parents for commit, *parents in rows}


async def _forks_among(
    context: Context, repository: Repository, commands: RepoSettings, bad: str, good: str | None
) -> set[str]:
    """The commits that are on no branch or tag. Raises Denied unless they may be run."""
    ends = filter(None, (bad, good))
    ours = ("--branches", "--remotes", "--tags", *["HEAD"] * (not repository.layout.bare))
    forks = set(await list_commits(repository.git, *ends, "--not", *ours, "--"))
    if forks and not context.caller.at_terminal:
        question = f"run code that is on no branch of {repository.name}, such as a fork's"
        if not await admin_agrees(context, TOOL, question, f"# At {bad}\n{commands.script}"):
            raise Denied("Denied: code from a fork runs only after an admin's yes.")
    return forks


async def _branch_of(context: Context, repository: Repository, commit: str) -> str | None:
    remote = repository.remote_branches
    refs = await list_refs(repository.git, remote, containing=commit)
    names = [name for ref in refs if (name := ref.removeprefix(remote)) != "HEAD"]
    default = await default_branch(context.engine, repository)
    return default if default in names else next(iter(names), None)


async def _culprit(
    context: Context, repository: Repository, forge: Forge | None, sha: str | None, tip: str
) -> Culprit | None:
    if sha is None:
        return None
    shown = await repository.git("log", "-1", "--format=%P%x00%aN%x00%aE%x00%s", sha, "--")
    parents, author, email, subject = context.redact(shown.text).split("\0", 3)
    remote = recognised(await repository.remote(), context.settings)
    number = await pull_number(repository, sha, subject, tip)
    try:
        number = (await forge.pull_of(sha) if forge else None) or number
    except ForgeError as error:
        if error.status not in (404, 422):
            context.span.notice(f"Its pull request may be missing. {error}")
    return Culprit(
        subject=subject,
        author=author,
        email=email,
        url=remote.commit_url(sha) if remote else None,
        pull=number,
        pull_url=remote.pull_url(number) if remote and number else None,
        parent=parents.split()[0],
    )
