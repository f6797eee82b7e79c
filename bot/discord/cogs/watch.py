"""`/watch`, and the rounds in which the forges are read."""

import asyncio
import logging
from typing import Any, get_args

import discord
from discord import app_commands
from discord.ext import tasks

from bot.discord.interaction.bot import BaseBot, Interaction
from bot.discord.interaction.feature import Feature, answers_errors
from bot.discord.interaction.responses import deliver
from bot.discord.live.alerts import AlertChannel
from bot.discord.messages.markup import plain
from bot.discord.messages.reply import Reply
from bot.discord.options.repositories import complete_repository, query_of
from bot.discord.options.subscribers import covered, require_posting, serve_subscribers
from bot.phrases import some
from subagents.base.errors import sentence_for
from subagents.checkouts.repo_settings import settings_of
from subagents.engine import Context
from subagents.forges.hosts import has_forge
from subagents.forges.lookups import on_no_forge
from subagents.team.alerts.breaks import tell_breaks
from subagents.team.alerts.conflicts import tell_conflicts
from subagents.team.alerts.forge import FAILURES_ONLY, ForgeRound, WatchEvent
from subagents.team.alerts.pings import set_muted
from subagents.team.alerts.subscriptions import (
    Subscription,
    subscribe,
    subscription_of,
    unsubscribe,
)
from subagents.testing.search_runner import require_testing

log = logging.getLogger(__name__)

_EVENTS = {
    "default_branch": "The default branch turns red, or green again",
    "checks": "A pull request's checks fail",
    "reviews": "A review is asked for, has waited too long, or wants changes",
    "ready": "A pull request is ready to merge",
    "conflicts": "Two lines of work come into conflict",
    "tests": "Branches that merge cleanly fail the tests together",
}


class Watch(Feature):
    watch = app_commands.Group(
        name="watch",
        description="Alerts for the person whose move it is.",
        guild_only=True,
        extras={"example": "/watch on reviews: True"},
    )

    def __init__(self, bot: BaseBot) -> None:
        super().__init__(bot)
        # A slow round must not end after a newer one, and undo its news.
        self._turn = asyncio.Lock()
        self._testing = asyncio.Lock()

    async def cog_load(self) -> None:
        self.test_rounds.change_interval(seconds=self.bot.settings.mirror_fetch_seconds)
        self.test_rounds.start()
        if has_forge(self.bot.settings):
            self.rounds.change_interval(seconds=self.bot.settings.mirror_fetch_seconds)
            self.rounds.start()

    async def cog_unload(self) -> None:
        self.rounds.cancel()
        self.test_rounds.cancel()
        await super().cog_unload()

    @watch.command()
    @app_commands.describe(
        repo="A name, path or glob, or * for all; leave out for no change", **_EVENTS
    )
    @app_commands.autocomplete(repo=complete_repository)
    @answers_errors
    async def on(
        self,
        interaction: Interaction,
        repo: str | None = None,
        default_branch: bool | None = None,
        checks: bool | None = None,
        reviews: bool | None = None,
        ready: bool | None = None,
        conflicts: bool | None = None,
        tests: bool | None = None,
    ) -> None:
        """Post alerts here: of failures, unless you choose others."""
        require_posting(interaction)
        context = await self.begin(interaction)
        engine = self.bot.engine
        query = query_of(context, repo)
        now = discord.utils.utcnow()
        if tests:
            await require_testing(context, "radar")
        before = await subscription_of(context, "watch")
        usual = before.options["events"] if before else FAILURES_ONLY
        choices = zip(get_args(WatchEvent), (default_branch, checks, reviews, ready), strict=True)
        events = [
            event for event, wanted in choices if (event in usual if wanted is None else wanted)
        ]
        radar = await subscription_of(context, "radar")
        options: dict[str, Any] = {"skips_past": True}
        if query == "*" or (not query and before):
            options["repos"] = None if query or not before else before.options["repos"]
        await subscribe(context, "watch", query, now, events=events, **options)
        if conflicts is False:
            await unsubscribe(context.database, "radar", context.caller.channel_id)
        elif conflicts or (radar and query):
            await subscribe(context, "radar", query, now, **options)
        if tests is False:
            await unsubscribe(context.database, "breaks", context.caller.channel_id)
        elif tests or (query and await subscription_of(context, "breaks")):
            # Nobody can have known of a break, so those that are there already are news.
            await subscribe(context, "breaks", query, now, **options | {"skips_past": False})

        # How things are now is noted before the reply, so that all that follows it is news.
        place = self.bot.get_partial_messageable(
            interaction.channel_id or 0, guild_id=interaction.guild_id
        )
        audience = AlertChannel(engine, place)
        warnings = []
        radar = await subscription_of(context, "radar")
        if radar:
            await tell_conflicts(engine, radar, audience)
        watch = await subscription_of(context, "watch")
        if watch:
            async with self._turn:
                errors = await ForgeRound(engine).tell(watch, audience)
            warnings = [f"Cannot read {name} yet: {why}" for name, why in errors.items() if why][:3]
            if events and not errors:
                warnings.append(str(on_no_forge("These repositories are")))
        breaks = await subscription_of(context, "breaks")
        if breaks:
            seen = (await breaks.context(engine)).scope.repositories
            lacking = [it.name for it in seen if not settings_of(engine.settings, it).test]
            if lacking:
                warnings.append(f"Not tested, for want of a test command: {some(lacking)}.")
        lines = [await _subscribed(context), *(f"⚠️ {plain(line, 300)}" for line in warnings)]
        await deliver(interaction, Reply("\n".join(lines)))
        if breaks:
            self.keep_going(self.make_test_round())

    @watch.command()
    @answers_errors
    async def off(self, interaction: Interaction) -> None:
        """Stop all alerts here."""
        context = await self.begin(interaction)
        for kind in ("watch", "radar", "breaks"):
            await unsubscribe(context.database, kind, context.caller.channel_id)
        await deliver(interaction, Reply(await _subscribed(context)))

    @watch.command()
    @answers_errors
    async def show(self, interaction: Interaction) -> None:
        """List the alerts that this channel gets."""
        await deliver(
            interaction, Reply(await _subscribed(await self.begin(interaction, private=True)))
        )

    @watch.command()
    @answers_errors
    async def mute(self, interaction: Interaction) -> None:
        """Have no alert ping you in this server."""
        context = await self.begin(interaction, private=True)
        await set_muted(context.database, context.caller, True)
        await deliver(interaction, Reply("🔕 No alert pings you now. `/watch unmute` undoes that."))

    @watch.command()
    @answers_errors
    async def unmute(self, interaction: Interaction) -> None:
        """Have alerts ping you again."""
        context = await self.begin(interaction, private=True)
        await set_muted(context.database, context.caller, False)
        await deliver(interaction, Reply("🔔 An alert pings you when it is your move."))

    @tasks.loop()
    async def rounds(self) -> None:
        # The first comes at once, when the bot is busy connecting.
        if self.rounds.current_loop:
            await self.make_round()

    @tasks.loop()
    async def test_rounds(self) -> None:
        if self.test_rounds.current_loop:
            await self.keep_going(self.make_test_round())

    async def make_test_round(self) -> None:
        """Apart from the other rounds, since it can take hours."""
        engine = self.bot.engine

        async def tell(subscription: Subscription, target: discord.PartialMessageable) -> None:
            await tell_breaks(engine, subscription, AlertChannel(engine, target))

        async with self._testing:
            await serve_subscribers(self.bot, "breaks", tell)

    async def make_round(self) -> None:
        engine = self.bot.engine
        look = ForgeRound(engine)

        async def tell(subscription: Subscription, target: discord.PartialMessageable) -> None:
            await look.tell(subscription, AlertChannel(engine, target))

        async with self._turn:
            await serve_subscribers(self.bot, "watch", tell)
        try:
            await look.read_mirrors()
        except Exception as error:
            log.warning("Pull requests were not read. %s", sentence_for(error))


async def _subscribed(context: Context) -> str:
    watch = await subscription_of(context, "watch")
    radar = await subscription_of(context, "radar")
    lines = []
    for subscription, events in (
        (watch, watch and watch.options["events"]),
        (radar, ["conflicts"]),
        (await subscription_of(context, "breaks"), ["tests"]),
    ):
        if subscription and events:
            heading = f"🔔 For {covered(subscription.options['repos'])}, I post here when:"
            lines += [heading] * (heading not in lines)
            lines += (f"- {_EVENTS[event]}" for event in events)
    if not lines:
        return "🔕 Alerts are off here. `/watch on` starts them."
    return "\n".join([*lines, "-# To be pinged when it is your move, run `/link account`."])
