"""Showing a pipeline's run in a channel, and taking that up again after a restart."""

from __future__ import annotations

import asyncio
import json
import logging
from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING

import discord

from bot.discord.interaction.bot import BaseBot
from bot.discord.live.approval import asking
from bot.discord.live.destination import Destination, Posted, edit_in_channel
from bot.discord.live.resuming import resumed
from bot.discord.live.status import LiveStatus
from bot.discord.messages.reply import Reply, failure_reply
from bot.discord.render.pipelines import final_report, live_report
from subagents.agents.progress import Progress
from subagents.agents.result import ToolActivity
from subagents.base.errors import GoferError
from subagents.base.imports import import_heavy
from subagents.engine import Context
from subagents.pipelines.report import RunReport

if TYPE_CHECKING:
    from subagents.pipelines.runs.run import PipelineRun

log = logging.getLogger(__name__)

_RESTARTED = Reply("Gofer was restarted during this run, which goes on below.")


async def load(module: str) -> None:
    """Import a part of the runs off the event loop: the database and DBOS take a second."""
    await asyncio.to_thread(import_heavy, f"subagents.pipelines.runs.{module}")


async def unseen() -> bool:
    """The `is_needed` of a run that has no status message, and that `/stop` still finds."""
    return False


async def show_run(
    destination: Destination,
    context: Context,
    run: PipelineRun,
    is_news: Callable[[RunReport], bool] | None = None,
) -> None:
    """Until it ends. If this is cancelled, as at a shutdown, the run can be taken up again.

    With `is_news` there is no status, and a report only if that is true of it.
    """
    from subagents.pipelines.runs.orphans import set_address

    latest = await run.report()
    stopping = list[asyncio.Task[RunReport]]()
    progress = Progress(lambda: status.changed())
    activity = ToolActivity()

    def changed(report: RunReport) -> None:
        nonlocal latest
        latest = report
        status.changed()

    status: LiveStatus = LiveStatus(
        destination,
        context.caller,
        lambda: live_report(latest, progress),
        lambda: stopping.append(asyncio.create_task(run.stop())),
        is_waiting=lambda: any(step.approvals for step in progress.subagents),
        stops_at_shutdown=False,
        is_needed=unseen if is_news else None,
    )
    async with status:
        posted = status.posted or Posted(destination.channel_id, 0, destination.private)
        address = asdict(posted) | ({} if context.approver else {"asks": False})
        await set_address(context.database, run.id, json.dumps(address))
        try:
            await run.follow(
                context.listening(progress).listening(activity), changed, outlives=True
            )
            await asyncio.gather(*stopping)
            report = await run.report()
            is_told = is_news is None or is_news(report)
            replies = (
                final_report(report, status.stopped_by, activity.checkpoint) if is_told else []
            )
        except GoferError as error:
            replies = [failure_reply(context.engine, error)]
        await status.finish(replies)
        await set_address(context.database, run.id, None)


async def take_up(bot: BaseBot, run: str, address: str) -> None:
    """Finish a run that an earlier process of the bot was showing, and deliver its report."""
    from subagents.pipelines.runs.orphans import set_address, starter_of

    fields = json.loads(address)
    asks = fields.pop("asks", True)
    posted = Posted(**fields)
    try:
        try:
            found = await resumed(bot, *await starter_of(bot.engine.database, run), posted)
            if not (found):
                return
            destination, context = found
            await _go_on(
                destination, asking(context, destination) if asks else context, run, posted
            )
        except (GoferError, discord.NotFound, discord.Forbidden) as error:
            log.warning("The run %s was not taken up. %s", run, error)
            if not posted.private:
                lost = f"⚠️ A restart interrupted this run. `/pipeline status run:{run}` has more."
                await edit_in_channel(bot, posted, Reply(lost))
        await set_address(bot.engine.database, run, None)
    except Exception:
        log.exception("The run %s was not taken up.", run)


async def _go_on(destination: Destination, context: Context, id: str, posted: Posted) -> None:
    await load("history")
    from subagents.pipelines.runs.history import run_status

    report = await run_status(context, id)
    if posted.id and not posted.private:
        await edit_in_channel(destination.bot, posted, _RESTARTED)
    if report.status not in ("running", "interrupted"):
        for reply in final_report(report):
            await destination.hand_over(reply)
        return
    await load("hosting")
    from subagents.pipelines.runs.hosting import attend_run

    async with attend_run(context, id) as run:
        await show_run(destination, context, run)
