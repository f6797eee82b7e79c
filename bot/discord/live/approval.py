"""Asking the people in a channel whether a tool may act."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial

import discord

from bot.discord.interaction.responses import REQUEST_ERRORS
from bot.discord.live.destination import Destination, SentMessage
from bot.discord.messages.reply import Reply, message_arguments
from bot.discord.render.approval import approval_reply, sealed_reply
from subagents.admin.policy import may_approve
from subagents.base.concurrency import finish_even_if_cancelled
from subagents.base.errors import GoferError
from subagents.core.approvals import ApprovalRequest, Verdict
from subagents.engine import Engine, per_engine
from subagents.engine.public import make_public
from subagents.jobs.front_end import MessageAddress, ServiceUnreachable

_VERDICT_EVENT = "gofer_verdict"
# A wait that is cancelled this close to its deadline counts as timed out.
_DEADLINE_TOLERANCE_SECONDS = 0.5


@dataclass
class Question:
    """A request for approval that waits for a person's answer."""

    destination: Destination
    request: ApprovalRequest
    message: SentMessage | None = None
    # A private run's request that is in the channel shows its content only to an approver.
    is_sealed: bool = False
    # The private messages in which approvers have been shown a sealed request.
    copies: list[discord.WebhookMessage] = field(default_factory=list)
    asked_at: float = field(default_factory=time.perf_counter)

    @property
    def seconds_left(self) -> float:
        return self.request.timeout - (time.perf_counter() - self.asked_at)

    def reply(self, verdict: Verdict | None = None, *, sealed: bool = False) -> Reply:
        """Return the request's message, with its buttons until there is a `verdict`.

        A `sealed` message leaves out what is asked for.
        """
        deadline = discord.utils.utcnow() + timedelta(seconds=self.seconds_left)
        if sealed:
            return sealed_reply(self.request, deadline, verdict)
        public = partial(make_public, self.destination.bot.engine)
        return approval_reply(self.request, public, deadline, verdict)

    def decide(self, verdict: Verdict) -> None:
        """Close the question, and give the verdict to the run that waits for it."""
        bot = self.destination.bot
        open_questions(bot.engine).pop(self.request.id, None)
        bot.dispatch(_VERDICT_EVENT, self.request.id, verdict)


@per_engine
def open_questions(_: Engine) -> dict[str, Question]:
    """Return the requests that wait for a person, by id."""
    return {}


def requests_shown_in(destination: Destination) -> list[MessageAddress]:
    """Return the public messages of a destination's open requests."""
    addresses = []
    for question in open_questions(destination.bot.engine).values():
        message = question.message
        if question.destination is destination and message and not message.is_private:
            addresses.append(MessageAddress(str(message.channel_id), str(message.id)))
    return addresses


async def ask_approval(
    destination: Destination, request: ApprovalRequest, on_change: Callable[[], Awaitable[None]]
) -> Verdict:
    """Post a request and wait for its verdict. However it ends, its messages lose their buttons.

    `on_change` is called once the request has been posted, and once it has been closed.
    """
    bot = destination.bot
    question = Question(destination, request)
    open_questions(bot.engine)[request.id] = question
    answer = asyncio.ensure_future(
        bot.wait_for(_VERDICT_EVENT, check=lambda id, _: id == request.id)
    )
    verdict: Verdict | None = None
    try:
        await finish_even_if_cancelled(_post(question))
        await on_change()
        if question.message is None:  # The request could not be posted.
            verdict = Verdict("nobody")
        else:
            _, verdict = await answer
        assert verdict
        return verdict
    finally:
        if verdict is None:
            # Both the timeout and Stop cancel this wait, so only the clock tells them apart.
            has_timed_out = question.seconds_left < _DEADLINE_TOLERANCE_SECONDS
            verdict = Verdict("timed_out" if has_timed_out else "stopped")
        question.decide(verdict)
        await finish_even_if_cancelled(_close(question, verdict, on_change))


async def _post(question: Question) -> None:
    """Post a request, and keep its message in `question`.

    A private run's request that cannot be asked privately goes to the channel, sealed: only an
    approver can open it.
    """
    destination = question.destination
    question.is_sealed = destination.private and not await _can_ask_privately(question)
    if question.is_sealed:
        question.message = await destination.post_openly(question.reply(sealed=True))
    else:
        question.message = await destination.post(question.reply())


async def _can_ask_privately(question: Question) -> bool:
    """Return whether the asker may approve their own request in a private message.

    That also needs the command's token to last until the request expires.
    """
    destination = question.destination
    caller = question.request.caller
    try:
        may_approve_own = await may_approve(destination.bot.engine.database, caller, caller)
    except GoferError:
        return False
    return may_approve_own and destination.token_lasts(question.seconds_left)


async def _close(
    question: Question, verdict: Verdict, on_change: Callable[[], Awaitable[None]]
) -> None:
    """Show the verdict in the request's messages, in place of their buttons."""
    destination = question.destination
    message = question.message
    if message:
        closed = question.reply(verdict, sealed=question.is_sealed)
        with suppress(ServiceUnreachable):
            await destination.edit(message.channel_id, message.id, closed)
    for copy in question.copies:
        arguments = message_arguments(destination.bot.engine, question.reply(verdict), editing=True)
        with suppress(*REQUEST_ERRORS):
            await copy.edit(**arguments)
    await on_change()
