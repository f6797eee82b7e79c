"""The job that sees a pull request through: its one approval, and its ending."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from sqlalchemy.orm import Session

from subagents.admin.asking import ask_person
from subagents.admin.caps import money
from subagents.automation.see_through.following import Follower
from subagents.automation.see_through.progress import (
    STATE_JSON,
    SeeThroughState,
)
from subagents.base.errors import Denied, GoferError
from subagents.base.text import count
from subagents.checkouts.keeping import CheckoutStore
from subagents.checkouts.patches import unpushed_patch
from subagents.core.approvals import ApprovalRequest
from subagents.core.events import FileProduced, Span
from subagents.forges.hosts import pull_reference
from subagents.git.repository import Repository
from subagents.jobs.job import Job, JobKind
from subagents.jobs.records import unfinished_jobs
from subagents.jobs.results import JobNotice, ResultFollows
from subagents.testing.consent import require_testing
from subagents.testing.runs import commands_for
from subagents.tools.forge import pulls
from subagents.tools.forge.descriptions import require_own_pull
from subagents.tools.forge.posting import Poster

_KIND = "see-through"
_TERMS = """\
For up to {rounds} and {dollars}, and without asking again, Gofer will:
- edit files, run commands in its sandbox, and push to {branch}
- mend red checks, and merge {base} in when it conflicts
- address and answer the comments of people with write access
- post its proof, and mark it ready once it is proven

It stops if a failure is not its own, or if a change would touch CI's files or weaken a test. \
It never merges."""


async def see_through_request(repository: Repository, number: int) -> dict[str, Any]:
    """Return the request of a SEE_THROUGH job."""
    return {
        "repository": repository.key,
        "address": await repository.shared_key(),
        "number": number,
    }


def pulls_being_seen_through(session: Session) -> set[tuple[str, int]]:
    """Return the shared key of the repository, and the number, of each such pull request."""
    jobs = unfinished_jobs(session, kind=_KIND, state="working")
    approved = (job.request for job in jobs if "state" in job.request)
    return {(request["address"], request["number"]) for request in approved}


async def _work(job: Job) -> JobNotice:
    """Get the approval, unless a restart has come since. Then look at each poll, until the end."""
    if "state" not in job.request:
        if job.is_resumed:
            raise GoferError("Gofer went down before that was approved. Press the button again.")
        await _get_approval(job)
    follower = Follower(job, STATE_JSON.validate_python(job.request["state"]))
    ending = await job.unless_stopped(follower.follow()) or f"Stopped by {job.stopped_by}."
    # The status may be far up in the thread by now, where nobody would see the ending.
    await job.freeze_progress()
    if job.report.status:
        [pointer] = await job.recipient.render(ResultFollows())
        await job.recipient.edit(job.report.status, pointer)
        job.report.status = None
    state = follower.state
    rounds = state.rounds - bool(state.round_began_at)  # One that is under way has not pushed.
    used = f"It took {count(rounds, 'round')} and {money(state.dollars)}."
    text = f"⏹️ {follower.subject} is no longer seen through. {ending} {used}"
    return JobNotice(text, follower.url, await _hand_over_checkout(job))


async def _hand_over_checkout(job: Job) -> FileProduced | None:
    """Delete the job's checkout, and return the patch of any work in it that was not pushed."""
    patch = None
    with suppress(GoferError):  # The checkout then expires as any other does, with its patch saved.
        async with CheckoutStore(await job.owner_context(), job.id).borrowed() as store:
            for repository, row in await store.stored():
                work = store.load_work(repository, row)
                if work:
                    patch = await unpushed_patch(Span(_KIND), work, await work.snapshot())
                    await store.release(work)
    return patch if patch and patch.data else None


async def _get_approval(job: Job) -> None:
    """Check that the work is possible, ask for the one approval, and store its limits."""
    context = replace(await job.owner_context(), approver=job.ask_approval)
    settings = context.settings
    number = job.request["number"]
    repository = context.scope.with_key(job.request["repository"])
    assert repository
    subject = repository.name + await pull_reference(repository, number, settings)

    async def require_free() -> None:
        taken = await context.database.read(pulls_being_seen_through)
        if (job.request["address"], number) in taken:
            raise GoferError(f"{subject} is being seen through already.")

    async with context.step("see_through") as step:
        await require_free()
        commands_for(settings, repository, None)
        await require_testing(step, "prove")
        poster = await Poster.open(step, repository, pulls.TOOL)
        pull = await require_own_pull(poster.forge, number)
        rounds = count(settings.see_through_rounds, "round")
        dollars = money(settings.see_through_budget)
        request = ApprovalRequest(
            tool="see_through",
            kind="call",
            summary=f"See {subject} through, for up to {rounds} and {dollars}",
            detail=_TERMS.format(rounds=rounds, dollars=dollars, branch=pull.head, base=pull.base),
            agent="Gofer",
            caller=context.caller,
            timeout=settings.approval_timeout,
        )
        if not (await ask_person(step, request)).allowed:
            raise Denied(f"That was not approved, so {subject} is not seen through.")
        await require_free()
    state = SeeThroughState(
        most_rounds=settings.see_through_rounds,
        most_dollars=settings.see_through_budget,
        last_active_at=job.front_end.now(),
    )
    stored = STATE_JSON.dump_python(state, mode="json")
    await job.checkpoint(state=stored, subject=subject, url=pull.url)


SEE_THROUGH = JobKind(_KIND, _work)
