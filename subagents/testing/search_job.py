"""A bisect, a search for breaks or for flaky tests, or a proof, as a job.

The results of test runs are cached, so the first two go on where they were when they are resumed.
"""

from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from subagents.base.errors import GoferError, LimitError
from subagents.core.events import Event, SearchAdvanced
from subagents.core.outcome import Outcome
from subagents.engine import Context
from subagents.jobs.front_end import OwnerNotServed
from subagents.jobs.job import Job, JobKind
from subagents.jobs.records import unfinished_jobs
from subagents.testing.bisect.report import BisectReport, BisectRequest, bisect
from subagents.testing.breaks.report import BreaksRequest, TestedRadar, tested_radar
from subagents.testing.flaky.report import FlakyReport, FlakyRequest, flaky
from subagents.testing.proof.report import ProofRequest, prove
from subagents.testing.proof.result import Proof

# One person may have this many searches under way in a server, and as many test runs, since
# all runs share one queue.
MOST_AT_ONCE = 3

SearchKind = Literal["bisect", "breaks", "flaky", "proof"]
_KINDS: dict[type, SearchKind] = {
    BisectRequest: "bisect",
    BreaksRequest: "breaks",
    FlakyRequest: "flaky",
    ProofRequest: "proof",
}


@dataclass(frozen=True)
class SearchProgress:
    kind: SearchKind
    latest: SearchAdvanced | None


@dataclass(frozen=True)
class BisectResult:
    # Whose search it was, which decides the buttons under the verdict.
    context: Context
    outcome: Outcome[BisectReport]


@dataclass(frozen=True)
class BreaksResult:
    outcome: Outcome[TestedRadar]


@dataclass(frozen=True)
class FlakyResult:
    context: Context
    outcome: Outcome[FlakyReport]


@dataclass(frozen=True)
class ProofResult:
    context: Context
    outcome: Outcome[Proof]


_Finding = BisectResult | BreaksResult | FlakyResult | ProofResult


@dataclass(frozen=True)
class SearchStopped:
    by: str
    kind: SearchKind


def search_request(
    search: BisectRequest | BreaksRequest | FlakyRequest | ProofRequest,
) -> dict[str, Any]:
    """Return the request of a SEARCH job."""
    return {_KINDS[type(search)]: asdict(search)}


def _kind_of(job: Job) -> SearchKind:
    return next(kind for kind in _KINDS.values() if kind in job.request)


async def _work(job: Job) -> _Finding | SearchStopped:
    """Run the job's search with its owner's permissions, until it ends or someone stops it."""
    try:
        context = await job.owner_context()
    except OwnerNotServed as reason:
        raise GoferError(f"A restart interrupted this search, and {reason}") from None
    if not job.is_resumed:
        await enforce_job_limit(context, SEARCH, "searches")
    result = await job.unless_stopped(_search(job, context))
    return result or SearchStopped(job.stopped_by or "", _kind_of(job))


async def enforce_job_limit(context: Context, kind: JobKind, plural: str) -> None:
    """Raise LimitError if the caller has too many jobs of a kind, which `plural` names."""
    owner = {"guild_id": context.caller.guild_id, "user_id": context.caller.user_id}
    jobs = await context.database.read(
        lambda session: unfinished_jobs(session, kind=kind.name, state="working", **owner)
    )
    if len(jobs) > MOST_AT_ONCE:  # The new job is among them.
        raise LimitError(f"You have {MOST_AT_ONCE} {plural} under way. Wait for one, or stop it.")


async def _search(job: Job, context: Context) -> _Finding:
    """Run the search that the job's request describes, and show its progress meanwhile."""
    kind = _kind_of(job)
    latest = None

    def note_event(event: Event) -> None:
        nonlocal latest
        if isinstance(event, SearchAdvanced):
            latest = event
            job.note_progress()

    await job.show_progress(lambda: SearchProgress(kind, latest))
    context = replace(context, approver=job.ask_approval).listening(note_event)
    if kind == "proof":
        return ProofResult(context, await prove(context, ProofRequest(**job.request["proof"])))
    if kind == "flaky":
        return FlakyResult(context, await flaky(context, FlakyRequest(**job.request["flaky"])))
    if kind == "bisect":
        return BisectResult(context, await bisect(context, BisectRequest(**job.request["bisect"])))
    return BreaksResult(await tested_radar(context, BreaksRequest(**job.request["breaks"])))


SEARCH = JobKind("search", _work)
