"""Asking the people in a channel whether a tool may act."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from typing import Literal

import discord

from bot.discord.live.destination import UNSENT, Destination, Posted
from bot.discord.messages.reply import Reply, arguments_of
from bot.discord.render.approval import approval_reply, sealed_reply
from subagents.admin.policy import may_approve
from subagents.base.concurrency import finish_even_if_cancelled
from subagents.base.errors import GoferError
from subagents.core.approvals import ApprovalRequest, Verdict
from subagents.engine import Context, Engine, per_engine
from subagents.engine.public import make_public

_EVENT = "gofer_verdict"


@dataclass
class Question:
    destination: Destination
    request: ApprovalRequest
    posted: Posted | None = None
    # Of a private run, yet in the channel: its content is shown to an approver who asks for it.
    is_sealed: bool = False
    # The private messages that have shown it since.
    copies: list[discord.WebhookMessage] = field(default_factory=list)
    asked_at: float = field(default_factory=time.perf_counter)

    @property
    def seconds_left(self) -> float:
        return self.request.timeout - (time.perf_counter() - self.asked_at)

    def reply(self, verdict: Verdict | None = None, *, sealed: bool = False) -> Reply:
        deadline = discord.utils.utcnow() + timedelta(seconds=self.seconds_left)
        if sealed:
            return sealed_reply(self.request, deadline, verdict)
        public = partial(make_public, self.destination.bot.engine)
        return approval_reply(self.request, public, deadline, verdict)

    def decide(self, verdict: Verdict) -> None:
        open_questions(self.destination.bot.engine).pop(self.request.id, None)
        self.destination.bot.dispatch(_EVENT, self.request.id, verdict)


@per_engine
def open_questions(_: Engine) -> dict[str, Question]:
    """The requests that wait for a person, by id."""
    return {}


async def ask_approval(
    destination: Destination,
    request: ApprovalRequest,
    changed: Callable[[], Awaitable[None]] = lambda: asyncio.sleep(0),
) -> Verdict:
    """An `Approver`, given its destination. However it ends, its messages lose their buttons.

    `changed` is called once it has been posted, and once it has been closed.
    """
    question = Question(destination, request)
    verdict = None
    open_questions(destination.bot.engine)[request.id] = question
    answered = asyncio.ensure_future(
        destination.bot.wait_for(_EVENT, check=lambda id, _: id == request.id)
    )
    try:
        await finish_even_if_cancelled(_post(question))
        await changed()
        verdict = (await answered)[1] if question.posted else Verdict("nobody")
        return verdict
    finally:
        ending: Literal["timed_out", "stopped"]
        ending = "timed_out" if question.seconds_left < 0.5 else "stopped"
        verdict = verdict or Verdict(ending)
        question.decide(verdict)
        await finish_even_if_cancelled(_close(question, verdict, changed))


async def _close(
    question: Question, verdict: Verdict, changed: Callable[[], Awaitable[None]]
) -> None:
    destination = question.destination
    if question.posted:
        await destination.edit(question.posted, question.reply(verdict, sealed=question.is_sealed))
    for copy in question.copies:
        with suppress(*UNSENT):
            closed = question.reply(verdict)
            await copy.edit(**arguments_of(destination.bot.engine, closed, editing=True))
    await changed()


async def _post(question: Question) -> None:
    destination = question.destination
    caller = question.request.caller
    if destination.private:
        question.is_sealed = True
        with suppress(GoferError):
            is_own = await may_approve(destination.bot.engine.database, caller, caller)
            question.is_sealed = not (is_own and destination.token_lasts(question.seconds_left))
    post = destination.post_openly if question.is_sealed else destination.post
    question.posted = await post(question.reply(sealed=question.is_sealed))


def asking(context: Context, destination: Destination) -> Context:
    return replace(context, approver=partial(ask_approval, destination))
