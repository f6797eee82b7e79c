"""Asking the people in a channel whether a tool may act."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal

import discord

from bot.discord.live.venue import Posted, Venue
from bot.discord.render.approval import approval_reply, sealed_reply
from bot.discord.reply import Reply, make_public
from subagents.approvals import ApprovalRequest, Verdict
from subagents.cancellation import to_the_end
from subagents.control.policy import may_approve
from subagents.engine import Engine
from subagents.errors import GoferError

_EVENT = "gofer_verdict"


@dataclass
class Question:
    venue: Venue
    request: ApprovalRequest
    posted: Posted | None = None
    # Of a private run, yet in the channel: its content is shown to an approver who asks for it.
    is_sealed: bool = False
    asked_at: float = field(default_factory=time.perf_counter)

    @property
    def seconds_left(self) -> float:
        return self.request.timeout - (time.perf_counter() - self.asked_at)

    def reply(self, verdict: Verdict | None = None, *, sealed: bool = False) -> Reply:
        deadline = discord.utils.utcnow() + timedelta(seconds=self.seconds_left)
        if sealed:
            return sealed_reply(self.request, deadline, verdict)
        detail = make_public(self.venue.bot.engine, self.request.detail)
        return approval_reply(self.request, detail, deadline, verdict)

    def decide(self, verdict: Verdict) -> None:
        self.venue.bot.engine.service(Questions).pop(self.request.id, None)
        self.venue.bot.dispatch(_EVENT, self.request.id, verdict)


class Questions(dict[str, Question]):
    """The requests that wait for a person, by id: `engine.service(Questions)`."""

    def __init__(self, engine: Engine) -> None:
        super().__init__()


async def ask_approval(venue: Venue, request: ApprovalRequest) -> Verdict:
    """An `Approver`, given its venue. Cancelling it takes the buttons off its message."""
    question, verdict = Question(venue, request), None
    venue.bot.engine.service(Questions)[request.id] = question
    answered = asyncio.ensure_future(
        venue.bot.wait_for(_EVENT, check=lambda id, _: id == request.id)
    )
    try:
        await to_the_end(_post(question))
        verdict = (await answered)[1] if question.posted else Verdict("nobody")
        return verdict
    finally:
        ending: Literal["timed_out", "stopped"]
        ending = "timed_out" if question.seconds_left < 0.5 else "stopped"
        verdict = verdict or Verdict(ending)
        question.decide(verdict)
        if posted := question.posted:
            closed = question.reply(verdict, sealed=question.is_sealed)
            await to_the_end(venue.edit(posted, closed))


async def _post(question: Question) -> None:
    venue, caller = question.venue, question.request.caller
    if venue.private:
        question.is_sealed = True
        with suppress(GoferError):
            is_own = await may_approve(venue.bot.engine, caller, caller)
            question.is_sealed = not (is_own and venue.token_lasts(question.seconds_left))
    post = venue.post_openly if question.is_sealed else venue.post
    question.posted = await post(question.reply(sealed=question.is_sealed))
