"""Delivering a job's stored result, so that each message arrives once.

The job is saved after each message. A crash can come between a post and that save, so a delivery
that is resumed first looks in the channel for the message that was next.
"""

from datetime import timedelta

from subagents.base.errors import GoferError
from subagents.core.caller import Caller
from subagents.core.sight import may_see
from subagents.jobs.front_end import (
    ChannelDeleted,
    MessageAddress,
    Post,
    Recipient,
)
from subagents.jobs.job import Job, TryAgainLater
from subagents.jobs.results import JobFailed, NothingToReport, ResultFollows

# A delivery that keeps failing is given up after this long.
DELIVERY_PATIENCE = timedelta(hours=3)
_OUT_OF_SIGHT = (
    "A result was held up, and this channel no longer sees every repository that it did then. "
    "So the result is withheld. Ask again."
)


async def deliver(job: Job, *, is_repeat: bool) -> bool:
    """Send the messages that are left, and return False if another process has taken over.

    `is_repeat` says that an earlier try may have sent the next message. A failure raises
    TryAgainLater, until `DELIVERY_PATIENCE` has passed and the result is given up as lost.
    """
    try:
        return await _send_remaining(job, is_repeat=is_repeat)
    except GoferError as error:
        delayed_since = job.report.delayed_since
        if delayed_since is None or job.front_end.now() - delayed_since < DELIVERY_PATIENCE:
            raise TryAgainLater(str(error)) from None
    # Giving up counts as a refusal by the channel, so that a schedule sees its firing as failed.
    job.report.was_refused = True
    job.report.was_lost = True
    return True


async def withdraw_if_out_of_sight(job: Job) -> None:
    """Drop a waiting result if its channel has since lost sight of a repository that it is about.

    A job with `waits_for_channel` then does its work again. Any other job that has an owner
    delivers, in place of the result, a message that says why it is withheld.
    """
    report = job.report
    made_for = report.made_for
    if made_for is None:
        return
    channel = Caller(
        user_id=job.record.user_id or "",
        name=job.kind.name,
        guild_id=job.place.guild_id,
        channel_id=made_for.channel_id,
        parent_channel_id=made_for.parent_channel_id,
    )
    if may_see(await job.engine.scope(channel), made_for.sight):
        return
    report.made_for = None
    report.next_post = 0
    job.record.posts = []
    if report.waits_for_channel:
        job.record.state = "working"
    elif job.record.user_id:
        job.record.posts = await job.recipient.render(JobFailed(GoferError(_OUT_OF_SIGHT)))
    await job.save(posts=job.record.posts)


async def _send_remaining(job: Job, *, is_repeat: bool) -> bool:
    """Send the messages from `next_post` on, and return False if another process has taken over.

    With `is_repeat`, the first of them is skipped if an earlier try has already posted it.
    """
    report = job.report
    posts = job.record.posts
    if not posts:
        await _replace_status_with(job, NothingToReport())
    if is_repeat and report.next_post < len(posts):
        if await _has_arrived(job, posts[report.next_post]):
            report.next_post += 1
        report.tried_at = job.front_end.now()
        if not await job.save():
            return False
    while report.next_post < len(posts):
        await _send(job, posts[report.next_post])
        report.next_post += 1
        # The last message is recorded by the transaction that ends the job.
        if report.next_post < len(posts) and not await job.save():
            return False
    return True


async def _has_arrived(job: Job, post: Post) -> bool:
    """Return whether an earlier try left this message in the channel, or with the owner."""
    report = job.report
    assert report.tried_at
    message = await job.recipient.find(post, report.tried_at, report.posted)
    if message:
        report.posted.append(message)
        return True
    owner = _direct_recipient(job)
    if owner and await owner.find(post, report.tried_at, ()):
        report.was_refused = True
        return True
    return False


async def _send(job: Job, post: Post) -> None:
    """Send one message of the result: to the channel, or to the owner if the channel refuses it.

    The result's first message replaces the status message, if that can be edited.
    """
    report = job.report
    if report.next_post == 0 and report.status:
        if await job.recipient.edit(report.status, post):
            report.posted.append(report.status)
            return
        # The edit may have been refused only for the result's attachment, so a plain one is tried.
        await _replace_status_with(job, ResultFollows())

    key = f"{job.id} result {report.next_post}"
    message = await _post_in_channel(job, post, key)
    if message:
        report.posted.append(message)
        return
    if report.waits_for_channel and not report.is_channel_deleted:
        raise TryAgainLater("The channel refused the result.")

    report.was_refused = True
    owner = _direct_recipient(job)
    has_reached_owner = owner and await owner.post(post, f"{key} direct")
    if not has_reached_owner:
        report.was_lost = True


async def _post_in_channel(job: Job, post: Post, key: str) -> MessageAddress | None:
    """Post a message, and return None if the channel refuses it or has been deleted."""
    try:
        return await job.recipient.post(post, key)
    except ChannelDeleted:
        job.report.is_channel_deleted = True
        return None


async def _replace_status_with(job: Job, notice: object) -> None:
    if job.report.status:
        [post] = await job.recipient.render(notice)
        await job.recipient.edit(job.report.status, post)


def _direct_recipient(job: Job) -> Recipient | None:
    """Return the owner's direct messages, if what the channel refuses is to go there."""
    place = job.place
    if place.user_id is None or place.channel_id is None or job.report.waits_for_channel:
        return None
    return job.front_end.recipient(place.in_direct_messages())
