"""Showing a search by test runs in a channel, and taking that up again after a restart."""

import asyncio
import logging
from dataclasses import asdict
from typing import Any

import discord

from bot.discord.interaction.bot import BaseBot
from bot.discord.live.approval import asking
from bot.discord.live.destination import Destination, Posted, edit_in_channel
from bot.discord.live.resuming import resumed
from bot.discord.live.status import LiveStatus
from bot.discord.messages.markup import plain
from bot.discord.messages.reply import Reply, button, failure_reply
from bot.discord.options.fix_it import fix_it_button
from bot.discord.render.searches import bisect_replies, progress_reply, tested_replies
from subagents.base.concurrency import cancel_all
from subagents.base.errors import GoferError
from subagents.checkouts.repo_settings import settings_of
from subagents.core.events import Event, SearchAdvanced
from subagents.engine import Context
from subagents.inputs.memos import keep_memo
from subagents.team.pending_searches import Pending, forget_search, keep_search, require_turn
from subagents.testing.bisect.report import BisectReport, BisectRequest, bisect
from subagents.testing.breaks.report import BreaksRequest, tested_radar

log = logging.getLogger(__name__)

_RESTARTED = Reply("Gofer was restarted during this search, which goes on below.")


async def show_search(
    destination: Destination, context: Context, request: BisectRequest | BreaksRequest
) -> None:
    """Until it ends. If this is cancelled, as at a shutdown, the search can be taken up again."""
    await require_turn(context)
    title = "Finding the commit" if isinstance(request, BisectRequest) else "Testing the merges"
    latest = None
    working = list[asyncio.Task[list[Reply]]]()

    def hear(event: Event) -> None:
        nonlocal latest
        if isinstance(event, SearchAdvanced):
            latest = event
            status.changed()

    status: LiveStatus = LiveStatus(
        destination,
        context.caller,
        lambda: progress_reply(title, latest),
        lambda: [task.cancel() for task in working],
        stops_at_shutdown=False,
    )
    async with status:
        posted = status.posted or Posted(destination.channel_id, 0, destination.private)
        await keep_search(context, status.id, request, asdict(posted))
        watched = asking(context, destination).listening(hear)
        search = asyncio.create_task(_replies(watched, request))
        working.append(search)
        try:
            if not status.stopped_by:
                await asyncio.wait(working)
        finally:
            await cancel_all(working)
        if search.cancelled():
            who = plain(status.stopped_by or "", 60)
            replies = [Reply(f"⏹️ Stopped by {who}. Asking again goes on from here.")]
        elif error := search.exception():
            replies = [failure_reply(context.engine, error)]
        else:
            replies = search.result()
        await status.finish(replies)
        await forget_search(context.database, status.id)


async def take_up(bot: BaseBot, pending: Pending) -> None:
    """The runs that had ended are cached, so it goes on where it was."""
    posted = Posted(**pending.address)
    try:
        try:
            found = await resumed(bot, pending.guild_id, pending.user_id, posted)
            if not found:
                return
        except (GoferError, discord.NotFound, discord.Forbidden) as error:
            log.warning("A search was not taken up. %s", error)
            found = None
        if await forget_search(bot.engine.database, pending.id):
            if not posted.private:
                lost = Reply("⚠️ A restart interrupted this search. Ask again to go on.")
                await edit_in_channel(bot, posted, _RESTARTED if found else lost)
            if found:
                await show_search(*found, pending.request)
    except Exception:
        log.exception("A search was not taken up.")


async def _replies(context: Context, request: BisectRequest | BreaksRequest) -> list[Reply]:
    if isinstance(request, BreaksRequest):
        return tested_replies(await tested_radar(context, request))
    outcome = await bisect(context, request)
    return bisect_replies(outcome, await _controls(context, outcome.result))


async def _controls(context: Context, report: BisectReport) -> list[discord.ui.Item[Any]]:
    culprit = report.culprit
    if not culprit:
        return []
    state = {"repo": report.repo, "commit": report.commit, "ref": report.branch or report.bad}
    state |= {"output": report.output or report.ending}
    memo_id = await keep_memo(context, state | asdict(culprit))
    task = f"Fix what {(report.commit or '')[:7]} broke in {report.repo}, run the tests"
    details = f"The commit: {report.commit} {culprit.subject}\n{report.ending}\n{report.output}"
    [source] = (one for one in context.scope.repositories if one.name == report.repo)
    may_push = settings_of(context.settings, source).write and not report.is_from_fork
    task += " and open a pull request" * may_push
    fixing = await fix_it_button(context, task, details, report.repo, state["ref"])
    revert = [button("Revert", "bisect-revert", memo_id)] * bool(fixing and may_push)
    return [button("Explain", "bisect-explain", memo_id), *fixing, *revert]
