"""The job that opens an approved pull request, if Gofer or the forge went down before it."""

from dataclasses import replace

from subagents.base.errors import GoferError
from subagents.checkouts.expiry import is_idle
from subagents.checkouts.keeping import CheckoutStore, StillInUse
from subagents.checkouts.topic import TopicWork
from subagents.conversations.upkeep.checkout_place import context_of_checkout, place_of_checkout
from subagents.conversations.upkeep.handing_over import CheckoutNotice
from subagents.core.events import Span
from subagents.engine import Context
from subagents.jobs.job import Job, JobKind, TryAgainLater
from subagents.store.checkouts import CheckoutRow
from subagents.tools.forge.posting import Poster
from subagents.tools.forge.pulls import OPENING_JOB, TOOL, PullRequestProposal


async def _work(job: Job) -> CheckoutNotice | None:
    """Open the approved pull request of the checkout that the job's request names.

    Return the notice for the conversation, or None if there is no pull request to announce. After
    a failure the job is tried again later, until the checkout is due to expire.
    """
    engine = job.engine
    checkout_id = job.request["checkout"]
    row = await engine.database.read(lambda session: session.get(CheckoutRow, checkout_id))
    if row is None:
        return None
    context = await context_of_checkout(engine, row)
    repository = context.scope.with_key(row.repository)
    place = await place_of_checkout(engine, row)
    if not (repository and place):
        return None
    job.move_to(place)

    try:
        async with CheckoutStore(context, row.conversation).borrowed(row) as store:
            work = store.load_work(repository, row)
            if work is None:
                return None
            if work.topic.approved:
                await _open(context, store, work, is_last_try=is_idle(engine.settings, row))
    except StillInUse as error:
        raise TryAgainLater(str(error)) from None
    if work.topic.url is None:
        return None
    return CheckoutNotice(
        f"The pull request that was approved here is open now: <{work.topic.url}>"
    )


async def _open(
    context: Context, store: CheckoutStore, work: TopicWork, *, is_last_try: bool
) -> None:
    """Open the pull request if its branch was pushed. Either way the approval is used up.

    A failure raises TryAgainLater and keeps the approval, unless this `is_last_try`.
    """
    try:
        await work.catch_up()
        if work.topic.is_pushed:
            poster = await Poster.open(replace(context, current=Span(TOOL)), work.source, TOOL)
            await PullRequestProposal(poster, store, work).finish()
    except GoferError as error:
        if not is_last_try:
            raise TryAgainLater(str(error)) from None
    work.topic.approved = None
    await store.save(work)


OPEN_PULL_REQUEST = JobKind(OPENING_JOB, _work)
