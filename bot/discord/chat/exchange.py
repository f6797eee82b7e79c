"""One turn as the channel sees it: a status message that becomes the answer."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import discord

from bot.discord.interaction.bot import BaseBot
from bot.discord.live.approval import ask_approval, open_questions
from bot.discord.live.destination import UNSENT, Destination, Posted, edit_in_channel
from bot.discord.live.status import LiveStatus
from bot.discord.messages.markup import label, plain
from bot.discord.messages.reply import Reply, holds_secret
from bot.discord.render import chat as render
from subagents.agents.progress import Progress, Step
from subagents.base.errors import GoferError
from subagents.checkouts.card_actions import TurnRecord
from subagents.checkouts.patches import save_patch
from subagents.conversations.message import Answer, Message
from subagents.conversations.places import file_messages, move_conversation
from subagents.conversations.queue import turn_queue
from subagents.conversations.records import claim_interrupted
from subagents.core.approvals import ApprovalRequest, Verdict
from subagents.engine import Context
from subagents.engine.public import make_public
from subagents.inputs.memos import keep_memo

log = logging.getLogger(__name__)


class Exchange:
    """Making one queues the turn, which keeps the order of arrival. `show` sees it through."""

    def __init__(
        self,
        destination: Destination,
        context: Context,
        key: str,
        message: Message,
        *,
        notices: Sequence[str] = (),
        quote: bool = False,
        trigger: discord.Message | None = None,
        wants_thread: bool = False,
    ) -> None:
        """A `trigger` may steer the run that is under way, and then gets only a reaction."""
        self._trigger = trigger
        self._wants_thread = wants_thread
        self._destination = destination
        self._context = context
        self._message = message
        self._notices = notices
        # A command's options are not shown in the channel, so its question is repeated.
        self._quote = render.quotation(message) if quote else ""
        self._progress = Progress(self._changed)
        self._is_shown = asyncio.Event()
        self._mover: asyncio.Task[None] | None = None
        context = replace(context, approver=self._ask).listening(self._progress)
        message = replace(message, is_private=destination.private)
        self._run = turn_queue(context.engine).start(context, key, message, steers=bool(trigger))
        self._status = LiveStatus(
            destination,
            context.caller,
            self._draw,
            self._run.stop,
            is_waiting=self._is_waiting,
            is_needed=self._has_own_turn,
        )

    async def show(self) -> None:
        async with self._status as status:
            if status.posted:
                await self._file_messages()
                if self._wants_thread:
                    self._mover = asyncio.create_task(self._move(status.posted))
                    await self._mover
            self._is_shown.set()
            if status.posted:
                await self._keep_place()
            answer = await self._run.answer()
            if answer.has_joined:
                if status.posted:
                    await status.finish([render.JOINED])
                unread = " ".join(self._notices)
                if unread:
                    await self._destination.post(Reply(f"-# {plain(unread, 600)}"))
                return
            await status.freeze()
            if self._mover:
                await self._mover
            if not await self._deliver(answer):
                name = plain(self._context.caller.name, 60)
                await self._destination.post_openly(render.undelivered(name))
            await self._file_messages()

    async def _has_own_turn(self) -> bool:
        if not (self._trigger and self._run.is_offered):
            return True
        try:
            await self._trigger.add_reaction(render.HEARD)
        except UNSENT:  # Then its status has to say that it was heard.
            return True
        return not await self._run.has_joined()

    async def _card_memo(self, answer: Answer) -> str:
        user_id = self._context.caller.user_id
        cards = list(answer.cards)
        record = TurnRecord.of(self._run.key, user_id, answer.checkpoint, cards)
        with suppress(GoferError):  # The answer says that the database is down.
            return await keep_memo(self._context, asdict(record)) if cards else ""
        return ""

    async def _deliver(self, answer: Answer) -> bool:
        destination = self._destination
        status = self._status
        steps = self._steps()
        answer = replace(answer, notices=(*self._notices, *answer.notices))
        if answer.status == "stopped":
            reason = f"by {status.stopped_by}" if status.stopped_by else "because Gofer shut down"
            answer = replace(answer, error=f"Stopped {reason}.")
        engine = self._context.engine
        for file in answer.files:
            if await asyncio.to_thread(holds_secret, engine, file.data):
                try:
                    saved = f"The patch is {save_patch(engine.settings, answer.trace_id, file)}"
                except GoferError as error:
                    saved = str(error)
                answer = replace(answer, notices=(*answer.notices, saved))
        # Redacted before it is escaped, which would disguise a secret or a path.
        public = partial(make_public, self._context.engine)
        memo_id = await self._card_memo(answer)
        moved = destination.channel_id != destination.origin_id
        if moved or len(destination.posted) > 1:  # The answer goes last, where people are reading.
            closed = render.closing(
                answer, steps, destination.channel_id if moved else None, self._quote
            )
            replies = await asyncio.to_thread(render.answer_messages, answer, public, memo_id)
            return await status.finish([closed, *replies])
        replies = await asyncio.to_thread(
            render.answer_messages, answer, public, memo_id, steps, self._quote
        )
        return await status.finish(replies)

    async def _ask(self, request: ApprovalRequest) -> Verdict:
        await self._is_shown.wait()
        return await ask_approval(self._destination, request, self._keep_place)

    async def _keep_place(self) -> None:
        """So that after a crash the status and the open requests can be closed."""
        place: dict[str, Any] = {}
        status = self._status.posted
        if status and not status.private:
            place = {"channel": status.channel_id, "message": status.id}
        place["requests"] = [
            [one.posted.channel_id, one.posted.id]
            for one in open_questions(self._context.engine).values()
            if one.destination is self._destination and one.posted and not one.posted.private
        ]
        await self._run.keep_place(place)

    def _changed(self) -> None:
        self._status.changed()

    def _draw(self) -> Reply:
        root = self._progress.root
        if root is None:
            return render.queued(self._run.ahead, self._quote)
        is_long = root.seconds >= self._context.settings.thread_seconds
        if is_long and self._mover is None and (posted := self._status.posted):
            self._mover = asyncio.create_task(self._move(posted))
        return render.working(root, self._steps(), self._is_waiting(), self._quote)

    def _steps(self) -> list[Step]:
        return self._progress.subagents if self._context.settings.show_subagent_progress else []

    def _is_waiting(self) -> bool:
        """Whether it is queued, or all that is left to do needs a person."""
        root = self._progress.root
        return root is None or _is_held_up(root)

    async def _move(self, posted: Posted) -> None:
        engine = self._context.engine
        name = label(make_public(engine, self._message.text) or "Gofer", 80)
        if await self._destination.move_to_thread(posted, name):
            with suppress(GoferError):
                await move_conversation(
                    engine.database, self._run.key, self._destination.channel_id
                )

    async def _file_messages(self) -> None:
        """So that a reply to any of them goes on with this conversation."""
        destination = self._destination
        caller = replace(self._context.caller, channel_id=str(destination.channel_id))
        ids = [posted.id for posted in destination.posted]
        with suppress(GoferError):  # The answer says that the database is down.
            await file_messages(
                self._context.database, caller, self._run.key, ids, private=destination.private
            )


def _is_held_up(step: Step) -> bool:
    running = [child for child in step.children if child.state == "running"]
    return bool(step.approvals or running) and all(map(_is_held_up, running))


async def mark_interrupted(bot: BaseBot) -> None:
    """Close the status messages that a crashed process left spinning."""

    def is_mine(guild_id: str | None) -> bool:
        return guild_id is None or bot.get_guild(int(guild_id)) is not None

    try:
        runs = await claim_interrupted(bot.engine, is_mine)
    except GoferError as error:
        log.warning("Interrupted runs were not marked. %s", error)
        return
    for run in runs:
        if "message" in run.place:
            posted = Posted(run.place["channel"], run.place["message"])
            await edit_in_channel(bot, posted, render.INTERRUPTED)
        for request in run.place.get("requests", ()):
            await edit_in_channel(bot, Posted(*request), render.WITHDRAWN)
