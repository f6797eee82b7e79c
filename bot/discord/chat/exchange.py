"""One turn as the channel sees it: a status message that becomes the answer."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import discord

from bot.discord.interaction.responses import REQUEST_ERRORS
from bot.discord.live.destination import Destination
from bot.discord.messages.markup import label, plain
from bot.discord.messages.reply import Reply, holds_secret
from bot.discord.render import chat as render
from subagents.agents.progress import Progress, Step
from subagents.base.errors import GoferError
from subagents.checkouts.patches import save_patch
from subagents.conversations.message import Answer, Message
from subagents.conversations.places import add_to_conversation, move_conversation
from subagents.conversations.turn_job import keep_card_memo, start_turn
from subagents.core.approvals import ApprovalRequest, Verdict
from subagents.engine import Context
from subagents.engine.public import make_public
from subagents.jobs.job import Job
from subagents.jobs.runner import job_runner

_LONGEST_ASKER_NAME = 60
_LONGEST_NOTICES = 600
_LONGEST_THREAD_NAME = 80


class Exchange:
    """A turn in Discord. Making one queues it, in the order of arrival. `show` does the rest."""

    def __init__(
        self,
        job: Job,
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
        """Queue the turn for `message` in the conversation `key`.

        `trigger` is the Discord message that asked. It may steer the run that is under way, and
        then gets only a reaction. `notices` are added to the answer, and `quote` repeats the
        question above it. With `wants_thread`, the turn moves to a thread at once.
        """
        self._job = job
        self._destination = destination
        self._context = context
        self._message = message
        self._notices = notices
        self._trigger = trigger
        self._wants_thread = wants_thread
        # A command's options are not shown in the channel, so its question is repeated.
        self._quote = render.quotation(message) if quote else ""
        self._progress = Progress(job.note_progress)
        self._status_is_posted = asyncio.Event()
        self._thread_move: asyncio.Task[None] | None = None
        self._turn = start_turn(
            job,
            replace(context, approver=self._ask_approval).listening(self._progress),
            key,
            replace(message, is_private=destination.private),
            steers=trigger is not None,
        )

    async def show(self) -> None:
        """Show the turn's progress, and then its answer."""
        await job_runner(self._context.engine).run(self._job, self._follow_turn)
        if self._job.report.was_lost:
            name = plain(self._context.caller.name, _LONGEST_ASKER_NAME)
            await self._destination.post_openly(render.undelivered(name))

    async def _follow_turn(self, job: Job) -> list[Reply]:
        """Show the turn's status until the turn ends, and return the messages of its answer."""
        if await self._needs_status():
            await job.show_progress(self._render_status, self._is_waiting)
        if job.report.status:
            await self._add_sent_to_conversation()
            if self._wants_thread:
                await self._start_thread_move()
        self._status_is_posted.set()

        answer = await self._turn.answer()
        await job.freeze_progress()
        if answer.has_joined:
            return self._joined_replies()
        if self._thread_move:
            await self._thread_move
        # Any message besides the status is a request for approval.
        has_posted_requests = len(self._destination.sent) > 1
        if has_posted_requests:
            await self._add_sent_to_conversation()
        return await self._answer_replies(answer)

    async def _needs_status(self) -> bool:
        """Return whether this turn needs a status message of its own.

        It needs none if an earlier run, still under way, takes its message in. A reaction on the
        message then shows that it was heard.
        """
        if not (self._trigger and self._turn.is_offered):  # No run can take the message in.
            return True
        try:
            await self._trigger.add_reaction(render.HEARD)
        except REQUEST_ERRORS:  # With no reaction, a status must show that the bot heard.
            return True
        return not await self._turn.has_joined()

    def _joined_replies(self) -> list[Reply]:
        """Return what is left to say when another run has taken the message in."""
        replies = [render.JOINED] if self._job.report.status else []
        if self._notices:
            replies.append(Reply(f"-# {plain(' '.join(self._notices), _LONGEST_NOTICES)}"))
        return replies

    async def _answer_replies(self, answer: Answer) -> list[Reply]:
        """Return the answer's messages. The first replaces the status."""
        destination = self._destination
        answer = await self._with_notices(answer)
        key = self._turn.key
        memo_id = await keep_card_memo(self._context, key, answer.cards, answer.checkpoint)
        # The text is redacted before it is escaped, which would disguise a secret or a path.
        public = partial(make_public, self._context.engine)
        messages = partial(render.answer_messages, answer, public, memo_id)
        steps = self._steps()

        has_moved = destination.channel_id != destination.origin_id
        status_is_last_message = not (has_moved or len(destination.sent) > 1)
        if status_is_last_message:
            return await asyncio.to_thread(messages, steps, self._quote)
        # A thread or a request for approval has come after the status. So the status only points
        # to the answer, which is posted at the end, where people are reading.
        thread_id = destination.channel_id if has_moved else None
        closing = render.closing(answer, steps, thread_id, self._quote)
        return [closing, *await asyncio.to_thread(messages)]

    async def _with_notices(self, answer: Answer) -> Answer:
        """Add what could not be read, who stopped the turn, and where a withheld patch is."""
        engine = self._context.engine
        notices = [*self._notices, *answer.notices]
        for file in answer.files:
            if await asyncio.to_thread(holds_secret, engine, file.data):
                try:
                    path = save_patch(engine.settings, answer.trace_id, file)
                    notices.append(f"The patch is {path}")
                except GoferError as error:
                    notices.append(str(error))
        answer = replace(answer, notices=tuple(notices))
        if answer.status != "stopped":
            return answer
        stopped_by = self._job.stopped_by
        reason = f"by {stopped_by}" if stopped_by else "because Gofer shut down"
        return replace(answer, error=f"Stopped {reason}.")

    async def _ask_approval(self, request: ApprovalRequest) -> Verdict:
        """Ask for an approval, but only once the turn's status message stands above it."""
        await self._status_is_posted.wait()
        return await self._job.ask_approval(request)

    def _render_status(self) -> Reply:
        """Return the status. Once the turn has become long, this also moves it to a thread."""
        root = self._progress.root
        if root is None:  # The turn has not begun.
            return render.queued(self._turn.ahead, self._quote)
        is_long_turn = root.seconds >= self._context.settings.thread_seconds
        if is_long_turn and self._job.report.status:
            self._start_thread_move()
        return render.working(root, self._steps(), self._is_waiting(), self._quote)

    def _steps(self) -> list[Step]:
        """Return the subagents' steps to show, or none if the settings hide them."""
        return self._progress.subagents if self._context.settings.show_subagent_progress else []

    def _is_waiting(self) -> bool:
        """Return whether the turn is queued, or can do nothing until someone approves."""
        root = self._progress.root
        return root is None or _waits_for_approval(root)

    def _start_thread_move(self) -> asyncio.Task[None]:
        """Begin to move the turn to a thread, unless that has begun, and return the task."""
        if self._thread_move is None:
            self._thread_move = asyncio.create_task(self._move_to_thread())
        return self._thread_move

    async def _move_to_thread(self) -> None:
        """Open a thread on the status message, and have the job and the conversation follow."""
        engine = self._context.engine
        job = self._job
        assert job.report.status
        name = label(make_public(engine, self._message.text) or "Gofer", _LONGEST_THREAD_NAME)
        if not await self._destination.move_to_thread(int(job.report.status.id), name):
            return
        thread_id = self._destination.channel_id
        job.report.place = replace(job.place, channel_id=str(thread_id))
        await job.save()
        with suppress(GoferError):  # If the database is down, the turn's answer will say so.
            await move_conversation(engine.database, self._turn.key, thread_id)

    async def _add_sent_to_conversation(self) -> None:
        """Let a reply to any message of this turn go on with its conversation."""
        destination = self._destination
        caller = replace(self._context.caller, channel_id=str(destination.channel_id))
        ids = [message.id for message in destination.sent]
        with suppress(GoferError):  # If the database is down, the turn's answer will say so.
            await add_to_conversation(
                self._context.database, caller, self._turn.key, ids, private=destination.private
            )


def _waits_for_approval(step: Step) -> bool:
    """Return whether a step, or else each of its running children, waits for an approval."""
    running = [child for child in step.children if child.state == "running"]
    if running:
        return all(map(_waits_for_approval, running))
    return bool(step.approvals)
