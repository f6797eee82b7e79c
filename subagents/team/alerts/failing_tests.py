"""The tests that fail in a red commit's logs, and whether all of them are known to be flaky."""

import asyncio
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from subagents.engine import Context
from subagents.forges.facts import CiJob, ForgeError
from subagents.forges.forge import Forge
from subagents.forges.job_logs import failing_part
from subagents.git.repository import Repository
from subagents.secrets.redaction import Redactor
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
TEST_FACTS = ("tests", "test_count", "assertion", "is_flaky", "can_rerun")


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

    async def facts_of(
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
            "can_rerun": forge.can_rerun,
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
