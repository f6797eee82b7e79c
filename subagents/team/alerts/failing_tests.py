"""The tests that fail in a red commit's logs, and whether all of them are known to be flaky."""

import asyncio
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from subagents.checkouts.repo_settings import settings_of
from subagents.engine import Context
from subagents.forges.facts import CiJob, ForgeError
from subagents.forges.forge import Forge
from subagents.forges.job_logs import failing_part
from subagents.git.repository import Repository
from subagents.secrets.redaction import Redactor
from subagents.team.alerts.watcher import Alert
from subagents.team.pulls.boards import PullBoard
from subagents.testing.choosing import few_of
from subagents.testing.flaky.known import may_see_test
from subagents.testing.history import JobFailure, TestHistory, change_history, read_history
from subagents.testing.runners.catalog import failures_in_log

# One round reads the logs of this many commits of a repository, and this many of one commit's.
_MOST_COMMITS = 5
_MOST_LOGS = 6
_MOST_TESTS_NAMED = 5
_LONGEST_ASSERTION = 200
# These are the facts that an alert gets.
_TEST_FACTS = ("tests", "test_count", "assertion", "is_flaky", "can_rerun")
# An alert about flaky tests has a key of its own, so that a real failure after it is news.
FLAKY_SUFFIX = ":flaky"


@dataclass(frozen=True, kw_only=True)
class RedCommit:
    """A commit whose checks fail."""

    sha: str
    # The default branch's name, or a pull request's `#12`.
    branch: str
    # The names of its failing checks.
    failing: Collection[str]
    is_from_fork: bool
    # Its logs have been read in an earlier round.
    is_known: bool


class FailingTests:
    """Reads the logs of red commits, each once in a round, into the history of their tests."""

    def __init__(self) -> None:
        # For a repository's key and a job's id, the assertion of each test that failed in it.
        self._failures: dict[tuple[str, int], dict[str, str]] = {}
        self._commits_read: set[tuple[str, str]] = set()

    async def added_to(
        self,
        alert: Alert,
        context: Context,
        repository: Repository,
        board: PullBoard,
        told: Mapping[str, Alert],
    ) -> Alert:
        """Return an alert about failed checks with the tests that fail, and any other as it is.

        `told` has the alerts that the channel knows, by their keys. Their logs are not read again.
        """
        facts = alert.facts
        if "failing" not in facts:
            return alert
        known = told.get(alert.key)
        if known and all(known.facts.get(name) == facts[name] for name in ("sha", "failing")):
            kept = {name: known.facts[name] for name in _TEST_FACTS if name in known.facts}
            return replace(alert, facts=facts | kept)
        flaky = told.get(alert.key + FLAKY_SUFFIX)
        if flaky and flaky.facts["sha"] != facts["sha"]:
            flaky = None
        forks = {state.pull.number for state in board.pulls if state.pull.is_from_fork}
        commit = RedCommit(
            sha=facts["sha"],
            branch=f"#{facts['number']}" if "number" in facts else facts["branch"],
            failing=facts["failing"],
            is_from_fork=facts.get("number") in forks,
            is_known=flaky is not None,
        )
        found = await self._facts_of(context, repository, commit)
        if found is None:
            return flaky or alert
        if known or not found.get("is_flaky"):  # A failure that was real stays so until it ends.
            return replace(alert, facts=facts | found | {"is_flaky": False})
        return replace(alert, key=alert.key + FLAKY_SUFFIX, facts=facts | found)

    async def _facts_of(
        self, context: Context, repository: Repository, commit: RedCommit
    ) -> dict[str, Any] | None:
        """Return the facts for a red commit's alert, or None if its logs cannot be read now."""
        commits_read = Counter(key for key, _sha in self._commits_read)[repository.key]
        is_new = not commit.is_known and (repository.key, commit.sha) not in self._commits_read
        if is_new and commits_read >= _MOST_COMMITS:
            return None
        if is_new:
            self._commits_read.add((repository.key, commit.sha))
        forge = await context.engine.forges.of(repository)
        try:
            branch = None if commit.branch.startswith("#") else commit.branch
            failed = [
                job for job in await forge.jobs_of_commit(commit.sha, branch) if job.has_failed
            ]
            by_job = {
                job.id: await self._failures_in(context, repository, forge, job)
                for job in failed[:_MOST_LOGS]
            }
        except ForgeError:
            return None  # The alert must go out all the same.
        assertions = {test: text for tests in by_job.values() for test, text in tests.items()}
        if not assertions:
            return {}
        # A fork's log could have any test taken for flaky, and its code may have broken one.
        is_each_flaky = not commit.is_from_fork and await _note_and_judge(
            context, repository, commit, by_job
        )
        is_all_explained = all(by_job.values()) and len(by_job) >= max(
            len(failed), len(commit.failing)
        )
        shown = [test for test in assertions if may_see_test(context, repository, test)]
        return {
            "tests": shown[:_MOST_TESTS_NAMED],
            "test_count": len(assertions),
            "assertion": assertions[shown[0]] if shown else "",
            "is_flaky": is_each_flaky and is_all_explained,
            "can_rerun": forge.can_rerun and settings_of(context.settings, repository).write,
        }

    async def _failures_in(
        self, context: Context, repository: Repository, forge: Forge, job: CiJob
    ) -> dict[str, str]:
        """Return the tests that failed in a job. A log is not read twice."""
        key = (repository.key, job.id)
        if key not in self._failures:
            history = await context.database.read(lambda session: read_history(session, repository))
            known = history.failures_in_job(job.id)
            self._failures[key] = known or await asyncio.to_thread(
                _failures_in_log, await forge.job_log(job), job, context.redact
            )
        return self._failures[key]


def _failures_in_log(log: bytes, job: CiJob, redact: Redactor) -> dict[str, str]:
    """Return the first line of the assertion of each test that failed. This blocks."""
    _step, started, completed = job.step or (None, None, None)
    failures = {}
    for case in failures_in_log(failing_part(log, started, completed)):
        assertion = redact(case.message or case.traceback).strip().partition("\n")[0]
        failures[redact(case.id)] = assertion[:_LONGEST_ASSERTION]
    return failures


async def _note_and_judge(
    context: Context, repository: Repository, commit: RedCommit, by_job: dict[int, dict[str, str]]
) -> bool:
    """Add the failures of some jobs to the history, and return whether each is only flaky."""

    def note(history: TestHistory) -> bool:
        is_each_flaky = True
        for job, assertions in by_job.items():
            tests = few_of(list(assertions))
            is_each_flaky &= len(tests) == len(assertions)
            for test in tests:
                failure = JobFailure(commit.branch, commit.sha, job, assertions[test])
                record = history.note_ci_failure(test, failure)
                is_each_flaky &= record.is_flaky and not record.keeps_failing_on(commit.branch)
        return is_each_flaky

    return await context.database.write(lambda session: change_history(session, repository, note))


async def note_green_commits(
    context: Context, repository: Repository, shas: dict[str, str], undecided: Collection[str]
) -> None:
    """Tell the history that the checks pass on some branches, at the commits that `shas` has."""

    def note(history: TestHistory) -> None:
        for branch, sha in shas.items():
            history.note_green(branch, sha, undecided)

    history = await context.database.read(lambda session: read_history(session, repository))
    if not history.red_branches.isdisjoint(shas):
        await context.database.write(lambda session: change_history(session, repository, note))
