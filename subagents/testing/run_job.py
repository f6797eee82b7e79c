"""One test run as a job. After a restart, it is run again from its start."""

from dataclasses import dataclass, replace

from subagents.base.errors import GoferError
from subagents.core.outcome import Outcome
from subagents.jobs.front_end import OwnerNotServed
from subagents.jobs.job import Job, JobKind
from subagents.testing.report import TestReport, TestRequest, run_requested_tests
from subagents.testing.search_job import enforce_job_limit


@dataclass(frozen=True)
class TestProgress:
    """The tests are under way."""


@dataclass(frozen=True)
class TestResult:
    outcome: Outcome[TestReport]


@dataclass(frozen=True)
class TestStopped:
    by: str


async def _work(job: Job) -> TestResult | TestStopped:
    """Run the tests with the owner's permissions, until they end or someone stops them."""
    try:
        context = await job.owner_context()
    except OwnerNotServed as reason:
        raise GoferError(f"A restart interrupted this test run, and {reason}") from None
    if not job.is_resumed:
        await enforce_job_limit(context, TEST, "test runs")
    # The output is shown only at the end: a secret of several lines is recognised only whole.
    await job.show_progress(TestProgress)
    context = replace(context, approver=job.ask_approval)
    request = TestRequest(**job.request)
    outcome = await job.unless_stopped(run_requested_tests(context, request))
    return TestResult(outcome) if outcome else TestStopped(job.stopped_by or "")


TEST = JobKind("test", _work)
