"""The controls of a run in progress: Stop, `/stop`, Allow and Deny."""

import asyncio
import logging
from contextlib import suppress

import discord
from discord import app_commands

from bot.discord.access.servers import caller_of
from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, action, answers_errors
from bot.discord.interaction.responses import tell
from bot.discord.live.approval import Question, open_questions
from bot.discord.live.status import LiveStatus, live_runs
from bot.discord.messages.reply import arguments_of
from subagents.admin.policy import may_approve
from subagents.base.errors import GoferError
from subagents.base.text import count
from subagents.core.approvals import Verdict

log = logging.getLogger(__name__)

_SHUTDOWN_SECONDS = 8
_MAY_NOT_STOP = "Only whoever started a run, or someone with Manage Messages, can stop it."


class Live(Feature):
    """`/stop`, and the Stop, Allow and Deny buttons of runs in progress."""

    async def cog_unload(self) -> None:
        """Stop the runs that end with the bot, and wait briefly for them.

        Cogs are unloaded before the connection closes, so each run can still say that it was
        stopped.
        """
        runs = live_runs(self.bot.engine)
        runs.is_closing = True
        stopping = [run for run in runs.values() if run.stops_at_shutdown]
        for run in stopping:
            run.stop()
        try:
            async with asyncio.timeout(_SHUTDOWN_SECONDS):
                for run in stopping:
                    await run.ended.wait()
        except TimeoutError:
            log.warning("Some status messages could not be closed before the shutdown.")

    @app_commands.command(extras={"example": "/stop"})
    @answers_errors
    async def stop(self, interaction: Interaction) -> None:
        """Stop what Gofer is doing for you here."""
        runs_here = [
            run
            for run in live_runs(self.bot.engine).values()
            if interaction.channel_id in (run.destination.origin_id, run.destination.channel_id)
        ]
        own_runs = [run for run in runs_here if run.destination.user.id == interaction.user.id]
        public_runs = [run for run in runs_here if not run.destination.private]
        to_stop = own_runs or [run for run in public_runs if _may_stop(interaction, run)]
        for run in to_stop:
            run.stop(interaction.user.display_name)
        if to_stop:
            await tell(interaction, f"Stopped {count(len(to_stop), 'run')}.")
        else:
            await tell(interaction, _MAY_NOT_STOP if public_runs else "Nothing is running here.")

    @action("stop")
    async def press_stop(self, interaction: Interaction, run_id: str) -> None:
        run = live_runs(self.bot.engine).get(run_id)
        if run is None:
            await tell(interaction, "That run is over.")
        elif _may_stop(interaction, run):
            run.stop(interaction.user.display_name)
            await interaction.response.defer()
        else:
            await tell(interaction, _MAY_NOT_STOP)

    @action("allow")
    async def allow(self, interaction: Interaction, request_id: str) -> None:
        await self._decide(interaction, request_id, allowed=True)

    @action("deny")
    async def deny(self, interaction: Interaction, request_id: str) -> None:
        await self._decide(interaction, request_id, allowed=False)

    @action("unseal")
    async def unseal(self, interaction: Interaction, request_id: str) -> None:
        """Show a private run's request, privately, to someone who may answer it."""
        question = await self._answerable_question(interaction, request_id)
        if question:
            arguments = arguments_of(self.bot.engine, question.reply())
            copy = await interaction.followup.send(**arguments, ephemeral=True, wait=True)
            question.copies.append(copy)

    async def _decide(self, interaction: Interaction, request_id: str, *, allowed: bool) -> None:
        """Allow or deny a request for approval in the name of whoever pressed the button."""
        question = await self._answerable_question(interaction, request_id)
        if question:
            by = caller_of(interaction.user, interaction.channel)
            question.decide(Verdict("allowed" if allowed else "denied", by))

    async def _answerable_question(
        self, interaction: Interaction, request_id: str
    ) -> Question | None:
        """Return an open request for approval, or say that it is closed and return None.

        Raises GoferError if this person may not answer the request.
        """
        await interaction.response.defer()
        engine = self.bot.engine
        presser = caller_of(interaction.user, interaction.channel)
        questions = open_questions(engine)
        question = questions.get(request_id)
        if question and not await may_approve(engine.database, presser, question.request.caller):
            raise GoferError(
                "You cannot answer this request. An admin can, and so can whoever started the "
                "run, unless /settings names other approvers."
            )
        if question and question.request.admins_only and not presser.is_admin:
            raise GoferError("Only an admin can answer this request.")
        if request_id not in questions:  # Someone else may have been quicker, just now.
            with suppress(discord.HTTPException):  # A process that died has left its buttons.
                await interaction.edit_original_response(view=None)
            await tell(interaction, "That request is closed: it was answered, or its run is over.")
            return None
        return question


def _may_stop(interaction: Interaction, run: LiveStatus) -> bool:
    """Return whether this person may stop a run. Anyone may stop one that the bot started."""
    starter: discord.abc.User = run.destination.user
    return (
        starter.id == interaction.user.id or starter.bot or interaction.permissions.manage_messages
    )
