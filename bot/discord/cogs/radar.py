"""`/radar`, its alerts, and the button that explains a conflict."""

from typing import Literal

import discord
from discord import app_commands

from bot.discord.interaction.bot import Interaction
from bot.discord.interaction.feature import Feature, action, answers_errors
from bot.discord.interaction.responses import deliver, is_private, selected_values
from bot.discord.live.destination import deliver_all
from bot.discord.live.front_end import answer_with_job
from bot.discord.messages.answers import answer_replies, small_print
from bot.discord.messages.reply import Reply
from bot.discord.options.fix_it import fix_it_button
from bot.discord.options.repositories import (
    complete_repository,
    find_by_key,
    keep_selection,
    narrow_to_selection,
    repository_query,
)
from bot.discord.options.subscribers import describe_repositories, require_posting
from bot.discord.render.radar import (
    explanation_markup,
    overlaps_reply,
    radar_reply,
)
from subagents.base.errors import UsageError
from subagents.radar.explanation import explain_conflict
from subagents.radar.report import radar
from subagents.team.alerts.subscriptions import subscribe, unsubscribe
from subagents.testing.breaks.report import BreaksRequest
from subagents.testing.search_job import SEARCH, search_request


class Radar(Feature):
    """`/radar` and the buttons under its report."""

    @app_commands.command(extras={"example": "/radar alerts: on"})
    @app_commands.describe(
        repo="A name, path, glob or description; leave out for all",
        alerts="Post each new conflict in this channel, or stop",
        private="Show it only to you",
        test="Also run the tests, to find clean merges that break them",
    )
    @app_commands.autocomplete(repo=complete_repository)
    @answers_errors
    async def radar(
        self,
        interaction: Interaction,
        repo: str | None = None,
        alerts: Literal["on", "off"] | None = None,
        private: bool = False,
        test: bool = False,
    ) -> None:
        """Show which branches and shared work will not merge."""
        context = await self.begin(interaction, private=private)
        query = repository_query(context, repo)
        if test and alerts:
            raise UsageError(
                "For alerts on merges that break the tests, run /watch on tests: True."
            )
        if test:
            request = search_request(BreaksRequest(repo=query))
            await answer_with_job(interaction, context, SEARCH, request)
        elif alerts == "on":
            require_posting(interaction)
            names = await subscribe(context, "radar", query, discord.utils.utcnow())
            repos = describe_repositories(names)
            text = f"🔔 Alerts are on: I post each conflict in {repos} here, once."
            await deliver(interaction, Reply(text))
            # Look for conflicts now, not only at the next regular round.
            await self.bot.background.rounds.make("conflicts")
        elif alerts == "off":
            was_on = await unsubscribe(context.database, "radar", context.caller.channel_id)
            text = "🔕 Alerts are off here." if was_on else "🔕 Alerts were already off here."
            await deliver(interaction, Reply(text))
        else:
            outcome = await radar(context, query)
            report = outcome.result
            selection = await keep_selection(context, query, report.repos) if report.clean else ""
            await deliver(interaction, radar_reply(outcome, selection))

    @action("radar-overlaps")
    async def clean_overlaps(self, interaction: Interaction, selection: str) -> None:
        """Show privately the work that touches the same files, and still merges."""
        context = await self.begin(interaction, private=True)
        context, _ = await narrow_to_selection(context, selection)
        await deliver(interaction, overlaps_reply(await radar(context, None)))

    @action("radar-explain")
    async def explain(self, interaction: Interaction, handle: str) -> None:
        """Explain a conflict, with a Fix it button if Gofer can merge its sides.

        `handle` is `REPOSITORY_KEY:PAIR_KEY`. For a menu it is empty, and the picked value is used.
        """
        context = await self.begin(interaction, private=is_private(interaction))
        repo, _, pair = (handle or selected_values(interaction)[0]).partition(":")
        outcome = await explain_conflict(context, find_by_key(context, repo), pair)
        markup = explanation_markup(outcome.result)
        overlap = outcome.result.overlap
        # Fix it merges the side that should land first into the other. Gofer can do that only
        # between pushed branches. The sort puts the side that should land first at the end.
        later, first = sorted(overlap.sides, key=lambda side: side == outcome.result.first)
        controls = []
        if later.kind == "branch" and first.kind in ("default", "branch"):
            task = f"Merge {first.branch} into {later.branch} and resolve the conflict"
            controls = await fix_it_button(context, task, markup, overlap.repo, later.branch)
        await deliver_all(
            interaction, answer_replies(markup, small_print(outcome), controls=controls)
        )
