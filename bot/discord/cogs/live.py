"""The controls of a run in progress: Stop, `/stop`, Allow and Deny."""

from contextlib import suppress

import discord
from discord import app_commands

from bot.discord.access.servers import caller_of
from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, action, answers_errors
from bot.discord.interaction.responses import tell
from bot.discord.live.approval import Question, open_questions
from bot.discord.messages.reply import message_arguments
from subagents.admin.policy import may_approve
from subagents.base.errors import GoferError
from subagents.base.text import count
from subagents.core.approvals import Verdict
from subagents.jobs.job import Job

_MAY_NOT_STOP = "Only whoever started a run, or someone with Manage Messages, can stop it."


class RunControls(Feature):
    """`/stop`, and the buttons that stop a run or answer its request for approval.

    Every bot with this token hears a click, and the one that holds the job answers it.
    """

    @app_commands.command(extras={"example": "/stop"})
    @answers_errors
    async def stop(self, interaction: Interaction) -> None:
        """Stop what Gofer is doing for you here."""
        channel_id = str(interaction.channel_id)
        # A run that has moved to a thread can still be stopped from its first channel.
        jobs_here = [
            job
            for job in self.bot.background.jobs.stoppable()
            if channel_id in (job.first_channel_id, job.place.channel_id)
        ]
        users_jobs = [job for job in jobs_here if job.record.user_id == str(interaction.user.id)]
        public_jobs = [job for job in jobs_here if not job.place.is_private]
        # Other people's runs are stopped only if the user has none of their own here.
        to_stop = users_jobs or [job for job in public_jobs if _may_stop(interaction, job)]
        for job in to_stop:
            job.stop(interaction.user.display_name)
        if to_stop:
            await tell(interaction, f"Stopped {count(len(to_stop), 'run')}.")
        elif public_jobs:
            await tell(interaction, _MAY_NOT_STOP)
        elif not await self._is_for_another_bot(interaction):
            await tell(interaction, "Nothing is running here.")

    @action("stop")
    async def press_stop(self, interaction: Interaction, job_id: str) -> None:
        job = self.bot.background.jobs.jobs.get(job_id)
        if job is None or not job.can_stop:
            if not await self._is_for_another_bot(interaction):
                await tell(interaction, "That run is over.")
        elif _may_stop(interaction, job):
            job.stop(interaction.user.display_name)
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
    async def show_private_request(self, interaction: Interaction, request_id: str) -> None:
        """Show a private run's request, privately, to someone who may answer it."""
        question = await self._answerable_question(interaction, request_id)
        if question:
            arguments = message_arguments(self.bot.engine, question.reply())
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
        """Acknowledge a click, and return the open request that it is about.

        Return None if the request is closed, or if another bot may hold it. Raises GoferError if
        this person may not answer it.
        """
        engine = self.bot.engine
        questions = open_questions(engine)
        if request_id not in questions and await self._is_for_another_bot(interaction):
            return None
        await interaction.response.defer()
        presser = caller_of(interaction.user, interaction.channel)
        question = questions.get(request_id)
        if question and not await may_approve(engine.database, presser, question.request.caller):
            raise GoferError(
                "You cannot answer this request. An admin can, and so can whoever started the "
                "run, unless /settings names other approvers."
            )
        if question and question.request.admins_only and not presser.is_admin:
            raise GoferError("Only an admin can answer this request.")
        # Look again, since someone else may have answered during the waits above.
        if request_id not in questions:
            # Remove the buttons, which are still there if the process that asked has died.
            with suppress(discord.HTTPException):
                await interaction.edit_original_response(view=None)
            await tell(interaction, "That request is closed: it was answered, or its run is over.")
            return None
        return question

    async def _is_for_another_bot(self, interaction: Interaction) -> bool:
        """Return whether another bot on this database has a job in this channel."""
        guild_id = str(interaction.guild_id) if interaction.guild_id else None
        jobs = self.bot.background.jobs
        return await jobs.is_busy_elsewhere(guild_id, str(interaction.channel_id))


def _may_stop(interaction: Interaction, job: Job) -> bool:
    """Return whether this person started the job or moderates here.

    Anyone may stop a job that no person started, such as one for another bot.
    """
    starter = job.place.user_id
    return starter in (None, str(interaction.user.id)) or interaction.permissions.manage_messages
