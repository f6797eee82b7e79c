"""A bounded history of the tests that have failed, which tells the flaky ones.

A test is flaky if it has both passed and failed on the same files, in Gofer's runs or in CI, or if
`gofer flaky` has found that it depends on something besides them.
"""

import hashlib
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple, TypeVar

from pydantic import TypeAdapter
from sqlalchemy.orm import Session

from subagents.core.test_run import TestRun
from subagents.git.repository import Repository
from subagents.mirrors.mirror import Mirror
from subagents.store.base import now
from subagents.store.test_history import TestHistoryRow
from subagents.testing.choosing import FEW_TESTS, few_of

T = TypeVar("T")

_MOST_TESTS = 200
_MOST_CI_FAILURES = 12
_FLAKY_FOR = timedelta(days=30)
# A flaky test can be broken too. After this many failed jobs in a row, it is taken to be.
_FAILURES_OF_A_BROKEN_TEST = 3


class JobFailure(NamedTuple):
    """A job of CI in which a test failed."""

    # The default branch's name, or a pull request's `#12`.
    branch: str
    sha: str
    job: int
    assertion: str


@dataclass(kw_only=True)
class TestRecord:
    """What is known of one test, from its first failure on."""

    id: str
    passes: int = 0
    failures: int = 0
    # How often it has ended otherwise than just before, on the same files.
    flips: int = 0
    # The verdict of `gofer flaky`, if that found it flaky.
    cause: str | None = None
    # When it was last seen to be flaky, and when it last failed.
    flaky_at: datetime | None = None
    failed_at: datetime = field(default_factory=now)
    # Its failures in CI that no green checks have followed yet.
    ci_failures: list[JobFailure] = field(default_factory=list)
    # Its latest diagnosis, as JSON, and the tree on which that was made.
    diagnosis: dict[str, Any] | None = None
    diagnosed_tree: str | None = None

    @property
    def is_flaky(self) -> bool:
        return self.flaky_at is not None and now() - self.flaky_at < _FLAKY_FOR

    @property
    def rank(self) -> tuple[int, int, str]:
        """Return a sort key that puts the worst test first."""
        return -self.flips, -self.failures, self.id

    def keeps_failing_on(self, branch: str) -> bool:
        failures = sum(failure.branch == branch for failure in self.ci_failures)
        return failures >= _FAILURES_OF_A_BROKEN_TEST

    def flip(self) -> None:
        self.flips += 1
        self.flaky_at = now()


_RECORDS_JSON = TypeAdapter(list[TestRecord])


def short_test_key(test: str) -> str:
    """Return a key for a test that is short enough for a button."""
    return hashlib.sha256(test.encode(errors="replace")).hexdigest()[:12]


class TestHistory:
    """The records of one repository's tests."""

    def __init__(self, records: Iterable[TestRecord]) -> None:
        self.records = {record.id: record for record in records}

    @property
    def red_branches(self) -> set[str]:
        """The branches on which a test has failed in CI, with no green checks since."""
        return {each.branch for record in self.records.values() for each in record.ci_failures}

    def failures_in_job(self, job: int) -> dict[str, str]:
        """Return the assertion of each test that is known to have failed in a job of CI."""
        failures = {
            record.id: failure.assertion
            for record in self.records.values()
            for failure in record.ci_failures
            if failure.job == job
        }
        # Of a job with more failures than these, only some were kept.
        return failures if len(failures) < FEW_TESTS else {}

    def find(self, test: str) -> TestRecord | None:
        """Return a test's record. A log may leave out the package, so an ID's end is enough."""
        if test in self.records:
            return self.records[test]
        longer = [record for name, record in self.records.items() if name.endswith(f".{test}")]
        return longer[0] if len(longer) == 1 else None

    def record_of(self, test: str) -> TestRecord:
        """Return a test's record, which is begun if it has none."""
        return self.find(test) or self.records.setdefault(test, TestRecord(id=test))

    def note_run(self, run: TestRun, last: TestRun) -> None:
        """Count one of Gofer's own runs, given the `last` one of its kind on the same files."""
        passed_before = last.passed_tests
        for test in self.records.keys() & run.passed_tests:
            self.records[test].passes += 1
            if test in last.failed_tests:
                self.records[test].flip()
        for test in few_of(run.failed_tests):
            record = self._note_failure(test)
            if test in passed_before:
                record.passes = max(record.passes, 1)
                record.flip()

    def note_ci_failure(self, test: str, failure: JobFailure) -> TestRecord:
        """Count a test's failure in a job, unless that is done, and return the test's record."""
        record = self.record_of(test)
        if failure not in record.ci_failures:
            self._note_failure(test)
            record.ci_failures = [*record.ci_failures, failure][-_MOST_CI_FAILURES:]
        return record

    def note_green(self, branch: str, sha: str, newer: Collection[str] = ()) -> None:
        """Count a pass of each test that has failed on a branch whose checks now pass at `sha`.

        The branch's `newer` commits have no verdict yet, so their failures stand.
        """
        for record in self.records.values():
            ended = [
                failure
                for failure in record.ci_failures
                if failure.branch == branch and failure.sha not in newer
            ]
            if ended:
                record.passes += 1
                record.ci_failures = [each for each in record.ci_failures if each not in ended]
            if any(failure.sha == sha for failure in ended):
                record.flip()

    def _note_failure(self, test: str) -> TestRecord:
        record = self.record_of(test)
        record.failures += 1
        record.failed_at = now()
        return record


def read_history(session: Session, repository: Repository) -> TestHistory:
    row = session.get(TestHistoryRow, repository.key)
    return TestHistory(_RECORDS_JSON.validate_python(row.records) if row else ())


def change_history(
    session: Session, repository: Repository, change: Callable[[TestHistory], T]
) -> T:
    """Apply `change` to a repository's history, store it if it differs, and return the result."""
    history = read_history(session, repository)
    before = _as_json(history)
    result = change(history)
    records = _as_json(history)
    if records != before:
        original = repository.original
        guild_id = original.guild_id if isinstance(original, Mirror) else None
        row = TestHistoryRow(
            repository=repository.key, records=records, guild_id=guild_id, created_at=now()
        )
        session.merge(row)
    return result


def _as_json(history: TestHistory) -> list[dict[str, Any]]:
    """Return the records that are kept: the flaky tests, and then those that failed last."""
    records = list(history.records.values())
    records.sort(key=lambda record: (record.is_flaky, record.failed_at), reverse=True)
    kept: list[dict[str, Any]] = _RECORDS_JSON.dump_python(records[:_MOST_TESTS], mode="json")
    return kept
