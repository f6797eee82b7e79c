"""A bisect from its request to its verdict: the two ends, the search, and whose commit it is."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from subagents.base.errors import UsageError
from subagents.core.outcome import Outcome, run_step
from subagents.core.test_run import TestFailure
from subagents.engine import Context
from subagents.forges.breakage import breakage_of
from subagents.forges.facts import ForgeError
from subagents.forges.forge import Forge
from subagents.forges.hosts import forge_host_of, with_known_forge
from subagents.git.landings import pull_number
from subagents.git.queries import list_refs
from subagents.git.repository import Repository
from subagents.inputs.ci_failures import default_branch
from subagents.inputs.diffs.pull_requests import fetch_commit
from subagents.inputs.freshness import catch_up
from subagents.inputs.selection.queries import select_one
from subagents.mirrors.fetched_checkout import FetchedCheckout
from subagents.mirrors.mirror import RemoteCopy
from subagents.mirrors.state import read_state
from subagents.settings.schema import RepoSettings
from subagents.testing.bisect.by_test import BisectFinding, BisectionByTest, read_range
from subagents.testing.bisect.search import BisectVerdict, Conclusion
from subagents.testing.consent import allowed_fork_commits, require_testing
from subagents.testing.runs import commands_for
from subagents.testing.search_runner import FILES_THAT_RUNS_LACK, SearchRunner, open_search_runner
from subagents.testing.tally import TestTally

TOOL = "bisect"
_SHALLOW_CLONE = "This is a shallow clone: run git fetch --unshallow in it to search older commits."
_NOT_IN_JSON = {"json": False}
# A forge answers with one of these for a commit that has not been pushed.
_UNKNOWN_COMMIT_STATUSES = (404, 422)


@dataclass(frozen=True, kw_only=True)
class BisectRequest:
    """The repository to bisect and the two ends, each of which has a default."""

    repo: str | None = None
    good: str | None = None
    bad: str | None = None
    # This replaces the operator's test command. Only the terminal may give one.
    run: str | None = None


@dataclass(frozen=True, kw_only=True)
class Culprit:
    """The commit that broke the tests: its author, its subject and its pull request."""

    subject: str
    author: str
    email: str = field(metadata=_NOT_IN_JSON)
    url: str | None
    pull: int | None
    pull_url: str | None
    parent: str = field(metadata=_NOT_IN_JSON)


@dataclass(frozen=True, kw_only=True)
class OtherCulprit:
    """A further commit, which broke tests that have nothing to do with the first culprit."""

    commit: str
    culprit: Culprit
    reason: str
    tests: tuple[str, ...]
    failed_tests: tuple[TestFailure, ...]


@dataclass(frozen=True, kw_only=True)
class BisectReport:
    """The verdict of a bisect, with the runs that led to it."""

    repo: str
    verdict: BisectVerdict
    # These two are None unless the verdict is `culprit`.
    commit: str | None
    culprit: Culprit | None
    reason: str
    # The runs that this search made. Results that were known already are not among them.
    runs: int
    # These four are about the commit that decided the verdict, and its last run that did not pass.
    passes: int
    failures: int
    ending: str
    output: str
    # The tests that the verdict is about, by their IDs and with their assertions.
    tests: tuple[str, ...]
    failed_tests: tuple[TestFailure, ...]
    other_culprits: tuple[OtherCulprit, ...]
    # The other tests that fail on `bad`: those that fail on `good` too, and those with no culprit.
    older_failures: tuple[str, ...]
    unexplained_failures: tuple[str, ...]
    good: str | None
    bad: str
    # For an inconclusive search, the commits that may still be the culprit, the newest first.
    range: tuple[str, ...]
    # Where a fix would go: a branch that holds `bad`, the default one if that does.
    branch: str | None = field(metadata=_NOT_IN_JSON)
    is_from_fork: bool = field(metadata=_NOT_IN_JSON)


async def bisect(context: Context, request: BisectRequest) -> Outcome[BisectReport]:
    """Find the commit that broke the tests, as one traced step."""
    return await run_step(context, TOOL, partial(_bisect, request=request))


async def _bisect(context: Context, request: BisectRequest) -> BisectReport:
    """Search from the requested commit, or from HEAD.

    If HEAD passes and the default branch has moved on, that branch is searched as well.
    """
    repository = await select_one(context, request.repo)
    commands = commands_for(context.settings, repository, request.run).for_search()
    await require_testing(context, TOOL)
    repository = await catch_up(context, repository)
    # In Discord, the HEAD of a checkout is nobody's in particular.
    is_remote_meant = isinstance(repository, FetchedCheckout) and not context.caller.at_terminal
    default_revision = "origin/HEAD" if is_remote_meant else "HEAD"
    revision = _clean_revision(request.bad) or default_revision
    if revision == "HEAD" and not await repository.find_commit(revision):
        raise UsageError(f"{repository.name} has no commits yet, so there is nothing to search.")
    report = await _search(context, request, repository, commands, revision)
    head_passes = report.verdict == "not_reproduced" and not request.bad
    if not (head_passes and await _lags_default_branch(repository, report.bad)):
        return report
    context.span.notice("HEAD passes, and the default branch has moved on, so that was searched.")
    later = await _search(context, request, repository, commands, "origin/HEAD")
    return replace(later, runs=report.runs + later.runs)


async def _lags_default_branch(repository: Repository, commit: str) -> bool:
    """Return whether a checkout at `commit` is an outdated copy of the remote's default branch.

    It is if it lacks commits of that branch, and either is on it or has no commit of its own.
    """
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
    bad_revision: str,
) -> BisectReport:
    """Search the history of `bad_revision` for the commit that broke the tests."""
    bad = await _resolve_bad(repository, bad_revision)
    forge = await _forge_of(context, repository)
    good = await _resolve_good(context, repository, forge, request, bad)
    ends = [bad, good] if good else [bad]
    forks = await allowed_fork_commits(context, TOOL, repository, commands, ends)

    async with open_search_runner(context, repository, commands, bad, fork_commits=forks) as runner:
        search = BisectionByTest(runner, repository, bad, good)
        findings = [
            await _unless_runs_lack_changes(runner, finding)
            for finding in await runner.run_search(search.run)
        ]
    first, *others = _one_for_each_culprit(findings)

    def failures_of(finding: BisectFinding) -> tuple[TestFailure, ...]:
        return tuple(search.failures[test] for test in finding.tests)

    other_culprits = [
        OtherCulprit(
            commit=sha,
            culprit=await _describe_culprit(context, repository, forge, sha, bad),
            reason=other.conclusion.reason,
            tests=other.tests,
            failed_tests=failures_of(other),
        )
        for other in others
        if (sha := other.conclusion.commit)
    ]
    explained = {*first.tests, *(test for other in other_culprits for test in other.tests)}
    rest = [test for test in search.failures if test not in explained] if first.tests else []
    conclusion = first.conclusion
    tally = conclusion.tally or TestTally()
    is_inconclusive = conclusion.verdict == "inconclusive"
    reason = conclusion.reason
    if is_inconclusive and not first.good and repository.layout.is_shallow:
        reason += f" {_SHALLOW_CLONE}"
    # These verdicts count one commit's runs, which must not seem to contradict the search's total.
    if conclusion.verdict in ("culprit", "flaky") and tally.runs > runner.runs:
        reason += " Some of those runs were made by an earlier search."
    culprit = None
    if conclusion.commit:
        culprit = await _describe_culprit(context, repository, forge, conclusion.commit, bad)
    return BisectReport(
        repo=repository.name,
        verdict=conclusion.verdict,
        commit=conclusion.commit,
        culprit=culprit,
        reason=reason,
        runs=runner.runs,
        passes=tally.passes,
        failures=tally.failures,
        ending=tally.ending,
        output=tally.output,
        tests=first.tests,
        failed_tests=failures_of(first),
        other_culprits=tuple(other_culprits),
        older_failures=tuple(test for test in rest if test in search.older_failures),
        unexplained_failures=tuple(test for test in rest if test not in search.older_failures),
        good=first.good or good,
        bad=bad,
        range=first.suspects if is_inconclusive else (),
        branch=await _branch_to_fix(context, repository, bad),
        is_from_fork=bad in forks,
    )


async def _unless_runs_lack_changes(runner: SearchRunner, finding: BisectFinding) -> BisectFinding:
    """Return a finding, as inconclusive if its culprit may fail only for files that runs lack."""
    sha = finding.conclusion.commit
    if not (sha and await runner.runs_lack_changes((sha,), since=f"{sha}^")):
        return finding
    reason = f"The tests first fail on {sha[:7]}, but it changes {FILES_THAT_RUNS_LACK}."
    conclusion = Conclusion("inconclusive", reason, tally=finding.conclusion.tally)
    return replace(finding, conclusion=conclusion)


def _one_for_each_culprit(findings: Sequence[BisectFinding]) -> list[BisectFinding]:
    """Join the findings that name one commit, or none. The most telling comes first."""
    by_culprit: dict[str | None, BisectFinding] = {}
    for finding in sorted(findings, key=lambda each: each.rank):
        sha = finding.conclusion.commit
        known = by_culprit.setdefault(sha, finding)
        if sha and known is not finding:
            by_culprit[sha] = replace(known, tests=known.tests + finding.tests)
    return list(by_culprit.values())


async def _resolve_bad(repository: Repository, revision: str) -> str:
    """Return the commit that `revision` names. A full id that a copy lacks is fetched first."""
    is_full_id = re.fullmatch(r"[0-9a-f]{40,64}", revision)
    if (
        isinstance(repository, RemoteCopy)
        and is_full_id
        and not await repository.find_commit(revision)
    ):
        await fetch_commit(repository, revision)
    return await repository.commit(revision)


async def _resolve_good(
    context: Context, repository: Repository, forge: Forge | None, request: BisectRequest, bad: str
) -> str | None:
    """Return the commit that the request calls good, or else the last green one on the forge.

    Return None if there is neither. Raises UsageError if the good commit already contains `bad`.
    """
    revision = _clean_revision(request.good)
    good: str | None = None
    if revision:
        good = await repository.commit(revision)
    elif forge:
        good = await _last_green(context, repository, forge, bad)
    if good and not await read_range(repository, bad, [good]):
        raise UsageError("The good commit already holds the bad one. Are they the wrong way round?")
    return good


def _clean_revision(revision: str | None) -> str:
    """Return a revision as it was typed, without spaces or quotes around it."""
    return (revision or "").strip().strip("\"'`")


async def _forge_of(context: Context, repository: Repository) -> Forge | None:
    """Return the repository's forge, or None if Gofer is not set up for it."""
    site = forge_host_of(await repository.remote(), context.settings)
    return await context.engine.forges.of(repository) if site and site.is_set_up else None


async def _last_green(
    context: Context, repository: Repository, forge: Forge, bad: str
) -> str | None:
    """Return the last commit before `bad` whose checks passed on the forge, if it is here."""
    try:
        breakage = await breakage_of(forge, await forge.history(bad))
    except ForgeError as error:
        if error.status not in _UNKNOWN_COMMIT_STATUSES:
            context.span.notice(f"The last green commit is not known. {error}")
        return None
    if not breakage.last_green:
        return None
    return await repository.find_commit(breakage.last_green)


async def _branch_to_fix(context: Context, repository: Repository, commit: str) -> str | None:
    """Return a remote branch that holds `commit`, preferably the default one, or else None."""
    remote = repository.remote_branches
    refs = await list_refs(repository.git, remote, containing=commit)
    names = [ref.removeprefix(remote) for ref in refs if ref != f"{remote}HEAD"]
    default = await default_branch(context.engine, repository)
    return default if default in names else next(iter(names), None)


async def _describe_culprit(
    context: Context, repository: Repository, forge: Forge | None, sha: str, tip: str
) -> Culprit:
    """Return the author, subject and pull request of the commit `sha`, an ancestor of `tip`."""
    output = await repository.git("log", "-1", "--format=%P%x00%aN%x00%aE%x00%s", sha, "--")
    parents, author, email, subject = context.redact(output.text).split("\0", 3)
    remote = with_known_forge(await repository.remote(), context.settings)
    number = await pull_number(repository, sha, subject, tip)
    if forge:
        try:
            number = await forge.pull_of(sha) or number
        except ForgeError as error:
            if error.status not in _UNKNOWN_COMMIT_STATUSES:
                context.span.notice(f"The pull request of {sha[:7]} may be missing. {error}")
    return Culprit(
        subject=subject,
        author=author,
        email=email,
        url=remote.commit_url(sha) if remote else None,
        pull=number,
        pull_url=remote.pull_url(number) if remote and number else None,
        parent=parents.split()[0],
    )
